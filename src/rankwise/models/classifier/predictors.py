"""Which measure predicts the gap? Kendall's τ over a sweep, as in Jiang et al. (2020).

The measures are the papers' bounds, the distance from initialisation, `bits`, `compression_size`,
`risk_upper_train` minus the (certified) training error, and the number of parameters. The gap is
that in error, on fresh samples if there are any. The last row, `risk_upper` minus the training
error, is a yardstick.

In a group, one setting varies and the others are fixed. Each value of the setting gives one point:
the median measure and the mean gap over its seeds. τ is averaged over each setting's groups, and
then over the settings, and that ranks the rows. A sweep over seeds alone has no table.

A measure that is constant throughout is blank, and one that is constant in only some groups scores
0 there. A group in which the gap is constant is left out. Values that agree to five digits are ties
(τ-b), and so are infinite bounds. With two values of a setting, a group's τ is ±1.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from statistics import fmean, median

from scipy import stats

from rankwise.models.classifier.threats import caption
from rankwise.report.panels import Cell, Table
from rankwise.report.runs import RunRow, grouped

Point = tuple[float, float]
"""A measure and a gap."""
Measure = Callable[[RunRow], float | None]
"""None for a run that does not have it."""

DIGITS = 5
"""Values that agree this far are ties: norms that are held at 1 differ in their last digits."""


def _metric(metric: str) -> Measure:
    """Return a function that reads this metric of a run, or None if the run lacks it."""
    return lambda run: run.number(metric) if metric in run.metrics else None


def _limit_minus_error(limit: str, *errors: str) -> Measure:
    """Return a function that gives a run's `limit` minus the first of these `errors` that it has.

    It gives None for a run without them.
    """

    def measure(run: RunRow) -> float | None:
        """The difference for one run."""
        error = next((name for name in errors if name in run.metrics), None)
        return run.number(limit) - run.number(error) if error and limit in run.metrics else None

    return measure


MEASURES = {
    "Theorem 4.2.1": _metric("bound_theorem_4_2_1"),
    "Theorem 4.2.2": _metric("bound_theorem_4_2_2"),
    "Corollary 4.3.1": _metric("bound_corollary_4_3_1"),
    "Corollary 4.3.2": _metric("bound_corollary_4_3_2"),
    "Theorem 4.3.1": _metric("bound_theorem_4_3_1"),
    "Theorem 3.1, root form": _metric("bound_theorem_3_1_root"),
    "Theorem 3.1, linear form": _metric("bound_theorem_3_1_linear"),
    "Equation 1": _metric("bound_equation_1"),
    "Bartlett et al.": _metric("bound_bartlett"),
    "Distance from initialisation": _metric("distance_from_init"),
    "Parameters × distance": _metric("parameters_times_distance"),
    "bits": _metric("bits"),
    "compression_size": _metric("compression_size"),
    "risk_upper_train − training error": _limit_minus_error(
        "risk_upper_train", "certified_train_error", "adv_train_error"
    ),
    "Parameters": _metric("parameters"),
}
HELD_OUT = {
    "risk_upper − training error (held out)": _limit_minus_error("risk_upper", "adv_train_error")
}
METHOD = (
    "Kendall's τ-b against {gap}: 1 if the measure orders the networks as the gap does, and −1 if "
    "it reverses them. In a group one setting varies, and each of its values gives one point: the "
    "median measure and the mean gap over seeds. τ is averaged over each setting's groups, and "
    "then over the settings, which ranks the rows. A group counts as 0 if the measure is constant "
    "in it, and is left out if the gap is. A measure that is constant throughout is blank."
)
YARDSTICK = (
    "The last row is a yardstick and is not ranked: it uses the held-out data, as the gap does."
)


def table(runs: Sequence[RunRow], keys: Sequence[str], gap: str) -> Table | None:
    """The table that ranks the measures by how well they predict `gap`.

    It is None unless some setting varies, and some measure has a τ. Seeds are not a setting.
    """
    if len(grouped(runs, keys)) < 2:
        return None
    groups = {key: found for key in keys if (found := _groups(runs, keys, key))}

    def rows(measures: dict[str, Measure]) -> list[list[Cell]]:
        """A row of Kendall's τ and counts for each of the `measures` that some run has."""
        return [
            [name, *_tau_cells(measure, gap, runs, groups)]
            for name, measure in measures.items()
            if any(measure(run) is not None for run in runs)
        ]

    ranked, yardsticks = sorted(rows(MEASURES), key=_best_first), rows(HELD_OUT)
    if all(row[1] is None for row in ranked):
        return None
    columns = ["Measure", "τ, all runs", "Runs", "τ, one at a time", "Groups", "Runs in groups"]
    if len(groups) > 1:
        columns += [heading for key in groups for heading in (f"τ, {key}", f"Groups, {key}")]
    text = [METHOD.format(gap=gap), *[YARDSTICK] * bool(yardsticks), caption(runs)]
    return Table("Which measure predicts the gap", columns, ranked + yardsticks, " ".join(text))


