"""The ways a command ends other than by finishing; each has its own exit status."""

import signal


class InputError(ValueError):
    """The user can fix this. The message names the cause and the remedy. Exit status 2."""


class RunFailed(RuntimeError):
    """Training started and could not finish. Exit status 1."""


class Interrupted(BaseException):
    """SIGINT or SIGTERM arrived. Exit status 130 or 143.

    Like `KeyboardInterrupt` it is no `Exception`, so a library's catch-all cannot swallow it.
    """

    def __init__(self, signum: int) -> None:
        super().__init__(f"interrupted by {signal.Signals(signum).name}")
        self.signum = signum
