"""The lock that keeps a run folder to one writer.

It is the system's `flock`, which goes when its process does. Some network file systems have none.
There the writer holds a lease: a file that it keeps touching, and that expires when it stops.
"""

import errno
import fcntl
import os
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from rankwise.errors import InputError

LOCK, LEASE = ".lock", ".lease"
RENEW_SECONDS, EXPIRY_SECONDS = 10.0, 60.0

NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
"""From Lustre's `noflock`, or NFS without its lock daemon."""


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    (folder / LOCK).open("a").close()
    if _flock_error(folder) in NO_FLOCK or _is_live(_last_renewed(folder)):
        with _leased(folder):
            yield
        return
    lock = filelock.FileLock(folder / LOCK, timeout=0.2)  # outlasts an `is_free`
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(
            f"Another process is training in {folder}. Wait, or choose another out=."
        ) from None
    try:
        yield
    finally:
        lock.release()


def is_free(folder: Path) -> bool:
    """Whether it is known that no process holds the folder. This writes nothing."""
    try:
        leased = _is_live(_last_renewed(folder))
    except OSError:
        return False
    return not leased and _flock_error(folder) in (None, errno.ENOENT, *NO_FLOCK)


def _flock_error(folder: Path) -> int | None:
    try:
        with (folder / LOCK).open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return error.errno
    return None


def _last_renewed(folder: Path) -> float | None:
    try:
        with (folder / LEASE).open("rb") as file:  # opening makes NFS ask its server
            return os.fstat(file.fileno()).st_mtime
    except FileNotFoundError:
        return None


def _is_live(renewed: float | None) -> bool:
    return renewed is not None and time.time() - renewed < EXPIRY_SECONDS


@contextmanager
def _leased(folder: Path) -> Iterator[None]:
    lease, token, released = folder / LEASE, uuid.uuid4().hex, threading.Event()
    renewed = _last_renewed(folder)
    # Of all who find no lease, or the same expired one, only one can create this file.
    ticket = lease if renewed is None or _is_live(renewed) else folder / f"{LEASE}.{renewed}"
    try:
        ticket.touch(exist_ok=False)
    except FileExistsError:
        raise InputError(
            f"Another process is training in {folder}, or was killed there just now. Its lock, "
            f"{lease}, expires {EXPIRY_SECONDS:.0f} s after it dies. Wait, or choose another out=."
        ) from None
    lease.write_text(token, encoding="ascii")

    def renew() -> None:
        while not released.wait(RENEW_SECONDS):
            with suppress(OSError):  # the server may be back for the next one
                os.utime(lease)

    threading.Thread(target=renew, daemon=True).start()
    try:
        yield
    finally:
        released.set()
        with suppress(OSError):
            if lease.read_text(encoding="ascii") == token:
                for path in folder.glob(f"{LEASE}*"):
                    path.unlink()
