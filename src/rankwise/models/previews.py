"""`preview.json`: a few samples of what a model does, so that a report needs no model.

It is part of the private record. `sharing.previews` decides what a report gets of the user's data.
"""

import base64
import io
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from rankwise.data.splits import Split, Splits
from rankwise.settings.run import RunSettings

POINTS = 500
IMAGES = 36
POPULATION, POPULATION_VALUES = 5000, 10_000_000
"""A density takes more rows than a scatter plot: this many, with at most this many values."""


def point_count(run: RunSettings, usual: int = POINTS) -> int:
    """How many points a run's scatter plots get.

    A single run's figures get three times the `usual` number, which keeps a sweep's page small.
    """
    return 3 * usual if run.figures and not run.sweep else usual


def population(data: Splits) -> Split:
    """Evenly spaced samples of all three splits, for the densities that a report shows."""
    splits = data.train, data.validation, data.test
    wanted = max(min(POPULATION, POPULATION_VALUES // math.prod(data.shape)), IMAGES)
    stride = math.ceil(sum(map(len, splits)) / wanted)
    parts = [split[torch.arange(0, len(split), stride)].in_memory() for split in splits]
    labels = [part.y for part in parts if part.y is not None]
    x = torch.cat([part.x for part in parts])
    return Split(x, torch.cat(labels) if len(labels) == len(parts) else None)


def rounded(values: Tensor | np.ndarray) -> Any:
    """Convert an array to nested lists, rounded to as many digits as a plot can show."""
    array = np.asarray(values, dtype=np.float64)
    spread = np.nan_to_num(array.std(0), nan=0, posinf=0)
    digits = 3 - int(np.floor(np.log10(spread[spread > 0].min()))) if spread.any() else 6
    return array.round(digits).tolist()


def image_grid(images: np.ndarray, columns: int | None = None) -> np.ndarray:
    """Tile (n, channels, h, w) images in [0, 1] into one (rows·h, columns·w, 3) array of bytes."""
    n, _, height, width = images.shape
    columns = columns or math.ceil(math.sqrt(n))
    rows = math.ceil(n / columns)
    tiles = np.zeros((rows * columns, 3, height, width), dtype=np.uint8)
    tiles[:n] = (images.clip(0, 1) * 255).round()
    grid = tiles.reshape(rows, columns, 3, height, width).transpose(0, 3, 1, 4, 2)
    return grid.reshape(rows * height, columns * width, 3)


def image_previews(
    grids: Mapping[str, Tensor], columns: int | None = None, exact: bool = False
) -> dict[str, Any]:
    """The preview's `images` entry: each batch of images as a PNG grid, by its title.

    Colours are reduced to a palette, which keeps a sweep's page small, unless they must be `exact`.
    """
    return {"images": {title: _png(x.numpy(), columns, exact) for title, x in grids.items()}}


def _png(images: np.ndarray, columns: int | None, exact: bool) -> str:
    """Encode a batch of images as one grid, in base64 PNG."""
    picture, content = Image.fromarray(image_grid(images, columns)), io.BytesIO()
    if images.shape[1] == 1:
        picture = picture.convert("L")
    elif not exact:
        picture = picture.quantize()
    picture.save(content, format="png")
    return base64.b64encode(content.getvalue()).decode()


def point_previews(
    clouds: Mapping[str, Tensor], names: list[str] | None = None, project: bool = False
) -> dict[str, Any]:
    """Return the preview's `axes` and `points` entries, for scatter plots of these point clouds.

    Up to three features stay as they are, under their `names`. More, or with `project` even two,
    are projected on the first cloud's principal axes. A single feature is drawn against its
    empirical CDF.
    """
    flat = {title: points.flatten(1).double().numpy() for title, points in clouds.items()}
    real = next(iter(flat.values()))
    axes = list(names or ["x₁", "x₂", "x₃"][: real.shape[1]])
    if real.shape[1] > 3 or (project and real.shape[1] > 1):
        centre = real.mean(0)
        directions = np.linalg.svd(real - centre, full_matrices=False).Vh[:3].T
        flat = {title: (points - centre) @ directions for title, points in flat.items()}
        axes = ["PC 1", "PC 2", "PC 3"][: directions.shape[1]]
    elif real.shape[1] == 1:
        flat = {title: np.column_stack([x, _share_below(x[:, 0])]) for title, x in flat.items()}
        axes.append("Share below")
    return {"axes": axes, "points": {title: rounded(points) for title, points in flat.items()}}


def _share_below(values: np.ndarray) -> np.ndarray:
    """For each value, the share of the others that are below it: the empirical CDF."""
    return values.argsort().argsort() / max(len(values) - 1, 1)
