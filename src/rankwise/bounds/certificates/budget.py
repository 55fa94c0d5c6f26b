"""The limit on what the search for one sample's verdict may use."""

import math
import time

WORK = 3e10
"""The work of an effort of 1, in fp32 multiplications: about a second on one core."""
CALL = 100_000
"""The work that one call of torch takes, however small its tensors are."""


class Budget:
    """Counts one sample's work, and tells when its limit of work or of seconds is reached."""

    clock = staticmethod(time.monotonic)

    def __init__(self, work: float = math.inf, seconds: float = math.inf) -> None:
        self.work, self.deadline = work, self.clock() + seconds
        self.spent = 0.0

    @property
    def left(self) -> float:
        """The work that may still be done. Under a limit of seconds it is an estimate."""
        return min(self.work - self.spent, (self.deadline - self.clock()) * WORK)
