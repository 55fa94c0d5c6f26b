"""Real, generated and reconstructed data, for any generative model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rankwise.report import densities, plots
from rankwise.report.panels import Panel, Picture, Plot, Table
from rankwise.report.runs import RunRow
from rankwise.sharing.densities import MIN_ROWS, Density
from rankwise.sharing.previews import Plane


def _limits(points: np.ndarray) -> list[list[float]]:
    """The [low, high] of each axis of a plot that holds all `points`, with a margin."""
    low, high = np.nanmin(points, 0), np.nanmax(points, 0)
    margin = 0.05 * (high - low) + 1e-9
    return np.column_stack([low - margin, high + margin]).tolist()


def sample_panels(preview: Mapping[str, Any], flat: bool = False) -> list[Panel]:
    """The report's pictures or scatter plots of real, generated and reconstructed samples.

    `flat` gives an oblique view in place of 3-D, of which a browser can show only a few.
    """
    panels: list[Panel] = [Picture(title, png) for title, png in preview.get("images", {}).items()]
    clouds = {title: np.array(points, float) for title, points in preview.get("points", {}).items()}
    if not clouds:
        return panels + _plane_panels(preview.get("planes", [])[: 1 if flat else None])
    axes = preview["axes"]
    if flat and len(axes) == 3:
        clouds = {title: x[:, [0, 2]] + x[:, [1]] * [0.75, 0.25] for title, x in clouds.items()}
        axes = [f"{axes[0]} + ¾ {axes[1]}", f"{axes[2]} + ¼ {axes[1]}"]
    limits = _limits(np.concatenate(list(clouds.values())))
    hint = "Drag to rotate." if len(axes) == 3 else ""
    return panels + [
        Plot(title, plots.cloud(points.round(10).tolist(), number, axes, limits), hint)
        for number, (title, points) in enumerate(clouds.items())
    ]


def _plane_panels(planes: Sequence[Plane]) -> list[Panel]:
    """Plot the density of the user's own rows on each pair of axes, and then generated rows."""
    real: list[Panel] = []
    generated: list[Panel] = []
    for number, plane in enumerate(planes):
        pair = ", {} and {}".format(*plane.axes) if number else ""
        real.append(densities.plot(f"Real{pair}", plane.real, plane.axes))
        title, drawn = f"Generated{pair}", plane.generated
        if isinstance(drawn, Density):
            text = "Single rows might copy real ones."
            generated.append(densities.plot(title, drawn, plane.axes, text, colour=1))
        elif drawn is not None:
            points = [[float(f"{value:.9g}") for value in row] for row in drawn]
            figure = plots.cloud(points, 1, plane.axes, densities.limits(plane.real))
            text = f"{len(points):,} rows. Left out: those beyond the axes, and near-copies."
            generated.append(Plot(title, figure, text))
    return real + generated


def code_panels(preview: Mapping[str, Any]) -> list[Panel]:
    """The report's plot of real samples' codes, as a density or as points, if there are any."""
    text = "Under the prior they would fill a round, normal cloud."
    if found := preview.get("code_density"):
        return [densities.plot("Codes", found, ["z₁", "z₂"], text)]
    if "codes" not in preview:
        return []
    names = ["z₁", "z₂", "z₃"][: len(preview["codes"][0])]
    figure = plots.cloud(preview["codes"], 2, names, [[-3.5, 3.5]] * len(names))
    return [Plot("Codes", figure, text)]


def table_panels(run: RunRow, preview: Mapping[str, Any]) -> list[Panel]:
    """Return the panels that compare a table's real and generated columns, if it has any.

    They are histograms, a plot of correlations, and a table of means and spreads.
    """
    if "marginals" not in preview:
        return []
    panels: list[Panel] = []
    for name, (centres, *shares) in preview["histograms"].items():
        traces = [
            plots.series(side, i, centres, shares[i], "lines")
            for i, side in enumerate(("real", "generated"))
        ]
        for trace in traces:
            trace["line"]["shape"] = "hvh"
        figure = plots.figure(traces, plots.axis(name), plots.axis("Share of rows"), height=240)
        gaps = f"A gap is a bin with fewer than {MIN_ROWS} real rows." * (None in shares[0])
        panels.append(Plot(f"Marginal of {name}", figure, gaps))
    real, generated = preview["correlations"]
    if real:
        traces = [
            plots.level("equal", [-1, 1], [-1, 1]),
            plots.series("a pair of columns", 0, real, generated, "markers"),
        ]
        figure = plots.figure(
            traces, plots.axis("Real correlation"), plots.axis("Generated correlation")
        )
        panels.append(
            Plot("Correlations", figure, "Pearson's, among the first 30 columns of the table.")
        )
    text = (
        "{:,} held-out against {:,} generated rows".format(*preview["compared_rows"])
        + ", in at most 200 columns; the plots show those that differ most. KS is the largest gap "
        "between the two distribution functions. Near-copies of a training row: "
        f"{run.metrics['near_copies']:.1%} of generated rows, and "
        f"{run.metrics['near_copies_held_out']:.1%} of held-out ones."
    )
    columns = ["Column", "Real mean", "Generated mean", "Real SD", "Generated SD", "KS"]
    return [*panels, Table("Marginals", columns, preview["marginals"], text)]
