"""Runs as a report sees them, how each family shows them, and which differ only in seed."""

import csv
import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

from rankwise.record.folder import RunFolder
from rankwise.record.identity import PATHS, Config
from rankwise.record.migrate import completed_metrics
from rankwise.record.units import OWN_UNITS
from rankwise.report.numbers import in_255ths
from rankwise.report.panels import Cell, Panel, Sheet, Spelled, Table
from rankwise.settings.fields import override_key
from rankwise.sharing import SUMMARY_FIGURES
from rankwise.sharing.previews import shared_preview
from rankwise.sharing.text import shared_warning

MALFORMED = (LookupError, TypeError, AttributeError, ValueError, ArithmeticError, csv.Error)
"""What reading a damaged record can raise."""

CHOICES = ("data", "model", "attack", "size")
FILES = (*PATHS, "init_from")
"""Settings that name a file. Each has its digest under `source.`."""
STATED = (*CHOICES, "attack.epsilon", *FILES)
"""A reader must be told these, even where nobody typed them."""
SYMBOLS = {"attack.epsilon": "ε", "model.lambda3": "λ₃"}


Runs = Sequence["RunRow"]
Keys = Sequence[str]
"""The settings that differ between some runs."""


@dataclass(frozen=True)
class Answer:
    """What some runs say, in a few lines and at most one table."""

    lines: list[str] = field(default_factory=list)
    """Headlines. An indented line is evidence for the one above it."""
    table: Table | None = None
    runs: list["RunRow"] | None = None
    """The runs that the answer rests on, if not all."""
    footnotes: list[str] = field(default_factory=list)
    """Lines that follow the table."""


@dataclass(frozen=True)
class SweepFolder:
    """Where a sweep is, and the state of each of its runs that did not finish, by name."""

    root: Path
    unfinished: dict[str, str]


@dataclass(frozen=True, eq=False)
class View:
    """How one family of models is shown. The defaults are for a family that is not known."""

    kind: str = ""
    """Runs of one kind are reviewed together, by the first one's view."""
    shown: Mapping[str, str] = field(default_factory=dict)
    """The metrics that tables show, and their headings."""
    curve: str = ""
    """The column of `metrics.csv` that is drawn first."""
    lines: Callable[[Mapping[str, Any]], list[str]] = lambda _: []
    """What ends a run, from its metrics. The first line is the answer, and the rest is evidence."""
    answer: Callable[[Runs, Keys], Answer] = lambda *_: Answer()
    panels: Callable[[Runs, Keys], list[Panel]] = lambda *_: []
    run_panels: Callable[["RunRow", Mapping[str, Any]], list[Panel]] = lambda *_: []
    """For one run, from its `RunRow.preview`."""
    caption: Callable[[Runs], str] = lambda _: ""
    """What a reader of a table of these runs must know, such as the threat model."""
    figures: Callable[["RunRow", Mapping[str, Any]], dict[str, Sheet]] = lambda *_: {}
    """The PNG files in a run's `figures/`, by name, from its whole `preview.json`."""
    finding: Callable[[Runs, Keys], Answer] = lambda *_: Answer()
    evidence: Callable[[Runs, Keys], list[Panel]] = lambda *_: []
    """These two are the family's own part of an `answer` and `panels` that it shares."""
    conclude: Callable[[Runs, Keys], list[str]] = lambda *_: []
    """What a sweep prints under the table of one data set's runs."""
    store: Callable[[Runs, Keys, SweepFolder], None] = lambda *_: None
    """Writes the family's own files into a sweep's folder, from its runs on all data sets."""
    subject: str = ""
    """What a heading calls the family's runs, such as "classifiers"."""
    judged: Callable[[Runs, Keys], Runs] = lambda runs, _: runs
    """Those of an experiment's runs by which its claims are judged."""
    legend: str = ""
    """What the page adds to `lines`, for a reader who has not seen the manual."""
    outwards: Mapping[str, Callable[[float], float]] = field(default_factory=dict)
    """How to round each metric that is a proved limit, so that the shown figure holds too."""
    optional: tuple[str, ...] = ()
    """The metrics whose null means that there is none. Any other null is an infinite value."""
    summarised: bool = True
    """Whether the review adds a table of `shown` over seeds."""

    def summary(self, metrics: Mapping[str, Any], warnings: Sequence[str]) -> list[str]:
        """The lines that are printed when a run ends: its findings, and then its warnings."""
        return self.lines(metrics) + [f"Warning: {text}" for text in warnings]


Views = Mapping[str, View]
"""By `model.family`."""

UNKNOWN = View()


