"""Images from a folder, a zip or an array, brought to one size and to [0, 1].

Of two levels of folders, one names an image's class and the other its group. For a network that was
trained elsewhere (`Options.pretrained`), images keep their size and their channels, and an array of
values that are not pixel levels keeps those too.
"""

import math
import os
import re
import warnings
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image, ImageOps

from rankwise.data.files.content import RawImages, is_whole, text_column
from rankwise.data.files.options import Options
from rankwise.data.files.phrases import counted, listing, natural
from rankwise.data.files.reading import limits
from rankwise.data.files.reading.limits import check_limit
from rankwise.errors import InputError
from rankwise.record.notes import Note, quoting, shareable

SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".pbm", ".pgm", ".ppm", ".pnm"),
)
FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
GREY_MODES = ("1", "L", "LA", "I", "F")
SPLITS = {"train": 0, "training": 0, "val": 1, "valid": 1, "validation": 1, "test": 2, "testing": 2}
SPLIT_WORD = re.compile(rf"(?<![a-z])({'|'.join(SPLITS)})(set|data)?(?![a-z])")
LEVELS = {"1": True, "2": False, "-1": False}
"""Whether each value of `data.label` names the top level of folders."""
FEWER = 3
UNPACKING_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError)
Opener = Callable[[str], IO[bytes]]
LONGER_SIDE = 64
LUMA = np.array([0.299, 0.587, 0.114], np.float32)
Size = tuple[int, int]  # rows, columns
UNBOUNDED = [-math.inf, math.inf]
"""The `span` of values that have no black and white, and stay as they are."""


def read_folder(path: Path, options: Options) -> RawImages:
    """Reads every image in a folder and its subfolders."""
    names: list[str] = []
    visited = set()
    for folder, inner, files in os.walk(path, followlinks=True):
        visited.add(Path(folder).resolve())
        inner[:] = [name for name in inner if Path(folder, name).resolve() not in visited]
        names += [Path(folder, name).relative_to(path).as_posix() for name in files]
        check_limit(path, len(names), limits.MAX_IMAGES, "files or more")
    return _read(str(path), names, lambda name: (path / name).open("rb"), options)


def read_zip(path: Path, options: Options) -> RawImages:
    """Reads every image in a zip, without unpacking it to disk. A zip past `limits` is refused."""
    with zipfile.ZipFile(path) as archive:
        members = {m.filename.replace("\\", "/"): m for m in archive.infolist() if not m.is_dir()}
        check_limit(path, len(members), limits.MAX_IMAGES, "files")
        sizes = {name: member.file_size for name, member in members.items() if _is_image(name)}
        check_limit(path, sum(sizes.values()), limits.MAX_BYTES, "bytes unpacked")
        for name, size in sizes.items():
            check_limit(f"{name} in {path}", size, limits.MAX_IMAGE_BYTES, "bytes", "Remove it.")
        return _read(str(path), list(members), lambda name: archive.open(members[name]), options)


def _is_image(name: str) -> bool:
    """Whether a path has the suffix of an image, and is not hidden."""
    hidden = any(p.startswith(".") or p == "__MACOSX" for p in PurePosixPath(name).parts)
    return not hidden and name.lower().endswith(SUFFIXES)


def _read(source: str, names: list[str], opener: Opener, options: Options) -> RawImages:
    """Decodes the images among the files `names`, in natural order, to one size and kind.

    They are grey unless any has colour, turned upright by EXIF, and put on white where they are
    transparent. Colour files are read at 8 bits. The folders give any classes, groups and split.
    """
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
    extremes, unsigned, whole = [], True, True  # of the images with more than 8 bits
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
                whole &= is_whole(values)
                unsigned &= ";16" in image.mode or (image.mode == "I" and image.format != "TIFF")
    span, ends, depth = _black_and_white(extremes or [0, 1], unsigned, whole, source, options)
    size, mode = target_size(sizes, source, options), None
    if options.pretrained and len(transparent) == len(files) and not extremes:
        mode, transparent = "RGBA" if colour else "LA", []  # the network may take that channel
    pixels = allocate(source, len(files), len(mode or ("RGB" if colour else "L")), size, options)
    for i, name in enumerate(files):
        with _opened(source, name, opener) as image:
            pixels[i] = crop_and_resize(_planes(image, size, mode, ends, span), size, span, options)
    notes = [resized_note(list(sizes), size, options)] if set(sizes) != {size} else []
    for found, what in (
        (strays, "Ignored {}, hidden or not an image"),
        (transparent, "Put {} with transparency on white"),
        (animated, "Took only the first frame of {}"),
    ):
        notes += (
            [quoting(what.format(counted(len(found), "file")), listing(found))] if found else []
        )
    top = _top_folders_are_classes(source, files, options)
    classes, groups = class_and_group_folders(files, top)
    if len(set(groups)) > 1:
        said = f"Took each image's {'top' if top else 'own'} folder for its class"
        notes.append(shareable(f"{said} (data.label={-1 if top else 1} takes the other level)."))
    labels = text_column("subfolders", classes) if any(classes) else None
    parts = np.array([_split_of_path(name) for name in files])
    split = parts if len(set(parts) - {-1}) > 1 else None
    pixels = pixels if options.pretrained else grey_if_possible(pixels)
    # An image without a subfolder stands alone. One name throughout, such as `images`, is no ID.
    ids = [group or name for group, name in zip(groups, files, strict=True)]
    annotations = [text_column("subfolder_id", ids)] if len(set(groups)) > 1 else []
    usual = len(sizes) > 1 and not isinstance(options.image_size, Sequence)
    return RawImages(
        source, pixels, notes + depth, files, labels, span, split, annotations, top, usual
    )


