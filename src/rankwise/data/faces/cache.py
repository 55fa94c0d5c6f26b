"""The prepared images on disk: one file of raw pixels, and a manifest of how far it is valid.

Pixels are appended with ordinary writes and synced before the manifest counts them, so a killed
job loses one chunk at most. A pixel file is named after its source, and a finished one is never
written again, so reading needs no lock.

The next job resumes a killed one, and repeats at most `CHUNK_IMAGES` images. Of jobs that start
together, one prepares the cache and the others wait. It is rebuilt if the images or `FORMAT`
change, or if it is cut short or overwritten; jobs that are running on the same machine keep the old
data. A finished cache in a read-only folder is used as it is.
"""

import hashlib
import io
import json
import logging
import math
import os
import shutil
import tempfile
import time
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from filelock import FileLock, Timeout
from PIL import Image, UnidentifiedImageError
from torch import Tensor

from rankwise.data.faces.sources import READ_ERRORS, Source
from rankwise.data.storage import may_write
from rankwise.errors import InputError
from rankwise.processes import usable_cores
from rankwise.record.files import is_partial, write_json

log = logging.getLogger(__name__)

FORMAT = 1  # a change to the decoded pixels needs a new one
MANIFEST = "manifest.json"
CHUNK_IMAGES = 2048
TASK_IMAGES = 32
MAX_THREADS = 8
PROGRESS_SECONDS = 10
SIDE = 64
SHAPE = (3, SIDE, SIDE)
IMAGE_BYTES = math.prod(SHAPE)
ALIGNED_SIZE = (178, 218)


@dataclass
class Manifest:
    """The record of an image cache: which source it holds, and how many images are done."""

    format: int
    source: str
    """A hash of the images' names, order and stamps."""
    done: int = 0
    aligned: int = 0
    digest: str = ""
    """A running hash of the image files, the same in every layout and with every JPEG decoder."""
    pixels_crc: int = 0
    """The CRC-32 of the first `done` images."""
    modified_ns: int = 0
    """When the pixel file was last written. While that time stands, its CRC need not be checked."""

    @property
    def file(self) -> str:
        """The name of the cache's pixel file."""
        return f"images-{self.format}-{self.source[:16]}.u8"


def cached_images(
    source: Source, names: Sequence[str], folders: Sequence[Path]
) -> tuple[Tensor, Manifest]:
    """The images `names` as a memory-mapped tensor, and their manifest.

    It maps a finished cache in any of `folders`, or else prepares the first that is writable.
    """
    listing = hashlib.sha256()
    for name in names:
        listing.update(f"{name!a} {source.stamps[name]}\n".encode())
    stamp = listing.hexdigest()
    for folder in folders:
        if (manifest := _progress(folder, stamp)).done == len(names):
            with suppress(OSError):
                return _map(folder, manifest), manifest
    folder = next(
        (folder for folder in folders if may_write(folder) and _writable(folder)), folders[-1]
    )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / "lock")
        try:
            held = lock.acquire(blocking=False)
        except Timeout:
            log.info("Waiting for another job to prepare the images in %s", folder)
            held = lock.acquire()
        with held:
            if (manifest := _progress(folder, stamp)).done < len(names):
                _make_room(folder, manifest, len(names))
                _fill(folder, manifest, source, names)
            return _map(folder, manifest), manifest
    except OSError as error:
        raise InputError(
            f"The image cache in {folder} cannot be written ({error.strerror}). Set data.cache to "
            f"a writable folder with {_size(len(names))} free."
        ) from None


def _progress(folder: Path, stamp: str) -> Manifest:
    """The manifest of the cache in `folder`: an empty one if that is another's, old or damaged."""
    with suppress(OSError, ValueError, TypeError, LookupError, AttributeError):
        fields = json.loads((folder / MANIFEST).read_bytes())
        checksum = fields.pop("checksum")
        stored = Manifest(**fields)
        current = (stored.format, stored.source) == (FORMAT, stamp)
        if current and checksum == _checksum(stored) and _has_whole_pixels(folder, stored):
            return stored
    return Manifest(FORMAT, stamp)


def _has_whole_pixels(folder: Path, manifest: Manifest) -> bool:
    """Whether the pixel file holds, unchanged, every image that the manifest counts."""
    path, crc = folder / manifest.file, 0
    if path.stat().st_size < manifest.done * IMAGE_BYTES:
        return False
    if path.stat().st_mtime_ns == manifest.modified_ns:
        return True
    with path.open("rb") as file:
        for _ in range(manifest.done):
            crc = zlib.crc32(file.read(IMAGE_BYTES), crc)
    return crc == manifest.pixels_crc


