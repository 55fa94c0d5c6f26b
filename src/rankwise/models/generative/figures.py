"""The figures of a generative run, after Figures 5.4 to 5.8."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from torch import Tensor

from rankwise.data.splits import is_image
from rankwise.metrics.latent import LatentModel
from rankwise.models.generative.preview import interpolations
from rankwise.models.generative.rank import CUTOFF
from rankwise.report.figures import (
    BLUE,
    GREY,
    ORANGE,
    image_grid,
    image_panels,
    new_figure,
    point_panels,
    save,
)

MAX_PAIR_COORDINATES = 5
SMALLEST_SHOWN = 1e-12
POINTS = 1500
IMAGES = 64
INTERPOLATIONS = 8
FRAMES = 10


def draw_figures(
    model: LatentModel, x: Tensor, metrics: dict[str, Any], stream: torch.Generator, folder: Path
) -> None:
    """Write a generative run's figures: spectrum, codes, samples and interpolations."""
    pictured = is_image(model.shape)
    real = x[torch.randperm(len(x), generator=stream)[:POINTS]]
    drawn, shown = model.draw(len(real), stream), IMAGES if pictured else POINTS
    panels = {
        "Real": real[:shown].numpy(),
        "Generated": model.sample(len(real[:shown]), stream).numpy(),
    }
    if eigenvalues := metrics.get("eigenvalues"):
        save(_spectrum(eigenvalues, model.rank), folder / "eigenvalues.png")
    if model.has_encoder:
        coordinates = model.encode(real)
        panels["Reconstructed"] = model.decode(coordinates[:shown]).numpy()
        codes, prior = model.latents(coordinates).numpy(), model.latents(drawn).numpy()
        save(_latent_pairs(codes, prior), folder / "latent_pairs.png")
    save((image_panels if pictured else point_panels)(panels), folder / "samples.png")
    if pictured and model.has_encoder:
        strips = interpolations(model, real, INTERPOLATIONS, FRAMES)
        save(_strips(strips.numpy()), folder / "interpolations.png")


def _spectrum(eigenvalues: Sequence[float], rank: int) -> Figure:
    """Draw the eigenvalues of AAᵀ, and mark those that count towards the rank."""
    figure = new_figure(5.5, 3.6)
    axes = figure.add_subplot()
    values = np.maximum(eigenvalues, SMALLEST_SHOWN * max(eigenvalues))
    index = np.arange(1, len(values) + 1)
    axes.semilogy(index, values, color=GREY, linewidth=1)
    axes.semilogy(index[:rank], values[:rank], "o", color=BLUE, label="counted")
    axes.semilogy(index[rank:], values[rank:], "x", color=ORANGE, label="dropped")
    axes.axhline(CUTOFF * values[0], color="black", linestyle=":", label="cutoff")
    axes.set(xlabel="index", ylabel="eigenvalue of $AA^T$", title=f"Rank {rank}")
    if min(eigenvalues) < values.min():
        axes.set_xlabel(f"index (values below {values.min():.0e} are drawn there)")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend()
    return figure


def _strips(strips: np.ndarray) -> Figure:
    """Draw interpolations between images, one pair to a row.

    `strips` is (pairs, frames, channels, h, w), with a real image at each end of a row.
    """
    pairs, frames = strips.shape[:2]
    figure = new_figure(0.6 * frames, 0.6 * pairs + 0.4)
    axes = figure.add_subplot()
    axes.imshow(image_grid(strips.reshape(-1, *strips.shape[2:]), columns=frames))
    axes.set_title(
        "Straight lines between the codes of two real images (first and last column)", size=10
    )
    axes.set_axis_off()
    return figure


def _latent_pairs(codes: np.ndarray, prior: np.ndarray) -> Figure:
    """Draw the codes Q(x) over draws from the prior, for each pair of coordinates."""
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
