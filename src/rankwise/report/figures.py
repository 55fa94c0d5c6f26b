"""What all figures share. They avoid pyplot, so they need no display and keep no global state."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from rankwise.record.files import atomic_write
from rankwise.report.plots import COLOURS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BLUE, ORANGE, GREEN, GREY = *COLOURS[:3], "#999999"


def new_figure(width: float, height: float) -> "Figure":
    """An empty Matplotlib figure of this size in inches."""
    from matplotlib.figure import Figure  # slow, and a sweep that draws nothing needs only the grid

    return Figure(figsize=(width, height), dpi=130, layout="constrained")


def save(figure: "Figure", path: Path) -> None:
    """Writes a figure as a PNG file, atomically."""
    with atomic_write(path) as file:
        figure.savefig(file, format="png")


def image_grid(images: np.ndarray, columns: int | None = None) -> np.ndarray:
    """Tile (n, channels, h, w) images in [0, 1] into one (rows·h, columns·w, 3) array of bytes."""
    n, _, height, width = images.shape
    columns = columns or math.ceil(math.sqrt(n))
    rows = math.ceil(n / columns)
    tiles = np.zeros((rows * columns, 3, height, width), dtype=np.uint8)
    tiles[:n] = (images.clip(0, 1) * 255).round()
    grid = tiles.reshape(rows, columns, 3, height, width).transpose(0, 3, 1, 4, 2)
    return grid.reshape(rows * height, columns * width, 3)


def point_panels(panels: dict[str, np.ndarray]) -> "Figure":
    """A figure of scatter plots side by side on the same axes, one for each named set of samples.

    Beyond three features, it shows the first two and the last.
    """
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


def image_panels(panels: dict[str, np.ndarray]) -> "Figure":
    """A figure of image grids side by side, one for each named set of images."""
    figure = new_figure(4 * len(panels), 4.3)
    for axes, (title, images) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        axes.imshow(image_grid(images))
        axes.set_title(title)
        axes.set_axis_off()
    return figure
