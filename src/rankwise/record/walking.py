"""Listing the run folders under a folder, and telling cheaply which have changed.

A page that follows a sweep does this every few seconds, so it works on plain strings.
"""

import os
from collections.abc import Iterator
from pathlib import Path

from rankwise.record.folder import RunFolder

FileStamp = tuple[int, int, int] | None
"""A file's time of change in nanoseconds, its size and its inode. None if there is no such file."""

_ANY_RUN = RunFolder(".")
_SHOWN_FILES = [
    path.name
    for path in (
        *(_ANY_RUN.result_file, _ANY_RUN.history_file),
        *(_ANY_RUN.preview_file, _ANY_RUN.evaluations),
    )
]


def file_stamp(path: str | Path) -> FileStamp:
    """A value that changes whenever the file does, or a folder's list of files."""
    try:
        found = os.stat(path)  # noqa: PTH116
    except OSError:
        return None
    return found.st_mtime_ns, found.st_size, found.st_ino


def run_stamp(run: Path) -> tuple[FileStamp, ...]:
    """The stamps of a run's result, curves, preview and evaluations, in that order."""
    return tuple(file_stamp(f"{run}/{name}") for name in _SHOWN_FILES)


def walk_runs(root: Path) -> Iterator[tuple[Path, list[Path], list[str]]]:
    """Yield each folder under `root`, the run folders directly inside it, and its files' names.

    A `root` that is a run yields only itself. Hidden folders and W&B's are skipped, and a folder
    that links lead to is visited once.
    """
    if _is_run(root):
        yield root, [root], []
        return
    seen = {os.path.realpath(root)}
    for folder, inside, files in os.walk(root, followlinks=True):
        paths, parent, real_parent = [], Path(folder), os.path.realpath(folder)
        for name in sorted(inside):
            real = os.path.join(real_parent, name)  # noqa: PTH118
            real = os.path.realpath(real) if os.path.islink(real) else real  # noqa: PTH114
            if not (name.startswith(".") or name == "wandb" or real in seen):
                seen.add(real)
                paths.append(parent / name)
        runs = dict.fromkeys(filter(_is_run, paths))
        inside[:] = [path.name for path in paths if path not in runs]
        yield parent, list(runs), sorted(files)


def _is_run(path: Path) -> bool:
    """Whether a folder is a run's, and not a sweep's that holds the user's own `metrics.csv`."""
    if os.path.isfile(f"{path}/{_ANY_RUN.result_file.name}"):  # noqa: PTH113
        return True
    folder = RunFolder(path)
    return folder.was_begun() and not folder.runs_inside()
