"""A run's lock on a file system without flock."""

import errno
import fcntl
import os
import subprocess
import sys
import time

import pytest

from rankwise.errors import InputError
from rankwise.record import lock
from rankwise.record.folder import RunFolder
from support import wait_until


@pytest.fixture(params=[errno.ENOSYS, errno.ENOLCK])
def folder(request, monkeypatch, tmp_path):
    def flock(*_):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr(fcntl, "flock", flock)
    return RunFolder(tmp_path)


def age(lease):
    os.utime(lease, (time.time() - lock.EXPIRY_SECONDS - 1,) * 2)


def test_a_living_run_renews_its_lock(folder, monkeypatch):
    monkeypatch.setattr(lock, "RENEW_SECONDS", 0.01)
    with folder.claim():
        age(folder.path / lock.LEASE)
        wait_until(None, lambda: not folder.is_abandoned())
        with pytest.raises(InputError, match="Another process"), folder.claim():
            pass
    assert folder.is_abandoned()


def die_holding(lease, host=None):
    code = f"""
import os, socket, filelock
socket.gethostname = lambda name={host!r} or socket.gethostname(): name
lease = filelock.SoftFileLease({str(lease)!r}, lease_duration={lock.EXPIRY_SECONDS})
lease.acquire()
os._exit(0)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
    assert lease.exists()


def test_a_run_that_was_killed_on_this_host_can_be_claimed_at_once(folder):
    die_holding(folder.path / lock.LEASE)
    with folder.claim():
        assert not folder.is_abandoned()
    assert folder.is_abandoned()


def test_a_killed_runs_lock_is_named_and_expires(folder):
    die_holding(lease := folder.path / lock.LEASE, host="another-host")
    assert not folder.is_abandoned()
    with pytest.raises(InputError) as refusal, folder.claim():
        pass
    assert str(lease) in str(refusal.value)
    age(lease)
    assert folder.is_abandoned()
    with folder.claim():
        assert not folder.is_abandoned()
    assert [path.name for path in folder.path.iterdir()] == [lock.LOCK]
