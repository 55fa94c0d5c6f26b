"""Filling the template. It knows tables, plots and pictures, and no model family."""

import json
import re
import time
import uuid
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from rankwise.errors import write_error
from rankwise.estimates import Estimate
from rankwise.record.commands import path_argument
from rankwise.record.files import atomic_write, make_subfolder, safe_output_path, write_text
from rankwise.report import plots
from rankwise.report.command import resume_commands
from rankwise.report.exports import as_text, plain_name, to_csv
from rankwise.report.finding import UNDER_WAY, FoundRuns, RunReader, with_names_and_repeats
from rankwise.report.interactive import plotly_figure
from rankwise.report.latex import is_csv_export, is_latex_export, latex_text, to_latex
from rankwise.report.page.reuse import Encoded, Reused, encoded
from rankwise.report.page.runs_table import RunDetails, runs_table, status_note
from rankwise.report.panels import Panel, Picture, Plot, Spelled, Table
from rankwise.report.progress import Progress, TimeLeft, progress_of
from rankwise.report.review import Review, reviews
from rankwise.report.runs import RunRow, Views

FIRST_CURVES, FIRST_PLOTS = 20, 6
"""Before the reader chooses any runs, so many are drawn in each of so many plots of curves."""
PROGRESS_START, PROGRESS_END = "<!--progress-->", "<!--end of progress-->"
"""They enclose the part of the page that can be replaced without rendering the rest."""

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, "."), autoescape=True, auto_reload=False
)


def write_report(
    folder: Path,
    views: Views,
    output: Path | None = None,
    tables: bool = False,
    show_data: bool | None = None,
) -> list[Path]:
    """Write the HTML report of the runs under `folder`, and return the paths written, page first.

    The page goes to `output`, by default `report.html` in the folder. With `tables`, each table
    also gets a CSV and a LaTeX file. `show_data` overrides each run's own setting on showing the
    user's rows.
    """
    writer = PageWriter(folder, views, output, show_data)
    writer.write_once()
    return [writer.path, *(writer.write_tables() if tables else [])]


class PageWriter:
    """Writes the page of one folder, as often as asked, and reuses the work for unchanged runs.

    Attributes:
        path: The page's file: `output`, or by default `report.html` in the folder.
        reader: What reads the folder's runs.
        tables: The tables of the page that was rendered last, by the names of their files.
    """

    def __init__(
        self, folder: Path, views: Views, output: Path | None = None, show_data: bool | None = None
    ) -> None:
        self.path = output or safe_output_path(folder / "report.html", _is_report)
        self.reader, self.tables = RunReader(folder, views, show_data), dict[str, Table]()
        self._reused, self._repeats = Reused(), set[str]()
        self._rendered: object = None
        self._parts, self._version, self._resuming = [b"", b""], "", list[str]()
        _plotly()  # now, since `render` may run in a thread beside others that import

    def write_once(self) -> None:
        """Write the page of the runs as they are now, with no promise to keep it current."""
        if self.is_outdated(found := self.reader.look()):
            self.render(found)
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.write(self.progress(found))
        except OSError as error:
            raise write_error(self.path, error, "Choose another -o.") from None

    def write_tables(self) -> list[Path]:
        """Write the page's tables as CSV and LaTeX into `tables/` beside it, and list the files."""
        files: dict[Path, object] = {}
        for name, table in self.tables.items():
            path = self.path.parent / "tables" / f"{name}.csv"
            files[safe_output_path(path, partial(is_csv_export, table=table))] = to_csv(table)
            files[safe_output_path(path.with_suffix(".tex"), is_latex_export)] = to_latex(table)
        for path, export in files.items():
            try:
                make_subfolder(path.parent)
                write_text(path, str(export))
            except OSError as error:
                raise write_error(path, error, "Choose another -o.") from None
        return list(files)

    def is_outdated(self, found: FoundRuns) -> bool:
        """Whether these runs differ from those that were rendered last."""
        return _signature(found) != self._rendered

    def render(self, found: FoundRuns) -> None:
        """Make all of the page but its progress, from a `RunReader.look`, and keep it."""
        page = _Page(found.root.resolve().name, with_names_and_repeats(found), self._reused)
        self._parts = [_as_bytes(part) for part in page.render().split(PROGRESS_START, 1)]
        self._reused.forget_unused()
        self._rendered, self._version = _signature(found), uuid.uuid4().hex
        self.tables = page.tables
        self._resuming = resume_commands(found) if progress_of(found).is_stopped else []
        self._repeats = {run.name for run in page.found.runs if run.status == "repeat"}

    def progress(self, found: FoundRuns) -> Progress:
        """The progress of a `RunReader.look`. Its repeats are those known from the last render."""
        runs = [
            replace(run, status="repeat")
            if run.name in self._repeats and run.status == "finished"
            else run
            for run in found.runs
        ]
        return progress_of(replace(found, runs=runs))

    def write(
        self, progress: Progress, left: TimeLeft | None = None, followed: bool = False
    ) -> None:
        """Replace the file by the page that was rendered last, with this `progress` at its top.

        `followed` promises an open page that the file will be kept current.
        """
        root, resuming = self.reader.root, self._resuming
        block = _as_bytes(progress_html(root, progress, self._version, followed, left, resuming))
        with atomic_write(self.path) as file:
            file.writelines([self._parts[0], block, self._parts[1]])


