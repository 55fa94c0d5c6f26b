"""Checking the arrays that a user hands to a loaded run."""

import math

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from rankwise.data.splits import is_image
from rankwise.errors import InputError
from rankwise.nets.layers import Shape


def as_batch(values: ArrayLike | Tensor, shape: Shape) -> Tensor:
    """Check a user's array, and convert it to an fp32 tensor of shape (n, *shape).

    Samples may be flat, and images may lack their single channel. Pixels come back in [0, 1].

    It refuses values that are not real numbers, a wrong shape, missing or infinite values, and
    pixels that are neither in [0, 1] nor bytes.
    """
    if isinstance(values, Tensor):
        values = values.detach().cpu().double().numpy()
    try:
        if np.iscomplexobj(values):
            raise TypeError("it is complex")
        array = np.array(values, dtype=np.float32, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"The input is not an array of real numbers: {error}.") from None
    accepted = {shape, (math.prod(shape),), *([shape[1:]] if shape[0] == 1 else [])}
    if array.ndim == 0 or array.shape[1:] not in accepted:
        expected = ", ".join(map(str, shape))
        raise InputError(
            f"The input has shape {array.shape}, and this run needs (n, {expected}): "
            "one row for each sample, and no other columns."
        )
    array = array.reshape(len(array), *shape)
    if not np.isfinite(array).all():
        row = np.argwhere(~np.isfinite(array))[0, 0] + 1
        raise InputError(f"Sample {row} has a missing or infinite value. Fill it in or remove it.")
    if is_image(shape):
        array = _unit_pixels(array)
    return torch.from_numpy(array)


def _unit_pixels(pixels: np.ndarray) -> np.ndarray:
    """Bring pixels to [0, 1]: bytes are divided by 255, and any other range is refused."""
    low, high = pixels.min(initial=0), pixels.max(initial=0)
    if low >= 0 and high <= 1:
        return pixels
    if low >= 0 and high <= 255 and (pixels == pixels.round()).all():
        return pixels / np.float32(255)
    raise InputError(
        f"The pixels run from {low:g} to {high:g}. Give them in [0, 1], or as whole numbers to 255."
    )
