"""`split.npz`: how a run divided the user's samples, and which ones its network has met."""

import hashlib
import io
import zipfile
import zlib
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from rankwise.errors import InputError
from rankwise.record.bracket import Dependence
from rankwise.record.files import atomic_write
from rankwise.record.folder import RunFolder, check_format
from rankwise.record.result import FORMAT

TRAIN, VALIDATION, TEST, UNUSED = range(4)
"""A sample's role. A network has met the samples whose role is below `TEST`."""


@dataclass(frozen=True, eq=False)
class StoredSplit:
    """Which samples a run trained on and held out, and the hashes that recognise them later.

    A position counts the data's samples from 0, and goes on through those of any test file.

    Samples, labels and IDs are held only as 64-bit hashes.
    """

    seed: int
    """The seed that drew the split. A run that starts from this one draws with it too."""
    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray
    """The positions in each split, in the order of use. `data.n_test` takes the first ones."""
    contents: np.ndarray
    labels: np.ndarray
    """For each position, the hash of the sample and that of its label."""
    cells: np.ndarray
    cell_size: float
    sketch_units: np.ndarray
    """For a classifier, hashes that survive rounding, and how `near_copies` makes them."""
    roles: np.ndarray
    """For each position, the lowest role that it has had, in this run or one before it."""
    groups: np.ndarray
    """For each position, the number of its group. Empty if every sample stands alone."""
    group_sizes: np.ndarray
    """Those of the groups that the test split stands for: a given one's, or else all the data's."""
    met_contents: np.ndarray
    met_labels: np.ndarray
    met_cells: np.ndarray
    """The same, of the samples in other data that the runs before this one have met."""
    met_ids: np.ndarray
    """The hashes of all the IDs that this run and those before it have met."""
    cleaned: bool = False
    """Rows were removed for being repeated, far or incomplete."""
    dependence: Dependence | None = None

    @property
    def parts(self) -> list[np.ndarray]:
        """The positions of the training, validation and test samples."""
        return [self.train, self.validation, self.test]

    def digest(self) -> str:
        """A short hash of the three splits' positions, which `result.json` holds."""
        positions = (part.astype("<i8").tobytes() for part in self.parts)
        return hashlib.sha256(b"|".join(positions)).hexdigest()[:16]


@dataclass(frozen=True)
class Past:
    """What a network has met before its data is split. For a new network that is nothing."""

    split: StoredSplit | None = None
    """The split of this run, or of the one that it starts from."""
    is_own: bool = False
    """`split` is this run's own, so it applies as it is unless the data has changed."""
    layout: dict[str, Any] | None = None
    """The preparation of a file that the network's weights were trained with."""
    elsewhere: bool = False
    """The network was trained elsewhere, on the training data if any is given."""
    by_row: bool = False
    """The run has no stored split. `record.migrate` says how it was drawn."""
    refusal: str | None = None
    """Where the run may not train on a sample that the network has met, the message for one."""
    dependence: Dependence | None = None
    """What is known from the run's record alone."""


def write_split(folder: RunFolder, split: StoredSplit) -> None:
    """Replace the run's `split.npz`."""
    arrays: dict[str, Any] = vars(split) | {
        "seed": str(split.seed),
        "dependence": str(split.dependence or ""),
    }
    content = io.BytesIO()
    np.savez_compressed(content, format=FORMAT, **arrays)
    with atomic_write(folder.split_file) as file:
        file.write(content.getbuffer())


def read_split(folder: RunFolder, digest: str) -> StoredSplit:
    """Read the run's `split.npz`, and refuse it unless it has the `digest` in `result.json`."""
    path = folder.split_file
    try:
        with np.load(path, allow_pickle=False) as stored:
            check_format(stored["format"].item(), path)
            arrays = {item.name: stored[item.name] for item in fields(StoredSplit)}
        seed, cause = int(arrays.pop("seed").item()), arrays.pop("dependence").item()
        arrays |= {name: arrays[name].item() for name in ("cleaned", "cell_size")}
        split = StoredSplit(seed, **arrays, dependence=Dependence(cause) if cause else None)
        if split.digest() == digest:
            return split
    except InputError:
        raise
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error):
        pass
    raise InputError(
        f"{path} is missing, damaged or another run's, and it says which samples were held out. "
        "Restore it, or train again with another out=."
    )
