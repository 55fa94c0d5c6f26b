"""A command does all its work, whatever becomes of its stdout and stderr."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from support import TINY_CLASSIFIER, overrides, result

RANKWISE = [sys.executable, "-m", "rankwise"]


def unread(*arguments, cwd):
    """The exit status of a command whose stdout and stderr are a pipe that has no reader."""
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "wb") as pipe:
        return subprocess.run([*RANKWISE, *arguments], stdout=pipe, stderr=pipe, cwd=cwd).returncode


def redirected(redirection, *arguments, cwd):
    command = ["sh", "-c", f'"$@" {redirection}', "sh", *RANKWISE, *arguments]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd)


@pytest.mark.parametrize(
    "launcher",
    [
        "hydra.launcher.workers=1",
        pytest.param("hydra.launcher.workers=2 hydra.launcher.max_stack=1", marks=pytest.mark.slow),
        pytest.param("hydra/launcher=joblib", marks=pytest.mark.slow),
    ],
)
def test_a_sweep_without_a_reader_finishes_and_writes_its_page(tmp_path, launcher):
    keys = overrides("seed=0,1", *launcher.split(), "out=grid", base=TINY_CLASSIFIER)
    assert unread("train", "-m", *keys, cwd=tmp_path) == 0
    assert [result(tmp_path / f"grid/seed-{seed}")["status"] for seed in (0, 1)] == ["finished"] * 2
    assert (tmp_path / "grid/report.html").is_file()


@pytest.mark.slow
def test_every_command_finishes_without_a_reader(tmp_path):
    rows = "\n".join(f"{i % 17},{i % 23},{i * i % 31}" for i in range(200))
    (tmp_path / "table.csv").write_text(f"a,b,c\n{rows}\n")
    commands = {
        "run/checkpoint.pt": ["train", *overrides("out=run")],
        "samples.csv": ["sample", "run", "-o", "samples.csv"],
        "codes.npy": ["encode", "run", "samples.csv", "-o", "codes.npy"],
        "run/report.html": ["evaluate", "run", "-m", "evaluation.seed=1,2"],
        "all.html": ["report", ".", "-o", "all.html"],
        "table/report.html": ["dimension", "table.csv", "model.generate=false", "out=table"],
    }
    for written, arguments in commands.items():
        assert unread(*arguments, cwd=tmp_path) == 0
        assert (tmp_path / written).is_file()
    assert redirected("<&- >&- 2>&-", "train", *overrides("out=shut"), cwd=tmp_path).returncode == 0
    assert result(tmp_path / "shut")["status"] == result(tmp_path / "run")["status"] == "finished"


@pytest.mark.parametrize(("arguments", "status"), [("--help", 0), ("summarize nowhere", 2)])
def test_the_exit_status_is_the_commands_own(tmp_path, arguments, status):
    assert unread(*arguments.split(), cwd=tmp_path) == status
    closed = redirected("2>&-", *arguments.split(), cwd=tmp_path)
    assert (closed.returncode, "Error" in closed.stdout) == (status, False)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_output_to_a_full_disk_is_reported_once_the_work_is_done(tmp_path):
    done = redirected("> /dev/full", "reproduce", cwd=tmp_path)
    assert done.returncode == 1
    assert done.stderr.endswith("its output is lost: No space left on device.\n")
