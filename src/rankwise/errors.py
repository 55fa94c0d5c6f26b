"""The ways a command ends other than by finishing; each has its own exit status."""

import errno
import os
import re
import signal

Failures = dict[str, BaseException]
"""The errors of a sweep's jobs, by each job's `out`."""


class InputError(ValueError):
    """An error that the user can fix, such as a wrong setting or an unreadable file.

    Its message names the cause and the remedy. A command prints it, and exits with status 2.

    Example:
        >>> import rankwise
        >>> try:
        ...     rankwise.load("no_such_run")
        ... except rankwise.InputError as error:
        ...     print(error)
        no_such_run does not exist. Name a folder that `rankwise train` wrote.
    """


class RunFailed(RuntimeError):
    """Training started and could not finish. Exit status 1."""


class TrainingFailed(RunFailed):
    """The training itself went wrong. The message quotes no data, so a report may show it."""


class OutOfTime(RunFailed):
    """A scheduler ended the job and did not requeue it. The run can be resumed."""


class Interrupted(BaseException):
    """SIGINT or SIGTERM arrived. Exit status 130 or 143.

    Like `KeyboardInterrupt` it is no `Exception`, so a library's catch-all cannot swallow it.
    """

    def __init__(self, signum: int) -> None:
        super().__init__(f"interrupted by {signal.Signals(signum).name}")
        self.signum = signum


def first_line(error: BaseException) -> str:
    """The first line of an error's message, or the name of its class if it has none."""
    return (str(error).splitlines() or [type(error).__name__])[0]


def exit_status(error: BaseException) -> int:
    """The status of a command that ends so: 2 for bad input, 128 plus a signal's number, or 1."""
    if isinstance(error, Interrupted):
        return 128 + error.signum
    return 2 if isinstance(error, InputError) else 1


def write_error(
    path: str | os.PathLike[str], error: OSError, remedy: str
) -> InputError | RunFailed:
    """Build the error to raise when writing `path` has failed, with the system's cause.

    A full or failing disk is no bad input, so it gets exit status 1. Any other cause lies in the
    place that the user named, and `remedy` says how to name another.
    """
    cause = error.strerror or first_line(error)
    if isinstance(error, FileExistsError):  # from mkdir
        cause = f"{error.filename} is a file, and not a folder"
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, None):
        return RunFailed(
            f"Cannot write to {path}: {cause}. Once that is mended, repeat the command."
        )
    return InputError(f"Cannot write to {path}: {cause}. {remedy}")


def as_known_error(error: BaseException) -> InputError | RunFailed | None:
    """`error` as an `InputError` or `RunFailed` with a plain message, or None if it is a bug.

    It knows our own errors, impossible paths, and a machine that has run out of something.
    """
    if isinstance(error, InputError | RunFailed):
        return error
    if isinstance(error, OSError) and error.errno == errno.ENAMETOOLONG:
        return InputError(f"{error.filename}: {error.strerror}. Check the path.")
    if isinstance(error, RuntimeError) and "determine home directory" in str(error):
        return InputError("A path starts with a ~ that names no user. Give its full path.")
    if isinstance(error, OSError) and error.errno:
        where = f"{error.filename}: " if error.filename else ""
        return RunFailed(f"{where}{error.strerror}. Once that is mended, repeat the command.")
    exhausted = re.search(
        "can't allocate memory|out of memory|size calculation overflowed", str(error)
    )
    if isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and exhausted):
        asked = re.search(r"allocate (\d[\d.]* \w+)", str(error))
        return RunFailed(
            f"There is not enough memory{f' for {asked[1]}' if asked else ''}. Lower batch_size, "
            "the networks' sizes or the number of samples."
        )
    return None


def as_picklable_error(error: BaseException) -> BaseException:
    """Convert any error to an `InputError` or `RunFailed`, which survives pickling.

    It is what `as_known_error` gives, or else a `RunFailed` with the error's class and message.
    """
    return as_known_error(error) or RunFailed(f"{type(error).__name__}: {error}")
