"""What the preparation of a table and that of images have in common."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rankwise.data.files.options import Options
from rankwise.data.files.preparing.layout import Layout
from rankwise.data.files.preparing.second_file import SecondFile
from rankwise.record.split import StoredSplit


@dataclass(frozen=True)
class Prepared:
    """A file that has been split, and whose preparation has been fitted."""

    layout: Layout
    split: StoredSplit
    parts: list[np.ndarray]
    """The positions in each split, after `data.n_train` and its like."""
    samples: Callable[[np.ndarray], np.ndarray]
    """Gives rows of the first file as the model takes them."""
    second: SecondFile | None


def base_layout(shape: list[int], options: Options) -> Layout:
    keys = ("label", "header", "decimal", "encoding", "sheet", "array", "transpose", "pretrained")
    bounds = None if options.range is None else [float(bound) for bound in options.range]
    return Layout(shape, range=bounds, reading={key: getattr(options, key) for key in keys})