def class_and_group_folders(files: Sequence[str], top: bool) -> tuple[list[str], list[str]]:
    """The folder that names each image's class, and that of its group; empty where there is none.

    If the class is the `top` folder, the group is the one within it. Otherwise the class is the
    image's own folder, and the group is the top one.
    """
    paths = _folders(files)
    if top:
        return ["".join(path[:1]) for path in paths], ["".join(path[1:2]) for path in paths]
    own = [path[-1] if path else "" for path in _folders(files, unwrap=False)]
    return own, ["".join(path[:-1][:1]) for path in paths]


def _folders(files: Sequence[str], unwrap: bool = True) -> list[list[str]]:
    """The folders above each image, from the top, without those that give a split.

    `unwrap` also drops the levels that only wrap the classes: one folder, or such as `train_set`
    and `test_set`.
    """
    paths = [name.split("/")[:-1] for name in files]
    paths = [[part for part in path if part.lower() not in ("", ".", *SPLITS)] for path in paths]
    while unwrap and any(path[1:] for path in paths):
        level = {path[0].lower() for path in paths if path}
        if len(level) > 1 and not all(SPLIT_WORD.search(name) for name in level):
            break
        paths = [path[1:] for path in paths]
    return paths


def _top_folders_are_classes(source: str, files: Sequence[str], options: Options) -> bool:
    """Whether the images' top folders name their classes, and not the folders that they lie in.

    A stored run's choice holds, and then `data.label`'s. Otherwise the inner folders are the
    classes if their names recur and are at most a third as many, as in patient/class/image.png. If
    they recur and the two levels are alike in number, a classifier asks.
    """
    if options.stored:
        return options.stored.get("reading", {}).get("top_folders", False)
    if str(options.label) in LEVELS:
        return LEVELS[str(options.label)]
    pairs = {(path[0], path[-1]) for path in _folders(files) if path[1:]}
    tops, inner = ({pair[level] for pair in pairs} for level in (0, 1))
    if len(inner) < 2 or len(pairs) < 2 * len(inner) or len(inner) >= FEWER * len(tops):
        return True
    if len(tops) < FEWER * len(inner) and options.needs_labels:
        outer, own = (listing(sorted(names, key=natural)) for names in (tops, inner))
        raise InputError(
            f"{source} has two levels of folders. Which holds the classes? Give data.label=1 for "
            f"{outer}, or data.label=-1 for {own}."
        )
    return len(tops) <= len(inner)


def _split_of_path(name: str) -> int:
    """The split, from 0 to 2, that a folder in an image's path names; or −1."""
    return next((SPLITS[part] for part in name.lower().split("/") if part in SPLITS), -1)


def _black_and_white(
    extremes: list[float], unsigned: bool, whole: bool, source: str, options: Options
) -> tuple[list[float] | None, list[float], list[Note]]:
    """The pixel values for black and white: the span to store, the two values, and any note.

    Values may be in [0, 1], up to 255, or `unsigned` in 16 bits, with the fewest of 10, 12, 14 or
    16 bits that hold them. Any others are mapped from their own range. `whole` values have no
    fractions.
    """
    low, high = min(extremes), max(extremes)
    span = options.stored["span"] if options.stored else None
    in_range = options.range is not None and options.range[0] <= low <= high <= options.range[1]
    usual = low >= 0 and high <= 255
    if options.pretrained and not options.follows and high > 1 + 1e-5:
        usual &= whole and not in_range
    if span is None and not usual:
        if options.range is not None and in_range:
            span = [float(bound) for bound in options.range]
        elif unsigned:  # cameras put 10, 12 or 14 bits in 16
            depths = (16,) if options.stored else (10, 12, 14, 16)
            span = [0.0, next(2.0**bits - 1 for bits in depths if high < 2**bits)]
        elif options.pretrained and not options.follows and options.range is None:
            span = UNBOUNDED
        elif options.follows or low == high:
            raise InputError(
                f"{source}: the pixels run from {low:g} to {high:g}. Give them in [0, 1], or "
                "from 0 to 255."
            )
        else:
            span = [low, high]
    if span == UNBOUNDED:
        return span, [0, 1], [Note(f"Kept the values as they are: from {low:.3g} to {high:.3g}.")]
    ends = span or [0, 1 if high <= 1 + 1e-5 else 255]
    note = f"Took pixel value {ends[0]:g} for black and {ends[1]:g} for white."
    return span, ends, [shareable(note)] * (ends != [0, 1])


