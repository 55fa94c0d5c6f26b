"""The nested LWGAN's two curves, and the classical estimates beside its own."""

from collections.abc import Sequence
from dataclasses import replace

from rankwise.models.generative import view as generative
from rankwise.models.generative.view import dimension_line, fit_lines
from rankwise.report import plots
from rankwise.report.numbers import Metrics
from rankwise.report.panels import Answer, Cell, Panel, Plot, Spelled, Table
from rankwise.report.runs import RunRow, grouped, label

MAX_CURVES = 14
CLASSICAL = ("MLE", "TwoNN", "PCA")
RANGE = "The range is the dimensions that the evidence leaves open, not a confidence interval."
BASES = {
    "plateau": "the local rank is {dimension} at scales from {scales[0]:.2g} to {scales[1]:.2g}",
    "full": "no direction is constrained, so the data fills the space that it spans",
    "elbow": "the reconstruction error stops falling at that rank",
    "slope": "that is the local rank at scale {scales[0]:.2g}, and there is no plateau",
}


def lines(metrics: Metrics) -> list[str]:
    dimension, rank = metrics["intrinsic_dimension"], metrics["latent_rank"]
    low, high = metrics["dimension_range"]
    basis = BASES[metrics["dimension_basis"]].format(
        dimension=dimension, scales=metrics["dimension_scales"]
    )
    blur = metrics["blur"] and f", in the images blurred by {metrics['blur']:.0%} of their side"
    scales, errors = metrics["scales"], metrics["rank_errors"]
    near = range(max(min(rank, dimension) - 3, 0), min(rank + 2, len(errors)))
    why = " (a closed or tightly curved shape takes more than its dimension)" * (
        rank > dimension and metrics["dimension_basis"] == "plateau" and errors[rank - 1] < 0.1
    )
    return [
        f"Intrinsic dimension: {dimension} (range {low} to {high})",
        f"  Because {basis}{blur or ''}",
        f"  Local rank, at scales from {scales[0]:.2g} to {scales[-1]:.2g} of the widest spread: "
        + " ".join(map(str, metrics["local_ranks"])),
        f"  Latent coordinates: {rank}{why}",
        "  Share left unexplained, by rank: "
        + ", ".join(f"{s + 1}: {errors[s]:.1%}" for s in near),
        "  Cross-check: "
        + ", ".join(f"{name} {v:.3g}" for name, v in metrics["classical"].items()),
        *fit_lines(metrics),
    ]


def finding(runs: Sequence[RunRow], keys: Sequence[str]) -> Answer:
    groups = grouped(runs, keys)
    return Answer([dimension_line(g, keys) for g in groups], runs=[r for g in groups for r in g])


def evidence(runs: Sequence[RunRow], keys: Sequence[str]) -> list[Panel]:
    named = [*keys, *["seed"] * (len({run.settings["seed"] for run in runs}) > 1)]
    local, errors = [], []
    for number, run in enumerate(runs[:MAX_CURVES]):
        name, m = label(run, named), run.metrics
        local.append(plots.series(name or "local rank", number, m["scales"], m["local_ranks"]))
        errors.append(plots.series(name, number, range(1, m["latent_dim"] + 1), m["rank_errors"]))
    if len(runs) == 1:
        local.append(
            plots.level(
                "estimate", [m["scales"][0], m["scales"][-1]], [m["intrinsic_dimension"]] * 2
            )
        )
    scale = plots.axis(
        "Scale σ, over the widest spread", "log", tickvals=[0.01, 0.03, 0.1, 0.3, 1], tickformat="g"
    )
    whole = max(len(trace["x"]) for trace in errors) // 8 + 1
    rows: list[list[Cell]] = [
        [
            label(run, named) or run.name,
            run.metrics["intrinsic_dimension"],
            "{} to {}".format(*run.metrics["dimension_range"]),
            run.metrics["latent_rank"],
            *(
                Spelled(v, f"{v:.3g}") if (v := run.metrics["classical"].get(name)) else None
                for name in CLASSICAL
            ),
        ]
        for run in runs
    ]
    return [
        Plot(
            "Local rank against scale",
            plots.figure(local, scale, plots.axis("Directions wider than σ", rangemode="tozero")),
            "The dimension is the finest plateau that is not noise.",
        ),
        Plot(
            "Reconstruction error against rank",
            plots.figure(
                errors,
                plots.axis("Rank", dtick=whole),
                plots.axis("Share of the spread", tickformat=".0%", rangemode="tozero"),
            ),
            "On validation data. The model keeps the lowest rank that does about as well as any.",
        ),
        Table(
            "Cross-check",
            ["Run", "Dimension", "Range", "Latent coordinates", *CLASSICAL],
            rows,
            f"{RANGE} MLE and TwoNN read low above about 10 dimensions and high on noise. PCA "
            "counts the axes with over 5% of the first's variance, and so reads high on curved "
            "data.",
        ),
    ]


VIEW = replace(generative.VIEW, lines=lines, finding=finding, evidence=evidence, legend=RANGE)
