"""Finding CelebA's JPEGs, wherever one of the usual downloads left them. No zip is unpacked.

Each of `PLACES` is tried in each of `HOMES`, in order, so a zip is preferred to a folder beside it.
A broken copy is passed over, with a note, if there is another. A quota page from Google Drive, a
truncated zip, or one without the aligned images is otherwise an error that names the file.
"""

import os
import threading
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rankwise.errors import InputError

IMAGES = "img_align_celeba"
PARTITION_FILES = ("list_eval_partition.txt", "list_eval_partition.csv")
READ_ERRORS = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)
"""`zipfile` reports encryption and unknown compression with a RuntimeError."""
OFFICIAL_PAGE = "https://mmlab.ie.cuhk.edu.hk/projects/CelebA.html"
KAGGLE_PAGE = "https://www.kaggle.com/datasets/jessicali9530/celeba-dataset"
HOMES = ("celeba", "CelebA", "celeba-dataset", ".")
# Zips come first: a folder beside one may be half unpacked, and is slower to list.
PLACES = (
    f"{IMAGES}.zip",
    f"Img/{IMAGES}.zip",
    "celeba-dataset.zip",
    "archive.zip",
    f"{IMAGES}/{IMAGES}",
    IMAGES,
    f"Img/{IMAGES}",
)


class Folder:
    """CelebA's images in a folder.

    `stamps` has each file's size and modification time, by which a change is noticed. Listing these
    is slow on a network file system, where a zip is the better choice.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.partition: tuple[Path, bytes] | None = None
        self.stamps: dict[str, tuple[int, int]] = {}
        with os.scandir(path) as entries:
            for entry in entries:
                if _is_image(entry.name):
                    status = entry.stat()
                    self.stamps[entry.name] = (status.st_size, status.st_mtime_ns)

    def read(self, name: str) -> bytes:
        """Return the bytes of the image file `name`."""
        return (self.path / name).read_bytes()

    def close(self) -> None:
        """Do nothing: unlike an `Archive`, a folder holds no file open."""


class Archive:
    """CelebA's images in a zip, with any `partition` file in it. Threads may share it.

    `stamps` has each file's size and CRC, by which a change is noticed.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.partition: tuple[Path, bytes] | None = None
        self._zip = _open_zip(path)
        self._lock = threading.Lock()
        self._members: dict[str, zipfile.ZipInfo] = {}
        for member in self._zip.infolist():
            *folders, name = member.filename.split("/")
            if folders[-1:] == [IMAGES] and _is_image(name):
                self._members[name] = member
            elif name in PARTITION_FILES:
                self.partition = (path / member.filename, self._zip.read(member))
        self.stamps = {name: (it.file_size, it.CRC) for name, it in self._members.items()}

    def read(self, name: str) -> bytes:
        """Return the bytes of the image file `name` in the zip. Threads may call this at once."""
        with self._lock:
            return self._zip.read(self._members[name])

    def close(self) -> None:
        """Close the zip file."""
        self._zip.close()


Source = Folder | Archive


def refuse_web_page(path: Path, start: bytes) -> None:
    """Raises `InputError` if a download's first bytes, `start`, are HTML."""
    if start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
        raise InputError(
            f"{path} is a web page, which Google Drive sends in place of a file when its download "
            "quota is used up. Delete it, and download the file in a browser, later or from Kaggle."
        )


def _open_zip(path: Path) -> zipfile.ZipFile:
    """Opens a downloaded zip, or says what is wrong with it."""
    with path.open("rb") as file:
        start = file.read(512)
    refuse_web_page(path, start)
    try:
        return zipfile.ZipFile(path)
    except (zipfile.BadZipFile, ValueError):
        cause = "is a truncated or damaged zip" if start.startswith(b"PK") else "is not a zip"
        raise InputError(
            f"{path} {cause}: it has {path.stat().st_size:,} bytes, and CelebA's has about 1.4 GB. "
            "Delete it and download it again."
        ) from None


def _is_image(name: str) -> bool:
    """Whether a file name is that of a JPEG, and not hidden."""
    return name.lower().endswith(".jpg") and not name.startswith(".")


@dataclass(frozen=True)
class FoundImages:
    """A copy of CelebA, the folder of its download, and notes on broken copies passed over."""

    source: Source
    home: Path
    notes: tuple[str, ...]


def find_images(root: Path) -> FoundImages:
    """Find and open the first readable copy of CelebA in `root`, or raise `InputError`.

    `root` may be the zip or the folder of images itself.
    """
    problems: list[str] = []
    for home, path in _candidates(root):
        try:
            if not path.exists():
                continue
            source = Folder(path) if path.is_dir() else Archive(path)
        except InputError as error:
            problems.append(str(error))
        except READ_ERRORS as error:
            problems.append(f"{path} cannot be read ({error}). Repair it or download it again.")
        else:
            if source.stamps:
                return FoundImages(source, home, tuple(f"Passed over: {text}" for text in problems))
            source.close()
            if path.is_file() and (path == root or path.stem == IMAGES):
                problems.append(
                    f"{path} holds no {IMAGES}/*.jpg. Replace it with the aligned images, "
                    f"{IMAGES}.zip, from {OFFICIAL_PAGE}."
                )
    if problems:
        raise InputError(problems[0])
    folder = root if root.name in HOMES else root / HOMES[0]
    raise InputError(
        f"CelebA is not in {root}, and its terms do not let rankwise fetch it. Download "
        f"{IMAGES}.zip and {PARTITION_FILES[0]} from {OFFICIAL_PAGE}, or the zip from "
        f"{KAGGLE_PAGE}, into {folder}; there is no need to unpack. Or point data.root or "
        "RANKWISE_DATA at a copy."
    )


def _candidates(root: Path) -> Iterator[tuple[Path, Path]]:
    """Pairs of a download's folder and a place in it where the images may be."""
    if root.suffix == ".zip" or root.name == IMAGES:
        above = next((up for up in root.parents if up.name not in (IMAGES, "Img")), root)
        yield above, root
        yield above, root / IMAGES
    for home in HOMES:
        for place in PLACES:
            yield root / home, root / home / place
