"""LWGAN: the dimension, the chosen λ₃, and the spectra and errors behind them."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from rankwise.dimension.rank import CUTOFF
from rankwise.report import plots
from rankwise.report.panels import Answer, Panel, Plot
from rankwise.report.runs import RunRow, grouped, label, spelled
from rankwise.report.seeds import against, estimate, interval_method
from rankwise.report.selection import KEY, selection_lines, selections

SMALLEST_SHOWN = 1e-10

SHOWN = {
    "intrinsic_dimension": "Dimension",
    "reconstruction_error": "Reconstruction error",
    "w1": "W₁",
    "w1_floor": "W₁ floor",
}


def answer(runs: Sequence[RunRow], keys: Sequence[str]) -> Answer:
    chosen = selections(runs, keys)
    lines = [line for each in chosen for line in selection_lines(each, keys)]
    others = [key for key in keys if key != KEY]
    selected = {run for each in chosen for run in each.runs}
    unswept = [
        seeds
        for group in grouped(runs, others)
        if selected.isdisjoint(group)
        for seeds in grouped(group, [KEY])
    ]
    lines += [dimension_line(group, keys) for group in unswept]
    resting = [run for group in (*(each.runs for each in chosen), *unswept) for run in group]
    return Answer(lines, runs=resting)


def dimension_line(seeds: Sequence[RunRow], keys: Sequence[str]) -> str:
    found = Counter(sorted(run.metrics["intrinsic_dimension"] for run in seeds))
    ((dimension, agreeing),) = found.most_common(1)
    where = f" for {label(seeds[0], keys)}" if keys else ""
    return f"Dimension {dimension}{where}, in {agreeing} of {len(seeds)} seeds"


def panels(runs: Sequence[RunRow], keys: Sequence[str]) -> list[Panel]:
    if KEY not in keys:
        return [_spectra(runs, keys, "")]
    others = [key for key in keys if key != KEY]
    spectra = [_spectra(group, [KEY], label(group[0], others)) for group in grouped(runs, others)]
    metrics = ("intrinsic_dimension", "reconstruction_error", "w1")
    return [*spectra, *(_against_lambda3(runs, keys, metric) for metric in metrics)]


def _spectra(runs: Sequence[RunRow], keys: Sequence[str], where: str) -> Plot:
    traces, longest = [], 1
    for number, seeds in enumerate(grouped(runs, keys)):
        spectra = np.array([run.metrics["eigenvalues"] for run in seeds])
        shares = np.median(spectra / spectra[:, :1], axis=0).clip(min=SMALLEST_SHOWN)
        name = label(seeds[0], keys).replace("lambda3=", "λ₃ = ") or "eigenvalues"
        traces.append(plots.series(name, number, range(1, len(shares) + 1), shares.tolist()))
        longest = max(longest, len(shares))
    traces.append(plots.level("cutoff", [1, longest], [CUTOFF, CUTOFF]))
    index = plots.axis("Index", dtick=max(longest // 8, 1))
    return Plot(
        f"Spectrum of AAᵀ{f' for {where}' if where else ''}",
        plots.figure(traces, index, plots.axis("Eigenvalue over the largest", "log", dtick=2)),
        "The rank is the count above the cutoff. Medians over seeds; values below "
        f"{SMALLEST_SHOWN:g} are drawn there.",
    )


def _against_lambda3(runs: Sequence[RunRow], keys: Sequence[str], metric: str) -> Plot:
    def position(run: RunRow) -> str:
        return spelled(run.settings[KEY])

    by_value = grouped(runs, [KEY])
    values = [position(group[0]) for group in by_value]
    traces = against(runs, keys, KEY, metric, position)
    if metric == "w1" and len(traces) == 1:
        floors = [estimate(group, "w1_floor") for group in by_value]
        traces.append(plots.level("floor: real against real", values, floors))
    x = plots.axis("λ₃", "category", categoryarray=values)
    return Plot(
        f"{SHOWN[metric]} against λ₃",
        plots.figure(traces, x, plots.axis(SHOWN[metric], rangemode="tozero")),
        interval_method(grouped(runs, keys)),
    )
