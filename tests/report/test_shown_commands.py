"""The page's and the terminal's commands, run from another folder after their files were edited."""

import html
import json
import os
import re
import shlex
import shutil
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from pages import own_text, page_data
from rankwise.errors import Interrupted, RunFailed
from rankwise.record.folder import RunFolder
from rankwise.record.identity import differences
from rankwise.record.trust import needs_trust
from rankwise.runs.job import Job
from support import ROOT, TINY_CLASSIFIER, assert_same_run, call, overrides, result, without

EXPERIMENT = """# @package _global_
defaults:
  - override /data: mine
  - override /model: nn_5_10_2
  - override /attack: fgsm
  - override /optimizer: sgd
  - override /logger: none
model: {lr: 0.02, hidden: [6]}
attack: {epsilon: 0.1}
trainer: {accelerator: cpu, compile: false}
steps: 8
log_every: 4
batch_size: 16
checkpoint_seconds: 0
figures: false
"""
SINGLE = "evaluation: {rademacher_draws: 0}\nout: run\n"
GRID = """hydra:
  mode: MULTIRUN
  launcher: {workers: 1, max_stack: 1}
  sweeper: {params: {seed: "0,1,2"}}
"""
FROM_FILE = ["train", "--config-dir", "conf", "experiment=mine"]


@pytest.fixture
def study(cli, tmp_path, monkeypatch):
    """The working folder, with an awkward name, a table and its config files."""
    home = tmp_path / 'Ann\'s "study", $1 é'
    for group in ("data", "experiment"):
        (home / "conf" / group).mkdir(parents=True)
    monkeypatch.chdir(home)
    write_table("my ${rows}.csv", seed=0)
    data = "defaults: [file, _self_]\npath: my \\${rows}.csv\nlabel: kind\n"
    Path("conf/data/mine.yaml").write_text(data)
    Path("conf/experiment/mine.yaml").write_text(EXPERIMENT + SINGLE)
    return home


def write_table(name, seed):
    x = np.random.default_rng(seed).normal(size=(150, 2))
    rows = np.column_stack([x, x.sum(1) > 0])
    np.savetxt(name, rows, fmt="%.4g", delimiter=",", header="a,b,kind", comments="")


def edit_and_leave(study):
    """Change the config files, and go to a folder that has another table of the same name."""
    (study / "conf/experiment/mine.yaml").write_text("# @package _global_\nsteps: 3\n")
    (study / "conf/data/mine.yaml").unlink()
    (study.parent / "elsewhere").mkdir()
    os.chdir(study.parent / "elsewhere")
    write_table("my ${rows}.csv", seed=1)


def stopping(error):
    """Within this context, a run ends with `error` after its first checkpoint from step 4 on."""

    def save_and_stop(job, snapshot):
        save(job, snapshot)
        if snapshot["step"] >= 4:
            raise error

    save = Job.save
    return mock.patch.object(Job, "save", save_and_stop)


def shown(cli, folder):
    """The page's commands, by run and by the words above each."""
    cli("report", folder)
    runs = page_data(Path(folder))["runs"]
    return {run["name"]: {c["title"]: c["text"] for c in run["commands"]} for run in runs}


def follow(cli, command, expect=0):
    """Run a command as it is shown. The outcome's `run` is the run that it names at its end."""
    words = shlex.split(command)
    if words[0] == "cd":
        os.chdir(words[1])
        words = words[3:]
    assert words[0] == "rankwise"
    outcome = cli(*words[1:], expect=expect)
    outcome.run = Path("".join(re.findall("(?m)^Run: (.+)", outcome.out))).absolute()
    return outcome


def rewrite(run, change):
    change(record := result(run))
    (Path(run) / "result.json").write_text(json.dumps(record))


