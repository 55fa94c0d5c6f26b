"""The lock that keeps a run folder to one writer.

It is the system's `flock`, which goes when its process does. Some network file systems have none.
There the writer holds filelock's lease: a file that it keeps touching, and that expires when it
stops. That file is `.lease`; it is touched every 10 s and lasts 60 s, though a killed run can be
resumed at once on the same host.
"""

import errno
import fcntl
import os
import time
from pathlib import Path

import filelock

from rankwise.errors import InputError

LOCK, LEASE = ".lock", ".lease"
RENEW_SECONDS, EXPIRY_SECONDS = 10.0, 60.0

NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
"""From Lustre's `noflock`, or NFS without its lock daemon."""


def lock_folder(folder: Path) -> filelock.AcquireReturnProxy:
    """Lock the folder until the returned context ends, or raise `InputError` if it is held.

    It uses `flock`, or a lease where the file system has none or a lease is in use.
    """
    (folder / LOCK).open("a").close()
    leased = _flock_error(folder) in NO_FLOCK or _is_leased(folder)
    try:
        if leased:
            return _take_lease(folder)
        # The wait outlasts an `is_unlocked`. Any thread may release the lock.
        return filelock.FileLock(folder / LOCK, thread_local=False).acquire(timeout=0.2)
    except filelock.Timeout:
        killed = (
            f", or was killed there just now. Its lock, {folder / LEASE}, expires "
            f"{EXPIRY_SECONDS:.0f} s after it dies"
        )
        raise InputError(
            f"Another process is training in {folder}{killed if leased else ''}. Wait, or choose "
            "another out=."
        ) from None


def is_unlocked(folder: Path) -> bool:
    """Whether it is known that no process holds the folder. This writes nothing."""
    try:
        return not _is_leased(folder) and _flock_error(folder) in (None, errno.ENOENT, *NO_FLOCK)
    except OSError:
        return False


def _flock_error(folder: Path) -> int | None:
    """The error number from trying a shared `flock` on the folder's lock, or None if it works."""
    try:
        with (folder / LOCK).open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return error.errno
    return None


def _is_leased(folder: Path) -> bool:
    """Whether the folder has a lease that was renewed within the last `EXPIRY_SECONDS`."""
    try:
        with (folder / LEASE).open("rb") as file:  # opening makes NFS ask its server
            return time.time() - os.fstat(file.fileno()).st_mtime < EXPIRY_SECONDS
    except FileNotFoundError:
        return False


def _take_lease(folder: Path) -> filelock.AcquireReturnProxy:
    """Take the folder's lease, or raise `filelock.Timeout` if its holder may be alive.

    filelock would first watch another host's expired lease for `EXPIRY_SECONDS`, for each job of
    a killed sweep in turn. So that lease is broken here, by one contender at a time.
    """
    lease, turn = (
        filelock.SoftFileLease(
            folder / name,
            lease_duration=EXPIRY_SECONDS,
            heartbeat_interval=RENEW_SECONDS,
            thread_local=False,
        )
        for name in (LEASE, f"{LEASE}.turn")
    )
    with turn.acquire(timeout=2 * EXPIRY_SECONDS):
        if not _is_leased(folder):
            lease.force_break()
        return lease.acquire(timeout=0.2)
