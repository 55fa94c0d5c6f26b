"""The page's table of runs, and what opens from each of its rows."""

import base64
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from rankwise.record.commands import path_argument
from rankwise.report.command import run_commands
from rankwise.report.finding import MEASURED, UNDER_WAY, FoundRuns
from rankwise.report.page.reuse import Encoded, Reused, encoded
from rankwise.report.panels import Cell, Panel, Picture, Table
from rankwise.report.review import explained_lines, filled, main_settings
from rankwise.report.runs import (
    MALFORMED,
    RunRow,
    by_view,
    grouped,
    label,
    unequal_keys,
    varied_keys,
)
from rankwise.report.sections import Section, divided, sections
from rankwise.report.seeds import spans, unaveraged

T = TypeVar("T")

CURVE_POINTS = 120
PICTURED_RUNS = 150
"""Samples and boundaries take tens of kilobytes a run, so a page holds this many runs' at most."""
STORED_FIGURES = ("samples", "decision_boundary", "attacked")
STORED_FIGURE_BYTES = 4_000_000
WITHHELD = (
    "Real rows and images are left out of this page, with their IDs, their reconstructions and "
    "attacked copies, and generated samples that may copy them. To see them, run "
    "rankwise report {} show_data=true"
)


def runs_table(found: FoundRuns) -> Table:
    """The table with a row for each run: the readable ones in their order, then the damaged."""
    runs, parts = found.runs, divided(found.runs)
    data_sets = {run: each.data_set for each in parts for run in each.runs}
    named = any(data_sets.values())
    keys = _column_keys(runs, parts)
    if len({run.settings["seed"] for run in runs}) > 1:
        keys.append("seed")
    wanted = dict.fromkeys(metric for run in runs for metric in run.view.shown)
    metrics = [metric for metric in wanted if any(metric in run.metrics for run in runs)]
    rows: list[list[Cell]] = [
        [
            run.name,
            run.status,
            *[data_sets[run] or None] * named,
            *map(run.cell, keys),
            *(_metric_cell(run, metric) for metric in metrics),
            status_note(run),
        ]
        for run in runs
    ]
    blanks = [None] * (named + len(keys) + len(metrics))
    rows += [[name, "unreadable", *blanks, cause] for name, cause in found.damaged.items()]
    columns = ["run", "status", *["data_set"] * named, *keys, *metrics, "note"]
    own = [*(_caption([run]) for run in runs), *[_caption([])] * len(found.damaged)]
    # What a view says of its runs, such as their numbers of samples, holds for one data set.
    return Table("Runs", columns, rows, _caption([] if named else runs), row_captions=own)


def _column_keys(runs: Sequence[RunRow], parts: Sequence[Section]) -> list[str]:
    """The settings that get a column: the model if it varies, and those that vary within a part.

    A run that stopped early adds none, unless it is a job of a sweep.
    """
    wanted, sound = {"model"}, (*MEASURED, *UNDER_WAY)
    for part in parts:
        counted = [run for run in part.runs if run.status in sound or run.config.get("sweep")]
        wanted.update(varied_keys(counted))
    return [key for key in unequal_keys(runs) if key in wanted]


def _curve_names(runs: Sequence[RunRow]) -> dict[RunRow, tuple[str, str]]:
    """For each run, the title of the plot that its training curves go into, and their legend entry.

    A plot has one data set and kind of model. Runs share an entry, and are averaged, only if they
    are finished seeds of one setting in one folder.
    """
    names: dict[RunRow, tuple[str, str]] = {}
    for part in divided(runs):
        folders = sections(part.runs)
        for each in folders:
            folder = f"{each.folder}: " if each.folder and len(folders) > 1 else ""
            names |= {run: (part.title, f"{run.name} ({run.status})") for run in each.runs}
            for run in each.finished:
                names[run] = part.title, folder + (label(run, each.keys) or run.settings["model"])
    return names


def _metric_cell(run: RunRow, metric: str) -> Cell:
    """A run's value of a metric for the table of runs, or None if it has none."""
    if run.status not in MEASURED or metric not in run.metrics:
        return None
    if metric in run.view.outwards:
        return unaveraged([run], metric)
    return value if isinstance(value := run.number(metric), int | float) else None


def _caption(runs: Sequence[RunRow]) -> str:
    """The caption of the table of runs, with what each family's view adds to it."""
    texts = ["A row for each run, without intervals."]
    for view, own in by_view(runs).items():
        with suppress(*MALFORMED):
            texts.append(view.caption(own))
    return " ".join(dict.fromkeys(texts))


