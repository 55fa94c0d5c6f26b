"""The other processes of a run under DDP, on one machine.

Lightning would start them by repeating the whole command, sweep and lock included. These only
build the same job and train; the first process alone writes to the run folder.
"""

import multiprocessing
import os
import socket
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

import torch

from rankwise.processes import die_with_parent
from rankwise.settings.run import RunSettings
from rankwise.signals import shielding_children


@contextmanager
def followers(settings: RunSettings, follow: Callable[[RunSettings], None]) -> Iterator[None]:
    """Run `follow(settings)` as ranks 1 and up, while the block runs as rank 0."""
    if settings.trainer.ranks == 1:
        yield
        return
    with socket.create_server(("127.0.0.1", 0)) as probe:
        meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(probe.getsockname()[1])}
    context = multiprocessing.get_context("spawn")
    processes = [
        context.Process(target=_as_rank, args=(rank, meeting, follow, settings))
        for rank in range(1, settings.trainer.ranks)
    ]
    before, over = dict(os.environ), threading.Event()
    try:
        with shielding_children():
            for process in processes:
                process.start()
        threading.Thread(target=_watch, args=(processes, over), daemon=True).start()
        os.environ.update(meeting, LOCAL_RANK="0")  # tells Lightning that the ranks exist
        yield
    finally:
        over.set()
        for process in filter(lambda process: process.pid, processes):
            process.kill()  # they hold nothing that rank 0 lacks
            process.join()
        if torch.distributed.is_initialized():
            torch.distributed.destroy_process_group()
        for name in (*meeting, "LOCAL_RANK"):
            os.environ.pop(name, None)
        os.environ.update(before)


def _watch(processes: Sequence[BaseProcess], over: threading.Event) -> None:
    """Rank 0 would wait half an hour, deaf to signals, for a rank that died before they met."""
    wait([process.sentinel for process in processes])
    if not over.is_set() and not torch.distributed.is_initialized():
        print("Failed: a DDP process ended before training began.", file=sys.stderr, flush=True)
        os._exit(1)


def _as_rank(
    rank: int, meeting: dict[str, str], follow: Callable[[RunSettings], None], settings: RunSettings
) -> None:
    die_with_parent()
    os.environ.update(meeting, LOCAL_RANK=str(rank))
    follow(settings)
