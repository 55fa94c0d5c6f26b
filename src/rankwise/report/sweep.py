"""A sweep's answer: its table, `summary.csv` and the chosen λ₃, from the run folders alone."""

import csv
import io
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rankwise.errors import InputError
from rankwise.record.files import no_formula, write_json, write_text
from rankwise.record.result import FORMAT
from rankwise.report.exports import printed
from rankwise.report.lines.classifier import refusal_lines
from rankwise.report.runs import RunRow, aligned, grouped, read_runs, spelled, varied_keys
from rankwise.report.seeds import listed, over_seeds
from rankwise.report.selection import Selection, selection_lines, selections
from rankwise.report.views import VIEWS
from rankwise.report.views.threats import spelled_size


def summarize(folder: Path) -> list[str]:
    """Write the summary's files into `folder`, and return the lines to print."""
    runs, unreadable = read_runs(folder)
    if not runs:
        raise InputError(f"{folder} holds no runs. Name the folder of a sweep.")
    keys = varied_keys(runs)
    groups, chosen = grouped(runs, keys), selections(runs, keys)
    try:
        write_text(folder / "summary.csv", _csv(groups, keys))
        if chosen:
            content = [_selection_json(selection, keys) for selection in chosen]
            write_json(folder / "selection.json", {"format": FORMAT, "selections": content})
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Use a copy of it.") from None
    lines = [*dict.fromkeys(note for run in runs for note in run.notes), *_table(groups, keys)]
    finished = [run for run in runs if run.status == "finished"]
    for view in dict.fromkeys(VIEWS[run.family] for run in finished):
        if table := view.extra_table([run for run in finished if VIEWS[run.family] is view], keys):
            lines += printed(table)
    lines += dict.fromkeys(line.strip() for run in finished for line in refusal_lines(run.metrics))
    for each in chosen:
        lines += selection_lines(each, keys)
        if warned := [run for run in each.runs if run.warnings]:
            lines.append(f"  Warning, in {len(warned)} of those runs: {warned[0].warnings[0]}")
    left_out = [f"{run.name} ({run.status})" for run in runs if run.status != "finished"]
    if left_out := left_out + [f"{name} (unreadable)" for name in unreadable]:
        lines.append(f"Left out: {', '.join(left_out)}")
    return [*lines, f"Summary: {folder / 'summary.csv'}"]


def shown(runs: Sequence[RunRow], metric: str) -> str:
    """Whole numbers, such as ranks, are listed by seed; anything else is a mean ± its margin."""
    estimate = over_seeds(runs, metric)
    if estimate is None:
        return "–"
    if values := listed(runs, metric):
        return values
    margin = f" ± {estimate.margin:.4f}" if 0 < estimate.margin < math.inf else ""
    return f"{estimate.value:.4f}{margin}"


def _table(groups: list[list[RunRow]], keys: list[str]) -> list[str]:
    wanted = dict.fromkeys(metric for group in groups for metric in VIEWS[group[0].family].shown)
    metrics = [metric for metric in wanted if any(over_seeds(group, metric) for group in groups)]
    rows = [[*keys, "seeds", *metrics, "warned"]]
    for group in groups:
        finished = [run for run in group if run.status == "finished"]
        rows.append(
            [
                *(_as_typed(key, group[0].settings.get(key)) for key in keys),
                str(len(finished)),
                *(shown(finished, metric) for metric in metrics),
                str(sum(bool(run.warnings) for run in finished)),
            ]
        )
    return [*aligned(rows), "Means over seeds, ± their 95% Student intervals."]


def _as_typed(key: str, value: Any) -> str:
    return spelled_size(value) if key == "attack.epsilon" and value else spelled(value)


def _csv(groups: list[list[RunRow]], keys: list[str]) -> str:
    metrics = dict.fromkeys(
        name
        for group in groups
        for run in group
        for name, value in run.metrics.items()
        if value is None or isinstance(value, int | float)
    )
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    columns = [f"{metric}_{part}" for metric in metrics for part in ("mean", "low", "high")]
    writer.writerow([*map(_as_text, keys), "count", "unfinished", *map(no_formula, columns)])
    for group in groups:
        count = sum(run.status == "finished" for run in group)
        row: list[Any] = [_as_text(group[0].settings.get(key)) for key in keys]
        row += [count, len(group) - count]
        for estimate in (over_seeds(group, metric) for metric in metrics):
            row += [estimate.value, *(estimate.interval or ("", ""))] if estimate else ["", "", ""]
        writer.writerow(row)
    return text.getvalue()


def _as_text(value: Any) -> str:
    return no_formula(spelled(value))


def _selection_json(selection: Selection, keys: list[str]) -> dict[str, Any]:
    return {
        "settings": selection.others(keys),
        "lambda3": selection.lambda3,
        "intrinsic_dimension": selection.dimension,
        "agreeing_seeds": selection.agreeing,
        "runs": [run.name for run in selection.runs],
        "rejected": [{"lambda3": value, "by": by} for value, by in selection.rejected.items()],
    }
