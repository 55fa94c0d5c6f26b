"""Choosing λ₃ on validation data, after §5.4.1.

The least error alone would choose λ₃ = 0, since a higher rank never reconstructs worse. So every
λ₃ that fits about as well as the best is a candidate, and the lowest rank among them wins.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

from rankwise.record.files import has_keys, safe_output_path, write_json
from rankwise.record.result import FORMAT
from rankwise.report.runs import RunRow, SweepFolder, grouped, spelled

KEY = "model.lambda3"

TOLERANCES = {"relative_error": 0.05, "mmd_data": 0.01, "mmd_latent": 0.05}
"""How far a median over seeds may be above the best one and still count as the same fit."""

NAMES = {"relative_error": "reconstruction", "mmd_data": "data MMD", "mmd_latent": "latent MMD"}


@dataclass(frozen=True)
class Selection:
    lambda3: float
    dimension: int
    agreeing: int
    runs: list[RunRow]
    """Those at the chosen λ₃, one for each seed."""
    rejected: dict[float, str]
    """The λ₃ that fit worse, and on which criterion."""

    def others(self, keys: Sequence[str]) -> dict[str, Any]:
        """The values of the other swept keys, for which this λ₃ was chosen."""
        return {key: self.runs[0].settings.get(key) for key in keys if key != KEY}


def select_lambda3(runs: Sequence[RunRow]) -> Selection:
    """`runs` are finished, and differ only in λ₃ and seed."""
    by_value = {group[0].settings[KEY]: group for group in grouped(runs, [KEY])}

    def score(value: float, criterion: str) -> float:
        return median(run.metrics["validation"][criterion] for run in by_value[value])

    def rank(value: float) -> float:
        return median(run.metrics["intrinsic_dimension"] for run in by_value[value])

    # One criterion after another, so that some candidate is always left.
    candidates, rejected = list(by_value), dict[float, str]()
    for criterion, tolerance in TOLERANCES.items():
        best = min(score(value, criterion) for value in candidates)
        rejected |= {
            v: NAMES[criterion] for v in candidates if score(v, criterion) > best + tolerance
        }
        candidates = [value for value in candidates if value not in rejected]
    chosen = min(candidates, key=lambda value: (rank(value), score(value, "relative_error")))
    found = Counter(sorted(run.metrics["intrinsic_dimension"] for run in by_value[chosen]))
    ((dimension, agreeing),) = found.most_common(1)
    return Selection(chosen, dimension, agreeing, by_value[chosen], dict(sorted(rejected.items())))


def selections(runs: Sequence[RunRow], keys: Sequence[str]) -> list[Selection]:
    """One for each combination of the other swept `keys` at which λ₃ has several values."""
    scored = [run for run in runs if run.status == "finished" and "validation" in run.metrics]
    groups = grouped(scored, [key for key in keys if key != KEY])
    return [select_lambda3(group) for group in groups if len(grouped(group, [KEY])) > 1]


def selection_lines(selection: Selection, keys: Sequence[str]) -> list[str]:
    where = " ".join(f"{key}={spelled(value)}" for key, value in selection.others(keys).items())
    lines = [
        f"Selected λ3 = {selection.lambda3:g}{f' for {where}' if where else ''}: dimension "
        f"{selection.dimension}, in {selection.agreeing} of {len(selection.runs)} seeds"
    ]
    if selection.rejected:
        worse = ", ".join(f"λ3 = {value:g} ({by})" for value, by in selection.rejected.items())
        lines.append(f"  Rejected for a worse fit on validation data: {worse}")
    return lines


def selected_runs(runs: Sequence[RunRow], keys: Sequence[str]) -> Sequence[RunRow]:
    """As in §5.4.1, claims are judged at the selected λ₃, if it was swept."""
    return [run for selection in selections(runs, keys) for run in selection.runs] or runs


def conclude(runs: Sequence[RunRow], keys: Sequence[str], sweep: SweepFolder) -> list[str]:
    """Write `selection.json`, and return what it says."""
    lines = []
    if chosen := selections(runs, keys):
        content = [_selection_json(selection, keys) for selection in chosen]
        path = safe_output_path(sweep.root / "selection.json", has_keys("format", "selections"))
        write_json(path, {"format": FORMAT, "selections": content, "unfinished": sweep.unfinished})
    for each in chosen:
        lines += selection_lines(each, keys)
        if warned := [run for run in each.runs if run.warnings]:
            lines.append(f"  Warning, in {len(warned)} of those runs: {warned[0].warnings[0]}")
    return lines


def _selection_json(selection: Selection, keys: Sequence[str]) -> dict[str, Any]:
    return {
        "settings": selection.others(keys),
        "lambda3": selection.lambda3,
        "intrinsic_dimension": selection.dimension,
        "agreeing_seeds": selection.agreeing,
        "runs": [run.name for run in selection.runs],
        "rejected": [{"lambda3": value, "by": by} for value, by in selection.rejected.items()],
    }
