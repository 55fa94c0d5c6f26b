"""SIGINT, SIGTERM and a scheduler's warning, acted on at a moment when that is safe."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from rankwise.errors import Interrupted

STOPS = (signal.SIGINT, signal.SIGTERM)
WARNINGS = tuple(getattr(signal, name) for name in ("SIGUSR1", "SIGUSR2") if hasattr(signal, name))
"""Slurm announces a pre-emption or a time limit with these, and submitit then requeues the job."""


def _install(handlers: dict[Any, Any]) -> dict[Any, Any]:
    """Returns the handlers that were in place."""
    if threading.current_thread() is not threading.main_thread():
        return {}
    return {signum: signal.signal(signum, handler) for signum, handler in handlers.items()}


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """SIGINT and SIGTERM raise `Interrupted`. During the clean-up, only a second Ctrl-C does."""
    received: list[int] = []

    def stop(signum: int, frame: FrameType | None) -> None:
        received.append(signum)
        if len(received) == 1 or (signum == signal.SIGINT and signum in received[:-1]):
            raise Interrupted(signum)

    before = _install(dict.fromkeys(STOPS, stop))
    try:
        yield
    finally:
        _install(before)


@contextmanager
def shielding_children() -> Iterator[None]:
    """A process started in this block ignores Ctrl-C until it has set its own handlers."""
    before = _install({signal.SIGINT: signal.SIG_IGN})
    try:
        yield
    finally:
        _install(before)


class HeldSignals:
    """Holds signals back until `release`. A second Ctrl-C gets through at once."""

    def __init__(self) -> None:
        self.held: list[int] = []
        self._before: dict[Any, Any] = {}

    def __enter__(self) -> "HeldSignals":
        handled = [signum for signum in WARNINGS if callable(signal.getsignal(signum))]
        self._before = _install(dict.fromkeys([*STOPS, *handled], self._hold))
        return self

    def __exit__(self, *_: object) -> None:
        _install(self._before)

    def reinstall(self) -> None:
        """For when a library has put its own handlers on top."""
        _install(dict.fromkeys(self._before, self._hold))

    def _hold(self, signum: int, frame: FrameType | None) -> None:
        if signum == signal.SIGINT and signum in self.held:
            raise Interrupted(signum)
        self.held.append(signum)

    def release(self) -> None:
        """Pass each signal to the handler that it would have reached."""
        while self.held:
            signum = self.held.pop(0)
            handler = self._before[signum]
            if handler in (signal.SIG_DFL, signal.default_int_handler, None):
                raise Interrupted(signum)
            if callable(handler):
                handler(signum, None)