Group = list[list[RunRow]]
"""For each value of one setting, its seeds. All other settings are equal."""


def _groups(runs: Sequence[RunRow], keys: Sequence[str], key: str) -> list[Group]:
    """The groups of runs within which `key` varies and no other setting does."""
    others = [other for other in keys if other != key]
    return [group for alike in grouped(runs, others) if len(group := grouped(alike, [key])) > 1]


def _tau_cells(
    measure: Measure, gap: str, runs: Sequence[RunRow], groups: dict[str, list[Group]]
) -> list[Cell]:
    """One measure's row of the table: τ and counts over all runs, and setting by setting."""
    points = {run: (value, run.number(gap)) for run in runs if (value := measure(run)) is not None}
    by_setting: list[list[float | None]] = []
    used: set[RunRow] = set()
    for own in groups.values():
        by_setting.append([])
        for group in own:
            measured = [kept for seeds in group if (kept := [r for r in seeds if r in points])]
            centres = [_centre([points[run] for run in seeds]) for seeds in measured]
            if len({_rounded(centre[1]) for centre in centres}) > 1:
                by_setting[-1].append(_tau(centres))
                used.update(*measured)
    each = [cell for taus in by_setting for cell in (_mean_tau(taus), len(taus))]
    return [
        _tau(list(points.values())),
        len(points),
        _mean_tau([_mean_tau(taus) for taus in by_setting if taus]),
        sum(map(len, by_setting)),
        len(used),
        *(each if len(groups) > 1 else []),
    ]


def _centre(seeds: Sequence[Point]) -> Point:
    """One point for the seeds of a setting: their median measure and their mean gap.

    A bound can be infinite, so it has no mean.
    """
    return median(point[0] for point in seeds), fmean(point[1] for point in seeds)


def _rounded(value: float) -> float:
    """Round a float to `DIGITS` significant digits, so that near-equal values tie."""
    return value if isinstance(value, int) else float(f"{value:.{DIGITS}g}")


def _tau(points: Sequence[Point]) -> float | None:
    """Kendall's τ-b between the measures and the gaps, or None if either is constant."""
    values, gaps = (tuple(map(_rounded, column)) for column in zip(*points, strict=True))
    if len(set(values)) < 2 or len(set(gaps)) < 2:
        return None
    return _kendall(values, gaps)


@lru_cache(maxsize=4096)
def _kendall(values: tuple[float, ...], gaps: tuple[float, ...]) -> float:
    """Kendall's τ-b. It is cached, as a page that follows a sweep asks for most again."""
    return float(stats.kendalltau(values, gaps).statistic)


def _mean_tau(taus: Sequence[float | None]) -> float | None:
    """The mean of several τ, with 0 for each that is None. If all are, it is None.

    A measure that does not follow a setting predicts nothing about it, which is a τ of 0.
    """
    return None if all(tau is None for tau in taus) else fmean(tau or 0 for tau in taus)


def _best_first(row: list[Cell]) -> list[float]:
    """The sort key of a row: its τ with one setting at a time, then over all runs, blanks last."""
    return [-tau if isinstance(tau, float) else 2 for tau in (row[3], row[1])]
