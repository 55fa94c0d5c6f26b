"""SIGINT and SIGTERM, turned into `Interrupted` at a moment when that is safe."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from rankwise.errors import Interrupted

SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Signals:
    """With `defer`, a first signal waits for `raise_if_received`, and a second raises."""

    def __init__(self, defer: bool) -> None:
        self.defer = defer
        self.received: int | None = None

    def raise_if_received(self) -> None:
        if self.received is not None:
            raise Interrupted(self.received)

    def _handle(self, signum: int, frame: FrameType | None) -> None:
        urgent = self.received is not None or not self.defer
        self.received = signum
        if urgent:
            raise Interrupted(signum)

    @contextmanager
    def installed(self) -> Iterator["Signals"]:
        on_main_thread = threading.current_thread() is threading.main_thread()
        before = {n: signal.signal(n, self._handle) for n in SIGNALS} if on_main_thread else {}
        try:
            yield self
        finally:
            for signum, handler in before.items():
                signal.signal(signum, handler)
