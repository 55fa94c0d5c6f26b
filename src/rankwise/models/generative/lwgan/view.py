"""LWGAN: the dimension, the chosen λ₃, and the spectra and errors behind them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rankwise.models.generative import view as generative
from rankwise.models.generative.lwgan.selection import (
    KEY,
    conclude,
    selected_runs,
    selection_lines,
    selections,
    store,
)
from rankwise.models.generative.rank import CUTOFF
from rankwise.models.generative.view import SHOWN, dimension_line, fit_lines
from rankwise.report.numbers import Metrics, abridged
from rankwise.report.panels import Panel, Plot, Sheet
from rankwise.report.plots import Axis, Series, count_axis, log_axis, named_axis
from rankwise.report.runs import Answer, RunRow, grouped, label, spelled
from rankwise.report.seeds import against, estimate, interval_method

SMALLEST_SHOWN = 1e-10


def lines(metrics: Metrics) -> list[str]:
    """The closing lines of an LWGAN run: its dimension, its eigenvalues and its fit."""
    rank, eigenvalues = metrics["latent_rank"], metrics["eigenvalues"]
    low, high = metrics["dimension_range"]
    dropped = f"dropped {abridged(eigenvalues[rank:])}" if eigenvalues[rank:] else "none dropped"
    return [
        f"Intrinsic dimension: {metrics['intrinsic_dimension']}"
        + (f" (between {low} and {high})" if low != high else ""),
        f"  Eigenvalues of AAᵀ: kept {abridged(eigenvalues[:rank])}; {dropped}",
        *fit_lines(metrics),
    ]


def finding(runs: Sequence[RunRow], keys: Sequence[str]) -> Answer:
    """The report's headlines for LWGAN runs: the dimension, at the chosen λ₃ if that was swept."""
    chosen = selections(runs, keys)
    found = [line for each in chosen for line in selection_lines(each, keys)]
    others = [key for key in keys if key != KEY]
    selected = {run for each in chosen for run in each.runs}
    unswept = [
        seeds
        for group in grouped(runs, others)
        if selected.isdisjoint(group)
        for seeds in grouped(group, [KEY])
    ]
    found += [dimension_line(group, keys) for group in unswept]
    resting = [run for group in (*(each.runs for each in chosen), *unswept) for run in group]
    return Answer(found, runs=resting)


def evidence(runs: Sequence[RunRow], keys: Sequence[str]) -> list[Panel]:
    """The report's plots behind the dimension: the spectra, and the metrics against λ₃."""
    if KEY not in keys:
        return [_spectra(runs, keys, "")]
    others = [key for key in keys if key != KEY]
    spectra = [_spectra(group, [KEY], label(group[0], others)) for group in grouped(runs, others)]
    metrics = ("intrinsic_dimension", "reconstruction_error", "w1")
    return [*spectra, *(_against_lambda3(runs, keys, metric) for metric in metrics)]


def _spectra(runs: Sequence[RunRow], keys: Sequence[str], where: str) -> Plot:
    """Plot the eigenvalues of AAᵀ over the largest, for each setting, with the cutoff."""
    marks, longest, least = [], 1, CUTOFF
    for number, seeds in enumerate(grouped(runs, keys)):
        spectra = np.array([run.metrics["eigenvalues"] for run in seeds])
        shares = np.median(spectra / spectra[:, :1], axis=0).clip(min=SMALLEST_SHOWN)
        name = label(seeds[0], keys) or "eigenvalues"
        marks.append(Series(name, number, range(1, len(shares) + 1), shares.tolist()))
        longest, least = max(longest, len(shares)), min(least, shares.min())
    return Plot(
        f"Spectrum of AAᵀ{f' for {where}' if where else ''}",
        [*marks, Series("cutoff", len(marks), [1, longest], [CUTOFF, CUTOFF], "level")],
        count_axis("Index", longest),
        log_axis("Eigenvalue over the largest", [least, 1]),
        "The rank is the count above the cutoff. Medians over seeds; values below "
        f"{SMALLEST_SHOWN:g} are drawn there.",
    )


def _against_lambda3(runs: Sequence[RunRow], keys: Sequence[str], metric: str) -> Plot:
    """Plot one metric against λ₃, with its interval over the seeds."""
    by_value = grouped(runs, [KEY])
    values = [spelled(group[0].settings[KEY]) for group in by_value]
    marks = against(runs, keys, KEY, metric, lambda run: values.index(spelled(run.settings[KEY])))
    if metric == "w1" and len(marks) == 1:
        floors = [estimate(group, "w1_floor") for group in by_value]
        marks.append(Series("floor: real against real", 1, range(len(values)), floors, "level"))
    return Plot(
        f"{SHOWN[metric]} against λ₃",
        marks,
        named_axis("λ₃", values),
        Axis(SHOWN[metric], from_zero=True),
        interval_method(grouped(runs, keys)),
    )


def figures(run: RunRow, preview: Mapping[str, Any]) -> dict[str, Sheet]:
    """An LWGAN run's PNG figures: those of any generative model, and its spectrum."""
    spectrum = replace(_spectra([run], [], ""), title=f"Rank {run.metrics['latent_rank']}")
    return generative.VIEW.figures(run, preview) | {"eigenvalues": [[spectrum]]}


VIEW = replace(
    generative.VIEW,
    lines=lines,
    finding=finding,
    evidence=evidence,
    figures=figures,
    conclude=conclude,
    store=store,
    judged=selected_runs,
)
