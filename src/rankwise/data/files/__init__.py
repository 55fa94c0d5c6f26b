"""A user's own tables, arrays and images. docs/your_data.md states the rules.

`reading` gives all that a file holds, and `preparing` makes a model's samples of it. They import
pandas and pyarrow, so they load on first use.
"""

from importlib import import_module
from os import PathLike
from typing import TYPE_CHECKING, Any

from rankwise.data.files.options import Options
from rankwise.data.splits import Splits
from rankwise.errors import InputError
from rankwise.record.files import resolve_input_path

if TYPE_CHECKING:
    from rankwise.data.files.preparing.layout import Layout as Layout
    from rankwise.data.files.preparing.layout import read_rows as read_rows
    from rankwise.data.files.writing import write_table as write_table

_MODULES = {"Layout": "preparing.layout", "read_rows": "preparing.layout", "write_table": "writing"}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def file(
    seed: int,
    path: str | PathLike[str] | None,
    root: str | None = None,
    test_path: str | PathLike[str] | None = None,
    **options: Any,
) -> Splits:
    """The table, array or images at `path`. `options` are the fields of `Options`."""
    from rankwise.data.files.preparing import assemble
    from rankwise.data.files.reading import read

    if not path:
        raise InputError("data=file needs data.path: a table, an array, or a folder of images.")
    chosen = Options(**options)
    test = resolve_input_path(test_path, root) if test_path else None
    return assemble(read(resolve_input_path(path, root), chosen), seed, chosen, test)


def from_array(values: Any, seed: int, labels: Any = None, **options: Any) -> Splits:
    """Like `file`, for an array or a DataFrame, with any `labels` given beside it."""
    from rankwise.data.files.preparing import assemble
    from rankwise.data.files.reading import adopt

    chosen = Options(**options)
    return assemble(adopt(values, chosen, labels), seed, chosen, None)


def same_preparation(a: dict[str, Any], b: dict[str, Any]) -> bool:
    """Whether two `Splits.layout`s give a column the same meaning. Fill values may differ."""
    if any(a[key] != b[key] for key in ("names", "class_names", "transform", "range", "span")):
        return False
    ours, theirs = (
        {k: v for k, v in (each["units"] or {}).items() if k != "fill"} for each in (a, b)
    )
    return ours.keys() == theirs.keys() and all(
        ours[key].shape == theirs[key].shape and ours[key].allclose(theirs[key], atol=1e-5)
        for key in ours
    )
