"""The answer and the panels of each sweep in a folder."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from rankwise.report.panels import Answer, Panel, Table, View
from rankwise.report.runs import MALFORMED, RunRow, varied_keys
from rankwise.report.seeds import seed_table
from rankwise.report.survey import Survey

T = TypeVar("T")


@dataclass
class Review:
    """The finished runs of one family in one folder."""

    title: str
    runs: list[RunRow]
    answer: Answer = field(default_factory=Answer)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    panels: list[Panel] = field(default_factory=list)
    verdicts: list[dict[str, str]] = field(default_factory=list)

    def tables(self) -> list[Table]:
        return [panel for panel in (self.answer.table, *self.panels) if isinstance(panel, Table)]


def reviews(surveyed: Survey) -> list[Review]:
    groups = defaultdict(list)
    for run in surveyed.runs:
        if run.status == "finished" and run.view.kind:
            groups[run.name.rpartition("/")[0], run.view.kind].append(run)
    families = Counter(folder for folder, _ in groups)
    found: list[Review] = []
    for (folder, _), members in groups.items():
        models = ", ".join(sorted({run.settings["model"] for run in members}))
        title = ": ".join(filter(None, [folder, models if families[folder] > 1 else ""]))
        review = _review(title, members, members[0].view)
        if not any(each.runs[0].path.parent == members[0].path.parent for each in found):
            _guarded(review, _add_reproduction, review, members[0].path.parent, surveyed.root)
        found.append(review)
    return found


def _review(title: str, runs: list[RunRow], view: View) -> Review:
    review, keys = Review(title, runs), varied_keys(runs)
    review.answer = _guarded(review, view.answer, runs, keys) or Answer()
    if len(runs) == 1:
        lines = view.lines(runs[0].metrics)
        review.answer = Answer(lines, review.answer.table)
    review.notes = list(dict.fromkeys(note for run in runs for note in run.notes))
    resting = review.answer.runs or runs
    review.warnings += _merged(resting)
    review.panels = _guarded(review, view.panels, runs, keys) or []
    if len(runs) > 1 and view.summarised and (caption := _guarded(review, view.caption, runs)):
        table = _guarded(review, seed_table, "Summary over seeds", runs, keys, view.shown, caption)
        if table and not (review.answer.table and review.answer.table.rows == table.rows):
            review.panels.append(table)
    return review


def _guarded(review: Review, make: Callable[..., T], *arguments: object) -> T | None:
    """A record that was edited by hand can cost a panel, but not the page."""
    try:
        return make(*arguments)
    except (OSError, *MALFORMED) as error:
        review.warnings.append(
            f"A part of this review is missing: a record is damaged ({error!r})."
        )
        return None


def _merged(runs: Sequence[RunRow]) -> list[str]:
    """Warnings that differ only in their figures are given once, with a count."""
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


def _add_reproduction(review: Review, folder: Path, root: Path) -> None:
    if not folder.is_relative_to(root) or not (path := folder / "reproduction.json").is_file():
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
    text = f"{caption} {method}{changes if stored['overrides'] else ''}"
    first_table = sum(not isinstance(panel, Table) for panel in review.panels)
    if any(name.startswith("published") for name in head):
        review.panels.insert(first_table, Table("Published beside measured", head, rows, text))
    review.panels += [Table(**table) for table in stored.get("worked", [])]