def progress_html(
    folder: Path,
    progress: Progress,
    content: str,
    followed: bool,
    left: TimeLeft | None = None,
    resuming: Sequence[str] = (),
) -> str:
    """The top of the page, which says how far the jobs are, between its two marks.

    `content` names the version of the rest, so an open page reads that only if it has changed.
    `resuming` are the commands that finish what has stopped in the `folder`.
    """
    about = {"content": content, "followed": followed, "written": time.time()}
    about |= {"underWay": progress.under_way, "left": left and left.seconds}
    block = _TEMPLATES.get_template("progress.html").render(
        folder=path_argument(folder),
        resuming=resuming,
        progress=progress,
        left=left,
        followed=followed,
        about=json.dumps(about),
        made=f"{datetime.now():%Y-%m-%d %H:%M}, rankwise {_release()}",
    )
    return f"{PROGRESS_START}{block}{PROGRESS_END}"


def _signature(found: FoundRuns) -> object:
    """A value that is equal for two looks at a folder whose pages would be the same."""
    return found.stamps, found.states(), found.damaged, found.unplanned, found.has_live_command


def _as_bytes(text: str) -> bytes:
    """Text as UTF-8, with an escape for each byte of a file's name that is not."""
    return text.encode(errors="backslashreplace")


@cache
def _plotly() -> Markup:
    """Plotly's script."""
    return Markup(get_plotlyjs())


@cache
def _release() -> str:
    """The version of rankwise."""
    return version("rankwise")


def _is_report(path: Path) -> bool:
    """Whether a file is a report that rankwise wrote, and so may be replaced."""
    with path.open("rb") as file:
        return " · rankwise</title>".encode() in file.read(4000)


