"""Images from a folder, a zip or an array, brought to one size and to [0, 1].

The folder that holds an image names its class.
"""

import os
import warnings
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO

import numpy as np
from PIL import ExifTags, Image, ImageOps

from rankwise.data.files.content import Images, text_column
from rankwise.data.files.options import Options
from rankwise.data.files.phrases import counted, listing, natural
from rankwise.data.files.reading import limits
from rankwise.data.files.reading.limits import check_limit
from rankwise.errors import InputError

SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".pbm", ".pgm", ".ppm", ".pnm"),
)
FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
GREY_MODES = ("1", "L", "LA", "I", "F")
SPLITS = {"train": 0, "training": 0, "val": 1, "valid": 1, "validation": 1, "test": 2, "testing": 2}
UNPACKING_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError)
Opener = Callable[[str], IO[bytes]]
LONGER_SIDE = 64
LUMA = np.array([0.299, 0.587, 0.114], np.float32)
Size = tuple[int, int]  # rows, columns


def read_folder(path: Path, options: Options) -> Images:
    names: list[str] = []
    visited = set()
    for folder, inner, files in os.walk(path, followlinks=True):
        visited.add(Path(folder).resolve())
        inner[:] = [name for name in inner if Path(folder, name).resolve() not in visited]
        names += [Path(folder, name).relative_to(path).as_posix() for name in files]
        check_limit(path, len(names), limits.MAX_IMAGES, "files or more")
    return _read(str(path), names, lambda name: (path / name).open("rb"), options)


def read_zip(path: Path, options: Options) -> Images:
    with zipfile.ZipFile(path) as archive:
        members = {m.filename.replace("\\", "/"): m for m in archive.infolist() if not m.is_dir()}
        check_limit(path, len(members), limits.MAX_IMAGES, "files")
        sizes = {name: member.file_size for name, member in members.items() if _is_image(name)}
        check_limit(path, sum(sizes.values()), limits.MAX_BYTES, "bytes unpacked")
        for name, size in sizes.items():
            check_limit(f"{name} in {path}", size, limits.MAX_IMAGE_BYTES, "bytes", "Remove it.")
        return _read(str(path), list(members), lambda name: archive.open(members[name]), options)


def _is_image(name: str) -> bool:
    hidden = any(p.startswith(".") or p == "__MACOSX" for p in PurePosixPath(name).parts)
    return not hidden and name.lower().endswith(SUFFIXES)


