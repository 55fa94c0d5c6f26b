"""Planning, resuming and accounting for a sweep, under each launcher."""

import json
import os
import signal
import time

import psutil
import pytest

from rankwise.models.classifier.settings import Settings as ClassifierSettings
from rankwise.models.generative.lwgan.settings import Settings as LwganSettings
from rankwise.runs.job import Job
from rankwise.settings.data import SampledSettings
from rankwise.settings.run import RunSettings
from rankwise.sweep.plan import folder_name
from rankwise.sweep.stacking import group_into_stacks
from support import (
    TINY_CLASSIFIER,
    assert_same_run,
    checkpoint,
    overrides,
    result,
    spawn,
    wait_for_step,
    wait_until,
    without,
    write_mnist,
)

ONE_WORKER = "hydra.launcher.workers=1"


def folders(sweep):
    return sorted(path.parent.name for path in sweep.glob("*/result.json"))


def written(sweep):
    return {path: path.stat().st_mtime_ns for path in sweep.glob("*/checkpoint.pt")}


def test_an_unstacked_job_equals_the_same_run_alone(cli, train, tmp_path):
    outcome = cli("train", *overrides("seed=0,1", ONE_WORKER, "hydra.launcher.max_stack=1"), "-m")
    (sweep,) = (tmp_path / "runs").iterdir()
    assert folders(sweep) == ["seed-0", "seed-1"]
    assert f"Summary: runs/{sweep.name}/summary.csv" in outcome.out
    assert_same_run(sweep / "seed-1", train("alone", "seed=1"))


def test_a_sweep_is_extended_without_retraining(sweep):
    folder = sweep("sweep", "model.lambda3=0.1,0.10,1")
    before = written(folder)
    sweep("sweep", "model.lambda3=0.1,1", "seed=0,1")
    assert folders(folder) == ["lambda3-0.1", "lambda3-0.1_seed-1", "lambda3-1", "lambda3-1_seed-1"]
    assert before.items() < written(folder).items()


def test_a_default_typed_as_a_whole_number_is_the_same_job(sweep):
    sweep("sweep", "seed=0,1", base=TINY_CLASSIFIER)
    assert len(folders(sweep("sweep", "seed=0,1", "model.norm=1,2", base=TINY_CLASSIFIER))) == 4


def test_an_interrupted_extra_leaves_the_run_finished(train, monkeypatch):
    before = result(train("run"))
    monkeypatch.setattr(Job, "_measure", lambda job: signal.raise_signal(signal.SIGINT))
    assert result(train("run", "figures=true", expect=130)) == before


def test_extras_are_made_on_request_without_retraining(sweep):
    base = without("figures", "evaluation.rademacher_draws", base=TINY_CLASSIFIER)
    folder = sweep("sweep", "seed=0,1", base=base)
    before, run = written(folder), folder / "seed-0"
    assert "rademacher_estimate" not in result(run)["metrics"]
    assert result(run)["metrics"]["risk_samples"] == 100
    sweep("sweep", "seed=0", "evaluation.bracket_samples=300", base=base)
    sweep("sweep", "seed=0", "evaluation.rademacher_draws=1", base=base)
    assert result(run)["metrics"]["risk_samples"] == 300
    assert not (run / "figures").exists()
    sweep("sweep", "seed=0", "figures=true", base=base)
    assert "rademacher_estimate" in result(run)["metrics"]
    assert (run / "figures/decision_boundary.png").exists()
    assert written(folder) == before


def test_a_sweep_with_a_changed_setting_is_refused_before_any_job(cli, sweep):
    folder = sweep("sweep", "seed=1,2")
    refusal = cli("train", "-m", *overrides("seed=0,1", "steps=11", "out=sweep"), expect=2)
    assert "steps: 12 → 11" in refusal.err
    assert folders(folder) == ["seed-1", "seed-2"]
    assert "holds other runs" in cli("train", *overrides("out=sweep"), expect=2).err


