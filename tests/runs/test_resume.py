"""Nothing is lost: kills, signals, locks, changed settings and divergence."""

import json
import shutil
import signal

import numpy as np
import pytest
import torch

from rankwise.errors import Interrupted
from rankwise.models.generative.lwgan import objective
from rankwise.models.generative.lwgan.model import Lwgan
from rankwise.record.files import atomic_write
from support import (
    assert_same_run,
    checkpoint,
    interrupting,
    overrides,
    result,
    spawn,
    wait_for_step,
    without,
    write_mnist,
)

LONG = ["steps=300", "log_every=7"]


def test_a_killed_run_resumes_to_the_same_weights_and_history(train, cli, tmp_path):
    run = tmp_path / "killed"
    process = spawn("train", *overrides(*LONG, "checkpoint_seconds=0", f"out={run}"))
    try:
        wait_for_step(process, run, 30)
        process.send_signal(signal.SIGSTOP)  # alive and holding its lock, but getting no further
        refusal = cli("train", *overrides(*LONG, f"out={run}"), expect=2)
    finally:
        process.kill()
        process.communicate()
    assert "Another process is training" in refusal.err
    assert result(run)["status"] == "running"
    assert 30 <= checkpoint(run)["step"] < 300

    assert "Resuming at step" in cli("train", *overrides(*LONG, f"out={run}")).err
    assert_same_run(run, train("whole", *LONG))


@pytest.mark.slow
def test_sigterm_from_outside_checkpoints_and_exits_143(train, tmp_path):
    run = tmp_path / "run"
    process = spawn("train", *overrides("steps=100000", "checkpoint_seconds=0.2", f"out={run}"))
    try:
        wait_for_step(process, run, 5)
        process.terminate()
        _, err = process.communicate(timeout=60)
    finally:
        process.kill()
    assert process.returncode == 143
    assert "To resume" in err
    assert "Traceback" not in err
    assert result(run)["status"] == "interrupted"


def signal_during(monkeypatch, step, signum):
    updates = Lwgan.updates

    def signalling(self, current, stream):
        if current == step:
            signal.raise_signal(signum)
        return updates(self, current, stream)

    monkeypatch.setattr(Lwgan, "updates", signalling)


@pytest.mark.parametrize(
    ("step", "signum"),
    [
        (-2, signal.SIGINT),
        (0, signal.SIGTERM),
        (6, signal.SIGINT),
        (9, signal.SIGTERM),
        (12, signal.SIGINT),
    ],
)
def test_a_signal_at_any_stage_loses_no_step(train, monkeypatch, tmp_path, step, signum):
    projected = ["model.prior_lr=0.2", "model.lambda3=3"]
    with monkeypatch.context() as patch:
        signal_during(patch, step, signum)
        run = train("run", *projected, expect=128 + signum)
    assert (result(run)["status"], checkpoint(run)["step"]) == ("interrupted", step)
    shutil.move(run, tmp_path / "moved")
    assert_same_run(train("moved", *projected), train("whole", *projected))


def test_a_finished_run_is_not_trained_again(train, cli):
    run = train("run")
    before = {path: path.stat().st_mtime_ns for path in run.iterdir() if path.name != ".lock"}
    again = cli("train", *overrides(f"out={run}", "threads=2", "checkpoint_seconds=1"))
    assert "finished already" in again.err
    assert "Intrinsic dimension" in again.out
    assert before == {path: path.stat().st_mtime_ns for path in before}


def test_a_changed_setting_is_refused_with_the_difference(train, cli):
    run = train("run")
    before = result(run)
    refusal = cli("train", *overrides(f"out={run}", "model.lambda3=0.5", "steps=8"), expect=2).err
    assert "model.lambda3: 0.1 → 0.5" in refusal
    assert "steps: 12 → 8" in refusal
    assert f"init_from={run}" in refusal
    assert "must be typed too" not in refusal
    assert result(run) == before


@pytest.mark.parametrize("typed", ["seed=3", "steps=5000"])
def test_a_key_typed_without_the_runs_others_is_named_in_the_refusal(cli, tmp_path, typed):
    rows = torch.rand(200, 3, generator=torch.Generator().manual_seed(0))
    np.save(tmp_path / "rows.npy", rows.numpy())
    command = ["data=file", "data.path=rows.npy", "model=lwgan_nested", "model.generate=false"]
    cli("train", *command, "logger=none", "out=run")
    before = result(tmp_path / "run")
    refusal = cli("train", "out=run", typed, "threads=1", expect=2).err
    key = typed.partition("=")[0]
    assert f"You typed {key}, so the run's other keys must be typed too" in refusal
    assert "rankwise train data=file" in refusal
    assert f"repeat={tmp_path}/run" in refusal
    assert result(tmp_path / "run") == before


