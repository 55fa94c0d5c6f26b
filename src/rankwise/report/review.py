"""The answer and the panels of each sweep in a folder."""

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from rankwise.report.finding import FoundRuns
from rankwise.report.panels import Panel, Table
from rankwise.report.reproduction import (
    beside_published,
    experiments,
    judged_runs,
    reproduction_file,
)
from rankwise.report.runs import MALFORMED, STATED, Answer, RunRow, spelled, varied_keys
from rankwise.report.seeds import seed_table

T = TypeVar("T")


@dataclass
class Review:
    """The answer, warnings and panels for the finished runs of one family in one folder."""

    title: str
    runs: list[RunRow]
    about: str = ""
    """The data, the model and the attack."""
    answer: Answer = field(default_factory=Answer)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    panels: list[Panel] = field(default_factory=list)
    verdicts: list[dict[str, str]] = field(default_factory=list)

    def tables(self) -> list[Table]:
        """Every table of the review, the answer's first."""
        return [panel for panel in (self.answer.table, *self.panels) if isinstance(panel, Table)]


def reviews(everything: FoundRuns) -> list[Review]:
    """A review for each kind of model in each folder that has finished runs."""
    found: list[Review] = []
    for folder in dict.fromkeys(run.name.rpartition("/")[0] for run in everything.runs):
        sweep = everything.directly_in(folder)
        kinds = dict.fromkeys(run.view.kind for run in sweep.runs if run.status == "finished")
        for number, kind in enumerate(filter(None, kinds)):
            planned = [run for run in sweep.runs if run.view.kind == kind]
            models = ", ".join(sorted({run.settings["model"] for run in planned}))
            review = _review(": ".join(filter(None, [folder, models * (len(kinds) > 1)])), planned)
            if sweep.unfinished():
                lines = [f"Provisional: {sweep.shortfall()}", *review.answer.lines]
                review.answer = replace(review.answer, lines=lines)
            if number == 0:
                _unless_damaged(review, _add_reproduction, review, sweep)
            found.append(review)
    return found


def main_settings(runs: Sequence[RunRow]) -> str:
    """A line that states the runs' main settings, such as "data: file · model: lwgan_nested"."""
    parts = []
    for key in STATED:
        values = dict.fromkeys(spelled(run.settings[key]) for run in runs if key in run.settings)
        if values.keys() - {"none"}:
            parts.append(f"{key}: {', '.join(values)}")
    return " · ".join(parts)


def explained_lines(run: RunRow) -> list[str]:
    """A run's summary lines, with its view's legend under the first."""
    lines = run.view.lines(run.metrics)
    return [*lines[:1], *([f"  {run.view.legend}"] if run.view.legend else []), *lines[1:]]


def _review(title: str, planned: list[RunRow]) -> Review:
    """Build the `Review` of one family's runs in one folder: its answer, warnings and panels.

    Its figures come from the finished runs, and the settings that vary from all that were
    `planned`.
    """
    runs, keys = [run for run in planned if run.status == "finished"], varied_keys(planned)
    review, view = Review(title, runs, main_settings(runs)), runs[0].view
    review.answer = _unless_damaged(review, view.answer, runs, keys) or Answer()
    if len(runs) == 1:
        review.answer = Answer(explained_lines(runs[0]), review.answer.table)
    review.notes = list(dict.fromkeys(note for run in runs for note in run.notes))
    resting = review.answer.runs or runs
    review.warnings += _merged_warnings(resting)
    review.panels = _unless_damaged(review, view.panels, runs, keys) or []
    if (
        len(runs) > 1
        and view.summarised
        and (caption := _unless_damaged(review, view.caption, runs))
    ):
        table = _unless_damaged(
            review, seed_table, "Summary over seeds", runs, keys, view.shown, caption
        )
        if table and not (review.answer.table and review.answer.table.rows == table.rows):
            review.panels.append(table)
    return review


def _unless_damaged(review: Review, make: Callable[..., T], *arguments: object) -> T | None:
    """Return `make(*arguments)`, or None if a damaged record breaks it.

    In that case a warning is added to the `review`.
    """
    try:
        return make(*arguments)
    except (OSError, *MALFORMED) as error:
        review.warnings.append(
            f"A part of this review is missing: a record is damaged ({error!r})."
        )
        return None


def _merged_warnings(runs: Sequence[RunRow]) -> list[str]:
    """The runs' warnings. Those that differ only in their figures are given once, with a count."""
    kinds = defaultdict(list)
    for run in runs:
        for text in run.warnings:
            kinds["".join(filter(str.isalpha, text))].append((run.name, text))
    if len(runs) == 1:
        return list(runs[0].warnings)
    return [
        f"In {len(cases)} of {len(runs)} runs: {cases[0][1]} (From {cases[0][0]}.)"
        for cases in kinds.values()
    ]


def _add_reproduction(review: Review, sweep: FoundRuns) -> None:
    """Adds a reproduced experiment's verdicts and tables to a review, if the sweep is one."""
    if not (path := reproduction_file(sweep.root)).is_file():
        return
    stored = json.loads(path.read_bytes())
    review.verdicts = [
        {key: str(each[key]) for key in ("claim", "verdict", "evidence")}
        for each in stored["verdicts"]
    ]
    review.title = stored.get("title") or review.title or stored["experiment"]
    changes = f" Changed from the experiment: {' '.join(stored['overrides'])}."
    caption = review.runs[0].view.caption(review.runs)
    method = "Means over seeds with 95% Student intervals; whole numbers are listed by seed."
    head, *rows = stored["table"]
    table = Table("Published beside measured", head, rows)
    if experiment := experiments().get(stored["experiment"]):  # the stored figures are rounded
        table = beside_published(experiment, judged_runs(sweep.runs))
    text = f"{caption} {method}{changes if stored['overrides'] else ''}"
    first_table = sum(not isinstance(panel, Table) for panel in review.panels)
    if any(name.startswith("published") for name in head):
        review.panels.insert(first_table, replace(table, caption=text))
    review.panels += [Table(**table) for table in stored.get("worked", [])]