def test_a_truncated_result_costs_only_its_job_and_no_file(cli, sweep):
    folder = sweep("sweep", "seed=0,1", base=TINY_CLASSIFIER)
    run, whole, before = folder / "seed-0", result(folder / "seed-0"), written(folder)
    (run / "result.json").write_text(json.dumps(whole)[:300])
    files = {path.name: path.read_bytes() for path in run.glob("[!.]*")}
    grid = overrides("seed=0,1", "model.norm=1,2", ONE_WORKER, "out=sweep", base=TINY_CLASSIFIER)
    assert "seed-0/result.json is damaged" in cli("train", "-m", *grid).err
    assert len(folders(folder)) == 4
    assert result(run)["metrics"]["test_loss"] == pytest.approx(whole["metrics"]["test_loss"], 1e-3)
    assert {path.name: path.read_bytes() for path in run.glob("earlier/*/*")} == files
    assert (
        written(folder)[folder / "seed-1/checkpoint.pt"] == before[folder / "seed-1/checkpoint.pt"]
    )

    (run / "result.json").write_text(json.dumps(whole | {"format": 99}))
    grid = overrides("seed=0,1", "out=sweep", base=TINY_CLASSIFIER)
    assert "Upgrade it" in cli("train", "-m", *grid, expect=2).err


def test_a_failed_job_is_retried(sweep, monkeypatch):
    measure = Job._measure
    with monkeypatch.context() as patch:
        patch.setattr(Job, "_measure", lambda job: measure(job) if job.settings.seed else 1 / 0)
        folder = sweep("sweep", "seed=0,1", expect=1)
    assert "ZeroDivisionError" in result(folder / "seed-0")["error"]
    assert result(sweep("sweep", "seed=0,1") / "seed-0")["status"] == "finished"


@pytest.mark.slow
def test_a_model_that_cannot_be_stacked_says_why(cli, tmp_path):
    write_mnist(tmp_path)
    base = without("model.hidden", "data.n_validation", "data.n_test")
    images = overrides(
        "data=mnist", "data.root=.", "model.width=2", "seed=0,1", ONE_WORKER, base=base
    )
    assert (
        "2 jobs are not stacked, because rankwise.nets.conv_up" in cli("train", "-m", *images).err
    )


@pytest.mark.slow
def test_every_launcher_gives_the_same_failures_status_and_summary(cli, tmp_path):
    launchers = {
        "ours": ["hydra.launcher.workers=2", "hydra.launcher.max_stack=1"],
        "basic": ["hydra/launcher=basic"],
        "joblib": ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"],
    }
    for name, launcher in launchers.items():
        grid = overrides("model.lr=1e37,0.001,1e38", *launcher, f"out={name}", base=TINY_CLASSIFIER)
        failures = cli("train", "-m", *grid, expect=1).err.partition("2 of 3 jobs failed:")[2]
        assert failures.count("lr-1e") == 2
        assert (tmp_path / name / "summary.csv").read_text() == (
            tmp_path / "ours/summary.csv"
        ).read_text()
        assert result(tmp_path / name / "lr-0.001")["status"] == "finished"


GRID = overrides(
    "model=nn_5_10_2,nn_5_10_2_5", "seed=range(3)", "attack=fgsm", "epochs=40", base=TINY_CLASSIFIER
)


@pytest.mark.slow
def test_a_sweep_killed_at_three_moments_ends_with_the_same_summary(sweep, tmp_path):
    folder = tmp_path / "killed"

    def states():
        return [json.loads(path.read_text()) for path in folder.glob("*/result.json")]

    moments = [
        lambda: len(states()) > 0,
        lambda: any(state["step"] > 20 for state in states()),
        lambda: any(state["status"] == "finished" for state in states()),
    ]
    for moment in moments:
        process = spawn(
            "train", "-m", *GRID, ONE_WORKER, "checkpoint_seconds=0.05", f"out={folder}"
        )
        try:
            wait_until(process, moment)
        finally:
            process.kill()
            process.communicate()
    finished = {
        p: t for p, t in written(folder).items() if result(p.parent)["status"] == "finished"
    }
    assert 0 < len(finished) < 6

    sweep("killed", base=GRID)
    assert finished.items() <= written(folder).items()
    assert (folder / "summary.csv").read_text() == (
        sweep("whole", base=GRID) / "summary.csv"
    ).read_text()


@pytest.mark.slow
@pytest.mark.parametrize("signum", [signal.SIGTERM, signal.SIGKILL])
def test_workers_end_with_their_sweep(tmp_path, signum):
    endless = overrides(
        "epochs=100000", "hydra.launcher.workers=2", "checkpoint_seconds=0.2", base=GRID
    )
    process = spawn("train", "-m", *endless, f"out={tmp_path}")
    runs = [tmp_path / f"model-{name}_seed-2" for name in ("nn_5_10_2", "nn_5_10_2_5")]
    try:
        for run in runs:
            wait_for_step(process, run, 5)
        process.send_signal(signum)
        _, err = process.communicate(
            timeout=60
        )  # this waits for the workers, which share its pipes
    finally:
        process.kill()
    assert "Traceback" not in err
    if signum == signal.SIGTERM:
        assert process.returncode == 143
        assert [result(run)["status"] for run in runs] == ["interrupted"] * 2


@pytest.mark.slow
def test_a_preempted_submitit_job_checkpoints_and_is_requeued(cli, train, tmp_path):
    keys = ["epochs=300", "checkpoint_seconds=1000", "evaluation.bracket_samples=0"]
    options = overrides(*keys, base=TINY_CLASSIFIER)
    launcher = ["hydra/launcher=submitit_local", "hydra.launcher.timeout_min=60"]
    process = spawn("train", "-m", *options, *launcher, f"out={tmp_path / 'sweep'}", cwd=tmp_path)
    run, family = tmp_path / "sweep/run", []
    try:
        wait_until(process, (run / "checkpoint.pt").exists)
        family = psutil.Process(process.pid).children(recursive=True)
        (job,) = [child for child in family if "submitit.core._submit" in child.cmdline()]
        time.sleep(0.2)
        os.kill(job.pid, signal.SIGTERM)  # Slurm sends both, and submitit ignores the first
        os.kill(job.pid, signal.SIGUSR2)
        wait_until(process, lambda: result(run)["status"] == "interrupted")
        assert 0 < checkpoint(run)["step"] < 900
        process.kill()  # the submitting process dies, and the job goes on
        wait_until(None, lambda: result(run)["status"] == "finished")
    finally:
        process.kill()
        for child in filter(psutil.Process.is_running, family):
            child.kill()
    assert not (tmp_path / "sweep/summary.csv").exists()
    assert "test_error" in cli("summarize", "sweep").out
    assert_same_run(run, train("alone", base=options))


@pytest.mark.parametrize(
    ("swept", "name"),
    [
        (["data=ring", "model.hidden=[8,8]"], "data-ring_hidden-8-8"),
        (["init_from='../../x'"], "init_from-..-..-x"),
    ],
)
def test_folder_names_are_plain(swept, name):
    assert folder_name(swept) == name


@pytest.mark.parametrize(
    ("model", "jobs", "workers", "sizes"),
    [
        (ClassifierSettings, 40, 1, [40]),
        (ClassifierSettings, 40, 8, [20, 20]),
        (ClassifierSettings, 130, 2, [44, 43, 22, 21]),
        (LwganSettings, 4, 2, [1, 1, 1, 1]),
        (LwganSettings, 30, 2, [8, 7, 8, 7]),
    ],
)
def test_jobs_are_stacked_where_that_pays(model, jobs, workers, sizes):
    network = {"_target_": "rankwise.nets.mlp"}
    parts = {key: network for key, value in vars(model()).items() if value == {}}
    parts["penalties"], data = {}, SampledSettings("s_curve", "rankwise.data.s_curve")
    runs = [
        RunSettings(data, model(**parts), {"name": "none"}, seed=seed, out=str(seed))
        for seed in range(jobs)
    ]
    assert [
        len(stack) for stack in group_into_stacks(runs, workers, on_gpu=False, max_stack=None)
    ] == sizes