@contextmanager
def _opened(source: str, name: str, opener: Opener) -> Iterator[Image.Image]:
    """Opens an image with Pillow, and turns a failure to decode it into an `InputError`."""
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


def _planes(
    image: Image.Image, size: Size, mode: str | None, ends: list[float], span: list[float] | None
) -> np.ndarray:
    """Decodes an image as upright (channels, rows, columns) floats, from black 0 to white 1.

    It is in Pillow's `mode`, or else grey or RGB with any transparency put on white. In an image of
    over 8 bits, `ends` are the values of black and white.
    """
    image.draft(None, (8 * max(size), 8 * max(size)))  # a large JPEG is decoded smaller
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(("I", "F")):
        planes = (np.asarray(image, np.float64)[None] - ends[0]) / (ends[1] - ends[0])
        return _clipped(planes.astype(np.float32), span)
    alpha = image.has_transparency_data and mode is None
    mode = mode or ("L" if image.mode in GREY_MODES else "RGB") + "A" * alpha
    planes = np.atleast_3d(np.asarray(image.convert(mode), np.float32)).transpose(2, 0, 1) / 255
    return on_white(planes) if alpha else planes


def _clipped(planes: np.ndarray, span: list[float] | None) -> np.ndarray:
    """Pixels clipped to [0, 1], unless their `span` is unbounded."""
    return planes if span == UNBOUNDED else planes.clip(0, 1)


