"""`preview.json`: a few samples of what a model does, so that a report needs no model."""

import base64
import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor

from rankwise.report.figures import image_grid

POINTS = 500
IMAGES = 36


def rounded(values: Tensor | np.ndarray) -> Any:
    """Nested lists, with as many digits as a plot can show."""
    array = np.asarray(values, dtype=np.float64)
    spread = np.nan_to_num(array.std(0), nan=0, posinf=0)
    digits = 3 - int(np.floor(np.log10(spread[spread > 0].min()))) if spread.any() else 6
    return array.round(digits).tolist()


def image_previews(grids: Mapping[str, Tensor], columns: int | None = None) -> dict[str, Any]:
    return {"images": {title: _png(images.numpy(), columns) for title, images in grids.items()}}


def _png(images: np.ndarray, columns: int | None) -> str:
    picture, content = Image.fromarray(image_grid(images, columns)), io.BytesIO()
    picture = picture.convert("L") if images.shape[1] == 1 else picture.quantize()
    picture.save(content, format="png")
    return base64.b64encode(content.getvalue()).decode()


def point_previews(
    clouds: Mapping[str, Tensor], names: list[str] | None = None, project: bool = False
) -> dict[str, Any]:
    """Up to three features as they are. More are projected on the first cloud's principal axes."""
    flat = {title: points.flatten(1).double().numpy() for title, points in clouds.items()}
    real = next(iter(flat.values()))
    axes = list(names or ["x₁", "x₂", "x₃"][: real.shape[1]])
    if real.shape[1] > 3 or (project and real.shape[1] > 1):
        centre = real.mean(0)
        directions = np.linalg.svd(real - centre, full_matrices=False).Vh[:3].T
        flat = {title: (points - centre) @ directions for title, points in flat.items()}
        axes = ["PC 1", "PC 2", "PC 3"][: directions.shape[1]]
    elif real.shape[1] == 1:
        shares = np.linspace(0, 1, len(real))
        flat = {title: np.column_stack([np.sort(x[:, 0]), shares]) for title, x in flat.items()}
        axes.append("Share below")
    return {"axes": axes, "points": {title: rounded(points) for title, points in flat.items()}}
