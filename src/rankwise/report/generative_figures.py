"""The figures of a generative run, after Figures 5.4 to 5.8."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rankwise.report.style import BLUE, GREEN, GREY, ORANGE, image_grid, new_figure

MAX_PAIR_COORDINATES = 5
SMALLEST_SHOWN = 1e-12


def spectrum(eigenvalues: Sequence[float], rank: int, cutoff: float) -> Figure:
    figure = new_figure(5.5, 3.6)
    axes = figure.add_subplot()
    values = np.maximum(eigenvalues, SMALLEST_SHOWN * max(eigenvalues))
    index = np.arange(1, len(values) + 1)
    axes.semilogy(index, values, color=GREY, linewidth=1)
    axes.semilogy(index[:rank], values[:rank], "o", color=BLUE, label="counted")
    axes.semilogy(index[rank:], values[rank:], "x", color=ORANGE, label="dropped")
    axes.axhline(cutoff * values[0], color="black", linestyle=":", label="cutoff")
    axes.set(xlabel="index", ylabel="eigenvalue of $AA^T$", title=f"Rank {rank}")
    if min(eigenvalues) < values.min():
        axes.set_xlabel(f"index (values below {values.min():.0e} are drawn there)")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend()
    return figure


def point_panels(panels: dict[str, np.ndarray]) -> Figure:
    """Samples side by side on the same axes. Beyond three features, the first two and the last."""
    figure = new_figure(4 * len(panels), 4)
    clouds = [points.reshape(len(points), -1) for points in panels.values()]
    features = clouds[0].shape[1]
    shown = [0, 1, features - 1] if features > 2 else [0, features - 1]
    together = np.concatenate(clouds)
    low, high = together.min(0), together.max(0)
    margin = 0.05 * (high - low) + 1e-6
    for i, (title, points, colour) in enumerate(
        zip(panels, clouds, (BLUE, ORANGE, GREEN), strict=False)
    ):
        axes = figure.add_subplot(1, len(panels), i + 1, projection="3d" if features > 2 else None)
        axes.plot(*points[:, shown].T, ".", markersize=2.5, color=colour, alpha=0.6)
        axes.set_title(title)
        for name, j in zip("xyz", shown, strict=False):
            limits = (low[j] - margin[j], high[j] + margin[j])
            axes.set(**{f"{name}label": f"$x_{{{j + 1}}}$", f"{name}lim": limits})
        axes.locator_params(nbins=4)
        if features > 2:
            axes.view_init(elev=12, azim=-70)  # type: ignore[attr-defined]
            axes.set_box_aspect(None, zoom=0.85)  # type: ignore[call-arg]
    return figure


def image_panels(panels: dict[str, np.ndarray]) -> Figure:
    figure = new_figure(4 * len(panels), 4.3)
    for axes, (title, images) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        axes.imshow(image_grid(images))
        axes.set_title(title)
        axes.set_axis_off()
    return figure


def interpolations(strips: np.ndarray) -> Figure:
    """`strips` is (pairs, frames, channels, h, w), with a real image at each end of a row."""
    pairs, frames = strips.shape[:2]
    figure = new_figure(0.6 * frames, 0.6 * pairs + 0.4)
    axes = figure.add_subplot()
    axes.imshow(image_grid(strips.reshape(-1, *strips.shape[2:]), columns=frames))
    axes.set_title(
        "Straight lines between the codes of two real images (first and last column)", size=10
    )
    axes.set_axis_off()
    return figure


def latent_pairs(codes: np.ndarray, prior: np.ndarray) -> Figure:
    """Coordinate against coordinate, for the codes Q(x) over draws from the prior."""
    shown = np.sort(np.argsort(-prior.var(0), kind="stable")[:MAX_PAIR_COORDINATES])
    size = len(shown)
    figure = new_figure(max(1.7 * size, 5), max(1.7 * size, 4))
    grid = figure.subplots(size, size, squeeze=False, sharex="col")
    for (row, i), (column, j) in product(enumerate(shown), repeat=2):
        axes = grid[row, column]
        for points, colour, label in ((prior, GREY, "prior $Az_0$"), (codes, BLUE, "codes $Q(x)$")):
            if row == column:
                bins = np.histogram_bin_edges([prior[:, i], codes[:, i]], bins=30).tolist()
                axes.hist(points[:, i], bins=bins, color=colour, alpha=0.6, label=label)
            else:
                axes.plot(points[:, j], points[:, i], ".", markersize=1.2, color=colour, alpha=0.5)
        axes.set_yticks([])
        axes.locator_params(axis="x", nbins=3)
        axes.tick_params(labelsize=8)
        grid[row, 0].set_ylabel(f"$z_{{{i + 1}}}$")
        grid[-1, column].set_xlabel(f"$z_{{{j + 1}}}$")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure
