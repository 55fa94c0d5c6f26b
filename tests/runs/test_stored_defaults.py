"""A stored run or sweep continues with its own defaults, and needs no more than its folder."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from omegaconf import OmegaConf

from rankwise.config.source import generated_configs
from rankwise.record.identity import differences
from rankwise.runs.job import Job
from support import ROOT, TINY, assert_same_run, overrides, result

WAE = overrides("model=wae", "evaluation.samples=40", "evaluation.repeats=1", base=TINY)
IN_PROCESS = ["-m", "hydra.launcher.workers=1"]
NEW_DEFAULTS = {
    "model.lr": 0.05,
    "model.latent_dim": 7,
    "model.activation": "tanh",
    "model.generator.hidden": [4],  # it followed model.hidden
    "model.encoder.activation": "${model.activation}",  # it followed nothing
    "model.encoder.dropout": 0.5,  # it did not exist
    "model.noise_dim": 2,  # it was null
    "scheduler": {"name": "constant", "_target_": "torch.optim.lr_scheduler.ConstantLR"},
}


@pytest.fixture
def release(monkeypatch):
    """Changes WAE's recipe, as a later release might."""

    def change(defaults=NEW_DEFAULTS):
        path = "recipe/wae_points_small"
        recipe = OmegaConf.create(generated_configs()[path]())
        for key, value in defaults.items():
            OmegaConf.update(recipe, key, value, force_add=True)
        monkeypatch.setitem(generated_configs(), path, lambda: OmegaConf.to_container(recipe))

    return change


