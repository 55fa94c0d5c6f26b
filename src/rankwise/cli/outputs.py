"""Writing an array to the file that the user named."""

import fnmatch
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, BinaryIO
from zipfile import ZipFile, is_zipfile

from rankwise.errors import InputError, write_error
from rankwise.record.files import TABLE_SUFFIXES, atomic_write
from rankwise.record.folder import RunFolder

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd


def check_output(path: Path, suffixes: tuple[str, ...]) -> None:
    """Refuse an output path that is a folder, cannot be reached, or has none of the `suffixes`."""
    if path.suffix.lower() not in suffixes:
        raise InputError(f"Cannot write {path}: its name must end in one of {', '.join(suffixes)}.")
    try:
        if stat.S_ISDIR(path.stat().st_mode):
            raise InputError(f"Cannot write to {path}: it is a folder. Choose another -o.")
    except FileNotFoundError:
        pass
    except OSError as error:
        raise write_error(path, error, "Choose another -o.") from None


def check_replaceable(path: Path, run: RunFolder) -> None:
    """Refuse an output path that is part of a run, its training data, or a many-sheet workbook."""
    from rankwise.record.user_code import is_input

    for folder in map(RunFolder, path.resolve().parents):
        kept = [*folder.contents, folder.path / "earlier"] if folder.holds_run() else []
        if any(
            path.resolve() == each or (path.exists() and each in path.resolve().parents)
            for each in kept
        ):
            raise InputError(f"{path} is part of the run in {folder.path}. Choose another -o.")
    if is_input(run.read_finished().config, path):
        raise InputError(
            f"{path} is part of the data that {run.path} was trained on. Choose another -o."
        )
    if path.suffix.lower() == ".xlsx" and is_zipfile(path):
        with ZipFile(path) as workbook:
            sheets = fnmatch.filter(workbook.namelist(), "xl/*sheets/*.xml")
        if len(sheets) > 1:
            raise InputError(
                f"{path} has {len(sheets)} sheets, and would be left with one. Choose another -o."
            )


def write_array(path: Path, array: "np.ndarray", column_prefix: str) -> None:
    """Write samples or codes to a file, in the format that its suffix names.

    A table has one flat sample a row, in columns named `column_prefix` and a number. A PNG is a
    grid of images or a scatter plot.
    """
    import numpy as np

    suffix, rows = path.suffix.lower(), array.reshape(len(array), -1)
    names = [f"{column_prefix}{i + 1}" for i in range(rows.shape[1])]
    if suffix in TABLE_SUFFIXES and suffix != ".csv":
        import pandas as pd

        return write_frame(path, pd.DataFrame(rows, columns=names))
    with _opened_for_writing(path) as file:
        if suffix == ".npy":
            # Given a real file, NumPy writes from C, and its error names no cause.
            np.save(SimpleNamespace(write=file.write), array)
        elif suffix == ".csv":
            np.savetxt(file, rows, fmt="%.9g", delimiter=",", header=",".join(names), comments="")
        else:
            _write_picture(file, array)


def write_frame(path: Path, frame: "pd.DataFrame") -> None:
    """Write a data frame to a table file, in the format that its suffix names."""
    from rankwise.data.files import write_table

    with _opened_for_writing(path) as file:
        write_table(file, frame, path.suffix)


@contextmanager
def _opened_for_writing(path: Path) -> Iterator[BinaryIO]:
    """Open an output file that appears only once it is whole. A failure gets a clear message."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as file:
            yield file
    except OSError as error:
        raise write_error(path, error, "Choose another -o.") from None


def _write_picture(file: BinaryIO, samples: "np.ndarray") -> None:
    """Write samples as a PNG: a grid if they are images, and a scatter plot if not.

    The plot draws a missing value at its column's median.
    """
    import numpy as np
    import torch
    from PIL import Image

    from rankwise.models.generative.sample_panels import sample_panels
    from rankwise.models.previews import image_grid, point_previews
    from rankwise.report.figures import write_png

    if samples.ndim == 4:
        Image.fromarray(image_grid(samples)).save(file, format="png")
    else:
        samples = np.where(np.isnan(samples), np.nan_to_num(np.nanmedian(samples, 0)), samples)
        write_png(file, [sample_panels(point_previews({"Generated": torch.tensor(samples)}))])