def target_size(sizes: Counter[Size], source: str, options: Options) -> Size:
    """The size that all images get: `data.image_size`, the network's, or the commonest of `sizes`.

    For our own networks, that is shrunk to at most 64 on the longer side.
    """
    wanted = options.image_size or _framing(options)["size"]
    if wanted is not None and not isinstance(wanted, int):
        return wanted[0], wanted[1]
    if options.pretrained and wanted is None and len(sizes) > 1:
        found = listing([f"{rows} × {columns}" for (rows, columns), _ in sizes.most_common()])
        raise InputError(
            f"The images in {source} have several sizes: {found}. Which was the network trained "
            "on? Give its rows and columns, as in data.image_size=[224,224]."
        )
    usual = sorted((size for size in sizes if sizes[size] == max(sizes.values())), key=np.prod)
    size = usual[len(usual) // 2]
    longer = max(size) if options.pretrained else min(max(size), LONGER_SIDE)
    factor = (wanted or longer) / max(size)
    return max(1, round(size[0] * factor)), max(1, round(size[1] * factor))


def allocate(source: str, n: int, channels: int, size: Size, options: Options) -> np.ndarray:
    """An empty fp32 array for `n` images, if that is within the limit on pixel values."""
    values = n * channels * size[0] * size[1]
    remedy = "Lower data.image_size, or use fewer images."
    if options.pretrained:
        most = limits.MAX_PIXEL_VALUES // (values // n)
        remedy = f"Use at most {most:,} images, or give the network's size as data.image_size."
    check_limit(source, values, limits.MAX_PIXEL_VALUES, "pixel values", remedy)
    return np.empty((n, channels, *size), np.float32)


def _framing(options: Options) -> dict[str, Any]:
    """How images are brought to one size: as `Options.framing` says, or else by our own rule."""
    return {"size": None, "crop": 1, "resample": Image.Resampling.BILINEAR} | (
        options.framing or {}
    )


def crop_and_resize(
    planes: np.ndarray, size: Size, span: list[float] | None, options: Options
) -> np.ndarray:
    """One image, cropped about its centre to the proportions of `size`, and resampled."""
    if planes.shape[1:] == size:
        return planes
    crop, resample = (_framing(options)[key] for key in ("crop", "resample"))
    pictures = [Image.fromarray(np.ascontiguousarray(plane)) for plane in planes]
    if crop == 1:
        resized = [ImageOps.fit(plane, size[::-1], resample) for plane in pictures]
    else:
        box = _centre_box(planes.shape[1:], size, crop) if crop else None
        resized = [plane.resize(size[::-1], resample, box) for plane in pictures]
    return _clipped(np.stack([np.asarray(plane) for plane in resized]), span)


def _centre_box(shape: Size, size: Size, crop: float) -> tuple[float, float, float, float]:
    """The part of an image that is left by a resize to cover `size` / `crop`, and a crop to `size`.

    Both go by whole pixels, as a published network's own pipeline does.
    """
    old, kept = np.array(shape), np.array(size)
    new = np.floor(old * (np.floor(kept / crop + 1e-9) / old).max() + 1e-9)
    start = (new - kept) // 2
    (top, left), (bottom, right) = start * old / new, (start + kept) * old / new
    return left, top, right, bottom


def on_white(planes: np.ndarray) -> np.ndarray:
    """Blends an image onto white, by the opacity in its last channel."""
    return planes[:-1] * planes[-1] + (1 - planes[-1])


def with_channels(
    pixels: np.ndarray, channels: int, ends: tuple[float, float] | None = (0, 1)
) -> np.ndarray:
    """Converts images to grey or RGB. A second or fourth channel is opacity.

    `ends` are the values of black and white.
    """
    found = pixels.shape[1]
    if found == channels:
        return pixels
    if channels not in (1, 3) or found > 4 or (found in (2, 4) and ends is None):
        raise InputError(
            f"The images have {counted(found, 'channel')}, and the network takes {channels}. "
            "Give images with those channels."
        )
    if found in (2, 4) and ends:
        black, white = np.float32(ends[0]), np.float32(ends[1])
        unit = (pixels.swapaxes(0, 1) - black) / (white - black)
        blended = np.ascontiguousarray(on_white(unit).swapaxes(0, 1))
        return with_channels(black + (white - black) * blended, channels, ends)
    if channels == 3:
        return pixels.repeat(3, axis=1)
    grey = np.einsum("nchw,c->nhw", pixels, LUMA)[:, None]
    return grey.clip(*ends) if ends else grey


def grey_if_possible(pixels: np.ndarray) -> np.ndarray:
    """RGB images as grey ones, if the three channels are equal in all of them."""
    grey = pixels.shape[1] == 3 and all((image == image[0]).all() for image in pixels)
    return pixels[:, :1].copy() if grey else pixels


def from_pixels(array: np.ndarray, source: str, options: Options) -> RawImages:
    """An array of three or four axes as images: channels first, of one size, and in [0, 1]."""
    if array.ndim == 3:
        array = array[:, None]
    elif _has_channels_last(array.shape, options):
        array = array.transpose(0, 3, 1, 2)
    if array.shape[1] > 4 and not options.pretrained:
        raise InputError(
            f"{source} has shape {array.shape}, with no axis of 1 to 4 channels. Reshape it to "
            "(samples, features)."
        )
    low, high = float(array.min()), float(array.max())
    if not np.isfinite([low, high]).all():
        row = np.isfinite(array).all((1, 2, 3)).argmin() + 1
        raise InputError(f"{source}: image {row} has a missing or infinite pixel. Remove it.")
    unsigned, whole = array.dtype == np.uint16, options.pretrained and all(map(is_whole, array))
    span, (black, white), notes = _black_and_white([low, high], unsigned, whole, source, options)
    alpha = array.shape[1] in (2, 4) and not options.pretrained
    original = array.shape[2], array.shape[3]
    size = target_size(Counter([original]), source, options)
    pixels = allocate(source, len(array), array.shape[1] - alpha, size, options)
    for i, image in enumerate(array):
        planes = ((image.astype(np.float64) - black) / (white - black)).astype(np.float32)
        pixels[i] = _clipped(
            crop_and_resize(on_white(planes) if alpha else planes, size, span, options), span
        )
    if alpha:
        notes.append(shareable("Took the last channel for opacity, and put the images on white."))
    if size != original:
        notes.append(resized_note([original], size, options))
    return RawImages(
        source, pixels if options.pretrained else grey_if_possible(pixels), notes, span=span
    )


def _has_channels_last(shape: tuple[int, ...], options: Options) -> bool:
    """Whether an array of four axes is (n, rows, columns, channels).

    For a network trained elsewhere, any number of bands may follow the axes of a square image.
    """
    _, first, middle, last = shape
    if options.pretrained and middle == last != first:
        return False
    return first not in (1, 3) and (last <= 4 or (options.pretrained and last < first == middle))


def resized_note(sizes: Sequence[Size], size: Size, options: Options) -> Note:
    """The note that says how images of these `sizes` were resized."""
    start = f"{sizes[0][0]} × {sizes[0][1]}" if len(sizes) == 1 else f"{len(sizes):,} sizes"
    how = "cropping about the centre where the proportions differ"
    if _framing(options)["crop"] != 1:
        how = "as the network's own pipeline does"
    return shareable(
        f"Resized the images from {start} to {size[0]} × {size[1]}, {how} (see data.image_size)."
    )
