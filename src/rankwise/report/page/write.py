"""Filling the template. It knows tables, plots and pictures, and no model family."""

import json
import re
from collections import Counter
from dataclasses import asdict
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from rankwise.errors import InputError
from rankwise.estimates import Estimate
from rankwise.record.files import finite, own_folder, write_text
from rankwise.report import plots
from rankwise.report.exports import as_text, to_csv, to_latex
from rankwise.report.page.runs_table import Details, runs_table
from rankwise.report.panels import Panel, Table, Views
from rankwise.report.review import Review, reviews
from rankwise.report.survey import Survey, survey

FIRST_CURVES = 20
"""Runs whose curves are drawn before the reader chooses any, at most."""


def write_report(
    folder: Path, views: Views, output: Path | None = None, tables: bool = False
) -> list[Path]:
    """Returns the files written: the page, and with `tables` a CSV and a LaTeX file for each."""
    found = survey(folder, views)
    page = _Page(folder.resolve().name, found)
    output = output or folder / "report.html"
    files = {output: page.render()}
    for table in page.tables if tables else ():
        stem = output.parent / "tables" / _file_name(table.title)
        while stem.with_suffix(".csv") in files:
            stem = stem.with_name(f"{stem.name}_")
        files[stem.with_suffix(".csv")] = str(to_csv(table))
        files[stem.with_suffix(".tex")] = str(to_latex(table))
    path = output
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        for path, text in files.items():
            if path != output:
                own_folder(path.parent)
            write_text(path, text)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another -o.") from None
    return list(files)


def _file_name(title: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", title.lower()).strip("_")[:60] or "table"


class _Page:
    def __init__(self, title: str, found: Survey) -> None:
        self.title, self.found, self.tables = title, found, list[Table]()
        self.reviews: list[Review] = reviews(found)

    def render(self) -> str:
        runs = self.found.runs
        featured = [run for each in self.reviews for run in each.answer.runs or each.runs[:1]]
        details, described = Details(runs, featured), []
        for run in runs:
            content, panels = details.of(run)
            described.append({**content, "panels": list(map(self._plain, panels))})
        described += [
            {"name": name, "notes": [cause], "lines": [], "curves": {}, "panels": []}
            for name, cause in self.found.damaged.items()
        ]
        data = {
            "reviews": [
                {
                    "answer": each.answer.table and self._plain(each.answer.table),
                    "panels": list(map(self._plain, each.panels)),
                }
                for each in self.reviews
            ],
            "table": self._plain(runs_table(self.found)),
            "runs": described,
            "opened": runs.index(featured[0]) if featured else 0,
            "chosen": _first_chosen(described),
            "curve": next((run.view.curve for run in runs if run.view.kind), ""),
            "colours": plots.COLOURS,
            "dashes": plots.DASHES,
        }
        states = Counter([run.status for run in runs] + ["unreadable"] * len(self.found.damaged))
        templates = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__, "."), autoescape=True
        )
        text = json.dumps(finite(data), separators=(",", ":"))
        return templates.get_template("page.html").render(
            title=self.title,
            states=states,
            reviews=self.reviews,
            made=f"{datetime.now():%Y-%m-%d %H:%M}, rankwise {version('rankwise')}",
            data=Markup(text.replace("<", "\\u003c")),  # no text can end its script element
            plotly=Markup(get_plotlyjs()),
        )

    def _plain(self, panel: Panel) -> dict[str, Any]:
        content = {"title": panel.title, "caption": panel.caption, "file": _file_name(panel.title)}
        if not isinstance(panel, Table):
            return {**vars(panel), **content}
        self.tables.append(panel)
        return {
            **content,
            "columns": panel.columns,
            "cells": [list(map(as_text, row)) for row in panel.rows],
            "values": [[c.value if isinstance(c, Estimate) else c for c in r] for r in panel.rows],
            "csv": asdict(to_csv(panel)),
            "tex": asdict(to_latex(panel)),
        }


def _first_chosen(runs: list[dict[str, Any]]) -> list[int]:
    """Whole settings with all their seeds, for as long as the colours last."""
    with_curves = [i for i, run in enumerate(runs) if run["curves"]]
    chosen: list[int] = []
    for setting in list(dict.fromkeys(runs[i]["setting"] for i in with_curves))[
        : len(plots.COLOURS)
    ]:
        if len(chosen) < FIRST_CURVES:
            chosen += [i for i in with_curves if runs[i]["setting"] == setting]
    return chosen
