"""The nested LWGAN's two curves, and the classical estimates beside its own."""

from collections.abc import Sequence

from rankwise.report import plots
from rankwise.report.panels import Cell, Panel, Plot, Table
from rankwise.report.runs import RunRow, label

MAX_CURVES = 14
CLASSICAL = ("MLE", "TwoNN", "PCA")


def panels(runs: Sequence[RunRow], keys: Sequence[str]) -> list[Panel]:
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
                f"{v:.3g}" if (v := run.metrics["classical"].get(name)) else None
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
            "MLE and TwoNN read low above about 10 dimensions and high on noise. PCA counts the "
            "axes with over 5% of the first's variance, and so reads high on curved data.",
        ),
    ]
