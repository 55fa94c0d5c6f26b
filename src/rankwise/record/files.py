"""Writing files so that a reader, or a crash, sees the old content or the new and never a part."""

import csv
import errno
import json
import math
import os
import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")
"""The tables that rankwise writes for a user."""


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` once the block has ended without an error."""
    # The name is cut, since that of `path` may be as long as the file system allows.
    partial = path.with_name(f".{path.name[:50]}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        error.filename = str(path)  # a full disk names no file
        raise
    finally:
        with suppress(OSError):  # it is gone, or the error that matters is on its way
            partial.unlink()


def resolve_input_path(name: str | os.PathLike[str], root: str | None) -> Path:
    """The path of a user's file. One that the working folder lacks is looked up in `root`."""
    path = Path(name).expanduser()
    return Path(root).expanduser() / path if root and not path.exists() else path


def make_subfolder(path: Path) -> None:
    """Make a subfolder of a run, if need be. Raises `OSError` for a symbolic link.

    A link could lead anywhere.
    """
    if path.is_symlink():
        raise OSError(errno.ELOOP, f"{path.name} is a symbolic link")
    path.mkdir(exist_ok=True)


def safe_output_path(path: Path, is_ours: Callable[[Path], bool]) -> Path:
    """Where to write a file that the user did not name: `path`, unless a foreign file is there.

    Then summary.csv becomes summary.rankwise.csv. A file that `is_ours` cannot read is foreign.
    """
    while os.path.lexists(path):
        with suppress(OSError, ValueError, LookupError, TypeError, csv.Error):
            if is_ours(path):
                break
        path = path.with_suffix(f".rankwise{path.suffix}")
    return path


def has_keys(*keys: str) -> Callable[[Path], bool]:
    """Make a test of whether a JSON file has all these `keys`, to recognise one of ours."""
    return lambda path: set(keys) <= set(json.loads(path.read_bytes()))


def escape_formula(text: str) -> str:
    """Put an apostrophe before a cell's text if a spreadsheet would run it as a formula.

    Text that looks escaped already gets one too, so that `unescape_formula` always undoes this.
    """
    risky = text.lstrip(" '").startswith(("=", "+", "-", "@", "\t", "\r"))
    return "'" * (risky and not re.fullmatch(r"-[\d.]+(e[+-]?\d+)?", text)) + text


def unescape_formula(cell: str) -> str:
    """The text that `escape_formula` wrote as this cell."""
    return cell[1:] if cell[:1] == "'" and escape_formula(cell[1:]) == cell else cell


def is_partial(path: Path) -> bool:
    """Whether a killed process left this file behind in `atomic_write`."""
    return bool(re.fullmatch(r"\..+\.[0-9a-f]{8}\.partial", path.name))


def write_text(path: Path, text: str) -> None:
    """Write `text` to `path` as UTF-8, atomically."""
    with atomic_write(path) as file:
        # A file's name need not be UTF-8. JSON reads such an escape back as the same name.
        file.write(text.encode(errors="backslashreplace"))


def write_json(path: Path, content: dict[str, Any]) -> None:
    """Write strict JSON, which any language reads, atomically. Infinities and NaN become null."""
    write_text(path, json.dumps(nonfinite_to_none(content), indent=2, ensure_ascii=False) + "\n")


def nonfinite_to_none(value: Any) -> Any:
    """Copy nested dicts and lists, with None for each infinity and NaN."""
    if isinstance(value, dict):
        return {key: nonfinite_to_none(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [nonfinite_to_none(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