def _read(source: str, names: list[str], opener: Opener, options: Options) -> Images:
    files = sorted(filter(_is_image, names), key=natural)
    strays = sorted(set(names) - set(files), key=natural)
    if not files:
        others = f", only {listing(strays)}" if strays else ""
        raise InputError(
            f"{source} has no images ({', '.join(SUFFIXES)}){others}. "
            "For a table, give the path of the file itself, unpacked."
        )
    sizes: Counter[Size] = Counter()
    colour, transparent, animated = False, [], []
    extremes, unsigned = [], True  # of the images with more than 8 bits
    for name in files:
        with _opened(source, name, opener) as image:
            area = image.width * image.height
            check_limit(
                f"{name} in {source}", area, limits.MAX_IMAGE_PIXELS, "pixels", "Shrink it."
            )
            turned = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
            turned &= image.format != "TIFF"  # whose size Pillow reports upright
            sizes[image.size if turned else (image.height, image.width)] += 1
            colour |= image.mode.partition(";")[0] not in GREY_MODES
            transparent += [name] * image.has_transparency_data
            animated += [name] * getattr(image, "is_animated", False)
            if image.mode.startswith(("I", "F")):
                values = np.asarray_chkfinite(image)
                extremes += [float(values.min()), float(values.max())]
                unsigned &= ";16" in image.mode or (image.mode == "I" and image.format != "TIFF")
    span, ends, depth = _levels(extremes or [0, 1], unsigned, source, options)
    usual = sorted((size for size in sizes if sizes[size] == max(sizes.values())), key=np.prod)
    size = target_size(usual[len(usual) // 2], options.image_size)
    pixels = allocate(source, len(files), 3 if colour else 1, size)
    for i, name in enumerate(files):
        with _opened(source, name, opener) as image:
            pixels[i] = fitted(_planes(image, size, *ends), size)
    notes = [resized_note(list(sizes), size)] if set(sizes) != {size} else []
    for found, what in (
        (strays, "Ignored {}, hidden or not an image: {}."),
        (transparent, "Put {} with transparency on white: {}."),
        (animated, "Took only the first frame of {}: {}."),
    ):
        notes += [what.format(counted(len(found), "file"), listing(found))] if found else []
    folders = [PurePosixPath(name).parent.name for name in files]
    classes = ["" if folder.lower() in SPLITS else folder for folder in folders]
    labels = text_column("subfolders", classes) if any(classes) else None
    parts = np.array([_part(name) for name in files])
    split = parts if len(set(parts) - {-1}) > 1 else None
    return Images(source, grey_if_possible(pixels), notes + depth, files, labels, span, split)


def _part(name: str) -> int:
    return next((SPLITS[part] for part in name.lower().split("/") if part in SPLITS), -1)


def _levels(
    extremes: list[float], unsigned: bool, source: str, options: Options
) -> tuple[list[float] | None, list[float], list[str]]:
    """The span to store, the values for black and white, and a note on them."""
    low, high = min(extremes), max(extremes)
    span = options.stored["span"] if options.stored else options.span
    if span is None and (low < 0 or high > 255):
        if options.range is not None and options.range[0] <= low <= high <= options.range[1]:
            span = [float(bound) for bound in options.range]
        elif unsigned:  # cameras put 10, 12 or 14 bits in 16
            depths = (16,) if options.follows or options.stored else (10, 12, 14, 16)
            span = [0.0, next(2.0**bits - 1 for bits in depths if high < 2**bits)]
        elif options.follows or low == high:
            raise InputError(
                f"{source}: the pixels run from {low:g} to {high:g}. Give them in [0, 1], or "
                "from 0 to 255."
            )
        else:
            span = [low, high]
    ends = span or [0, 1 if high <= 1 + 1e-5 else 255]
    note = f"Took pixel value {ends[0]:g} for black and {ends[1]:g} for white."
    return span, ends, [note] * (ends != [0, 1])


@contextmanager
def _opened(source: str, name: str, opener: Opener) -> Iterator[Image.Image]:
    damage = (OSError, ValueError, SyntaxError, RuntimeError, Image.DecompressionBombError)
    try:
        with warnings.catch_warnings(action="ignore"), opener(name) as file:
            yield Image.open(file, formats=FORMATS)
    except InputError:
        raise
    except (*damage, *UNPACKING_ERRORS) as error:
        cause = "it is not an image" if isinstance(error, Image.UnidentifiedImageError) else error
        raise InputError(
            f"Cannot read {name} in {source}: {cause}. Replace or remove it."
        ) from None


def _planes(image: Image.Image, size: Size, black: float, white: float) -> np.ndarray:
    """An upright image as (channels, rows, columns) in [0, 1]."""
    image.draft(None, (8 * max(size), 8 * max(size)))  # a large JPEG is decoded smaller
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(("I", "F")):
        planes = (np.asarray(image, np.float64)[None] - black) / (white - black)
        return planes.astype(np.float32).clip(0, 1)
    alpha = image.has_transparency_data
    mode = ("L" if image.mode in GREY_MODES else "RGB") + "A" * alpha
    planes = np.atleast_3d(np.asarray(image.convert(mode), np.float32)).transpose(2, 0, 1) / 255
    return on_white(planes) if alpha else planes


def target_size(size: Size, wanted: int | Sequence[int] | None) -> Size:
    if wanted is not None and not isinstance(wanted, int):
        return wanted[0], wanted[1]
    factor = (wanted or min(max(size), LONGER_SIDE)) / max(size)
    return max(1, round(size[0] * factor)), max(1, round(size[1] * factor))


def allocate(source: str, n: int, channels: int, size: Size) -> np.ndarray:
    values = n * channels * size[0] * size[1]
    remedy = "Lower data.image_size, or use fewer images."
    check_limit(source, values, limits.MAX_PIXEL_VALUES, "pixel values", remedy)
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


def from_pixels(array: np.ndarray, source: str, options: Options) -> Images:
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
    span, (black, white), notes = _levels([low, high], array.dtype == np.uint16, source, options)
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
