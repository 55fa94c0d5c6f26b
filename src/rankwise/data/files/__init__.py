"""A user's own tables, arrays and images. docs/your_data.md states the rules.

The readers import pandas and pyarrow, so they load on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rankwise.data.files.source import file, from_array, same_preparation

if TYPE_CHECKING:
    from rankwise.data.files.layout import Layout
    from rankwise.data.files.rows import Rows, read_rows
    from rankwise.data.files.writing import write_table

__all__ = [
    "Layout",
    "Rows",
    "file",
    "from_array",
    "read_rows",
    "same_preparation",
    "write_table",
]

_MODULES = {
    "Layout": "layout",
    "Rows": "rows",
    "read_rows": "rows",
    "write_table": "writing",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
