"""Choosing λ₃ on validation data, after §5.4.1.

The least error alone would choose λ₃ = 0, since a higher rank never reconstructs worse. So every λ₃
that fits about as well as the best is a candidate, and the lowest rank among them wins, and then
the lowest error. The fit is the median over seeds of three scores in `metrics["validation"]`:

- `relative_error`: the reconstruction error over the data's spread, its mean distance to its
  centre. Its tolerance treats a direction that explains under 5% of the spread as noise.
- `mmd_data`: the MMD from real to generated data.
- `mmd_latent`: the MMD between codes and prior, in the coordinates where the prior is N(0, I) and
  with a bandwidth of √rank, so that it compares across scales of A.

In that order, each rejects the λ₃ that are worse than the best remaining one by more than its
tolerance.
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
    """The chosen λ₃, the dimension that most of its seeds found, and how many of them agree."""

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
    """Choose the λ₃ with the lowest rank among those that fit about as well as the best.

    `runs` are finished, and differ only in λ₃ and seed.
    """
    by_value = {group[0].settings[KEY]: group for group in grouped(runs, [KEY])}

    def score(value: float, criterion: str) -> float:
        """Return the median over seeds of a validation `criterion`, at λ₃ = `value`."""
        return median(run.metrics["validation"][criterion] for run in by_value[value])

    def rank(value: float) -> float:
        """Return the median over seeds of the dimension that was found at λ₃ = `value`."""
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
    """Choose λ₃ for each combination of the other swept `keys` at which it has several values."""
    scored = [run for run in runs if run.status == "finished" and "validation" in run.metrics]
    groups = grouped(scored, [key for key in keys if key != KEY])
    return [select_lambda3(group) for group in groups if len(grouped(group, [KEY])) > 1]


def selection_lines(selection: Selection, keys: Sequence[str]) -> list[str]:
    """The printed lines that give the chosen λ₃, its dimension, and the rejected values."""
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
    """The runs at the chosen λ₃, or all if it was not swept. §5.4.1 judges claims on these."""
    return [run for selection in selections(runs, keys) for run in selection.runs] or runs


def store(runs: Sequence[RunRow], keys: Sequence[str], sweep: SweepFolder) -> None:
    """Write a sweep's choices of λ₃ into its `selection.json`, if λ₃ was swept."""
    if chosen := selections(runs, keys):
        content = [_selection_json(selection, keys) for selection in chosen]
        path = safe_output_path(sweep.root / "selection.json", has_keys("format", "selections"))
        write_json(path, {"format": FORMAT, "selections": content, "unfinished": sweep.unfinished})


def conclude(runs: Sequence[RunRow], keys: Sequence[str]) -> list[str]:
    """The lines that end a sweep: each choice of λ₃, with any warning of its runs."""
    lines = []
    for each in selections(runs, keys):
        lines += selection_lines(each, keys)
        if warned := [run for run in each.runs if run.warnings]:
            lines.append(f"  Warning, in {len(warned)} of those runs: {warned[0].warnings[0]}")
    return lines


def _selection_json(selection: Selection, keys: Sequence[str]) -> dict[str, Any]:
    """One choice of λ₃, as an entry of `selection.json`."""
    return {
        "settings": selection.others(keys),
        "lambda3": selection.lambda3,
        "intrinsic_dimension": selection.dimension,
        "agreeing_seeds": selection.agreeing,
        "runs": [run.name for run in selection.runs],
        "rejected": [{"lambda3": value, "by": by} for value, by in selection.rejected.items()],
    }
