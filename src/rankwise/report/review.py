"""The answer and the panels of each section of a folder's runs."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path
from typing import Any, TypeVar

from rankwise.record.trials import read_search
from rankwise.report.finding import UNDER_WAY, FoundRuns
from rankwise.report.panels import Panel, Plot, Table
from rankwise.report.plots import Mark, Series
from rankwise.report.reproduction import (
    beside_published,
    experiments,
    judged_runs,
    reproduction_file,
)
from rankwise.report.runs import (
    MALFORMED,
    STATED,
    Answer,
    RunRow,
    grouped,
    label,
    spelled,
    varied_keys,
)
from rankwise.report.sections import Section, sections
from rankwise.report.seeds import seed_table

T = TypeVar("T")
P = TypeVar("P", bound=Panel)


@dataclass
class Review:
    """The answer, warnings and panels for the finished runs of one `Section`."""

    title: str
    runs: list[RunRow]
    about: str = ""
    """The data, the model and the attack."""
    data_set: str = ""
    """Its name, if the folder has several."""
    answer: Answer = field(default_factory=Answer)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    panels: list[Panel] = field(default_factory=list)
    verdicts: list[dict[str, str]] = field(default_factory=list)

    def tables(self) -> list[Table]:
        """Every table of the review, the answer's first."""
        return [panel for panel in (self.answer.table, *self.panels) if isinstance(panel, Table)]


def reviews(everything: FoundRuns) -> list[Review]:
    """A review of each section that has finished runs: by folder, data set and kind of model.

    A reproduced experiment with several sections has one more before them, for its verdicts.
    """
    folders: dict[str, list[Section]] = {}
    for section in sections(everything.runs):
        if section.finished and section.finished[0].view.kind:
            folders.setdefault(section.folder, []).append(section)
    found: list[Review] = []
    for folder, own in folders.items():
        sweep = everything.directly_in(folder)
        parts = [_review(section, replace(sweep, runs=section.runs)) for section in own]
        found += _unless_damaged(parts[0], _with_reproduction, parts, sweep) or parts
    return found


def main_settings(runs: Sequence[RunRow], more: Sequence[str] = ()) -> str:
    """A line that states the runs' main settings, such as "data: file · model: lwgan_nested".

    `more` are other keys to state.
    """
    parts, keys = [], dict.fromkeys([*STATED, *more])
    if all(run.settings.get("data.path") == run.settings.get("data.test_path") for run in runs):
        del keys["data.path"]  # a network trained elsewhere reads its test file under both keys
    for key in keys:
        values = dict.fromkeys(
            spelled(alike[0].settings[key])
            for alike in grouped(runs, [key])
            if key in alike[0].settings
        )
        if values.keys() - {"none"}:
            parts.append(f"{key}: {', '.join(values)}")
    return " · ".join(parts)


def filled(panels: Iterable[Panel]) -> list[Panel]:
    """Return the panels that show anything, and the tables among them without blank columns."""
    found: list[Panel] = []
    for panel in panels:
        if isinstance(panel, Table):
            kept = [any(c is not None for c in column) for column in zip(*panel.rows, strict=True)]
            rows = [list(compress(row, kept)) for row in panel.rows]
            if any(kept):
                found.append(replace(panel, columns=list(compress(panel.columns, kept)), rows=rows))
        elif not isinstance(panel, Plot) or any(map(_draws_data, panel.marks)):
            found.append(panel)
    return found


def _draws_data(mark: Mark) -> bool:
    """Whether a mark puts anything on its plot, other than a guide line."""
    if not isinstance(mark, Series):
        return True
    drawn = any(value is not None and math.isfinite(value) for value in mark.values)
    return drawn and mark.style != "level"


def explained_lines(run: RunRow) -> list[str]:
    """A run's summary lines, with its view's legend under the first."""
    lines = run.view.lines(run.metrics)
    return [*lines[:1], *([f"  {run.view.legend}"] if run.view.legend else []), *lines[1:]]


