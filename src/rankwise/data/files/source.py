"""The data sources for a user's file, and for the same numbers in memory."""

from os import PathLike
from pathlib import Path
from typing import Any

from rankwise.data.files.options import Options
from rankwise.data.splits import Splits
from rankwise.errors import InputError


def file(
    seed: int,
    path: str | PathLike[str] | None,
    root: str | None = None,
    test_path: str | PathLike[str] | None = None,
    **options: Any,
) -> Splits:
    """The table, array or images at `path`. `options` are the fields of `Options`.

    A relative path that the working folder does not have is looked up in `root`.
    """
    from rankwise.data.files.assembly import assemble
    from rankwise.data.files.reading import read

    if not path:
        raise InputError("data=file needs data.path: a table, an array, or a folder of images.")
    chosen = Options(**options)
    test = _locate(test_path, root) if test_path else None
    return assemble(read(_locate(path, root), chosen), seed, chosen, test)


def from_array(values: Any, seed: int, labels: Any = None, **options: Any) -> Splits:
    """Like `file`, for an array or a DataFrame, with any `labels` given beside it."""
    from rankwise.data.files.assembly import assemble
    from rankwise.data.files.reading import adopt

    chosen = Options(**options)
    return assemble(adopt(values, chosen, labels), seed, chosen, None)


def _locate(name: str | PathLike[str], root: str | None) -> Path:
    path = Path(name).expanduser()
    return Path(root).expanduser() / path if root and not path.exists() else path
