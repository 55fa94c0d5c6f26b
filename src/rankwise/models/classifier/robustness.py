"""Errors against ε with their bracket, and one network under several attacks.

The band covers each seed's bracket, and its straight edges between the measured ε only guide the
eye. The line is the test error under an attack. It can lie below the band if that attack
is weak, and on either side if the bracket uses fresh samples. A run without a bracket has blank
cells and is in no band. One run's limits are rounded outwards.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from rankwise.models.classifier.sample_panels import TRUE_ERROR, attacked_images, sample_panels
from rankwise.models.classifier.threats import attack_name, bracket_basis, caption, limits_caption
from rankwise.report.exports import printed
from rankwise.report.numbers import rounded_down, rounded_up, spelled_size
from rankwise.report.panels import Bracketed, Cell, Panel, Plot, Table
from rankwise.report.plots import Axis, Band, Series
from rankwise.report.runs import RunRow, grouped, label
from rankwise.report.seeds import estimate, interval_method, metric_cell, spans

BRACKET = {"risk_lower": "True error, at least", "risk_upper": "True error, at most"}
CODED = {
    "bits": "Bits",
    "compression_size": "Compression set",
    "risk_upper_train": "At most, from the training set",
}
ERRORS = {
    "test_error": "Clean error",
    "adv_test_error": "Error under attack",
    "pgd_test_error": "With the PGD check",
    **BRACKET,
    "certified_test_error": "Certified error",
}
NAMED = tuple(
    f"attack{key}" for key in ("", ".epsilon", ".norm", ".steps", ".restarts", ".targets")
)
"""The keys that the columns Attack and ε state."""
BOUNDS = {
    "bound_theorem_4_2_2": "Theorem 4.2.2",
    "bound_theorem_3_1_root": "Size-free bound",
}
OUTWARDS = {"risk_lower": rounded_down, "risk_upper": rounded_up, "risk_upper_train": rounded_up}
ONE_BAND = (
    "The band is the bracket: at each measured ε, it holds the true error under any attack of that "
    "size with 95% confidence."
)
SEEDS_BAND = (
    "A line is the mean over seeds, and its band spans the brackets of them all. At each "
    "measured ε, it holds any one seed's true error under any attack of that size with 95% "
    "confidence. It is no interval for their mean, or for a new seed."
)


def epsilon_axis(runs: Sequence[RunRow]) -> Axis:
    """A plot's axis of ε, with a tick at each value that the runs were measured at."""
    sizes = sorted({run.metrics["eval_epsilon"] for run in runs})
    return Axis("ε", ticks={size: spelled_size(size) for size in sizes})


def plot_with_brackets(
    title: str, curves: list[Series], series: list[list[RunRow]], y: Axis, text: str
) -> Plot:
    """A plot against ε in which each curve lies in the bracket of its runs, if they have one.

    Where there are bands, the curves lose their error bars, which over a few seeds would dwarf
    them. `text` opens the caption.
    """
    bands, counts = [], set()
    for number, runs in enumerate(series):
        by_size = _by_epsilon([run for run in runs if "risk_upper" in run.metrics])
        if by_size:
            low, high = map(list, zip(*map(_bracket, by_size.values()), strict=True))
            bands.append(Band(TRUE_ERROR, number, list(by_size), low, high))
            counts |= set(map(len, by_size.values()))
    everyone = [run for runs in series for run in runs]
    notes = [text]
    if not bands:
        notes.append(interval_method(s for runs in series for s in _by_epsilon(runs).values()))
    else:
        curves = [replace(curve, y=curve.values) for curve in curves]
        notes.append(ONE_BAND if counts == {1} else SEEDS_BAND)
        notes += ["Runs without a bracket are not in it."] * any(
            "risk_upper" not in run.metrics for run in everyone
        )
    if counts - {1}:
        bands = [replace(band, name=f"{TRUE_ERROR}, spanning all seeds") for band in bands]
    return Plot(title, [*curves, *bands], epsilon_axis(everyone), y, " ".join(notes).strip())