@dataclass(frozen=True, eq=False)
class RunRow:
    """One stored run as reports see it: its status, settings, metrics and shareable texts.

    Views read those, `preview` and `figures`, and never the run's files.
    """

    name: str
    status: str
    """A `Status`, or "killed", "waiting", "not started" or "repeat". Only "finished" counts."""
    family: str
    settings: dict[str, Any]
    """By the keys of the command line, so "model" and not "model.name"."""
    metrics: dict[str, Any]
    warnings: list[str]
    config: Config = field(default_factory=dict)
    path: Path = Path()
    id: str = ""
    step: int = 0
    error: str | None = None
    notes: tuple[str, ...] = ()
    view: View = UNKNOWN
    data_digest: str = ""
    repeats: str = ""
    """The name of the run with the same settings and seed, which is counted in its place."""
    epsilon_unit: str = OWN_UNITS
    """The unit of the ε that the run was trained and first measured with."""
    withholds_records: bool = True
    """Whether it is on the user's own data, and they have not asked to show that."""
    planned_steps: int | None = None

    def preview(self) -> dict[str, Any]:
        """Read the run's `preview.json`, without real rows or images if those are withheld."""
        stored = self.folder.read_preview(self.metrics)
        return shared_preview(stored) if self.withholds_records else stored

    def figures(self) -> dict[str, Path]:
        """Map the name of each of the run's PNG figures that may be shared to its path."""
        found = {path.stem: path for path in sorted(self.folder.figures.glob("*.png"))}
        shared = SUMMARY_FIGURES if self.withholds_records else found
        return {name: path for name, path in found.items() if name in shared}

    @property
    def sweep(self) -> str:
        """The path of the folder that the run lies in, within the report's, or "" for that one."""
        return self.name.rpartition("/")[0]

    @property
    def folder(self) -> RunFolder:
        """The run's folder."""
        return RunFolder(self.path)

    def number(self, metric: str) -> float:
        """A metric's value. result.json has null for an infinite bound, which gives infinity."""
        value = self.metrics[metric]
        return math.inf if value is None else value

    def cell(self, key: str) -> Cell:
        """One of the run's settings, as a table's cell."""
        value = self.settings.get(key)
        if type(value) in (int, float):
            return Spelled(self.settings[key], spelled(value))
        return None if value is None else spelled(value)

    def evaluations(self) -> list["RunRow"]:
        """Return a `RunRow` for each stored `rankwise evaluate` of this run, the oldest first."""
        return [
            replace(
                self,
                config=each["config"],
                metrics=completed_metrics(each["metrics"]),
                warnings=readable_warnings(each["warnings"], self.withholds_records),
            )
            for each in self.folder.read_evaluations()
        ]


def readable_warnings(stored: Iterable[str], withheld: bool) -> list[str]:
    """A run's warnings as plain text, without what they quote if its data is `withheld`."""
    return [str(shared_warning(text) if withheld else text) for text in stored]


def unequal_keys(runs: Sequence[RunRow]) -> list[str]:
    """Every setting but the seed that differs between runs: shallowest first, then by name."""
    keys = dict.fromkeys(chain.from_iterable(run.settings for run in runs))
    equal = {key: runs[0].settings.get(key) for key in keys if key != "seed"}
    for run in runs:  # most add no key, and comparing whole lists shows that quickly
        if list(map(run.settings.get, equal)) != list(equal.values()):
            equal = {key: value for key, value in equal.items() if run.settings.get(key) == value}
    if not (unequal := [key for key in keys if key not in equal and key != "seed"]):
        return []
    groups = [key.partition(".")[0] for key in keys]
    return sorted(unequal, key=lambda k: (k.count("."), groups.index(k.partition(".")[0]), k))


def varied_keys(runs: Sequence[RunRow]) -> list[str]:
    """The settings that tell these runs apart. Runs that agree in them differ only in seed.

    A key is left out only if nobody typed it and it follows from the others: a recipe's from the
    choice of model, or a network's from the model's key of the same name.
    """
    unequal = unequal_keys(runs)
    typed = {override_key(text) for run in runs for text in run.config.get("command") or ()}
    keys = [key for key in unequal if key in STATED or key in typed]
    for nested in (False, True):
        free = {key for group in grouped(runs, keys) for key in unequal_keys(group)}
        keys += [key for key in free if (key.count(".") > 1) == nested]
    return [key for key in unequal if key in keys]


def by_view(runs: Iterable[RunRow]) -> dict[View, list[RunRow]]:
    """Group the finished runs by the `View` that shows their family."""
    groups: dict[View, list[RunRow]] = {}
    for run in runs:
        if run.status == "finished":
            groups.setdefault(run.view, []).append(run)
    return groups


def label(run: RunRow, keys: Sequence[str]) -> str:
    """A run's name by its values of `keys`, such as "nn_5_10_2, spectral_norm=true, ε=0.5".

    Keys that the run lacks are left out, unless it lacks all.
    """
    return ", ".join(
        spelled(run.settings[key])
        if key in ("data", "model", "data.path") and key in run.settings
        else f"{_key_name(key, [*keys, *run.config])}={spelled(run.settings.get(key))}"
        for key in [key for key in keys if key in run.settings] or keys
    )


def _key_name(key: str, others: Sequence[str]) -> str:
    """A key's symbol or short form, or the whole key if one of `others` has that short form."""
    if any(other != key and _short(other) == _short(key) for other in others):
        return key
    return SYMBOLS.get(key, _short(key))


@cache
def _short(key: str) -> str:
    """A setting's key cut to its last part, or its last two if it is nested deeper."""
    return ".".join(key.split(".")[-2 if key.count(".") > 1 else -1 :])


def grouped(runs: Iterable[RunRow], keys: Sequence[str]) -> list[list[RunRow]]:
    """Split runs into lists with equal values of the settings `keys`.

    The lists are in the order of those values, and each is in the order of seeds.
    """
    groups: dict[tuple[Any, ...], list[RunRow]] = {}
    for run in sorted(runs, key=lambda run: run.settings["seed"]):
        groups.setdefault(tuple(_sortable(run.settings.get(key)) for key in keys), []).append(run)
    return [groups[values] for values in sorted(groups)]


def _sortable(value: Any) -> tuple[int, float, str]:
    """A key that sorts a setting's values: numbers by size, and then the others as text."""
    return (0, value, "") if isinstance(value, int | float) else (1, 0, spelled(value))


def spelled(value: Any) -> str:
    """A setting's value as it is typed on the command line."""
    if isinstance(value, float):
        return in_255ths(value) or f"{value:.10g}"
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Rows of text as lines whose columns line up."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
