"""MNIST (LeCun, Cortes and Burges), from the data root or by download.

The four IDX files, gzipped or not, may be in `mnist/`, `MNIST/`, torchvision's `MNIST/raw/` or the
root itself. A user's copies are checked by their structure. Missing files are downloaded into
`mnist/`, and checked against their MD5 sums.
"""

import gzip
import hashlib
import math
import zlib
from functools import partial
from pathlib import Path

import numpy as np
import torch

from rankwise.data.files.facts import first_of
from rankwise.data.splits import Split, Splits
from rankwise.data.storage import data_root, download, read_download
from rankwise.errors import InputError

URL = "https://ossci-datasets.s3.amazonaws.com/mnist/"
MD5 = {
    "train-images-idx3-ubyte": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
    "train-labels-idx1-ubyte": "d53e105ee54ea40749a09fcbcd1e9432",
    "t10k-images-idx3-ubyte": "9fb629c4189551a2d022fa330f9573f3",
    "t10k-labels-idx1-ubyte": "ec29112dd5afa0611ce80d1b7f02629c",
}
FOLDERS = ("mnist", "MNIST/raw", "MNIST", ".")
VALIDATION_SHARE = 1 / 6
GZIP_MAGIC = b"\x1f\x8b"


def mnist(
    seed: int,
    root: str | None = None,
    digit: int | None = None,
    n_train: int | None = None,
    n_validation: int | None = None,
    n_test: int | None = None,
) -> Splits:
    """Load MNIST as `Splits`, with all digits or one `digit`, and download it if it is missing.

    The last sixth of the training file is for validation. The split is the same for every `seed`,
    and a count takes the first samples of its split.
    """
    folder = data_root(root)
    digest = hashlib.sha256()
    parts = []
    for prefix in ("train", "t10k"):
        pixels, labels = _read_pair(folder, prefix)
        digest.update(pixels.numpy().tobytes() + labels.numpy().tobytes())
        if digit is not None:
            pixels, labels = pixels[labels == digit], labels[labels == digit]
        parts.append(Split(pixels[:, None].float().div_(255), labels.long()))
    training_file, test = parts
    cut = len(training_file) - round(VALIDATION_SHARE * len(training_file))
    return Splits(
        first_of(training_file[:cut], n_train, "n_train"),
        first_of(training_file[cut:], n_validation, "n_validation"),
        first_of(test, n_test, "n_test"),
        digest.hexdigest(),
        classes=10,
    )


def _read_pair(root: Path, prefix: str) -> tuple[torch.Tensor, torch.Tensor]:
    """The images and labels of MNIST's training or test files, checked against each other."""
    image_file, pixels = _read_file(root, f"{prefix}-images-idx3-ubyte", dimensions=3)
    label_file, labels = _read_file(root, f"{prefix}-labels-idx1-ubyte", dimensions=1)
    if pixels.shape != (len(labels), 28, 28) or labels.max(initial=0) > 9:
        raise InputError(
            f"{image_file} (shape {pixels.shape}) and {label_file} ({len(labels):,} labels) are "
            "not 28 × 28 images with a digit each. Replace them, or delete them to download anew."
        )
    return torch.tensor(pixels), torch.tensor(labels)


def _read_file(root: Path, name: str, dimensions: int) -> tuple[Path, np.ndarray]:
    """The path and the array of the MNIST file `name`, which is downloaded if need be."""
    path, read = _locate(root, name), partial(read_idx, dimensions=dimensions)
    return path, read_download(path, read, f"{URL}{name}.gz", MD5[name])


def _locate(root: Path, name: str) -> Path:
    """The path of the MNIST file `name` in any of `FOLDERS`, downloading it as a last resort."""
    for folder in FOLDERS:
        for spelling in (name, f"{name}.gz", name.replace("-idx", ".idx")):
            if (path := root / folder / spelling).is_file():
                return path
    return download(f"{URL}{name}.gz", MD5[name], root / FOLDERS[0] / f"{name}.gz")


def read_idx(path: Path, dimensions: int) -> np.ndarray:
    """Read an IDX file of unsigned bytes, gzipped or not, as an array with so many `dimensions`.

    A file that is unreadable, of another kind or of the wrong length is refused.
    """

    def damaged(cause: str) -> InputError:
        """Return the `InputError` that says what is wrong with the file, and how to replace it."""
        return InputError(f"{path} {cause}. Replace it, or delete it to download it again.")

    try:
        content = path.read_bytes()
        if content.startswith(GZIP_MAGIC):
            content = gzip.decompress(content)
    except EOFError:
        raise damaged("is truncated") from None
    except (OSError, zlib.error) as error:
        raise damaged(f"cannot be read ({error})") from None

    header_size = 4 + 4 * dimensions
    if len(content) < header_size:
        raise damaged(f"is truncated: it has only {len(content)} bytes")
    if content[:4] != bytes([0, 0, 8, dimensions]):
        raise damaged(f"is not a {dimensions}-dimensional IDX file")
    shape = np.frombuffer(content, ">u4", count=dimensions, offset=4).tolist()
    found, promised = len(content) - header_size, math.prod(shape)
    if found != promised:
        state = "truncated" if found < promised else "too long"
        raise damaged(f"is {state}: it holds {found:,} values and its header says {promised:,}")
    return np.frombuffer(content, np.uint8, offset=header_size).reshape(shape)
