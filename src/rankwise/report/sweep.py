"""A sweep's answer: its table and `summary.csv`, from its plan and its run folders."""

import csv
import io
from pathlib import Path
from typing import Any

from rankwise.errors import InputError, write_error
from rankwise.record.files import escape_formula, safe_output_path, write_text
from rankwise.report.exports import terminal_lines
from rankwise.report.finding import FoundRuns, find_runs
from rankwise.report.panels import Cell
from rankwise.report.runs import (
    RunRow,
    SweepFolder,
    Views,
    by_view,
    grouped,
    spelled,
    varied_keys,
)
from rankwise.report.sections import Section, sections
from rankwise.report.seeds import over_seeds, unaveraged


def sweep_in(folder: Path, views: Views) -> FoundRuns:
    """Read the runs directly in a sweep's folder, and refuse a folder that has none.

    Nothing of the user's data is withheld, since these are for a terminal.
    """
    found = find_runs(folder, views, show_data=True).directly_in("")
    if not found.runs or found.runs[0].path == folder:
        raise InputError(f"{folder} holds no runs. Name the folder of a sweep.")
    return found


def summarize(folder: Path, views: Views) -> list[str]:
    """Write a sweep's `summary.csv`, and return the lines to print, section by section.

    A family may write files of its own too, as LWGAN does `selection.json`.
    """
    found = sweep_in(folder, views)
    runs = [run for run in found.runs if run.status != "repeat"]
    keys = varied_keys(runs)
    try:
        path = safe_output_path(folder / "summary.csv", _is_summary)
        write_text(path, _csv(grouped(runs, keys), keys))
        for view, own in by_view(runs).items():
            view.store(own, keys, SweepFolder(found.root, found.unfinished()))
    except OSError as error:
        raise write_error(folder, error, "Use a copy of it.") from None
    lines = [line for each in sections(runs) if each.finished for line in _section_lines(each)]
    return [*lines, *left_out_lines(found), f"Summary: {path}"]


def _section_lines(section: Section) -> list[str]:
    """What is printed of one section: its notes on the data, its table, and its conclusion."""
    runs, keys = section.finished, section.keys
    lines = [*dict.fromkeys(note for run in runs for note in run.notes)]
    lines += _table(grouped(runs, keys), keys)
    reasons = (run.metrics["no_bracket"] for run in runs if "no_bracket" in run.metrics)
    lines += [f"Where there is no bracket: {reason}" for reason in dict.fromkeys(reasons)]
    lines += [line for view, own in by_view(runs).items() for line in view.conclude(own, keys)]
    return [section.heading, *lines, ""] if section.title else lines


def left_out_lines(found: FoundRuns) -> list[str]:
    """The lines that name a sweep's uncounted runs, and say if its answer is provisional."""
    names = [f"{name} ({state})" for name, state in found.states().items() if state != "finished"]
    lines = [f"Provisional: {found.shortfall()}."] if found.shortfall() else []
    return lines + [f"Left out: {', '.join(names)}"] * bool(names)


def _is_summary(path: Path) -> bool:
    """Whether a file is a `summary.csv` that rankwise wrote, and so may be replaced."""
    head = next(csv.reader(io.StringIO(path.read_text(encoding="utf-8"))), [])
    count, *metrics = head[head.index("unfinished") - 1 :]
    return count == "count" and all(n.endswith(("_mean", "_low", "_high")) for n in metrics[1:])


def _table(groups: list[list[RunRow]], keys: list[str]) -> list[str]:
    """The lines of a printed table, with a row for each group of finished seeds."""
    wanted = dict.fromkeys(metric for group in groups for metric in group[0].view.shown)
    metrics = [metric for metric in wanted if any(over_seeds(group, metric) for group in groups)]
    rows: list[list[Cell]] = [
        [
            *(spelled(group[0].settings.get(key)) for key in keys),
            len(group),
            *(unaveraged(group, metric) or over_seeds(group, metric) for metric in metrics),
            sum(bool(run.warnings) for run in group),
        ]
        for group in groups
    ]
    lines = terminal_lines([*keys, "seeds", *metrics, "warned"], rows)
    if any(len(group) > 1 for group in groups):
        lines.append("Means over seeds, with their 95% Student intervals.")
    if any(run.warnings for group in groups for run in group):
        lines.append("The warnings are in the report, and in each run's result.json.")
    return lines


def _csv(groups: list[list[RunRow]], keys: list[str]) -> str:
    """The text of `summary.csv`: for each setting, every numeric metric's mean and interval."""
    measured = [item for group in groups for run in group for item in run.metrics.items()]
    others = {name for name, value in measured if not isinstance(value, int | float | None)}
    metrics = dict.fromkeys(name for name, _ in measured if name not in others)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    columns = [f"{metric}_{part}" for metric in metrics for part in ("mean", "low", "high")]
    writer.writerow([*map(_as_text, keys), "count", "unfinished", *map(escape_formula, columns)])
    for group in groups:
        count = sum(run.status == "finished" for run in group)
        row: list[Any] = [_as_text(group[0].settings.get(key)) for key in keys]
        row += [count, len(group) - count]
        for estimate in (over_seeds(group, metric) for metric in metrics):
            row += [estimate.value, *(estimate.interval or ("", ""))] if estimate else ["", "", ""]
        writer.writerow(row)
    return text.getvalue()


def _as_text(value: Any) -> str:
    """A setting's key or value as a cell of `summary.csv`."""
    return f"{value:.10g}" if isinstance(value, float) else escape_formula(spelled(value))
