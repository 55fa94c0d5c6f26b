"""Bringing images to one size and to [0, 1], and arrays to (channels, rows, columns)."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageOps

from rankwise.data.files.content import Images
from rankwise.data.files.limits import MAX_PIXEL_VALUES, check_limit
from rankwise.data.files.options import Options
from rankwise.errors import InputError

LONGER_SIDE = 64
LUMA = np.array([0.299, 0.587, 0.114], np.float32)
Size = tuple[int, int]  # rows, columns


def target_size(size: Size, wanted: int | Sequence[int] | None) -> Size:
    if wanted is not None and not isinstance(wanted, int):
        return wanted[0], wanted[1]
    factor = (wanted or min(max(size), LONGER_SIDE)) / max(size)
    return max(1, round(size[0] * factor)), max(1, round(size[1] * factor))


def allocate(source: str, n: int, channels: int, size: Size) -> np.ndarray:
    values = n * channels * size[0] * size[1]
    remedy = "Lower data.image_size, or use fewer images."
    check_limit(source, values, MAX_PIXEL_VALUES, "pixel values", remedy)
    return np.empty((n, channels, *size), np.float32)


def fitted(planes: np.ndarray, size: Size) -> np.ndarray:
    """One image, cropped about its centre to the proportions of `size`, and resampled."""
    if planes.shape[1:] == size:
        return planes
    pictures = [Image.fromarray(np.ascontiguousarray(plane)) for plane in planes]
    resized = [ImageOps.fit(plane, size[::-1], Image.Resampling.BILINEAR) for plane in pictures]
    return np.stack([np.asarray(plane) for plane in resized]).clip(0, 1)


def on_white(planes: np.ndarray) -> np.ndarray:
    """Blends an image whose last channel is its opacity."""
    return planes[:-1] * planes[-1] + (1 - planes[-1])


def with_channels(pixels: np.ndarray, channels: int) -> np.ndarray:
    if pixels.shape[1] == channels:
        return pixels
    if channels == 3:
        return pixels.repeat(3, axis=1)
    return np.einsum("nchw,c->nhw", pixels, LUMA)[:, None].clip(0, 1)


def grey_if_possible(pixels: np.ndarray) -> np.ndarray:
    grey = pixels.shape[1] == 3 and all((image == image[0]).all() for image in pixels)
    return pixels[:, :1].copy() if grey else pixels


def from_pixels(
    array: np.ndarray, source: str, options: Options, span: list[float] | None
) -> Images:
    """`span` is the training file's, if this one follows it."""
    if array.ndim == 3:
        array = array[:, None]
    elif array.shape[3] <= 4 and array.shape[1] not in (1, 3):
        array = array.transpose(0, 3, 1, 2)
    if array.shape[1] > 4:
        raise InputError(
            f"{source} has shape {array.shape}, with no axis of 1 to 4 channels. Reshape it to "
            "(samples, features)."
        )
    low, high = float(array.min()), float(array.max())
    if not np.isfinite([low, high]).all():
        row = np.isfinite(array).all((1, 2, 3)).argmin() + 1
        raise InputError(f"{source}: image {row} has a missing or infinite pixel. Remove it.")
    notes = []
    if span is None and (low < 0 or high > 255):
        if options.range is not None and options.range[0] <= low <= high <= options.range[1]:
            span = [float(bound) for bound in options.range]
        elif array.dtype == np.uint16:
            span = [0.0, 65535.0]
        elif options.follows or low == high:
            raise InputError(
                f"{source}: the pixels run from {low:g} to {high:g}. Give them in [0, 1], or "
                "from 0 to 255."
            )
        else:
            span = [low, high]
    black, white = span or (0, 1 if high <= 1 + 1e-5 else 255)
    if (black, white) != (0, 1):
        notes.append(f"Took pixel value {black:g} for black and {white:g} for white.")
    alpha = array.shape[1] in (2, 4)
    original = array.shape[2], array.shape[3]
    size = target_size(original, options.image_size)
    pixels = allocate(source, len(array), array.shape[1] - alpha, size)
    for i, image in enumerate(array):
        planes = ((image.astype(np.float64) - black) / (white - black)).astype(np.float32)
        pixels[i] = fitted(on_white(planes) if alpha else planes, size).clip(0, 1)
    if alpha:
        notes.append("Took the last channel for opacity, and put the images on white.")
    if size != original:
        notes.append(resized_note([original], size))
    return Images(source, grey_if_possible(pixels), notes, span=span)


def resized_note(sizes: Sequence[Size], size: Size) -> str:
    start = f"{sizes[0][0]} × {sizes[0][1]}" if len(sizes) == 1 else f"{len(sizes):,} sizes"
    return (
        f"Resized the images from {start} to {size[0]} × {size[1]}, cropping about the centre "
        "where the proportions differ (see data.image_size)."
    )
