"""A sweep's answer: its table and `summary.csv`, from the run folders alone."""

import csv
import io
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rankwise.errors import InputError
from rankwise.record.files import no_formula, write_text
from rankwise.report.numbers import spelled_size
from rankwise.report.panels import Views
from rankwise.report.runs import RunRow, aligned, by_view, grouped, read_runs, spelled, varied_keys
from rankwise.report.seeds import listed, over_seeds


def summarize(folder: Path, views: Views) -> list[str]:
    """Write the summary's files into `folder`, and return the lines to print."""
    runs, unreadable = read_runs(folder, views)
    if not runs:
        raise InputError(f"{folder} holds no runs. Name the folder of a sweep.")
    keys = varied_keys(runs)
    groups = grouped(runs, keys)
    lines = [*dict.fromkeys(note for run in runs for note in run.notes), *_table(groups, keys)]
    try:
        write_text(folder / "summary.csv", _csv(groups, keys))
        for view, own in by_view(runs).items():
            lines += view.conclude(own, keys, folder)
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Use a copy of it.") from None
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
    wanted = dict.fromkeys(metric for group in groups for metric in group[0].view.shown)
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
