"""The ways a command ends other than by finishing; each has its own exit status."""

import signal

Failures = dict[str, BaseException]
"""The errors of a sweep's jobs, by each job's `out`."""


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


def first_line(error: BaseException) -> str:
    return (str(error).splitlines() or [type(error).__name__])[0]


def portable(error: BaseException) -> BaseException:
    """One of our own errors, which survives pickling and whose text needs no class name."""
    ours = isinstance(error, InputError | RunFailed)
    return error if ours else RunFailed(f"{type(error).__name__}: {error}")