class _Page:
    """The report of some runs. Rendering it also collects its `tables` by file name."""

    def __init__(self, title: str, found: FoundRuns, reused: Reused) -> None:
        self.title, self.found, self.tables = title, found, dict[str, Table]()
        self._reused = reused
        self.reviews: list[Review] = reviews(found)

    def render(self) -> str:
        """The whole page as HTML, with its data and Plotly inside, and a mark for its progress."""
        runs = self.found.runs
        featured = [run for each in self.reviews for run in each.answer.runs or each.runs[:1]]
        reviewed = [
            {
                "title": each.title,
                "answer": each.answer.table and self._script_data(each.answer.table, each.title),
                "panels": [self._script_data(panel, each.title) for panel in each.panels],
            }
            for each in self.reviews
        ]
        details, described = RunDetails(self.found, featured, self._reused), []
        for run in runs:
            content, panels = details.of(run)
            described.append(
                {**content, "panels": [self._script_data(p, run.name) for p in panels]}
            )
        described += [
            {"name": name, "notes": [cause], "lines": [], "curves": {}, "panels": []}
            for name, cause in self.found.damaged.items()
        ]
        data = {
            "reviews": reviewed,
            "shared": details.shared,
            "table": self._script_data(runs_table(self.found)),
            "runs": described,
            "opened": runs.index(featured[0]) if featured else 0,
            "chosen": _first_chosen(described),
            "curve": _first_column(runs),
            "colours": plots.COLOURS,
            "dashes": plots.DASHES,
        }
        unfinished, reasons = self.found.unfinished(), dict[str, list[str]]()
        for name, cause in (
            {run.name: status_note(run) for run in runs} | self.found.damaged
        ).items():
            if name in unfinished and unfinished[name] not in UNDER_WAY:
                reasons.setdefault(cause, []).append(name)
        return _TEMPLATES.get_template("page.html").render(
            title=self.title,
            progress=Markup(PROGRESS_START),
            under_way=self.found.has_live_command,
            shortfall=self.found.shortfall(),
            reasons=reasons,
            reviews=self.reviews,
            data=Markup(encoded(data).text),
            plotly=_plotly(),
        )

    def _script_data(self, panel: Panel, owner: str = "") -> Encoded:
        """Return a panel as JSON for the page's script, with a name for its files.

        A table is added to `tables` unless it shows real rows. `owner` is its sweep or run, which
        tells the files of two tables with one title apart.
        """
        name = plain_name(panel.title)
        if isinstance(panel, Table):
            if owner and (len(self.reviews) > 1 or name in self.tables):
                name = f"{name}_{plain_name(owner)}"
            if name in self.tables:
                name = f"{name}_{len(self.tables)}"
            if not panel.holds_records:
                self.tables[name] = panel
        # The panel is kept with its text, so that no other takes its id.
        return self._reused.get(
            (id(panel), name), lambda: (encoded({**_plain(panel), "file": name}), panel)
        )[0]


def _plain(panel: Panel) -> dict[str, Any]:
    """A panel as plain containers. A table gets its CSV and LaTeX text too."""
    if isinstance(panel, Plot):
        return {"title": panel.title, "caption": panel.caption, "figure": plotly_figure(panel)}
    if isinstance(panel, Picture):
        return vars(panel)
    latex = to_latex(panel)
    return {
        "title": panel.title,
        "caption": panel.caption,
        "columns": panel.columns,
        "cells": [list(map(as_text, row)) for row in panel.rows],
        "values": [
            [c.value if isinstance(c, Estimate | Spelled) else c for c in r] for r in panel.rows
        ],
        "csv": vars(to_csv(panel)),
        "tex": vars(latex) | {"blocks": list(map(vars, latex.blocks))},
        **_row_sentences(panel),
    }


def _row_sentences(table: Table) -> dict[str, Any]:
    """The sentences of a table's row captions, as text and LaTeX, and which of them each row has.

    They are ordered by their place in a caption, so that like ones stand together.
    """
    split = {text: re.split(r"(?<=\.) (?=[A-Z])", text) for text in set(table.row_captions)}
    places = sorted((i, each) for own in split.values() for i, each in enumerate(own) if each)
    numbers = {each: k for k, each in enumerate(dict.fromkeys(each for _, each in places))}
    return {
        "sentences": [[each, latex_text(each)] for each in numbers],
        "sentencesOf": [[numbers[s] for s in split[text] if s] for text in table.row_captions],
    }


def _first_chosen(runs: list[dict[str, Any]]) -> list[int]:
    """The positions of the runs whose curves are drawn when the page opens.

    In each plot they are whole settings with all their seeds, for as long as the colours last.
    """
    by_plot: dict[str, dict[str, list[int]]] = {}
    for i, run in enumerate(runs):
        if run["curves"]:
            by_plot.setdefault(run["plot"], {}).setdefault(run["setting"], []).append(i)
    chosen: list[int] = []
    for settings in list(by_plot.values())[:FIRST_PLOTS]:
        limit = len(chosen) + FIRST_CURVES
        for seeds in list(settings.values())[: len(plots.COLOURS)]:
            chosen += seeds * (len(chosen) < limit)
    return chosen


def _first_column(runs: list[RunRow]) -> str:
    """The column of `metrics.csv` that is drawn first: the one that all views name, or the loss."""
    columns = {run.view.curve for run in runs if run.view.kind}
    return columns.pop() if len(columns) == 1 else "loss"
