"""A failed write names its cause, has the documented exit status, and keeps the old file."""

import errno
import os
import resource
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest

from support import overrides


@contextmanager
def files_limited_to(size):
    """The system itself then cuts every longer write short, whichever library makes it."""
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.getsignal(signal.SIGXFSZ)
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_an_output_that_does_not_fit_fails_and_keeps_the_old_file(cli, train):
    run = train("run")
    cli("sample", run, "-n", 3000, "-o", "new.npy")
    commands = [
        ("sample", run, "-n", 3000, "-o", f"old.{kind}")
        for kind in ("npy", "csv", "tsv", "xlsx", "parquet", "png")
    ]
    commands += [("encode", run, "new.npy", "-o", "old.npy"), ("report", run, "-o", "old.html")]
    for *command, name in commands:
        Path(name).write_text("old")
        with files_limited_to(4000):
            failure = cli(*command, name, expect=1).err
        assert failure.splitlines()[-1].startswith(
            f"Failed: Cannot write to {name}: File too large."
        )
        assert Path(name).read_text() == "old"
    assert not list(Path().glob(".*"))

    cli("sample", run, "-o", longest := "n" * 251 + ".npy")
    assert Path(longest).is_file()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("folder.npy", "it is a folder"),
        ("file/x.npy", "Not a directory"),
        ("n" * 300 + ".npy", "File name too long"),
        ("loop.npy", "Too many levels of symbolic links"),
    ],
)
def test_a_place_that_cannot_be_written_is_bad_input(cli, name, cause):
    Path("folder.npy").mkdir()
    Path("file").touch()
    Path("loop.npy").symlink_to("loop.npy")
    assert f"Cannot write to {name}: {cause}." in cli("sample", "run", "-o", name, expect=2).err


@pytest.mark.parametrize(("number", "status"), [(errno.EDQUOT, 1), (errno.EROFS, 2)])
def test_every_command_tells_a_full_disk_from_a_wrong_place(
    cli, sweep, monkeypatch, number, status
):
    folder = sweep("grid", "seed=0")
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    def refuse(descriptor):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(os, "fsync", refuse)
    for command in (
        ("summarize", folder),
        ("report", folder, "--tables"),
        ("evaluate", folder / "run"),
        ("train", "-m", *overrides("seed=0,1", f"out={folder}")),
    ):
        assert f": {os.strerror(number)}. " in cli(*command, expect=status).err.splitlines()[-1]
    assert {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()} == before