def _review(section: Section, planned: FoundRuns) -> Review:
    """Build a section's `Review` from its finished runs: its answer, warnings and panels.

    `planned` has all the section's runs. If any did not finish, the answer is provisional.
    """
    runs, keys, view = section.finished, section.keys, section.finished[0].view
    review = Review(
        section.title, runs, main_settings(runs, _yet_to_vary(section)), section.data_set
    )
    answer = _unless_damaged(review, view.answer, runs, keys) or Answer()
    if len(runs) == 1:
        answer = Answer(explained_lines(runs[0]), answer.table)
    review.notes = list(dict.fromkeys(note for run in runs for note in run.notes))
    review.warnings += _merged_warnings(answer.runs or runs)
    panels = _unless_damaged(review, view.panels, runs, keys) or []
    if (
        len(runs) > 1
        and view.summarised
        and (caption := _unless_damaged(review, view.caption, runs))
    ):
        table = _unless_damaged(
            review, seed_table, "Summary over seeds", runs, keys, view.shown, caption
        )
        if table and not (answer.table and answer.table.rows == table.rows):
            panels.append(table)
    best = _unless_damaged(review, _best_trial, section, planned.root) or []
    review.answer = replace(
        answer,
        lines=[*_provisional(planned), *answer.lines, *best],
        table=answer.table and _naming_data(answer.table, review),
    )
    review.panels = [_naming_data(panel, review) for panel in filled(panels)]
    return review


def _provisional(planned: FoundRuns) -> list[str]:
    """A list with the line that calls an answer provisional, if any of its runs is unfinished."""
    return [f"Provisional: {planned.shortfall()}"] if planned.shortfall() else []


def _best_trial(section: Section, sweep: Path) -> list[str]:
    """The lines that name the best of a search's trials, if its runs are in this section."""
    search = read_search(sweep)
    if search.get("best") is None:
        return []
    best = search["trials"][search["best"]]
    scored = sum(trial.get("value") is not None for trial in search["trials"])
    runs = [run for run in section.finished if run.path.name in best["jobs"]]
    if scored < 2 or not runs:
        return []
    mean = f", the mean of {len(best['jobs'])} seeds" * (len(best["jobs"]) > 1)
    return [
        f"Best of {scored} trials: trial {search['best']}, with "
        f"{search['optimized_metric']} = {best['value']:.4g}{mean}",
        *([f"  {label(runs[0], section.keys)}"] if section.keys else []),
    ]


def _yet_to_vary(section: Section) -> list[str]:
    """The keys that the finished runs share, and in which runs that are still to come differ."""
    alive = [run for run in section.runs if run.status in ("finished", "not started", *UNDER_WAY)]
    return [key for key in varied_keys(alive) if key not in section.keys]


def data_sentence(review: Review) -> str:
    """The sentence that opens a review's captions if the folder has several data sets, or ""."""
    return review.data_set and f"Data: {review.data_set}."


def _naming_data(panel: P, review: Review) -> P:
    """Return a panel whose caption names its data set if there are several, as an export must."""
    if not review.data_set:
        return panel
    return replace(panel, caption=f"{data_sentence(review)} {panel.caption}".strip())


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


def _with_reproduction(parts: list[Review], sweep: FoundRuns) -> list[Review]:
    """The reviews of a sweep's sections, with the verdicts and tables of any experiment it is."""
    if not (path := reproduction_file(sweep.root)).is_file():
        return parts
    stored = json.loads(path.read_bytes())
    whole = parts[0]
    if len(parts) > 1:
        everyone = [run for each in parts for run in each.runs]
        whole = Review("", everyone, answer=Answer(_provisional(sweep)))
    whole.verdicts = [
        {key: str(each[key]) for key in ("claim", "verdict", "evidence")}
        for each in stored["verdicts"]
    ]
    whole.title = stored.get("title") or whole.title or stored["experiment"]
    if any(name.startswith("published") for name in stored["table"][0]):
        _add_published(stored, whole, parts)
    whole.panels += [Table(**table) for table in stored.get("worked", [])]
    return parts if len(parts) == 1 else [whole, *parts]


def _add_published(stored: dict[str, Any], whole: Review, parts: list[Review]) -> None:
    """Give each of `parts` its table of published beside measured figures.

    `stored` is the content of `reproduction.json`. Its own table is rounded, so it is shown only
    for an experiment that rankwise no longer has, in the review of the `whole`.
    """
    text = "Means over seeds with 95% Student intervals; whole numbers are listed by seed."
    if stored["overrides"]:
        text += f" Changed from the experiment: {' '.join(stored['overrides'])}."
    if not (experiment := experiments().get(stored["experiment"])):
        head, *rows = stored["table"]
        whole.panels.append(Table("Published beside measured", head, rows, text))
        return
    for review in parts:
        table = beside_published(experiment, judged_runs(review.runs))
        table = replace(table, caption=f"{review.runs[0].view.caption(review.runs)} {text}")
        first_table = sum(not isinstance(panel, Table) for panel in review.panels)
        review.panels.insert(first_table, _naming_data(table, review))