def _write_manifest(folder: Path, manifest: Manifest) -> None:
    """Writes the cache's manifest, with a checksum of its own fields."""
    write_json(folder / MANIFEST, asdict(manifest) | {"checksum": _checksum(manifest)})


def _checksum(manifest: Manifest) -> int:
    """The CRC-32 of a manifest's fields."""
    return zlib.crc32(json.dumps(asdict(manifest)).encode())


def _writable(folder: Path) -> bool:
    """Whether a file can be written in `folder`, which is created if need be."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


def _make_room(folder: Path, manifest: Manifest, total: int) -> None:
    """Write the manifest, delete stale cache files, and refuse a disk too full for the images.

    Stale pixels are unlinked, not overwritten, because a running job may have them mapped.
    """
    _write_manifest(folder, manifest)
    for path in folder.iterdir():
        resumed = manifest.done > 0 and path.name == manifest.file
        if is_partial(path) or (path.match("images-*.u8") and not resumed):
            path.unlink()
    if (free := shutil.disk_usage(folder).free // IMAGE_BYTES) < total - manifest.done:
        raise InputError(
            f"The image cache needs {_size(total - manifest.done)}, and {folder} has {_size(free)} "
            "free. Make room, or set data.cache to a folder on another disk."
        )


def _fill(folder: Path, manifest: Manifest, source: Source, names: Sequence[str]) -> None:
    """Decodes the images that the cache lacks and appends them, saving progress after each chunk.

    Pillow releases the GIL while it decodes and resizes, so threads run in parallel.
    """
    log.info("Preparing %s images, once, in %s", f"{len(names) - manifest.done:,}", folder)
    reported = time.monotonic()
    with (
        (folder / manifest.file).open("ab") as file,
        ThreadPoolExecutor(min(usable_cores(), MAX_THREADS)) as pool,
    ):
        file.truncate(manifest.done * IMAGE_BYTES)
        while chunk := names[manifest.done : manifest.done + CHUNK_IMAGES]:
            tasks = [chunk[at : at + TASK_IMAGES] for at in range(0, len(chunk), TASK_IMAGES)]
            for face in chain.from_iterable(pool.map(partial(decode_faces, source), tasks)):
                file.write(face.pixels)
                manifest.done += 1
                manifest.pixels_crc = zlib.crc32(face.pixels, manifest.pixels_crc)
                manifest.aligned += face.aligned
                chained = manifest.digest.encode() + face.file_digest
                manifest.digest = hashlib.sha256(chained).hexdigest()
            file.flush()
            os.fsync(file.fileno())
            manifest.modified_ns = os.fstat(file.fileno()).st_mtime_ns
            _write_manifest(folder, manifest)
            if time.monotonic() - reported > PROGRESS_SECONDS:
                log.info("Prepared %s of %s images", f"{manifest.done:,}", f"{len(names):,}")
                reported = time.monotonic()


def _map(folder: Path, manifest: Manifest) -> Tensor:
    """Memory-maps the cache's pixels as a uint8 tensor of shape (n, 3, 64, 64).

    The map is copy-on-write: torch has no read-only tensors, and a write must not reach the file.
    """
    shape = (manifest.done, *SHAPE)
    return torch.from_numpy(np.memmap(folder / manifest.file, np.uint8, mode="c", shape=shape))


def _size(images: int) -> str:
    """The disk space that so many cached images take, as text."""
    return f"{images * IMAGE_BYTES / 1e6:,.0f} MB"


class Face(NamedTuple):
    """One decoded image, with what the manifest records of its file."""

    pixels: bytes
    """uint8, in the order of `SHAPE`."""
    file_digest: bytes
    aligned: bool
    """The file has the width and height of CelebA's aligned images."""


def decode_faces(source: Source, names: Sequence[str]) -> list[Face]:
    """Reads, crops and resizes the images `names`. A corrupt one is an `InputError`."""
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
    """An image file's largest centred square, resized with Pillow's antialiased bicubic filter."""
    with Image.open(io.BytesIO(content), formats=("JPEG", "PNG")) as image:
        side = min(image.size)
        left, top = (image.width - side) // 2, (image.height - side) // 2
        square = image.crop((left, top, left + side, top + side)).convert("RGB")
        small = square.resize((SIDE, SIDE), Image.Resampling.BICUBIC)
        pixels = np.asarray(small).transpose(2, 0, 1).tobytes()
        return Face(pixels, hashlib.sha256(content).digest(), image.size == ALIGNED_SIZE)
