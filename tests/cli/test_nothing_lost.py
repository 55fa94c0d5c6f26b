"""No command replaces what it should not, and a machine's limits end in one message."""

import errno
import json
import os
import shutil

import numpy as np
import pandas as pd
import pytest

import faces
from rankwise import processes
from rankwise.data import storage
from support import TINY_CLASSIFIER, assert_same_run, overrides, result, without, write_mnist

NO_COUNTS = without("data.n_train", "data.n_validation", "data.n_test")


def test_an_output_never_replaces_an_input_a_record_or_other_sheets(cli, train, tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=list("abc"))
    frame.to_csv("mine.csv", index=False)
    run = train("r", "data=file", "data.path=mine.csv", "figures=true", base=NO_COUNTS)
    shutil.copy("mine.csv", "copy.csv")
    (tmp_path / "link.csv").symlink_to("mine.csv")
    frame[:9].to_csv("new.csv", index=False)
    with pd.ExcelWriter("book.xlsx") as book:
        frame.to_excel(book, sheet_name="one")
        frame.to_excel(book, sheet_name="two")
    refusals = dict.fromkeys(["mine.csv", "copy.csv", "link.csv"], "was trained on")
    refusals |= {"book.xlsx": "has 2 sheets", "r/../r/metrics.csv": "part of the run"}
    for name, cause in refusals.items():
        before = (tmp_path / name).read_bytes()
        assert cause in cli("sample", run, "-n", 5, "-o", name, expect=2).err
        assert cause in cli("encode", run, "new.csv", "-o", name, expect=2).err
        assert (tmp_path / name).read_bytes() == before
    assert "part of the run" in cli("sample", run, "-o", "r/figures/samples.png", expect=2).err
    frame[:150].to_csv("mine.csv")  # edited since, so only its name is known
    cli("sample", run, "-o", "mine.csv", expect=2)
    for name in ("out.csv", "out.xlsx", "r/more.csv") * 2:
        assert "1,000 samples" in cli("sample", run, "-n", "1e3", "-o", name).out


def test_a_run_leaves_a_users_files_in_its_folder_alone(train, tmp_path):
    (tmp_path / "r").mkdir()
    for name in ("preview.json", ".thesis.partial"):
        (tmp_path / "r" / name).write_text("mine")
    train("r", expect=2)
    (tmp_path / "r/preview.json").unlink()
    assert (train("r") / ".thesis.partial").read_text() == "mine"


def test_a_full_disk_is_named_and_the_run_resumes(cli, train, tmp_path, monkeypatch):
    calls, fsync = [], os.fsync

    def filling(descriptor):
        calls.append(descriptor)
        if len(calls) > 14:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        fsync(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", filling)
        failed = cli("train", *overrides("checkpoint_seconds=0", "out=run"), expect=1)
    assert "run/checkpoint.pt: No space left on device" in failed.err.splitlines()[-1]
    assert_same_run(train("run"), train("whole"))


@pytest.mark.parametrize("size", ["model.latent_dim=1000000", "batch_size=1000000000"])
def test_a_size_that_cannot_fit_is_refused(cli, tmp_path, size):
    assert f"{size} needs at least" in cli("train", *overrides(size, "out=run"), expect=2).err
    assert not (tmp_path / "run").exists()


def test_any_other_failure_to_allocate_gets_one_message(cli, train):
    assert "needs at least" in cli("sample", train("r"), "-n", 10**12, "-o", "x.npy", expect=2).err
    size = "model.hidden=[10000000000000]"
    assert "not enough memory" in cli("train", *overrides(size), expect=1).err


def test_a_control_group_limits_the_memory(tmp_path, monkeypatch):
    for name, text in {
        "proc/self/cgroup": "0::/slurm/job/step\n",
        "groups/slurm/job/step/memory.max": "max\n",
        "groups/slurm/job/memory.max": "1000000\n",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(processes, "PROC", tmp_path / "proc")
    monkeypatch.setattr(processes, "CGROUPS", tmp_path / "groups")
    assert processes.memory_limit() == 1_000_000


def test_a_count_may_be_typed_with_an_exponent(cli, train):
    config = result(train("run", "steps=1e1", "model.hidden=[1.6e1,8]"))["config"]
    assert (config["steps"], config["model"]["hidden"]) == (10, [16, 8])
    assert "is not allowed" in cli("train", "steps=1.5", expect=2).err


def moved_elsewhere(run, **places):
    record = result(run)
    record["config"]["data"] |= {key: str(path) for key, path in places.items()}
    (run / "result.json").write_text(json.dumps(record))


def test_evaluating_downloads_nothing_to_a_root_that_the_run_names(
    cli, train, tmp_path, monkeypatch
):
    write_mnist(tmp_path / "data")
    base = without("data.n_train", "data.n_test", "evaluation.fresh_samples", base=TINY_CLASSIFIER)
    run = train("run", "data=mnist", "data.root=data", "epochs=1", base=base)
    cli("evaluate", run)
    moved_elsewhere(run, root=tmp_path / "theirs")
    monkeypatch.setattr(storage.pooch, "retrieve", lambda *_, **__: pytest.fail("a download"))
    assert "only the stored run names" in cli("evaluate", run, expect=2).err
    assert not (tmp_path / "theirs").exists()


def test_evaluating_writes_no_cache_where_the_run_says(cli, train, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "own cache"))
    root = faces.arrange(tmp_path / "data", faces.LAYOUTS[0])
    options = ["data=celeba", f"data.root={root}", "data.cache=cache", "model=wae", "steps=1"]
    options += ["model.unroll_steps=0", "model.refine=false"]
    run = train("run", *options, base=without("model.hidden", base=NO_COUNTS))
    moved_elsewhere(run, cache=tmp_path / "theirs")
    cli("evaluate", run)
    assert not (tmp_path / "theirs").exists()
