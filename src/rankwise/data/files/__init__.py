"""A user's own tables, arrays and images, as NumPy arrays. Nothing here imports torch.

`reading` gives all that a file holds, and `preparing` makes a model's samples of it. They import
pandas and pyarrow, so they load on first use. `rankwise.data.tensors` turns the result into
tensors. docs/your_data.md says what each rule does.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rankwise.data.files.options import Options as Options

if TYPE_CHECKING:
    from rankwise.data.files.preparing import PreparedData as PreparedData
    from rankwise.data.files.preparing import prepare_array as prepare_array
    from rankwise.data.files.preparing import prepare_file as prepare_file
    from rankwise.data.files.preparing.layout import Layout as Layout
    from rankwise.data.files.preparing.layout import read_rows as read_rows
    from rankwise.data.files.writing import write_table as write_table

_MODULES = {
    **dict.fromkeys(("PreparedData", "prepare_array", "prepare_file"), "preparing"),
    **dict.fromkeys(("Layout", "read_rows"), "preparing.layout"),
    "write_table": "writing",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