@pytest.fixture
def stopped(cli, monkeypatch):
    """Runs a command up to the first checkpoint from step 4 on."""

    def save_and_stop(job, snapshot):
        save(job, snapshot)
        if snapshot["step"] >= 4:
            raise SystemExit(130)

    def run(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr(Job, "save", save_and_stop)
            cli("train", *arguments, "checkpoint_seconds=0", expect=130)

    save = Job.save
    return run


def config(run):
    return result(run)["config"]


def changes(first, second):
    return {line.partition(":")[0] for line in differences(config(first), config(second))}


def test_a_run_continues_after_its_defaults_have_changed(cli, stopped, release):
    cli("train", *WAE, "out=whole")
    stopped(*WAE, "out=typed")
    shutil.copytree("typed", "alone")
    release()
    assert "Resuming at step 4" in cli("train", *WAE, "out=typed").err
    assert "Resuming at step 4" in cli("train", "out=alone").err
    cli("train", "repeat=whole", "out=again")
    for name in ("typed", "alone", "again"):
        assert_same_run(Path("whole"), Path(name))
    assert result("again")["id"] != result("whole")["id"]
    cli("train", *WAE, "init_from=whole", "model.lr=0.001", "out=tuned")
    assert changes("whole", "tuned") == {"model.lr"}


def test_a_typed_key_is_never_taken_for_a_default(cli, release):
    cli("train", *WAE, "model.lambda2=3", "out=run")
    release({"model.lr": 0.05})
    assert "model.lambda2: 3.0 → 10.0" in cli("train", *WAE, "out=run", expect=2).err
    refused = cli("train", *WAE, "model.lambda2=3", "model.lr=0.05", "out=run", expect=2)
    assert "model.lr: 0.003 → 0.05" in refused.err
    cli("train", "repeat=run", "seed=1", "out=other")
    assert changes("run", "other") == {"seed"}
    cli("train", *WAE, "out=new")
    assert config("new")["model"]["lr"] == 0.05


@pytest.mark.parametrize(
    "launcher",
    ["hydra.launcher.workers=1", pytest.param("hydra/launcher=basic", marks=pytest.mark.slow)],
)
def test_new_jobs_match_the_stored_ones_and_follow_what_is_typed(cli, release, launcher):
    cli("train", "-m", launcher, *WAE, "out=grid")
    release()
    more = ["model.activation=silu,tanh", "out=grid"]
    assert "2 jobs in grid; 1 finished" in cli("train", "-m", launcher, *WAE, *more).err
    followed = {"model.activation", "model.generator.activation"}
    assert changes("grid/run", "grid/activation-tanh") == followed


@pytest.mark.slow
def test_a_search_goes_on_from_its_folder_alone(cli, stopped, release):
    search = ["hydra/sweeper=optuna", "model.lambda2=interval(1,9)", "hydra.sweeper.n_trials=2"]
    stopped(*IN_PROCESS, *WAE, *search, "optimized_metric=reconstruction_error", "out=search")
    release()
    assert "Best of 2 trials" in cli("train", "out=search").out
    assert changes("search/trial-0", "search/trial-1") == {"model.lambda2"}
    assert config("search/trial-1")["model"]["latent_dim"] == 5


@pytest.mark.slow
def test_a_sweep_and_each_of_its_jobs_go_on_from_their_folders_alone(cli, stopped, release):
    stopped(*IN_PROCESS, *WAE, "seed=0,1,2", "hydra.launcher.max_stack=1", "out=grid")
    cli("train", *IN_PROCESS, *WAE, "seed=3", "out=grid")
    release()
    assert not Path("grid/seed-2/result.json").exists()
    cli("train", "out=grid/seed-2")
    assert config("grid/seed-2")["sweep"] == "grid"
    cli("train", "out=grid")
    runs = sorted(path.parent for path in Path("grid").glob("*/result.json"))
    assert [run.name for run in runs] == ["run", "seed-0", "seed-1", "seed-2"]
    assert {result(run)["status"] for run in runs} == {"finished"}
    assert [changes("grid/run", run) for run in runs[1:]] == [{"seed"}] * 3


def test_an_edited_experiment_file_is_a_difference(cli, stopped, release):
    Path("conf/experiment").mkdir(parents=True)
    file, header = Path("conf/experiment/mine.yaml"), "# @package _global_\n"
    file.write_text(header + "model: {lambda2: 3}\ndefaults: [override /optimizer: sgd]")
    command = ["--config-dir", "conf", "experiment=mine", *WAE, "out=run"]
    stopped(*command)
    release({"model.lr": 0.05})
    for again, edited, difference in [
        (command, "model: {lambda2: 4}\ndefaults: [override /optimizer: sgd]", "3.0 → 4.0"),
        (command, "model: {lambda2: 3}", "optimizer.name: sgd → adam"),
        (command, "defaults: [override /optimizer: sgd]", "3.0 → 10.0"),
    ]:
        file.write_text(header + edited)
        message = cli("train", *again, expect=2).err
        assert difference in message
        assert "model.lr:" not in message
    assert "Resuming at step 4" in cli("train", "out=run").err


def test_repeat_finds_its_file_from_another_folder_and_refuses_a_changed_one(cli, monkeypatch):
    rows = np.random.default_rng(0).normal(size=(200, 3))
    np.savetxt(table := Path("my table.csv").resolve(), rows, delimiter=",")
    keys = [text for text in WAE if not text.startswith("data.")]
    cli("train", *keys, "data=file", "data.path=my table.csv", "out=run")
    run = Path("run").resolve()
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    np.savetxt("my table.csv", -rows, delimiter=",")
    cli("train", f"repeat={run}", "out=again")
    assert_same_run(run, Path("again"))
    assert "finished already" in cli("train", f"out={run}").err
    np.savetxt(table, 2 * rows, delimiter=",")
    assert "has changed since" in cli("train", f"repeat={run}", "out=refused", expect=2).err
    assert not Path("refused").exists()
    cli("train", f"repeat={run}", "data.path=my table.csv", "out=named")
    assert changes(run, "named") == {"source.data_path"}


@pytest.mark.slow
def test_own_code_needs_trust_and_its_samples_must_not_change(cli, monkeypatch):
    monkeypatch.setattr("sys.path", [*sys.path])
    np.save(rows := Path("rows.npy").resolve(), np.random.default_rng(0).normal(size=(200, 3)))
    Path("stored_source.py").write_text(
        f"import numpy\ndef rows(): return numpy.load({str(rows)!r})"
    )
    keys = [text for text in WAE if not text.startswith("data.")]
    cli("train", *keys, "data=own", "data._target_=stored_source.rows", "out=run")
    home = Path.cwd()
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert "--trust-code" in cli("train", "repeat=../run", expect=2).err
    cli("train", "repeat=../run", "--trust-code", "out=again")
    assert str(home) in config("again")["source_folders"]
    np.save(rows, 2 * np.load(rows))
    assert "The data is not what" in cli("train", "repeat=../run", "--trust-code", expect=2).err


@pytest.mark.parametrize("name", ["", "runs_${seed}", "nowhere"])
def test_repeat_never_falls_back_on_the_defaults(cli, name):
    cli("train", f"repeat={name}", "out=run", expect=2)
    assert not Path("run").exists()


def test_a_stored_config_cannot_choose_the_code_that_runs(cli, stopped):
    stopped(*WAE, "out=run")
    record = result("run")
    record["config"]["model"]["encoder"]["_target_"] = "someone_elses.Net"
    Path("run/result.json").write_text(json.dumps(record))
    for command in ([*WAE, "out=run"], ["out=run"]):
        assert "someone_elses.Net → rankwise.nets.mlp" in cli("train", *command, expect=2).err


@pytest.mark.slow
@pytest.mark.parametrize(("version", "sweep"), [("format_1", "sweep"), ("format_2", "search")])
def test_a_released_folder_needs_no_command(cli, version, sweep):
    shutil.unpack_archive(ROOT / "tests/released" / version / "runs.zip", ".")
    assert "Resuming at step 6" in cli("train", "out=interrupted").err
    assert "finished already" in cli("train", f"out={sweep}").err
    cli("train", "repeat=uninterrupted", "out=again")
    assert not changes("interrupted", "again")