def _by_epsilon(runs: Sequence[RunRow]) -> dict[float, list[RunRow]]:
    """The runs that were measured at each ε, from the smallest."""
    found: dict[float, list[RunRow]] = {}
    for run in sorted(runs, key=lambda run: run.metrics["eval_epsilon"]):
        found.setdefault(run.metrics["eval_epsilon"], []).append(run)
    return found


def _bracket(seeds: Sequence[RunRow]) -> tuple[float, float]:
    """The lowest lower limit and the highest upper limit on these runs' true errors."""
    return (
        min(run.metrics["risk_lower"] for run in seeds),
        max(run.metrics["risk_upper"] for run in seeds),
    )


def across_epsilon(
    title: str,
    runs: Sequence[RunRow],
    others: Sequence[str],
    cell: Callable[[Sequence[RunRow]], Cell],
    text: str,
) -> Table | None:
    """A table with a column for each ε, or None if no setting was measured at two.

    It has a row for each value of the `others`, which are the keys that vary besides ε. `cell`
    sums up the seeds of one setting at one ε, and `text` is the caption. No column spans several ε,
    since a row that lacks the larger ones would look best in it.
    """
    models = [(model[0], _by_epsilon(model)) for model in grouped(runs, others)]
    if all(len(by_size) == 1 for _, by_size in models):
        return None
    sizes, named = list(_by_epsilon(runs)), others or ["model"]
    rows = [
        [*map(run.cell, named), *(cell(own[size]) if size in own else None for size in sizes)]
        for run, own in models
    ]
    if any(len(by_size) < len(sizes) for _, by_size in models):
        text += " A dash stands where no run has finished."
    return Table(title, [*named, *(f"ε = {spelled_size(size)}" for size in sizes)], rows, text)


def robust_errors(runs: Sequence[RunRow], others: Sequence[str]) -> Table | None:
    """The table of the error under attack and its bracket, as `across_epsilon` lays it out."""

    def cell(seeds: Sequence[RunRow]) -> Cell:
        """The seeds' mean error, with a bracket that covers those of all that have one."""
        limited = [run for run in seeds if "risk_upper" in run.metrics]
        return Bracketed(fmean(map(_broken_share, seeds)), _bracket(limited) if limited else None)

    counts = {len(seeds) for own in grouped(runs, others) for seeds in _by_epsilon(own).values()}
    text = f"{_cells_meaning(runs, counts)} {caption(runs)}{bracket_basis(runs)}"
    return across_epsilon("Robust error", runs, others, cell, text)


def _broken_share(run: RunRow) -> float:
    """The share of a run's test samples that anything broke, the verifier included."""
    by_verdicts = run.metrics.get("broken_samples", 0) / run.metrics["test_samples"]
    return float(max(run.metrics["pgd_test_error"], by_verdicts))


def _cells_meaning(runs: Sequence[RunRow], counts: set[int]) -> str:
    """What the cells of `robust_errors` say, if they have these `counts` of seeds."""
    text = "The share of test samples that the attack, a restarted PGD or the verifier broke"
    text += "." if counts == {1} else f", as a mean over {spans(counts)} seeds."
    if not (limited := sum("risk_upper" in run.metrics for run in runs)):
        return text
    whose = "the" if counts == {1} else "any one seed's"
    text += f" The brackets hold {whose} true error under any attack of that size"
    text += ", with 95% confidence." + " Some runs have none." * (limited < len(runs))
    if any(run.metrics.get("risk_samples", 0) > run.metrics["test_samples"] for run in runs):
        text += " A test error can lie outside a bracket that rests on fresh samples."
    return text


def printed_errors(errors: Table | None) -> list[str]:
    """A table of `robust_errors` as lines for the terminal, or none if there is no table."""
    return ["", *printed(errors), errors.caption] if errors else []


