"""The CPU time that keeping a page current may take: a fixed share of what the jobs take."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Literal

import psutil

SHARE = 0.04
"""Of the CPU time of the jobs that run in this process or in its workers."""
LEAST, MOST = 0.01, 0.25
"""The shares of one core that are earned in any case, and while the jobs run elsewhere."""
IDLE = 0.05
"""The jobs run elsewhere if they take less than this share of a core here."""
LOOKING_SHARE, LOOKING_RESERVE = 0.4, 0.1
"""Looking gets this part of the earnings, until it has this many seconds in hand."""

Account = Literal["looking", "rendering"]


class Budget:
    """Two accounts of CPU seconds, which fill as the jobs work.

    Looking at the folder and writing its progress is cheap, and has its own account so that it
    goes on while the costly rendering of tables and plots must wait. Work may begin whenever its
    account is not overdrawn, so the total exceeds the share by at most one piece of work.

    Attributes:
        spent: The CPU seconds that have been spent so far.
    """

    def __init__(self) -> None:
        self.spent = 0.0
        self._credit: dict[Account, float] = {"looking": 0.0, "rendering": 0.0}
        self._time, self._own = time.monotonic(), time.process_time()
        self._workers: dict[psutil.Process, float] = {}
        """The CPU seconds of each child process, when they were last counted."""

    def allows(self, account: Account) -> bool:
        """Whether there is credit for work of this kind."""
        return self._credit[account] >= 0

    @contextmanager
    def spending(self, account: Account) -> Iterator[None]:
        """Take the CPU time that this thread uses in the block from an account."""
        started = time.thread_time()
        try:
            yield
        finally:
            self._credit[account] -= (used := time.thread_time() - started)
            self.spent += used

    def forgive(self) -> None:
        """Clear both accounts, as after the first page, which had to be written in any case."""
        self._credit = dict.fromkeys(self._credit, 0.0)

    def earn(self) -> None:
        """Add the share of the CPU time that the jobs have taken since the last call.

        This process counts as one core at most: Python runs one thread at a time, so all its
        threads wait while the page is made.
        """
        now, own = time.monotonic(), time.process_time() - self.spent
        passed = now - self._time
        with self.spending("looking"):
            worked = min(own - self._own, passed) + self._workers_seconds()
        cores, self._time, self._own = worked / passed, now, own
        earned = passed * (MOST if cores < IDLE else min(max(SHARE * cores, LEAST), MOST))
        looking = min(LOOKING_SHARE * earned, LOOKING_RESERVE - self._credit["looking"])
        self._credit["looking"] += looking
        self._credit["rendering"] += earned - looking

    def _workers_seconds(self) -> float:
        """The CPU time that this process's children have taken since they were last counted."""
        # Listing them reads all of the machine's processes, so that too needs credit.
        is_due = self.allows("looking")
        workers = psutil.Process().children(recursive=True) if is_due else list(self._workers)
        before, self._workers = self._workers, {}
        for worker in workers:
            with suppress(psutil.Error):  # it has ended
                self._workers[worker] = sum(worker.cpu_times()[:2])
        return sum(seconds - before.get(worker, 0) for worker, seconds in self._workers.items())
