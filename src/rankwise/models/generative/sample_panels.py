"""Real, generated and reconstructed data, for any generative model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rankwise.report import densities
from rankwise.report.panels import Panel, Picture, Plot, Sheet, Table
from rankwise.report.plots import Axis, Series, cloud
from rankwise.report.runs import RunRow
from rankwise.sharing.densities import MIN_ROWS, Density
from rankwise.sharing.previews import Plane

LOWERED = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
PAIRED = {"prior": "prior", "codes": "codes Q(x)"}
BINS = 24


def _limits(points: np.ndarray) -> list[list[float]]:
    """The [low, high] of each axis of a plot that holds all `points`, with a margin."""
    low, high = np.nanmin(points, 0), np.nanmax(points, 0)
    margin = 0.05 * (high - low) + 1e-9
    return np.column_stack([low - margin, high + margin]).tolist()


def _scatter(
    title: str, points: Any, number: int, names: Sequence[str], limits: Any, text: str = ""
) -> Plot:
    """A scatter plot on two or three axes with these `names` and `limits`, in one colour."""
    x, y, *z = map(Axis, names, limits)
    return Plot(title, [cloud("", number, points)], x, y, text, z[0] if z else None)


def sample_panels(preview: Mapping[str, Any], flat: bool = False) -> list[Plot | Picture]:
    """The report's pictures or scatter plots of real, generated and reconstructed samples.

    `flat` gives an oblique view in place of 3-D, of which a browser can show only a few.
    """
    panels: list[Plot | Picture] = [Picture(*each) for each in preview.get("images", {}).items()]
    clouds = {title: np.array(points, float) for title, points in preview.get("points", {}).items()}
    if not clouds:
        return [*panels, *_plane_panels(preview.get("planes", [])[: 1 if flat else None])]
    axes = preview["axes"]
    if flat and len(axes) == 3:
        clouds = {title: x[:, [0, 2]] + x[:, [1]] * [0.75, 0.25] for title, x in clouds.items()}
        axes = [f"{axes[0]} + ¾ {axes[1]}", f"{axes[2]} + ¼ {axes[1]}"]
    limits = _limits(np.concatenate(list(clouds.values())))
    for number, (title, points) in enumerate(clouds.items()):
        panels.append(_scatter(title, points.round(10).tolist(), number, axes, limits))
    return panels


def _plane_panels(planes: Sequence[Plane]) -> list[Plot]:
    """Plot the density of the user's own rows on each pair of axes, and then generated rows."""
    real, generated = [], []
    for number, plane in enumerate(planes):
        pair = ", {} and {}".format(*plane.axes) if number else ""
        real.append(densities.plot(f"Real{pair}", plane.real, plane.axes))
        title, drawn = f"Generated{pair}", plane.generated
        if isinstance(drawn, Density):
            text = "Single rows might copy real ones."
            generated.append(densities.plot(title, drawn, plane.axes, text, colour=1))
        elif drawn is not None:
            points = [[float(f"{value:.9g}") for value in row] for row in drawn]
            limits = densities.limits(plane.real)
            text = f"{len(points):,} rows. Left out: those beyond the axes, and near-copies."
            generated.append(_scatter(title, points, 1, plane.axes, limits, text))
    return real + generated


def code_panels(preview: Mapping[str, Any]) -> list[Panel]:
    """The report's plot of real samples' codes, as a density or as points, if there are any."""
    text = "Under the prior they would fill a round, normal cloud."
    if found := preview.get("code_density"):
        return [densities.plot("Codes", found, ["z₁", "z₂"], text)]
    if "codes" not in preview:
        return []
    names = ["z₁", "z₂", "z₃"][: len(preview["codes"][0])]
    return [_scatter("Codes", preview["codes"], 2, names, [[-3.5, 3.5]] * len(names), text)]


def figures(run: RunRow, preview: Mapping[str, Any]) -> dict[str, Sheet]:
    """A generative run's PNG figures, after Figures 5.4 to 5.8: its samples and codes."""
    panels = {panel.title: panel for panel in sample_panels(preview)}
    found: dict[str, Sheet] = {}
    if strips := panels.pop("Interpolated", None):
        title = "Straight lines between the codes of the first and last column"
        found["interpolations"] = [[replace(strips, title=title)]]
    if "latent_pairs" in preview:
        found["latent_pairs"] = _latent_pairs(preview["latent_pairs"])
    return found | {"samples": [list(panels.values())]}


def _latent_pairs(stored: Mapping[str, Any]) -> Sheet:
    """Plot the codes over the prior for each pair of coordinates. A histogram ends each row."""
    clouds = list(enumerate((name, np.array(stored[key], float)) for key, name in PAIRED.items()))
    names = [f"z{j + 1}".translate(LOWERED) for j in stored["coordinates"]]
    (limits,) = _limits(np.concatenate([z.reshape(-1, 1) for _, (_, z) in clouds]))
    axes = [Axis(name, limits) for name in names]
    rows = []
    for i, axis in enumerate(axes):
        row = [
            Plot("", [cloud(name, k, z[:, [j, i]]) for k, (name, z) in clouds], axes[j], axis)
            for j in range(i)
        ]
        steps = []
        for k, (name, z) in clouds:
            counts, edges = np.histogram(z[:, i], BINS, (limits[0], limits[1]))
            steps.append(Series(name, k, (edges[1:] + edges[:-1]) / 2, counts.tolist(), "steps"))
        rows.append([*row, Plot("", steps, axis, Axis("Count"))])
    return rows


def table_panels(run: RunRow, preview: Mapping[str, Any]) -> list[Panel]:
    """Return the panels that compare a table's real and generated columns, if it has any.

    They are histograms, a plot of correlations, and a table of means and spreads.
    """
    if "marginals" not in preview:
        return []
    panels: list[Panel] = []
    for name, (centres, *shares) in preview["histograms"].items():
        steps = [
            Series(side, i, centres, shares[i], "steps")
            for i, side in enumerate(("real", "generated"))
        ]
        gaps = f"A gap is a bin with fewer than {MIN_ROWS} real rows." * (None in shares[0])
        panels.append(
            Plot(
                f"Marginal of {name}",
                steps,
                Axis(name),
                Axis("Share of rows", from_zero=True),
                gaps,
            )
        )
    real, generated = preview["correlations"]
    if real:
        marks = [
            Series("equal", 1, [-1, 1], [-1, 1], "level"),
            Series("a pair of columns", 0, real, generated, "points"),
        ]
        x, y = Axis("Real correlation"), Axis("Generated correlation")
        text = "Pearson's, among the first 30 columns of the table."
        panels.append(Plot("Correlations", marks, x, y, text))
    text = (
        "{:,} held-out against {:,} generated rows".format(*preview["compared_rows"])
        + ", in at most 200 columns; the plots show those that differ most. KS is the largest gap "
        "between the two distribution functions. Near-copies of a training row: "
        f"{run.metrics['near_copies']:.1%} of generated rows, and "
        f"{run.metrics['near_copies_held_out']:.1%} of held-out ones."
    )
    columns = ["Column", "Real mean", "Generated mean", "Real SD", "Generated SD", "KS"]
    return [*panels, Table("Marginals", columns, preview["marginals"], text)]
