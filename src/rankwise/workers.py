"""Worker processes. Unlike the standard library's pools, these pass signals on, and one worker's
death costs only the task that it held.
"""

import multiprocessing
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

from rankwise.errors import Interrupted
from rankwise.processes import collect_garbage_seldom, die_with_parent, memory_limit, prepare_output
from rankwise.signals import ignoring_sigint, stopping_on_signals

Task = TypeVar("Task", bound=Callable[[int], Any])

WORKER_BYTES = 1.5 * 2**30


class WorkerDied(Exception):
    """Stands for the result of a task whose worker process ended before it answered."""


def affordable_workers(wanted: int) -> int:
    """How many of the `wanted` worker processes the memory allows, and at least one."""
    return max(min(wanted, int(memory_limit() // WORKER_BYTES)), 1)


def run_in_workers(queue: deque[Task], workers: int) -> Iterator[tuple[Task, Any]]:
    """Run the tasks in `queue` in worker processes, and yield each (task, result) as it ends.

    The result is a `WorkerDied` if the process died. A task is called with its worker's number. One
    worker means this process itself.
    """
    if workers == 1:
        while queue:
            task = queue.popleft()
            yield task, task(0)
        return
    pool = [_Worker(number) for number in range(workers)]
    busy: dict[_Worker, Task] = {}
    try:
        while queue or busy:
            for worker in pool:
                if queue and worker not in busy:
                    busy[worker] = queue.popleft()
                    worker.submit(busy[worker])
            ready = wait([worker.pipe for worker in busy])
            for worker in [worker for worker in busy if worker.pipe in ready]:
                outcome = worker.collect()
                yield busy.pop(worker), outcome
    finally:
        for worker in pool:
            worker.ask_to_stop(interrupt=worker in busy)
        for worker in pool:
            worker.join()


class _Worker:
    """A worker process that is started on demand, and again if it has died."""

    pipe: Connection

    def __init__(self, number: int) -> None:
        self.number = number
        self.process: multiprocessing.process.BaseProcess | None = None

    def submit(self, task: Callable[[int], Any]) -> None:
        """Send the worker a task, and start its process first if need be."""
        if self.process is None or not self.process.is_alive():
            context = multiprocessing.get_context("spawn")
            self.pipe, theirs = context.Pipe()
            process = context.Process(target=_serve, args=(theirs, self.number))
            with ignoring_sigint():
                process.start()
                self.process = process
            theirs.close()
        with suppress(OSError):  # `collect` reports a worker that has died
            self.pipe.send(task)

    def collect(self) -> Any:
        """Wait for the task's result and return it, or a `WorkerDied` if the process has died."""
        try:
            return self.pipe.recv()
        except (EOFError, OSError):
            self.join()
            status = self.process.exitcode if self.process else None
            return WorkerDied(
                f"Its worker ended with status {status}; it may have run out of memory."
            )

    def ask_to_stop(self, interrupt: bool) -> None:
        """Close the worker's pipe, so that it ends. With `interrupt`, also stop its task."""
        if self.process is not None:
            self.pipe.close()
            if interrupt:
                self.process.terminate()  # it saves its checkpoints first

    def join(self) -> None:
        """Wait for the worker's process to end."""
        if self.process is not None:
            self.process.join()


def _serve(pipe: Connection, number: int) -> None:
    """Be a worker process: run each task from `pipe` and send its result back, until it closes."""
    die_with_parent()
    collect_garbage_seldom()
    prepare_output()
    with suppress(Interrupted, EOFError, ConnectionError), stopping_on_signals():
        while True:
            pipe.send(pipe.recv()(number))
