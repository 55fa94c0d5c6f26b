"""What every process of rankwise sets up for itself."""

import logging
import multiprocessing
import os
import sys
import threading
from collections.abc import Sequence


def log_to_stderr(level: int = logging.INFO) -> None:
    log = logging.getLogger("rankwise")
    log.handlers = [logging.StreamHandler(sys.stderr)]
    log.setLevel(level)
    log.propagate = False


def die_with_parent() -> None:
    """A child that outlived a killed command would keep its runs locked."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def cores() -> int:
    """Those that this process may use, which under Slurm is fewer than the machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def make_importable(folders: Sequence[str]) -> None:
    """At the end of the path, so that a user's file never hides an installed package."""
    sys.path += [folder for folder in folders if folder not in sys.path]
