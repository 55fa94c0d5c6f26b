"""Every row of a file, in order, for a run to encode."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from rankwise.data.files.arrays import check_real, load_npy
from rankwise.data.files.content import Images, Table
from rankwise.data.files.options import Options
from rankwise.data.files.reading import read
from rankwise.data.files.roles import ID_NAME, find_ids, set_aside
from rankwise.data.files.spelling import NAME_THE_MARK, parse_columns
from rankwise.errors import InputError


@dataclass(frozen=True)
class Rows:
    x: Tensor
    ids: tuple[str, np.ndarray] | None = None
    """The name and the values of the column that identifies the rows, or the images' files."""
    notes: tuple[str, ...] = ()


def read_rows(path: str | PathLike[str]) -> Rows:
    """The numbers as they are, in float64, for a run whose data came with no layout.

    Text and ID columns are set aside. With no training file to fill it from, a gap is an error.
    """
    path = Path(path)
    if path.suffix.lower() == ".npy" and path.is_file():
        array = load_npy(path)
        check_real(array, str(path))
        return Rows(torch.from_numpy(array.astype(np.float64)))
    table = read(path, Options())
    if isinstance(table, Images):
        return Rows(torch.from_numpy(table.pixels), file_ids(table), tuple(table.notes))
    _assume_decimals(table)
    used = [
        i
        for i, column in enumerate(table.columns)
        if column.numbers is not None and not (column.is_index or ID_NAME.fullmatch(column.name))
    ]
    if not used:
        raise InputError(f"{path} has no rows of numbers. Separate cells by commas, ; or tabs.")
    x = table.matrix(used)
    if np.isnan(x).any():
        row, at = np.argwhere(np.isnan(x))[0]
        cell = str(table.columns[used[at]].written()[row])
        raise InputError(
            f"{path}, {table.place(row)}, column {used[at] + 1}: {cell!r} is not a number. "
            "Correct it, or remove that row or column."
        )
    others = [table.columns[i].name for i in sorted(set(range(len(table.columns))) - set(used))]
    notes = table.notes + ([set_aside("text or ID", others)] if others else [])
    return Rows(torch.from_numpy(x), find_ids(table, set(used)), tuple(notes))


def file_ids(images: Images) -> tuple[str, np.ndarray] | None:
    return ("file", np.array(images.files, object)) if images.files else None


def _assume_decimals(table: Table) -> None:
    """There is no data.decimal to ask for here, so the mark in 1,234 or 1.234 is decimal."""
    for column in table.columns:
        if column.flaw and column.text is not None and NAME_THE_MARK in column.flaw[1]:
            cell = column.text[column.flaw[0]].as_py()
            column.numbers = column.flaw = None
            parse_columns([column], "comma" if "," in cell else "point")
            table.notes.append(f"Took {cell} in {column.name} to have decimals, not thousands.")
