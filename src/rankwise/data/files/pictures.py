"""A folder or zip of image files. The folder that holds an image names its class."""

import os
import warnings
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO

import numpy as np
from PIL import ExifTags, Image, ImageOps

from rankwise.data.files import limits
from rankwise.data.files.content import Images, text_column
from rankwise.data.files.limits import check_limit
from rankwise.data.files.options import Options
from rankwise.data.files.phrases import counted, listing, natural
from rankwise.data.files.pixels import (
    Size,
    allocate,
    fitted,
    grey_if_possible,
    on_white,
    resized_note,
    target_size,
)
from rankwise.errors import InputError

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm")
FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
GREY_MODES = ("1", "L", "LA", "I", "F")
NOT_CLASSES = ("train", "training", "test", "testing", "val", "valid", "validation")
Opener = Callable[[str], IO[bytes]]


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
    usual = sorted((size for size in sizes if sizes[size] == max(sizes.values())), key=np.prod)
    size = target_size(usual[len(usual) // 2], options.image_size)
    pixels = allocate(source, len(files), 3 if colour else 1, size)
    for i, name in enumerate(files):
        with _opened(source, name, opener) as image:
            pixels[i] = fitted(_planes(image, size), size)
    notes = [resized_note(list(sizes), size)] if set(sizes) != {size} else []
    for found, what in (
        (strays, "Ignored {}, hidden or not an image: {}."),
        (transparent, "Put {} with transparency on white: {}."),
        (animated, "Took only the first frame of {}: {}."),
    ):
        notes += [what.format(counted(len(found), "file"), listing(found))] if found else []
    folders = [PurePosixPath(name).parent.name for name in files]
    classes = ["" if folder.lower() in NOT_CLASSES else folder for folder in folders]
    labels = text_column("subfolders", classes) if any(classes) else None
    return Images(source, grey_if_possible(pixels), notes, files, labels)


@contextmanager
def _opened(source: str, name: str, opener: Opener) -> Iterator[Image.Image]:
    damage = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, zlib.error)
    try:
        with warnings.catch_warnings(action="ignore"), opener(name) as file:
            yield Image.open(file, formats=FORMATS)
    except InputError:
        raise
    except (*damage, zipfile.BadZipFile, Image.DecompressionBombError) as error:
        cause = "it is not an image" if isinstance(error, Image.UnidentifiedImageError) else error
        raise InputError(
            f"Cannot read {name} in {source}: {cause}. Replace or remove it."
        ) from None


def _planes(image: Image.Image, size: Size) -> np.ndarray:
    """An upright image as (channels, rows, columns) in [0, 1]."""
    image.draft(None, (8 * max(size), 8 * max(size)))  # a large JPEG is decoded smaller
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(("I", "F")):
        planes = np.asarray(image, np.float32)[None] / np.float32(1 if image.mode == "F" else 65535)
        if not 0 <= planes.min() <= planes.max() <= 1:
            raise ValueError("its pixels are neither 16-bit nor in [0, 1]")
        return planes
    alpha = image.has_transparency_data
    mode = ("L" if image.mode in GREY_MODES else "RGB") + "A" * alpha
    planes = np.atleast_3d(np.asarray(image.convert(mode), np.float32)).transpose(2, 0, 1) / 255
    return on_white(planes) if alpha else planes
