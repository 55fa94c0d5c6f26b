"""The helper process that W&B starts to write and upload its runs, and how to be rid of it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

TEARDOWN_SECONDS = 10.0

_helpers: set[psutil.Process] = set()


@contextmanager
def noting_helper() -> Iterator[None]:
    """Remember any process that the W&B calls in this block start, for `drop_helper`."""
    before = set(psutil.Process().children())
    try:
        yield
    finally:
        _helpers.update(set(psutil.Process().children()) - before)


def drop_helper() -> None:
    """End W&B's helper process, so that the next run starts a new one.

    `wandb.teardown` waits for it without a limit, and after a failure it may never end. So it is
    killed after `TEARDOWN_SECONDS`.
    """

    def tear_down() -> None:
        """Ask W&B to end its helper, and ignore any failure."""
        with suppress(Exception, SystemExit):
            import wandb

            wandb.teardown()

    thread = threading.Thread(target=tear_down, daemon=True)
    thread.start()
    thread.join(TEARDOWN_SECONDS)
    while _helpers:
        with suppress(psutil.NoSuchProcess):  # also raised if another process has its ID now
            _helpers.pop().kill()
