"""Where data sets live on disk, and how missing files get there."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import pooch

from rankwise.errors import InputError

log = logging.getLogger(__name__)

DOWNLOAD_TIMEOUT_SECONDS = 20

_read_only: list[Path] = []
Content = TypeVar("Content")


def data_root(root: str | None) -> Path:
    """The folder of data sets: `data.root`, else $RANKWISE_DATA, else the user's cache folder."""
    return Path(root or os.environ.get("RANKWISE_DATA") or pooch.os_cache("rankwise")).expanduser()


@contextmanager
def only_reading(folders: Sequence[str]) -> Iterator[None]:
    """Within this context, forbid downloads and caches in `folders`.

    The default folder of data sets stays writable.
    """
    named = {Path(folder).expanduser().resolve() for folder in folders}
    _read_only[:] = named - {data_root(None).resolve()}
    try:
        yield
    finally:
        _read_only.clear()


def may_write(path: Path) -> bool:
    """Whether a download or a cache may go to `path`, which `only_reading` can forbid."""
    absolute, resolved = Path(os.path.abspath(path)), path.resolve()  # noqa: PTH100 (links stay)
    return not any(
        each.is_relative_to(root) for root in _read_only for each in (absolute, resolved)
    )


def fetch(url: str, checksum: str, target: Path) -> str | None:
    """Download `url` to `target`. Return None on success, and otherwise the reason as text.

    A file that fails its `checksum` is never left there, and nothing goes into a folder that
    `only_reading` protects.
    """
    if not may_write(target):
        return "only the stored run names that folder, so nothing is downloaded into it"
    log.info("Downloading %s", url)
    pooch.get_logger().setLevel(logging.WARNING)
    downloader = pooch.HTTPDownloader(timeout=DOWNLOAD_TIMEOUT_SECONDS)
    try:
        pooch.retrieve(url, checksum, target.name, target.parent, downloader=downloader)
    except ValueError:
        return "the download failed its checksum"
    except OSError as error:  # the errors of `requests` are OSErrors without an errno
        if error.errno:
            return f"the folder cannot be written ({error.strerror})"
        return f"the download failed ({type(error).__name__})"
    return None


def read_download(path: Path, read: Callable[[Path], Content], url: str, md5: str) -> Content:
    """Return `read(path)`, after downloading the file again if our own copy is damaged.

    `read` raises `InputError` for a damaged file. Only a download of `url` in the cache folder is
    ours. A file anywhere else is the user's, and is never replaced.
    """
    try:
        return read(path)
    except InputError:
        ours = path.is_relative_to(pooch.os_cache("rankwise")) and url.endswith(f"/{path.name}")
        if not ours or fetch(url, f"md5:{md5}", path):
            raise
    return read(path)


def download(url: str, md5: str, target: Path) -> Path:
    """Downloads a data set's file to `target`, or raises `InputError` with how to get it."""
    if cause := fetch(url, f"md5:{md5}", target):
        raise InputError(
            f"{target.name} is not in {target.parent}, and {cause}. Fetch {url} into that folder, "
            "or point data.root or RANKWISE_DATA at a copy of the data."
        )
    return target