def errors_by_attack(runs: Sequence[RunRow], keys: Sequence[str]) -> Table | None:
    """The table of `robust_errors` for networks that were only attacked: a row for each attack."""
    return robust_errors(*_by_attack(runs, keys))


def _by_attack(runs: Sequence[RunRow], keys: Sequence[str]) -> tuple[list[RunRow], list[str]]:
    """Return copies of the runs with the settings "Attack" and "ε", and the keys that name them.

    ε is not among those keys. Nor is an attack that all runs share, if other keys tell them apart:
    the caption states it.
    """
    others = [key for key in keys if key not in NAMED]
    if not others or len(set(map(attack_name, runs))) > 1:
        others.append("Attack")
    return [
        replace(
            run,
            settings=run.settings | {"Attack": attack_name(run), "ε": run.metrics["eval_epsilon"]},
        )
        for run in runs
    ], others


def table(runs: Sequence[RunRow], keys: Sequence[str]) -> Table:
    """The table "Robustness": errors, brackets and bounds, with a row for each attack and ε."""
    runs, others = _by_attack(runs, keys)
    headings = ERRORS | CODED | BOUNDS
    shown = {m: text for m, text in headings.items() if any(m in r.metrics for r in runs)}
    groups = grouped(runs, [*others, "ε"])
    rows: list[list[Cell]] = [
        [
            *map(seeds[0].cell, (*others, "ε")),
            *(metric_cell(seeds, metric) for metric in shown),
        ]
        for seeds in groups
    ]
    text = (
        f"{limits_caption(runs)} The PGD check counts a sample as wrong if the attack or a "
        f"separate, restarted PGD breaks it. {interval_method(groups)}"
        + " Bounds take unknown constants as 1, and certify nothing."
        * bool(shown.keys() & BOUNDS)
    )
    return Table("Robustness", [*others, "ε", *shown.values()], rows, text)


def error_plots(runs: Sequence[RunRow], keys: Sequence[str]) -> list[Panel]:
    """A list with the plot of the error against ε, a curve for each attack. Empty for one run."""
    runs, others = _by_attack(runs, keys)
    curves, series = [], grouped(runs, others)
    settings = [key for key in others if key != "Attack"]
    for number, alike in enumerate(series):
        points = grouped(alike, ["ε"])
        attack = alike[0].settings["Attack"] * ("Attack" in others)
        name = ", ".join(filter(None, [label(alike[0], settings), attack]))
        x, y = [p[0].settings["ε"] for p in points], [estimate(p, "adv_test_error") for p in points]
        curves.append(Series(name, number, x, y))
    y_axis = Axis("Error under attack", percent=True, from_zero=True)
    text = f"{caption(runs)} A line counts the errors of its own attack, without the PGD check."
    plot = plot_with_brackets("Error against ε", curves, series, y_axis, text)
    return [plot] if len(runs) > 1 else []


def _evaluations(run: RunRow) -> tuple[list[RunRow], list[str]]:
    """A run's evaluations as rows, and the keys besides the attack's in which they differ.

    Of two evaluations of the same thing, the later one counts.
    """
    latest = {
        (attack_name(each), each.metrics["eval_epsilon"], each.metrics["split"]): replace(
            each, settings=each.settings | {"split": each.metrics["split"]}
        )
        for each in run.evaluations()
    }
    return list(latest.values()), ["split"] * (len({key[2] for key in latest}) > 1)


def evaluation_table(run: RunRow) -> Table:
    """The robustness table of all that `rankwise evaluate` has measured of one run."""
    return table(*_evaluations(run))


def run_panels(run: RunRow, preview: Mapping[str, Any]) -> list[Panel]:
    """One run's panels: its verdicts, attacked images, and the plot and tables of evaluations."""
    panels = [*sample_panels(run, preview), *attacked_images(preview)]
    found, keys = _evaluations(run)
    if not found:
        return panels
    tables = filter(None, [errors_by_attack(found, keys), table(found, keys)])
    return [*panels, *error_plots(found, keys), *tables]
