"""A folder of runs as a table: which settings differ, and the runs that differ only in seed."""

import csv
import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, get_args

from rankwise.record.folder import RunFolder
from rankwise.record.identity import PATHS, Config, flatten, identity
from rankwise.record.result import Result, Status, data_label
from rankwise.report.numbers import in_255ths
from rankwise.report.panels import Cell, Spelled, View, Views
from rankwise.settings.fields import override_key
from rankwise.sharing import SUMMARY_FIGURES, withholds_records
from rankwise.sharing.previews import shared_preview
from rankwise.sharing.text import shared_error, shared_notes, shared_warning

MALFORMED = (LookupError, TypeError, AttributeError, ValueError, ArithmeticError, csv.Error)
"""What reading a damaged record can raise."""

UNKNOWN = View()

CHOICES = ("data", "model", "attack", "size")
FILES = (*PATHS, "init_from")
"""Settings that name a file. Each has its digest under `source.`."""
STATED = (*CHOICES, "attack.epsilon", *FILES)
"""A reader must be told these, even where nobody typed them."""


@dataclass(frozen=True, eq=False)
class RunRow:
    """A run as it may be shared. Views read its texts, `preview` and `figures`, never its files."""

    name: str
    status: str
    """A `Status`, or "killed", "not started" or "repeat". Only "finished" counts as a seed."""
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
    working_folder: str = ""
    data_digest: str = ""
    repeats: str = ""
    """The name of the run with the same settings and seed, which is counted in its place."""
    withholds_records: bool = True
    """Whether it is on the user's own data, and they have not asked to show that."""

    def preview(self) -> dict[str, Any]:
        """What may be shared of `preview.json`."""
        stored = self.folder.read_preview()
        return shared_preview(stored, self.metrics) if self.withholds_records else stored

    def figures(self) -> dict[str, Path]:
        """The PNG files that may be shared, by name."""
        found = {path.stem: path for path in sorted(self.folder.figures.glob("*.png"))}
        shared = SUMMARY_FIGURES if self.withholds_records else found
        return {name: path for name, path in found.items() if name in shared}

    @property
    def folder(self) -> RunFolder:
        return RunFolder(self.path)

    def number(self, metric: str) -> float:
        """result.json has null for an infinite bound."""
        value = self.metrics[metric]
        return math.inf if value is None else value

    def cell(self, key: str) -> Cell:
        """A setting, for a table."""
        value = self.settings.get(key)
        if type(value) in (int, float):
            return Spelled(self.settings[key], spelled(value))
        return None if value is None else spelled(value)

    def evaluations(self) -> list["RunRow"]:
        """The run as each `rankwise evaluate` measured it, the oldest first."""
        return [
            replace(
                self,
                config=each["config"],
                metrics=each["metrics"],
                warnings=_warnings(each["warnings"], self.withholds_records),
            )
            for each in self.folder.read_evaluations()
        ]


def _warnings(stored: Iterable[object], withheld: bool) -> list[str]:
    return [shared_warning(text) if withheld else text for text in map(str, stored)]


def read_run(path: Path, name: str, views: Views) -> RunRow:
    return as_row(RunFolder(path).read_result(), path, name, views)


def as_row(
    result: Result, path: Path, name: str, views: Views, show_data: bool | None = None
) -> RunRow:
    """Raises one of `MALFORMED` for a damaged record. `show_data` overrides the run's setting."""
    settings = {key.removesuffix(".name"): v for key, v in identity(result.config).items()}
    flat = flatten(result.config)
    for key in filter(flat.get, PATHS):  # a reader knows a file by its name, and not its digest
        settings[key] = flat[key]
        settings[f"source.{key}"] = settings.pop(f"source.{key.replace('.', '_')}", None)
    settings["data"] = data_label(result)
    if result.parent:
        settings["init_from"] = result.parent["path"]
        settings["source.init_from"] = result.parent["weights_sha256"][:16]
    elif flat.get("init_from"):
        settings["init_from"] = flat["init_from"]
    settings |= {"seed": int(settings["seed"]), **{key: str(settings[key]) for key in CHOICES}}
    if result.status not in get_args(Status):
        raise ValueError(f"there is no status {result.status}")
    withheld = withholds_records(result, show_data)
    error, notes = result.error and str(result.error), list(map(str, result.notes))
    if withheld:
        error, notes = error and shared_error(error), shared_notes(notes)
    return RunRow(
        name,
        "killed"
        if result.status == "running" and RunFolder(path).is_abandoned()
        else result.status,
        family := str(result.config["model"]["family"]),
        settings,
        dict(result.metrics),
        _warnings(result.warnings, withheld),
        result.config,
        path,
        str(result.id),
        int(result.step),
        error,
        tuple(notes),
        views.get(family, UNKNOWN),
        str(result.environment.get("working_folder", "")),
        str(result.data_digest),
        withholds_records=withheld,
    )


def unequal_keys(runs: Sequence[RunRow]) -> list[str]:
    """The shallowest first, then by group and name."""
    keys = dict.fromkeys(key for run in runs for key in run.settings if key != "seed")
    first = runs[0].settings if runs else {}
    unequal = [key for key in keys if any(r.settings.get(key) != first.get(key) for r in runs)]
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
    """The finished runs of each view."""
    groups: dict[View, list[RunRow]] = {}
    for run in runs:
        if run.status == "finished":
            groups.setdefault(run.view, []).append(run)
    return groups


def label(run: RunRow, keys: Sequence[str]) -> str:
    """Such as "nn_5_10_2, spectral_norm=true"."""
    return ", ".join(
        spelled(run.settings[key])
        if key in ("data", "model", "data.path") and key in run.settings
        else f"{_short(key)}={spelled(run.settings.get(key))}"
        for key in keys
    )


def _short(key: str) -> str:
    return ".".join(key.split(".")[-2 if key.count(".") > 1 else -1 :])


def grouped(runs: Iterable[RunRow], keys: Sequence[str]) -> list[list[RunRow]]:
    """Runs with equal values of `keys`, in order of those values and then of seed."""
    groups: dict[tuple[Any, ...], list[RunRow]] = {}
    for run in sorted(runs, key=lambda run: run.settings["seed"]):
        groups.setdefault(tuple(_sortable(run.settings.get(key)) for key in keys), []).append(run)
    return [groups[values] for values in sorted(groups)]


def _sortable(value: Any) -> tuple[int, float, str]:
    return (0, value, "") if isinstance(value, int | float) else (1, 0, spelled(value))


def spelled(value: Any) -> str:
    """As it is typed on the command line."""
    if isinstance(value, float):
        return in_255ths(value) or f"{value:.10g}"
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
