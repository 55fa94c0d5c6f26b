"""SIGINT, SIGTERM and a scheduler's warning, acted on at a moment when that is safe."""

import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import FrameType
from typing import Any

from rankwise.errors import Interrupted, OutOfTime, first_line

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
PREEMPTION_SIGNALS = (signal.SIGUSR1, signal.SIGUSR2)
"""Slurm announces a pre-emption or a time limit with these, and submitit then requeues the job."""


def _install(handlers: dict[Any, Any]) -> dict[Any, Any]:
    """Set these signal handlers and return the previous ones. Only the main thread can."""
    if threading.current_thread() is not threading.main_thread():
        return {}
    return {signum: signal.signal(signum, handler) for signum, handler in handlers.items()}


@contextmanager
def _installed(signals: Iterable[int], handler: Any) -> Iterator[dict[Any, Any]]:
    """Give these signals one handler within the block, and yield their previous ones."""
    before = _install(dict.fromkeys(signals, handler))
    try:
        yield before
    finally:
        _install(before)


def stopping_on_signals() -> AbstractContextManager:
    """Make SIGINT and SIGTERM raise `Interrupted` within the block.

    During the clean-up that follows, only a second Ctrl-C does.
    """
    received: list[int] = []

    def stop(signum: int, frame: FrameType | None) -> None:
        """Raise `Interrupted` for the first signal, and for a repeated Ctrl-C."""
        received.append(signum)
        if len(received) == 1 or (signum == signal.SIGINT and signum in received[:-1]):
            raise Interrupted(signum)

    return _installed(STOP_SIGNALS, stop)


def ignoring_sigint() -> AbstractContextManager:
    """Ignore Ctrl-C in the block. A process started there does too, until it sets a handler."""
    return _installed([signal.SIGINT], signal.SIG_IGN)


@contextmanager
def blocking_preemption() -> Iterator[None]:
    """Block a scheduler's pre-emption signals, so a process started in the block never gets one.

    This process gets them once the block has ended.
    """
    before = signal.pthread_sigmask(signal.SIG_BLOCK, PREEMPTION_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def ignoring_preemption() -> AbstractContextManager:
    """Ignore a scheduler's pre-emption signals within the block."""
    return _installed(PREEMPTION_SIGNALS, signal.SIG_IGN)


@contextmanager
def handling_preemption() -> Iterator[None]:
    """Within the block, raise `OutOfTime` for a pre-emption signal that does not requeue the job.

    submitit's handler raises an error when it does not requeue the job. That is no failure of the
    run, so it passes through the block as `Interrupted`, and leaves it as `OutOfTime`.
    """
    reasons: list[str] = []

    def handle(signum: int, frame: FrameType | None) -> None:
        """Call the scheduler's own handler, and turn its error into `Interrupted`."""
        try:
            before[signum](signum, frame)
        except Exception as error:
            reasons.append(first_line(error))
            raise Interrupted(signum) from None

    handled = [each for each in PREEMPTION_SIGNALS if callable(signal.getsignal(each))]
    try:
        with _installed(handled, handle) as before:
            yield
    except Interrupted:
        if not reasons:
            raise
        raise OutOfTime(f"Stopped by the scheduler. {reasons[0]}") from None


class DeferredSignals:
    """A context that holds back SIGINT, SIGTERM and pre-emption signals until `release`.

    A second Ctrl-C gets through at once.
    """

    def __init__(self) -> None:
        self.held: list[int] = []
        self._before: dict[Any, Any] = {}

    def __enter__(self) -> "DeferredSignals":
        handled = [signum for signum in PREEMPTION_SIGNALS if callable(signal.getsignal(signum))]
        self._before = _install(dict.fromkeys([*STOP_SIGNALS, *handled], self._hold))
        return self

    def __exit__(self, *_: object) -> None:
        _install(self._before)

    def reinstall(self) -> None:
        """Set the deferring handlers again, after a library has put its own on top."""
        _install(dict.fromkeys(self._before, self._hold))

    def _hold(self, signum: int, frame: FrameType | None) -> None:
        """Keep a signal for `release`, or raise `Interrupted` if it is a second Ctrl-C."""
        if signum == signal.SIGINT and signum in self.held:
            raise Interrupted(signum)
        self.held.append(signum)

    def release(self) -> None:
        """Pass each held signal to its original handler. A default handler raises `Interrupted`."""
        while self.held:
            signum = self.held.pop(0)
            handler = self._before[signum]
            if handler in (signal.SIG_DFL, signal.default_int_handler, None):
                raise Interrupted(signum)
            if callable(handler):
                handler(signum, None)
