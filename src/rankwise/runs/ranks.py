"""The other processes of a run under DDP, on this machine.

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
from rankwise.runs.cluster import Placement
from rankwise.settings.run import RunSettings
from rankwise.signals import blocking_preemption, ignoring_sigint
from rankwise.streams import protect_streams

LEAVING_SECONDS = 10.0
"""How long each other rank gets to end by itself after the last step."""


@contextmanager
def local_ranks(
    settings: RunSettings, follow: Callable[[RunSettings], None], placement: Placement | None = None
) -> Iterator[None]:
    """Start this command's other DDP ranks as processes, and end them with the block.

    The block runs as the command's first rank, and `follow(settings)` as each of the others.
    """
    if settings.trainer.ranks == 1:
        yield
        return
    placement = placement or _alone(settings.trainer.ranks)
    own, *others = (_variables(placement, rank, settings) for rank in placement.ranks)
    context = multiprocessing.get_context("spawn")
    processes = [context.Process(target=_as_rank, args=(each, follow, settings)) for each in others]
    before, over = dict(os.environ), threading.Event()
    try:
        with ignoring_sigint(), blocking_preemption():
            for process in processes:
                process.start()
        if processes:
            threading.Thread(target=_watch, args=(processes, over), daemon=True).start()
        os.environ.update(own)  # tells Lightning that the ranks exist
        yield
        over.set()
        _leave_group()
        for process in processes:
            process.join(LEAVING_SECONDS)
    finally:
        over.set()
        for process in filter(lambda process: process.pid, processes):
            process.kill()  # they hold nothing that rank 0 lacks
            process.join()
        _abort_group()
        for name in own:
            os.environ.pop(name, None)
        os.environ.update(before)


def _leave_group() -> None:
    """Leave DDP's process group after a success. NCCL needs every rank alive to do this."""
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


def _abort_group() -> None:
    """Drop DDP's process group after an error, without waiting for ranks that may be gone."""
    if not torch.distributed.is_initialized():
        return
    if torch.distributed.get_backend() == "nccl":
        torch.distributed.distributed_c10d._abort_process_group()
    else:
        torch.distributed.destroy_process_group()


def _alone(ranks: int) -> Placement:
    """The placement of a command that runs all `ranks` itself, on a free local port."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return Placement("127.0.0.1", probe.getsockname()[1], index=0, count=1, ranks=range(ranks))


def _variables(placement: Placement, rank: int, settings: RunSettings) -> dict[str, str]:
    """The environment variables that tell Lightning which DDP rank a process is."""
    node, local = divmod(rank, settings.trainer.devices_per_node)
    return {
        "MASTER_ADDR": placement.address,
        "MASTER_PORT": str(placement.port),
        "NODE_RANK": str(node),
        "LOCAL_RANK": str(local),
    }


def _watch(processes: Sequence[BaseProcess], over: threading.Event) -> None:
    """Exit this process if another rank dies before the ranks have met.

    Rank 0 would otherwise wait for it for half an hour, deaf to signals.
    """
    wait([process.sentinel for process in processes])
    if not over.is_set() and not torch.distributed.is_initialized():
        print("Failed: a DDP process ended before training began.", file=sys.stderr, flush=True)
        os._exit(1)


def _as_rank(
    variables: dict[str, str], follow: Callable[[RunSettings], None], settings: RunSettings
) -> None:
    """Run `follow` in a new process, as the DDP rank that `variables` describe."""
    die_with_parent()
    protect_streams()
    os.environ.update(variables)
    follow(settings)
    _leave_group()
