"""Telling a command which folders its training went to.

Only Hydra knows the folder that `out=runs_${seed}` names, and it returns nothing to its caller.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

_folders: ContextVar[list[Path] | None] = ContextVar("destinations", default=None)


@contextmanager
def destinations() -> Iterator[list[Path]]:
    """A list that gains the folder of each single run or sweep that the block trains."""
    token = _folders.set(folders := list[Path]())
    try:
        yield folders
    finally:
        _folders.reset(token)


def add_destination(folder: Path) -> None:
    if (folders := _folders.get()) is not None and folder not in folders:
        folders.append(folder)