def test_a_run_resumes_on_moved_data_and_not_on_other_data(train, cli, tmp_path, monkeypatch):
    for name, seed in [("a", 0), ("copy", 0), ("other", 1)]:
        write_mnist(tmp_path / name, seed=seed)
    base = [
        *without("model.hidden", "data.n_validation", "data.n_test"),
        "data=mnist",
        "model.width=2",
    ]
    with monkeypatch.context() as patch:
        signal_during(patch, 3, signal.SIGINT)
        train("run", "data.root=a", base=base, expect=130)
    other = overrides("out=run", "data.root=other", base=base)
    assert "data is not what" in cli("train", *other, expect=2).err
    assert_same_run(
        train("run", "data.root=copy", base=base), train("whole", "data.root=a", base=base)
    )


def test_a_new_run_starts_from_old_weights_and_records_it(train, cli):
    old = train("old", "seed=3")
    frozen = [f"model.{rate}=1e-12" for rate in ("lr", "prior_lr", "critic_lr")]
    new = train("new", f"init_from={old}", *frozen)
    torch.testing.assert_close(checkpoint(new)["weights"], checkpoint(old)["weights"])
    parent = result(new)["parent"]
    assert (parent["id"], parent["step"], parent["path"]) == (result(old)["id"], 12, str(old))

    other = overrides(*frozen, f"out={new}", f"init_from={train('other')}")
    assert "init_from:" in cli("train", *other, expect=2).err
    wider = overrides("out=wider", f"init_from={old}", "model.latent_dim=6")
    assert "`prior` is (5, 5) there and (6, 6) here" in cli("train", *wider, expect=2).err
    shutil.rmtree(old)
    train("new", f"init_from={old}", *frozen)


def test_a_non_finite_term_is_named_and_the_last_good_checkpoint_kept(cli, monkeypatch, tmp_path):
    mmd, calls = objective.mmd, iter(range(1, 100))
    monkeypatch.setattr(
        objective, "mmd", lambda *given: mmd(*given) * (torch.nan if next(calls) == 6 else 1)
    )
    failure = cli("train", *overrides("out=run", "checkpoint_seconds=0"), expect=1).err
    assert "`mmd` became nan at step 6" in failure
    stored, saved = result(tmp_path / "run"), checkpoint(tmp_path / "run")
    assert (stored["status"], saved["step"]) == ("failed", 5)
    assert "`mmd`" in stored["error"]
    assert all(tensor.isfinite().all() for tensor in saved["weights"].values())


def test_real_divergence_fails_cleanly(cli):
    assert "The term `" in cli("train", *overrides("model.lr=1e30", "out=run"), expect=1).err


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def write_half():
        with atomic_write(tmp_path / "file") as file:
            file.write(b"ne")
            raise Interrupted(signal.SIGTERM)

    (tmp_path / "file").write_bytes(b"old")
    with pytest.raises(Interrupted):
        write_half()
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_a_run_without_the_newer_keys_and_files_resumes_loads_and_is_reported(cli, train, tmp_path):
    with interrupting(Lwgan):
        run = train("run", expect=130)
    record = result(run)
    config = record["config"]
    for node, keys in [
        (record, "notes stand_in"),
        (config, "command source source_folders"),
        (config["model"], "noise_dim mmd_bandwidth penalties"),
        (config["trainer"], "compile"),
        (config["evaluation"], "features feature_weights feature_size feature_samples"),
    ]:
        for key in keys.split():
            del node[key]
    (run / "result.json").write_text(json.dumps(record))
    assert_same_run(train("run"), train("whole"))
    finished = {**record, "status": "finished", "metrics": result(run)["metrics"]}
    (run / "result.json").write_text(json.dumps(finished))
    (run / "preview.json").unlink()
    cli("evaluate", run)
    cli("sample", run, "-o", "new.csv")
    cli("report", run)
    assert "Intrinsic dimension" in (run / "report.html").read_text(encoding="utf-8")
