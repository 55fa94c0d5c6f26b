"""Filling the template. It knows tables, plots and pictures, and no model family."""

import json
import re
from collections import Counter
from dataclasses import asdict
from datetime import datetime
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from rankwise.errors import write_error
from rankwise.estimates import Estimate
from rankwise.record.files import make_subfolder, nonfinite_to_none, safe_output_path, write_text
from rankwise.report import plots
from rankwise.report.exports import as_text, is_csv_export, is_latex_export, to_csv, to_latex
from rankwise.report.finding import FoundRuns, find_runs
from rankwise.report.interactive import plotly_figure
from rankwise.report.page.runs_table import RunDetails, runs_table, status_note
from rankwise.report.panels import Panel, Picture, Plot, Spelled, Table
from rankwise.report.review import Review, reviews
from rankwise.report.runs import Views

FIRST_CURVES = 20
"""Runs whose curves are drawn before the reader chooses any, at most."""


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
    found = find_runs(folder, views, show_data)
    page = _Page(folder.resolve().name, found)
    output = output or safe_output_path(folder / "report.html", _is_report)
    files = {output: page.render()}
    for name, table in page.tables.items() if tables else ():
        path = output.parent / "tables" / f"{name}.csv"
        files[safe_output_path(path, partial(is_csv_export, table=table))] = str(to_csv(table))
        files[safe_output_path(path.with_suffix(".tex"), is_latex_export)] = str(to_latex(table))
    path = output
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        for path, text in files.items():
            if path != output:
                make_subfolder(path.parent)
            write_text(path, text)
    except OSError as error:
        raise write_error(path, error, "Choose another -o.") from None
    return list(files)


def _is_report(path: Path) -> bool:
    """Whether a file is a report that rankwise wrote, and so may be replaced."""
    with path.open("rb") as file:
        return " · rankwise</title>".encode() in file.read(4000)


def _file_name(title: str) -> str:
    """A panel's title as the stem of a file's name."""
    return re.sub(r"[\W_]+", "_", title.lower()).strip("_")[:60] or "table"


class _Page:
    """The report of some runs. Rendering it also collects its `tables` by file name."""

    def __init__(self, title: str, found: FoundRuns) -> None:
        self.title, self.found, self.tables = title, found, dict[str, Table]()
        self.reviews: list[Review] = reviews(found)

    def render(self) -> str:
        """The whole page as HTML, with its data and Plotly inside."""
        runs = self.found.runs
        featured = [run for each in self.reviews for run in each.answer.runs or each.runs[:1]]
        reviewed = [
            {
                "answer": each.answer.table and self._script_data(each.answer.table, each.title),
                "panels": [self._script_data(panel, each.title) for panel in each.panels],
            }
            for each in self.reviews
        ]
        details, described = RunDetails(runs, featured), []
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
            "curve": next((run.view.curve for run in runs if run.view.kind), ""),
            "colours": plots.COLOURS,
            "dashes": plots.DASHES,
        }
        unfinished, reasons = self.found.unfinished(), dict[str, list[str]]()
        for name, cause in (
            {run.name: status_note(run) for run in runs} | self.found.damaged
        ).items():
            if name in unfinished:
                reasons.setdefault(cause, []).append(name)
        templates = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__, "."), autoescape=True
        )
        text = json.dumps(nonfinite_to_none(data), separators=(",", ":"))
        return templates.get_template("page.html").render(
            title=self.title,
            states=Counter(self.found.states().values()),
            shortfall=self.found.shortfall(),
            reasons=reasons,
            reviews=self.reviews,
            made=f"{datetime.now():%Y-%m-%d %H:%M}, rankwise {version('rankwise')}",
            data=Markup(text.replace("<", "\\u003c")),  # no text can end its script element
            plotly=Markup(get_plotlyjs()),
        )

    def _script_data(self, panel: Panel, owner: str = "") -> dict[str, Any]:
        """Return a panel as plain containers for the page's script, with a name for its files.

        A table gets its CSV and LaTeX text, and is added to `tables` unless it shows real rows.
        `owner` is its sweep or run, which tells the files of two tables with one title apart.
        """
        name = _file_name(panel.title)
        if isinstance(panel, Plot):
            words = {"title": panel.title, "caption": panel.caption, "file": name}
            return {**words, "figure": plotly_figure(panel)}
        if isinstance(panel, Picture):
            return {**vars(panel), "file": name}
        if owner and (len(self.reviews) > 1 or name in self.tables):
            name = f"{name}_{_file_name(owner)}"
        if name in self.tables:
            name = f"{name}_{len(self.tables)}"
        if not panel.holds_records:
            self.tables[name] = panel
        content = {"title": panel.title, "caption": panel.caption, "file": name}
        return {
            **content,
            "columns": panel.columns,
            "cells": [list(map(as_text, row)) for row in panel.rows],
            "values": [
                [c.value if isinstance(c, Estimate | Spelled) else c for c in r] for r in panel.rows
            ],
            "csv": asdict(to_csv(panel)),
            "tex": asdict(to_latex(panel)),
        }


def _first_chosen(runs: list[dict[str, Any]]) -> list[int]:
    """The positions of the runs whose curves are drawn when the page opens.

    They are whole settings with all their seeds, for as long as the colours last.
    """
    with_curves = [i for i, run in enumerate(runs) if run["curves"]]
    chosen: list[int] = []
    for setting in list(dict.fromkeys(runs[i]["setting"] for i in with_curves))[
        : len(plots.COLOURS)
    ]:
        if len(chosen) < FIRST_CURVES:
            chosen += [i for i in with_curves if runs[i]["setting"] == setting]
    return chosen
