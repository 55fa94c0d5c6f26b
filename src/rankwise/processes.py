"""What every process of rankwise sets up for itself."""

import atexit
import gc
import logging
import multiprocessing
import os
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from rankwise.errors import InputError
from rankwise.streams import protect_streams

PROC, CGROUPS = Path("/proc"), Path("/sys/fs/cgroup")


def prepare_output() -> None:
    """Send rankwise's log to stderr, and keep a closed stdout or stderr from ending the run."""
    protect_streams()
    log = logging.getLogger("rankwise")
    log.handlers = [logging.StreamHandler(sys.stderr)]
    log.setLevel(logging.INFO)
    log.propagate = False


def collect_garbage_seldom() -> None:
    """Make this process's garbage collection rare, and skip it at exit, to save time.

    Each collection searches the millions of objects in torch.
    """
    gc.set_threshold(50_000, 20, 20)
    atexit.register(gc.freeze)  # or it would take a second to free them one by one


def die_with_parent() -> None:
    """Start a thread that ends this child process when its parent ends.

    The child would otherwise keep its runs locked.
    """

    def watch() -> None:
        """Wait for the parent to end, and then exit at once."""
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def usable_cores() -> int:
    """The number of cores that this process may use, which under Slurm is not the machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def make_importable(folders: Sequence[str]) -> None:
    """Add `folders` to the end of `sys.path`, where they cannot hide an installed package."""
    sys.path += [folder for folder in folders if folder not in sys.path]


def memory_limit() -> int:
    """The bytes that this process may use: the machine's, or a container's or Slurm job's limit."""
    limits = [psutil.virtual_memory().total]
    with suppress(OSError):
        for line in (PROC / "self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            name = {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controllers)
            for folder in (Path(group), *Path(group).parents) if name else ():
                with suppress(OSError, ValueError):  # no such file, or "max"
                    file = CGROUPS / controllers / folder.relative_to("/") / str(name)
                    limits.append(int(file.read_text()))
    return min(limits)


def check_memory(floats: int, cause: str) -> None:
    """Raise `InputError`, blaming `cause`, if this many 32-bit `floats` do not fit in memory.

    It would otherwise fill the memory slowly, until the system kills the process.
    """
    if 4 * floats > memory_limit():
        raise InputError(
            f"{cause} needs at least {4 * floats / 1e9:,.0f} GB of memory, and there are "
            f"{memory_limit() / 1e9:,.0f} GB. Lower it."
        )
