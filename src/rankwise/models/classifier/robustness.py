"""Errors against ε with their bracket, and one network under several attacks.

The band covers each seed's bracket, and its straight edges between the measured ε only guide the
eye. The line is the test error under the run's own attack. It can lie below the band if that attack
is weak, and on either side if the bracket uses fresh samples. A run without a bracket has blank
cells and is in no band. One run's limits are rounded outwards.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from rankwise.models.classifier.sample_panels import TRUE_ERROR, attacked_images, sample_panels
from rankwise.models.classifier.threats import attack_name, caption, limits_caption
from rankwise.report.numbers import rounded_down, rounded_up, spelled_size
from rankwise.report.panels import Cell, Panel, Plot, Table
from rankwise.report.plots import Axis, Band, Series
from rankwise.report.runs import RunRow, grouped, label
from rankwise.report.seeds import estimate, interval_method, metric_cell

BRACKET = {"risk_lower": "True error, at least", "risk_upper": "True error, at most"}
CODED = {"bits": "Bits", "risk_upper_train": "At most, from the training set"}
ERRORS = {
    "test_error": "Clean error",
    "adv_test_error": "Error under attack",
    "pgd_test_error": "With the PGD check",
    "certified_test_error": "Certified error",
    **BRACKET,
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
    "The band runs from the lowest risk_lower to the highest risk_upper of the seeds. At each "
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
    """A plot against ε in which each curve lies in the bracket of its runs, if they have one."""
    bands, counts = [], set()
    for number, runs in enumerate(series):
        by_size: dict[float, list[Mapping[str, Any]]] = {}
        for run in runs:
            if "risk_upper" in run.metrics:
                by_size.setdefault(run.metrics["eval_epsilon"], []).append(run.metrics)
        if sizes := sorted(by_size):
            low = [min(metrics["risk_lower"] for metrics in by_size[size]) for size in sizes]
            high = [max(metrics["risk_upper"] for metrics in by_size[size]) for size in sizes]
            bands.append(Band(TRUE_ERROR, number, sizes, low, high))
            counts |= set(map(len, by_size.values()))
    everyone = [run for runs in series for run in runs]
    notes = [text]
    if bands:
        notes.append(ONE_BAND if counts == {1} else SEEDS_BAND)
        notes += ["Runs without a bracket are not in it."] * any(
            "risk_upper" not in run.metrics for run in everyone
        )
    if counts - {1}:
        bands = [replace(band, name=f"{TRUE_ERROR}, spanning all seeds") for band in bands]
    return Plot(title, [*curves, *bands], epsilon_axis(everyone), y, " ".join(notes))


def _by_attack(runs: Sequence[RunRow], keys: Sequence[str]) -> tuple[list[RunRow], list[str]]:
    """Return copies of the runs with the settings "Attack" and "ε", and the other varied keys."""
    others = [key for key in keys if key not in NAMED]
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
    groups = grouped(runs, [*others, "Attack", "ε"])
    rows: list[list[Cell]] = [
        [
            *map(seeds[0].cell, (*others, "Attack", "ε")),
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
    return Table("Robustness", [*others, "Attack", "ε", *shown.values()], rows, text)


def error_plots(runs: Sequence[RunRow], keys: Sequence[str]) -> list[Panel]:
    """A list with the plot of the error against ε, a curve for each attack. Empty for one run."""
    runs, others = _by_attack(runs, keys)
    curves, series = [], grouped(runs, [*others, "Attack"])
    for number, alike in enumerate(series):
        points = grouped(alike, ["ε"])
        name = ", ".join(filter(None, [label(alike[0], others), alike[0].settings["Attack"]]))
        x, y = [p[0].settings["ε"] for p in points], [estimate(p, "adv_test_error") for p in points]
        curves.append(Series(name, number, x, y))
    y_axis = Axis("Error under attack", percent=True, from_zero=True)
    plot = plot_with_brackets("Error against ε", curves, series, y_axis, caption(runs))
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
    """One run's panels: its verdicts, attacked images, and the table and plot of evaluations."""
    panels = [*sample_panels(run, preview), *attacked_images(preview)]
    found, keys = _evaluations(run)
    return [*panels, table(found, keys), *error_plots(found, keys)] if found else panels
