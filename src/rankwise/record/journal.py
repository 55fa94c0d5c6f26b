"""The finished pieces of a long measurement, kept on disk so that a killed command can go on."""

import shutil
import time
import zipfile
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from rankwise.record.files import atomic_write, make_subfolder
from rankwise.record.folder import unique_name

Piece = dict[str, np.ndarray]

SAVE_SECONDS = 5.0
"""New pieces are written this often, so a quicker measurement writes nothing."""


class Journal:
    """Named pieces of one measurement. As a context, it deletes them once the block has succeeded.

    They lie in a subfolder of `folder`, named by `identify`, which must tell this measurement from
    any other. Without a folder, nothing is kept.
    """

    def __init__(self, folder: Path | None = None, identify: Callable[[], str] = str) -> None:
        self._folder, self._identify = folder, identify
        self._unsaved: Piece = {}
        self._saved_at = time.monotonic()
        self._stored: dict[str, Piece] = defaultdict(dict)
        for path in sorted(self._own.glob("*.npz")) if self._is_on_disk() else ():
            # The pieces of a damaged file are computed again.
            with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), np.load(path) as file:
                for key, array in dict(file).items():
                    name, _, field = key.rpartition(":")
                    self._stored[name][field] = array
        self.resumes = bool(self._stored)
        """Whether an earlier command left any pieces."""

    @cached_property
    def _own(self) -> Path:
        """This measurement's subfolder."""
        assert self._folder is not None
        return self._folder / self._identify()

    def _is_on_disk(self) -> bool:
        """Whether any measurement has pieces in the folder."""
        return bool(self._folder and self._folder.is_dir() and not self._folder.is_symlink())

    def take(self, name: str) -> Piece | None:
        """Return the piece `name` that an earlier command finished, and forget it; or else None."""
        return self._stored.pop(name, None)

    def add(self, name: str, piece: Piece) -> None:
        """Record a finished piece, and write the new ones to disk every `SAVE_SECONDS`.

        A journal without a folder keeps nothing.
        """
        if self._folder:
            self._unsaved |= {f"{name}:{field}": array for field, array in piece.items()}
            if time.monotonic() - self._saved_at >= SAVE_SECONDS:
                self._save()

    def _save(self) -> None:
        """Write the new pieces as one file. If that fails, the measurement goes on without them."""
        if self._folder and self._unsaved:
            with suppress(OSError):
                make_subfolder(self._folder)
                make_subfolder(self._own)
                with atomic_write(self._own / f"{unique_name()}.npz") as file:
                    np.savez(file, **self._unsaved)  # type: ignore[arg-type]
        self._unsaved, self._saved_at = {}, time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if error:
            self._save()
        elif self._is_on_disk():
            shutil.rmtree(self._own, ignore_errors=True)
            with suppress(OSError):  # it may hold another measurement's pieces
                self._own.parent.rmdir()
        self._folder, self._unsaved = None, {}
