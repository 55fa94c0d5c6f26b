"""Standard output and error that cannot end a run, whatever becomes of their reader.

After `rankwise train … | head -2`, every later line would raise `BrokenPipeError`, from wherever
in the run it is printed. Such lines are dropped instead, and the run goes on.
"""

import errno
import io
import os
import sys
from typing import Any

STANDARD_STREAMS = {"stdin": 0, "stdout": 1, "stderr": 2}


class _Output(io.FileIO):
    """A standard stream that discards everything from its first failed write on."""

    error: OSError | None = None

    def write(self, content: Any) -> int:
        """Write `content`. After a failure, remember the error and write to the null device."""
        try:
            return super().write(content)
        except OSError as error:
            self.error = error
            _open_null(self.fileno())  # also for C libraries, and for the processes started later
            return super().write(content)


_outputs: dict[str, _Output] = {}


def protect_streams() -> None:
    """Replace stdout and stderr by streams whose writes never fail.

    A standard stream that is closed, stdin included, is opened on the null device.

    A stream that a caller has replaced is left alone.
    """
    for name, descriptor in STANDARD_STREAMS.items():
        stream = getattr(sys, name)
        if stream is None and not _is_open(descriptor):  # as after `>&-`
            _open_null(descriptor)  # or the next file to be opened would take its number
            stream = open(descriptor, "r" if name == "stdin" else "w", closefd=False)  # noqa: SIM115
            setattr(sys, name, stream)
        elif name != "stdin" and stream is not None and stream is getattr(sys, f"__{name}__"):
            _outputs[name] = _Output(descriptor, "w", closefd=False)
            protected = io.TextIOWrapper(
                io.BufferedWriter(_outputs[name]),
                stream.encoding,
                # Not every terminal can show AAᵀ.
                errors="replace" if name == "stdout" else stream.errors,
                line_buffering=stream.line_buffering or stream.write_through,
            )
            setattr(sys, name, protected)


def lost_output() -> OSError | None:
    """Flush stdout, and return the error that lost some of it, as on a full disk, or None.

    A pipe whose reader has left is no loss.
    """
    sys.stdout.flush()
    error = _outputs["stdout"].error if "stdout" in _outputs else None
    return None if error is None or error.errno in (errno.EPIPE, errno.ECONNRESET) else error


def _is_open(descriptor: int) -> bool:
    """Whether a file descriptor is open."""
    try:
        os.fstat(descriptor)
    except OSError:
        return False
    return True


def _open_null(descriptor: int) -> None:
    """Point a file descriptor at the null device."""
    null = os.open(os.devnull, os.O_RDWR)
    if null != descriptor:
        os.dup2(null, descriptor)
        os.close(null)
    os.set_inheritable(descriptor, True)
