"""From JPEG files to 64 × 64 pixels. A change to the result needs a new `cache.FORMAT`."""

import hashlib
import io
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, UnidentifiedImageError

from rankwise.data.faces.sources import READ_ERRORS, Source
from rankwise.errors import InputError

SIDE = 64
SHAPE = (3, SIDE, SIDE)
ALIGNED_SIZE = (178, 218)


class Face(NamedTuple):
    pixels: bytes
    """uint8, in the order of `SHAPE`."""
    file_digest: bytes
    aligned: bool
    """The file has the width and height of CelebA's aligned images."""


def decode_faces(source: Source, names: Sequence[str]) -> list[Face]:
    faces = []
    for name in names:
        try:
            faces.append(_decode(source.read(name)))
        except (*READ_ERRORS, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            cause = "it is not an image" if isinstance(error, UnidentifiedImageError) else error
            raise InputError(
                f"{name} in {source.path} is corrupt or unreadable ({cause}). Replace it, or "
                "download the images again."
            ) from None
    return faces


def _decode(content: bytes) -> Face:
    """The largest centred square, resized with Pillow's antialiased bicubic filter."""
    with Image.open(io.BytesIO(content), formats=("JPEG", "PNG")) as image:
        side = min(image.size)
        left, top = (image.width - side) // 2, (image.height - side) // 2
        square = image.crop((left, top, left + side, top + side)).convert("RGB")
        small = square.resize((SIDE, SIDE), Image.Resampling.BICUBIC)
        pixels = np.asarray(small).transpose(2, 0, 1).tobytes()
        return Face(pixels, hashlib.sha256(content).digest(), image.size == ALIGNED_SIZE)
