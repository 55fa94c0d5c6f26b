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
from rankwise.record.result import Status, data_label
from rankwise.report.panels import View, Views

MALFORMED = (LookupError, TypeError, AttributeError, ValueError, ArithmeticError, csv.Error)
"""What reading a damaged record can raise."""

UNKNOWN = View()

CHOICES = ("data", "model", "attack", "size")


@dataclass(frozen=True, eq=False)
class RunRow:
    name: str
    status: str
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

    @property
    def folder(self) -> RunFolder:
        return RunFolder(self.path)

    def number(self, metric: str) -> float:
        """result.json has null for an infinite bound."""
        value = self.metrics[metric]
        return math.inf if value is None else value

    def evaluations(self) -> list["RunRow"]:
        """The run as each `rankwise evaluate` measured it, the oldest first."""
        return [
            replace(self, config=each["config"], metrics=each["metrics"], warnings=each["warnings"])
            for each in self.folder.read_evaluations()
        ]


def read_run(path: Path, name: str, views: Views) -> RunRow:
    """Raises `InputError`, or one of `MALFORMED`."""
    result = RunFolder(path).read_result()
    settings = {key.removesuffix(".name"): v for key, v in identity(result.config).items()}
    flat = flatten(result.config)
    for key in filter(flat.get, PATHS):  # a reader knows a file by its name, and not its digest
        settings[key] = flat[key]
        settings[f"source.{key}"] = settings.pop(f"source.{key.replace('.', '_')}", None)
    settings["data"] = data_label(result)
    if result.parent:
        settings["init_from"] = result.parent["path"]
    settings |= {"seed": int(settings["seed"]), **{key: str(settings[key]) for key in CHOICES}}
    if result.status not in get_args(Status):
        raise ValueError(f"there is no status {result.status}")
    return RunRow(
        name,
        result.status,
        family := str(result.config["model"]["family"]),
        settings,
        dict(result.metrics),
        list(map(str, result.warnings)),
        result.config,
        path,
        str(result.id),
        int(result.step),
        result.error and str(result.error),
        tuple(map(str, result.notes)),
        views.get(family, UNKNOWN),
    )


def read_runs(folder: Path, views: Views) -> tuple[list[RunRow], list[str]]:
    """The runs directly inside `folder`, and the names of those that cannot be read."""
    rows, unreadable = [], []
    for path in RunFolder(folder).runs_inside():
        try:
            rows.append(read_run(path, path.name, views))
        except MALFORMED:
            unreadable.append(path.name)
    return rows, unreadable


def _unequal_keys(runs: Sequence[RunRow]) -> list[str]:
    """The shallowest first."""
    keys = dict.fromkeys(key for run in runs for key in run.settings if key != "seed")
    first = runs[0].settings if runs else {}
    unequal = [key for key in keys if any(r.settings.get(key) != first.get(key) for r in runs)]
    return sorted(unequal, key=lambda key: key.count("."))


def varied_keys(runs: Sequence[RunRow]) -> list[str]:
    """The settings that differ, but for the seed and for those that follow from earlier ones."""
    chosen: list[str] = []
    for key in _unequal_keys(runs):
        if len(grouped(runs, [*chosen, key])) > len(grouped(runs, chosen)):
            chosen.append(key)
    return chosen


def differing_keys(runs: Sequence[RunRow]) -> list[str]:
    """`varied_keys`, and those that someone changed along with them. A key that only follows the
    choice of data or model, or a network's copy of a model's key, is still left out.
    """
    needed, keys = varied_keys(runs), _unequal_keys(runs)
    changed = {key for alike in grouped(runs, CHOICES) for key in _unequal_keys(alike)}

    def is_copy(key: str) -> bool:
        originals = {f"model.{key.rpartition('.')[2]}", key.removeprefix("source.")}
        return key.count(".") > 1 and not originals.isdisjoint(changed)

    return [k for k in keys if k in needed or k in CHOICES or (k in changed and not is_copy(k))]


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
        if key in ("data", "model")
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
        return f"{value:.10g}"
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