def status_note(run: RunRow) -> str:
    """A run's note in the table: why it did not finish, or else how many warnings it has."""
    if run.status == "finished":
        return f"{len(run.warnings)} warning{'s' * (len(run.warnings) > 1)}" if run.warnings else ""
    step = f"step {spans([max(run.step, 0)])}"
    trained = run.step == run.planned_steps
    planned = f" of {run.planned_steps:,}" if run.planned_steps else ""
    return run.error or {
        "repeat": f"It has the settings and the seed of {run.repeats}, so only that one counts.",
        "not started": "It was planned, and has not started.",
        "waiting": "It waits for its turn.",
        "running": "Trained, and being measured." if trained else f"Running, at {step}{planned}.",
        "killed": f"Killed, and last saved at {step}. It can be resumed.",
    }.get(run.status, f"Stopped at {step}. It can be resumed.")


class RunDetails:
    """What the page shows of each run when its row is opened.

    Samples and boundaries are included for at most 150 runs: first the `featured` ones, then each
    setting's first seed. A run without `preview.json` shows the PNG figures that may be shared.
    What comes from a run's files is `reused` for as long as they do not change.
    """

    def __init__(self, found: FoundRuns, featured: Sequence[RunRow], reused: Reused) -> None:
        runs, self._stamps, self._reused = found.runs, found.stamps, reused
        self._curve_names = _curve_names(runs)
        self._own = ["seed", *unequal_keys(runs)]
        self.shared = {k: v for r in runs[:1] for k, v in r.settings.items() if k not in self._own}
        """The filter knows every setting. These are the same in all runs."""
        groups = grouped(runs, varied_keys(runs))
        turn = {run.name: i for group in groups for i, run in enumerate(group)}
        ordered = [*featured, *sorted(runs, key=lambda run: turn[run.name])]
        self._pictured = set(list(dict.fromkeys(run.name for run in ordered))[:PICTURED_RUNS])
        self._figure_bytes, self._withheld = 0, WITHHELD.format(path_argument(found.root))

    def of(self, run: RunRow) -> tuple[dict[str, Any], list[Panel]]:
        """Return what the page shows of one run: a dict of its text and curves, and its panels."""
        notes = [*run.warnings, *([status_note(run)] if run.status != "finished" else [])]
        curves, panels = Encoded("{}"), list[Panel]()
        try:
            curves = self._from_files(run, _curves)
        except (OSError, *MALFORMED):
            notes.append("metrics.csv is damaged, so there are no training curves.")
        finished = run.status in MEASURED
        plot, setting = self._curve_names[run]
        try:
            panels = self._panels(run, notes) if finished else []
        except (OSError, *MALFORMED):
            notes.append("preview.json or an evaluation is damaged, so there are no pictures.")
        content = {
            "name": run.name,
            "about": main_settings([run]),
            "withheld": self._withheld * run.withholds_records,
            "settings": {key: run.settings.get(key) for key in self._own},
            "plot": plot,
            "setting": setting,
            "lines": self._from_files(run, explained_lines) if finished else [],
            "notes": notes,
            "commands": self._from_files(run, run_commands),
            "curves": curves,
        }
        return content, panels

    def _panels(self, run: RunRow, notes: list[str]) -> list[Panel]:
        """Return a run's plots and pictures, or none if the page has no room for them.

        In that case it appends a line to `notes` that says how to see them.
        """
        if run.name not in self._pictured:
            notes.append(f"For its pictures, run rankwise report {path_argument(run.path)}")
            return []
        own, figures = self._from_files(run, _own_panels)
        panels = list(own)
        for path in filter(None, map(figures.get, STORED_FIGURES)):
            if self._figure_bytes < STORED_FIGURE_BYTES:
                self._figure_bytes += path.stat().st_size
                panels.append(Picture(path.name, base64.b64encode(path.read_bytes()).decode()))
        return panels

    def _from_files(self, run: RunRow, read: Callable[[RunRow], T]) -> T:
        """Return `read(run)`, and call it only if the run's files or status have changed."""
        key = read, run.name, run.status, self._stamps[run.name]
        return self._reused.get(key, lambda: read(run))


def _own_panels(run: RunRow) -> tuple[list[Panel], dict[str, Path]]:
    """The panels that a run's view draws of it, and if it has no preview, its PNG figures."""
    preview = run.preview()
    return filled(run.view.run_panels(run, preview)), {} if preview else run.figures()


def _curves(run: RunRow) -> Encoded:
    """A run's training curves by column, thinned to about 120 points that include the last."""
    try:
        rows = run.folder.read_history()
    except FileNotFoundError:  # it has not saved yet
        rows = []
    if not rows:
        return Encoded("{}")
    stride = math.ceil(len(rows) / CURVE_POINTS)
    rows = rows[stride - 1 : -1 : stride] + rows[-1:]
    names = dict.fromkeys(name for row in rows for name in row if name != "step")
    columns = {n: [float(f"{r[n]:.4g}") if n in r else None for r in rows] for n in names}
    return encoded({"step": [row["step"] for row in rows], **columns})
