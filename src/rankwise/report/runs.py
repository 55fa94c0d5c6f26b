"""A folder of runs as a table: which settings differ, and the runs that differ only in seed."""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rankwise.errors import InputError
from rankwise.record.folder import RunFolder
from rankwise.record.identity import identity


@dataclass(frozen=True)
class RunRow:
    name: str
    status: str
    family: str
    settings: dict[str, Any]
    """By the keys of the command line, so "model" and not "model.name"."""
    metrics: dict[str, Any]
    warnings: list[str]

    def number(self, metric: str) -> float:
        """result.json has null for an infinite bound."""
        value = self.metrics[metric]
        return math.inf if value is None else value


def read_runs(folder: Path) -> tuple[list[RunRow], list[str]]:
    """The runs directly inside `folder`, and the names of those that cannot be read."""
    rows, unreadable = [], []
    for path in RunFolder(folder).runs_inside():
        try:
            result = RunFolder(path).read_result()
            settings = {key.removesuffix(".name"): v for key, v in identity(result.config).items()}
            if result.parent:
                settings["init_from"] = result.parent["path"]
            family = result.config["model"]["family"]
        except (InputError, KeyError, TypeError, AttributeError):
            unreadable.append(path.name)
        else:
            rows.append(
                RunRow(path.name, result.status, family, settings, result.metrics, result.warnings)
            )
    return rows, unreadable


def varied_keys(runs: Sequence[RunRow]) -> list[str]:
    """The settings that differ, but for the seed and for those that follow from earlier ones."""
    keys = dict.fromkeys(key for run in runs for key in run.settings if key != "seed")
    chosen: list[str] = []
    for key in sorted(keys, key=lambda key: key.count(".")):
        if len(grouped(runs, [*chosen, key])) > len(grouped(runs, chosen)):
            chosen.append(key)
    return chosen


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
