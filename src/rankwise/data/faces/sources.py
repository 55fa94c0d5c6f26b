"""Reading the JPEGs of a folder, or of a zip without unpacking it."""

import os
import threading
import zipfile
import zlib
from pathlib import Path
from typing import Protocol

from rankwise.errors import InputError

IMAGES = "img_align_celeba"
PARTITION_FILES = ("list_eval_partition.txt", "list_eval_partition.csv")
READ_ERRORS = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)
"""`zipfile` reports encryption and unknown compression with a RuntimeError."""


class Source(Protocol):
    path: Path
    stamps: dict[str, tuple[int, int]]
    """For each image's file name, two numbers that change when its content does."""
    partition: tuple[Path, bytes] | None
    """A partition file that is packed with the images."""

    def read(self, name: str) -> bytes:
        """Safe to call from several threads."""

    def close(self) -> None: ...


class Folder:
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
        return (self.path / name).read_bytes()

    def close(self) -> None:
        pass


class Archive:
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
        with self._lock:
            return self._zip.read(self._members[name])

    def close(self) -> None:
        self._zip.close()


def refuse_web_page(path: Path, start: bytes) -> None:
    if start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
        raise InputError(
            f"{path} is a web page, which Google Drive sends in place of a file when its download "
            "quota is used up. Delete it, and download the file in a browser, later or from Kaggle."
        )


def _open_zip(path: Path) -> zipfile.ZipFile:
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
    return name.lower().endswith(".jpg") and not name.startswith(".")
