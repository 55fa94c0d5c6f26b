"""CIFAR-10 (Krizhevsky, Nair and Hinton) in its binary version, from the data root or by download.

A batch file is a run of records: a label byte, then 1,024 bytes each of red, green and blue.

The batch files are looked for in `FOLDERS` of the data root, and then in the archive, which is
downloaded and checked against its MD5 sum if it is missing. The pickled version is never read.
"""

import gzip
import hashlib
import logging
import tarfile
import zlib
from pathlib import Path, PurePosixPath

import numpy as np
import torch

from rankwise.data.files.facts import first_of
from rankwise.data.splits import Split, Splits
from rankwise.data.storage import data_root, download, read_download
from rankwise.errors import InputError

log = logging.getLogger(__name__)

URL = "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz"
MD5 = "c32a1d4ab5d03f1284b67883e8d87530"
ARCHIVE = "cifar-10-binary.tar.gz"
FOLDERS = ("cifar-10-batches-bin", "cifar10/cifar-10-batches-bin", "cifar10", ".")
PICKLED = ("cifar-10-batches-py", "cifar-10-python.tar.gz", "data_batch_1")
TRAINING_FILES = tuple(f"data_batch_{number}.bin" for number in range(1, 6))
TEST_FILE = "test_batch.bin"
FILES = (*TRAINING_FILES, TEST_FILE)
RECORD = 1 + 3 * 32 * 32
TRAINING_IMAGES = 50_000
VALIDATION_SHARE = 1 / 10


def cifar10(
    seed: int,
    root: str | None = None,
    n_train: int | None = None,
    n_validation: int | None = None,
    n_test: int | None = None,
) -> Splits:
    """Load CIFAR-10 as `Splits`, and download it if it is missing.

    It uses whichever training batches are there, and their last tenth is for validation. The split
    is the same for every `seed`, and a count takes the first samples of its split.
    """
    place, files = _find(data_root(root))
    present = [name for name in TRAINING_FILES if name in files]
    if not present or TEST_FILE not in files:
        missing = TEST_FILE if present else f"training batch, such as {TRAINING_FILES[0]}"
        raise InputError(f"{place} has no {missing}. Add it from {URL}.")
    training = np.concatenate([_records(files[name], place / name) for name in present])
    test = _records(files[TEST_FILE], place / TEST_FILE)
    if len(training) < 2:
        raise InputError(f"{place} has one training image. Add the batches from {URL}.")
    found = (
        f"Found {len(training):,} of CIFAR-10's {TRAINING_IMAGES:,} training images and "
        f"{len(test):,} test images in {place}."
    )
    digest = hashlib.sha256(training.data)
    digest.update(test.data)
    cut = len(training) - max(1, round(VALIDATION_SHARE * len(training)))
    return Splits(
        _images(training[:cut], n_train, "n_train"),
        _images(training[cut:], n_validation, "n_validation"),
        _images(test, n_test, "n_test"),
        digest.hexdigest(),
        classes=10,
        notes=(found,),
    )


def _find(root: Path) -> tuple[Path, dict[str, bytes]]:
    """Return CIFAR-10's location and each batch file's bytes, from a folder or else the archive.

    The archive is downloaded if neither is in `root`.
    """
    for folder in (root / name for name in FOLDERS):
        if names := [name for name in FILES if (folder / name).is_file()]:
            try:
                return folder, {name: (folder / name).read_bytes() for name in names}
            except OSError as error:
                raise InputError(
                    f"{error.filename} cannot be read ({error.strerror}). Check its permissions."
                ) from None
    archive = root / ARCHIVE
    if not archive.is_file():
        _download(archive)
    return archive, read_download(archive, _read_archive, URL, MD5)


def _download(archive: Path) -> None:
    """Downloads the binary archive, and says why any pickled copy beside it is not used."""
    notice = ""
    if pickled := [path for name in PICKLED if (path := archive.parent / name).exists()]:
        notice = (
            f"{pickled[0]} is CIFAR-10's Python version, which is not read because unpickling can "
            "run code. The binary version is needed. "
        )
        log.warning(notice.strip())
    try:
        download(URL, MD5, archive)
    except InputError as error:
        raise InputError(f"{notice}{error}") from None


def _read_archive(path: Path) -> dict[str, bytes]:
    """The bytes of each batch file in the archive.

    They are read into memory, so that no name inside the archive decides where a file is written.
    """
    files = {}
    try:
        with gzip.open(path) as stream, tarfile.open(fileobj=stream, mode="r:") as archive:
            for member in archive:
                name = PurePosixPath(member.name).name
                if name in FILES and member.isfile() and (file := archive.extractfile(member)):
                    files[name] = file.read()
            stream.read()  # gzip checks its CRC only at the end
    except (tarfile.TarError, EOFError, OSError, zlib.error) as error:
        raise InputError(
            f"{path} is truncated or damaged ({error}). Replace it, or delete it to download anew."
        ) from None
    return files


def _records(content: bytes, path: Path) -> np.ndarray:
    """A batch file's bytes as an array with one row for each image, checked to be CIFAR-10's."""
    if not content or len(content) % RECORD:
        raise InputError(
            f"{path} is truncated: its {len(content):,} bytes do not make whole images of "
            f"{RECORD:,} bytes. Replace it from {URL}."
        )
    records = np.frombuffer(content, np.uint8).reshape(-1, RECORD)
    if records[:, 0].max() > 9:
        raise InputError(
            f"{path} has labels above 9, so it is not CIFAR-10. Replace it from {URL}."
        )
    return records


def _images(records: np.ndarray, n: int | None, key: str) -> Split:
    """The first `n` records as images in [0, 1] with their labels. `key` names `n` in errors."""
    kept = torch.tensor(first_of(records, n, key))
    return Split(kept[:, 1:].float().div_(255).reshape(-1, 3, 32, 32), kept[:, 0].long())
