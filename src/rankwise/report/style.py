"""What all figures share. They avoid pyplot, so they need no display and keep no global state."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from rankwise.record.files import replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, GREY = "#0072B2", "#D55E00", "#009E73", "#999999"


def new_figure(width: float, height: float) -> "Figure":
    from matplotlib.figure import Figure  # slow, and a sweep that draws nothing needs only the grid

    return Figure(figsize=(width, height), dpi=130, layout="constrained")


def save(figure: "Figure", path: Path) -> None:
    with replacing(path) as file:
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
