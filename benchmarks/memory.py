"""The peak memory of a command. `getrusage` would count that of the process that started it."""

import time
from contextlib import suppress

import psutil


def peak_bytes(process: psutil.Popen, every: float = 0.02) -> int:
    """Waits for `process`, sampling the resident memory of it and its children together."""
    peak, family, listed = 0, [process], time.monotonic()
    while process.poll() is None:
        with suppress(psutil.Error):
            if time.monotonic() - listed >= 0.5:  # listing children reads every process's status
                family, listed = [process, *process.children(recursive=True)], time.monotonic()
            peak = max(peak, sum(member.memory_info().rss for member in family))
        time.sleep(every)
    return peak
