"""The experiments in experiments/, and their published values beside a sweep's measured ones."""

from dataclasses import asdict, dataclass, field, replace
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml

from rankwise.record.files import has_keys, safe_output_path, write_json
from rankwise.record.result import FORMAT
from rankwise.report.claims import Claim, verdicts
from rankwise.report.exports import as_text, printed
from rankwise.report.panels import Cell, Spelled, Table
from rankwise.report.runs import RunRow, Views, by_view, grouped, spelled, varied_keys
from rankwise.report.sections import divided
from rankwise.report.seeds import over_seeds, unaveraged
from rankwise.report.sweep import left_out_lines, sweep_in


@dataclass(frozen=True)
class Experiment:
    """A published experiment: the grid of runs that repeats it, its figures and its claims."""

    name: str
    title: str
    cost: str
    grid: dict[str, list[Any]]
    measured: list[str]
    """The metrics to show; the first is the published one."""
    published: dict[str, Any]
    """`keys`, and `rows` that hold a value for each key and then the published figure, or one
    for each of `metrics`.
    """
    claims: list[dict[str, Any]]
    paper_grid: dict[str, list[Any]] = field(default_factory=dict)
    """What `size=paper` changes in the grid."""
    by_model: dict[str, dict[str, list[Any]]] = field(default_factory=dict)
    """What a model changes in it."""
    variants: list[dict[str, list[Any]]] = field(default_factory=list)
    """The grid is run once with each of these changes, for keys that cannot be combined."""
    worked: str | None = None
    """A function that gives tables which need no runs."""


def experiments() -> dict[str, Experiment]:
    """Every experiment that rankwise ships, by name."""
    found = {}
    for file in sorted(files("rankwise.experiments").iterdir(), key=lambda file: file.name):
        if file.name.endswith(".yaml"):
            name = file.name.removesuffix(".yaml")
            found[name] = Experiment(name, **yaml.safe_load(file.read_text(encoding="utf-8")))
    return found


def reproduction_file(folder: Path) -> Path:
    """The path of a sweep's `reproduction.json`, which is never a file of the user's own."""
    return safe_output_path(
        folder / "reproduction.json", has_keys("format", "experiment", "verdicts")
    )


def judged_runs(runs: list[RunRow]) -> list[RunRow]:
    """The finished runs by which an experiment's claims are judged, as each view chooses them."""
    return [
        run
        for section in divided(runs)
        for view, own in by_view(section.runs).items()
        for run in view.judged(own, section.keys)
    ]


def beside_published(experiment: Experiment, runs: list[RunRow]) -> Table:
    """The table that puts an experiment's published figures beside those of these runs."""
    keys, stated = varied_keys(runs), experiment.published
    headings = [f"published {name}" for name in stated.get("metrics", ())] or ["published"]
    headings, width = headings if stated["rows"] else [], len(stated["keys"])
    published = {tuple(row[:width]): row[width:] for row in stated["rows"]}
    rows: list[list[Cell]] = []
    for group in grouped(runs, keys):
        figures = published.get(tuple(group[0].settings.get(key) for key in stated["keys"]))
        rows.append(
            [
                *map(group[0].cell, keys),
                *(
                    Spelled(each, spelled(each)) if isinstance(each, int | float) else each
                    for each in figures or [None] * len(headings)
                ),
                *(unaveraged(group, m) or over_seeds(group, m) for m in experiment.measured),
            ]
        )
    return Table("Published beside measured", [*keys, *headings, *experiment.measured], rows)


def compare(
    experiment: Experiment, folder: Path, views: Views, overrides: list[str], worked: list[Table]
) -> list[str]:
    """Judge an experiment's claims by the sweep in `folder`, and write `reproduction.json`.

    Returns the lines to print: published beside measured figures, and the verdicts. `overrides` are
    the user's changes to the experiment, and `worked` its tables that need no runs.
    """
    found = sweep_in(folder, views)
    runs = judged_runs(found.runs)
    table = beside_published(experiment, runs)
    rows = [table.columns, *([*map(as_text, row)] for row in table.rows)]
    ran = {
        key: sorted({run.settings[key] for run in runs})
        for key in ("data", "model", "size", "seed")
    }
    judged = [each for claim in experiment.claims for each in verdicts(Claim(**claim), runs)]
    by_section = [
        replace(beside_published(experiment, each.runs), title=each.heading)
        for each in divided(runs)
    ]
    write_json(
        reproduction_file(folder),
        {
            "format": FORMAT,
            "experiment": experiment.name,
            "title": experiment.title,
            "ran": ran,
            "overrides": overrides,
            "unfinished": found.unfinished(),
            "table": rows,
            "verdicts": [asdict(verdict) for verdict in judged],
            "worked": [asdict(table) for table in worked],
        },
    )
    return [
        experiment.title,
        "Run with "
        + " ".join(f"{key}={','.join(map(str, values))}" for key, values in ran.items()),
        *([f"Changed from the experiment: {' '.join(overrides)}"] if overrides else []),
        *(line for table in (*by_section, *worked) for line in printed(table) if line),
        *(f"{each.verdict.capitalize()}: {each.claim} ({each.evidence})" for each in judged),
        *left_out_lines(found),
    ]