def test_a_runs_commands_resume_and_repeat_it_in_every_state(cli, study):
    cli(*FROM_FILE)
    with stopping(Interrupted(2)):
        (printed,) = re.findall("To resume: (.+)", cli(*FROM_FILE, "out=${seed}", expect=130).err)
    with stopping(RunFailed("It broke.")):
        cli(*FROM_FILE, "out=failed", expect=1)
    for name in ("stopped ${seed}", "killed"):
        shutil.copytree("0", name)
    rewrite("killed", lambda record: record.update(status="running"))
    edit_and_leave(study)

    commands = shown(cli, study) | {"0": {"To resume it": printed}}
    assert list(commands["run"]) == ["To repeat it"]
    for name, title in {
        "0": "To resume it",
        "stopped ${seed}": "To resume it",
        "killed": "To resume it",
        "failed": "To try it again",
    }.items():
        outcome = follow(cli, commands[name][title])
        assert "Resuming at step 4" in outcome.err
        assert "mine.yaml has been edited since" in outcome.err
        assert outcome.run == study / name
        assert_same_run(study / "run", outcome.run)
    shutil.rmtree(study / "conf")
    for name in ("run", "failed"):
        again = follow(cli, commands[name]["To repeat it"]).run
        assert again.parent == Path.cwd() / "runs"
        assert_same_run(study / "run", again)

    write_table(study / "my ${rows}.csv", seed=2)
    for command in (printed, commands["run"]["To repeat it"]):
        refusal = follow(cli, command, expect=2).err
        assert f"{study}/my ${{rows}}.csv is missing, or has changed since" in refusal


def test_a_sweep_and_its_jobs_go_on_as_they_were_planned(cli, study):
    Path("conf/experiment/mine.yaml").write_text(EXPERIMENT + GRID)
    with stopping(Interrupted(15)):
        (printed,) = re.findall("To resume: (.+)", cli(*FROM_FILE, "out=grid", expect=143).err)
    edit_and_leave(study)
    commands = shown(cli, study / "grid")
    assert (
        html.unescape(*re.findall("To finish: <code>(.+)</code>", own_text(study / "grid")))
        == printed
    )
    assert list(commands["seed-2"]) == ["To train it"]
    assert follow(cli, commands["seed-2"]["To train it"]).run == study / "grid/seed-2"
    assert "3 jobs in" in (finishing := follow(cli, printed)).err
    assert "1 finished already" in finishing.err
    jobs = [result(path.parent) for path in sorted(study.glob("grid/*/result.json"))]
    assert [(job["status"], job["step"]) for job in jobs] == [("finished", 8)] * 3
    again = follow(cli, commands["seed-0"]["To repeat it"]).run
    assert_same_run(study / "grid/seed-0", again)
    follow(cli, page_data(study / "grid")["runs"][0]["withheld"].partition("see them, run ")[2])
    assert not page_data(study / "grid")["runs"][0]["withheld"]
    write_table(study / "my ${rows}.csv", seed=2)
    assert "has changed since" in follow(cli, printed, expect=2).err


@pytest.mark.parametrize(
    "extra",
    [
        [],
        *(
            pytest.param([f"model.{key}=true"], marks=pytest.mark.slow)
            for key in ("quantize", "pick")
        ),
    ],
)
def test_a_repeated_job_has_the_bracket_and_bounds_of_its_sweep(cli, extra):
    keys = without("evaluation.rademacher_draws", base=TINY_CLASSIFIER)
    keys += ["attack=fgsm", "attack.epsilon=0.2", "trainer.compile=false", *extra]
    launcher = ["hydra.launcher.workers=1", "hydra.launcher.max_stack=1"]
    cli("train", "-m", *keys, *launcher, "seed=0,1", "out=grid")
    again = follow(cli, shown(cli, "grid")["seed-1"]["To repeat it"]).run
    assert "risk_upper_train" in result(again)["metrics"] or not extra
    assert "risk_upper" in result(again)["metrics"]
    assert_same_run(Path("grid/seed-1"), again)


@pytest.mark.slow
def test_a_search_goes_on_and_its_repeated_trial_gains_no_bracket(cli, study):
    search = GRID.replace('{seed: "0,1,2"}', '{model.lr: "interval(0.01,0.1)"}, n_trials: 2')
    defaults = EXPERIMENT.replace("defaults:", "defaults:\n  - override /hydra/sweeper: optuna")
    Path("conf/experiment/mine.yaml").write_text(defaults + search)
    command = [*FROM_FILE, "optimized_metric=test_error", "out=search"]
    with stopping(Interrupted(2)):
        (printed,) = re.findall("To resume: (.+)", cli(*command, expect=130).err)
    edit_and_leave(study)
    assert "Best of 2 trials" in follow(cli, printed).out
    trial = study / "search/trial-1"
    # As in a trial that had finished before the search was told its metric.
    rewrite(trial, lambda record: record["config"]["command"].remove("optimized_metric=test_error"))
    again = follow(cli, shown(cli, study / "search")["trial-1"]["To repeat it"]).run
    assert "no_bracket" in result(again)["metrics"]
    assert_same_run(trial, again)
    cli("train", "-m", f"repeat={trial}", "seed=1,2", "out=seeds")
    assert differences(result(trial)["config"], result("seeds/seed-2")["config"]) == ["seed: 0 → 2"]


@pytest.mark.slow
@pytest.mark.parametrize("lacking", [["config_files", "file_keys"], ["config_files", "command"]])
def test_a_run_without_copies_of_its_files_goes_by_its_stored_settings(cli, study, lacking):
    cli(*FROM_FILE)
    with stopping(SystemExit(130)):
        cli(*FROM_FILE, "out=stopped", expect=130)
    for name in ("run", "stopped"):
        rewrite(name, lambda record: [record["config"].pop(key) for key in lacking])
    edit_and_leave(study)
    commands = shown(cli, study)
    assert_same_run(study / "run", follow(cli, commands["run"]["To repeat it"]).run)
    wider = follow(cli, commands["run"]["To repeat it"] + " model.hidden=[7] attack=none").run
    config = result(wider)["config"]
    assert (config["model"]["net"]["hidden"], config["attack"]["name"]) == ([7], "none")
    assert_same_run(study / "run", follow(cli, commands["stopped"]["To resume it"]).run)


@pytest.mark.slow
@pytest.mark.parametrize("version", ["format_1", "format_2"])
def test_the_commands_of_released_runs(cli, study, version):
    shutil.unpack_archive(ROOT / "tests/released" / version / "runs.zip", ".")
    edit_and_leave(study)
    for name, commands in shown(cli, study).items():
        for title, command in commands.items():
            run = follow(cli, command).run
            assert (run == study / name) == title.startswith("To resume")
            assert result(run)["status"] == "finished"
            with_stored = cli("train", f"out={run}", "--trust-code")
            assert "finished already" in with_stored.err
            assert not differences(*(stored_config(each) for each in (study / name, run)))


def stored_config(run):
    return RunFolder(run).read_result().config


@pytest.mark.slow
def test_a_users_network_is_repeated_by_a_real_shell_unless_it_was_edited(cli, study, monkeypatch):
    monkeypatch.setattr("sys.path", [*sys.path])
    Path("width.txt").write_text("5")
    Path("conf/shown_net.py").write_text(
        "from rankwise.nets import mlp\n"
        "def net(in_shape, out_shape, **_):\n"
        "    return mlp(in_shape, out_shape, hidden=[int(open('width.txt').read())])\n"
    )
    cli(*FROM_FILE, "model.net._target_=shown_net.net")
    edit_and_leave(study)
    command = shown(cli, study / "run")["run"]["To repeat it, if you trust its code"]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    call("sh", "-c", command, env=os.environ | {"PATH": path})
    assert_same_run(study / "run", *study.glob("runs/*"))
    with (study / "conf/shown_net.py").open("a") as module:
        module.write("# edited\n")
    assert "The module shown_net is missing, or has changed" in follow(cli, command, expect=2).err


@pytest.mark.slow
def test_a_repeat_refuses_a_parent_that_has_trained_on(cli):
    cli("train", *TINY_CLASSIFIER, "out=parent")
    cli("train", *TINY_CLASSIFIER, "init_from=parent", "out=tuned")
    cli("train", *overrides("epochs=5", base=TINY_CLASSIFIER), "out=parent")
    assert "parent has other weights" in cli("train", "repeat=tuned", expect=2).err


@pytest.mark.parametrize(
    ("name", "text", "refused"),
    [
        ("experiment/a.yaml", EXPERIMENT + GRID, False),
        ("experiment/a.yaml", "model: {net: {_target_: rankwise.nets.mlp}}", False),
        ("experiment/a.yaml", "model: {net: {_target_: theirs.Net}}", True),
        ("experiment/a.yaml", 'model: {net: {"\\x5ftarget_": theirs.Net}}', True),
        ("experiment/a.yaml", "loss: {parts: [{_target_: theirs.Net}]}", True),
        ("experiment/a.yaml", "sweep: ${oc.env:NAME}", True),
        ("experiment/a.yaml", "hydra: {launcher: {setup: [echo a]}}", True),
        ("experiment/a.yaml", "defaults: [/b@hydra.launcher: c]", True),
        ("experiment/a.yaml", "# @package hydra.launcher\nsetup: [echo a]", True),
        ("hydra/launcher/a.yaml", "setup: [echo a]", True),
        ("experiment/a.yaml", "[not a mapping", True),
    ],
)
def test_a_stored_config_file_needs_trust_if_it_can_run_code(name, text, refused):
    command = ["rankwise", "train", "--config-dir=/conf", "experiment=a"]
    assert needs_trust({"command": command, "config_files": {name: text}}) == refused
