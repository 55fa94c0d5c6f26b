"""W&B's own sweeps: the arguments that its agent writes, and what its server is told."""

import json
import os
import re
import sys
from pathlib import Path

import pytest
import wandb
import yaml
from wandb.sdk.launch.sweeps.utils import create_sweep_command_args

from rankwise.cli.agent_arguments import as_overrides
from rankwise.config.application import compose_settings
from rankwise.config.command import Command
from rankwise.config.stored_commands import expand_command
from rankwise.models.generative.lwgan.model import Lwgan
from rankwise.runs.tracking import Tracker
from support import ROOT, TINY_CLASSIFIER, call, interrupting, overrides, result, without
from wandb_server import SweepServer, logged_in

PARAMETERS = {
    "data": "two_spirals",
    "model": "nn_5_10_2",
    "attack": "pgd",
    "scheduler": None,
    "callbacks": ["early_stopping", "best"],
    "model.lr": 1e-05,
    "model.spectral_norm": True,
    "model.hidden": [8, 4],
    "model.rank": [None, 2, None],
    "attack.epsilon": "8/255",
    "attack.step_size": None,
    "figures": False,
    "epochs": 20.0,
    "logger.tags": ["a b", "it's, 1"],
    "evaluation": {"fresh_samples": 100, "split": "validation"},
}
TYPED = (
    "data=two_spirals model=nn_5_10_2 attack=pgd callbacks=[early_stopping,best] model.lr=0.00001 "
    "model.spectral_norm=true model.hidden=[8,4] model.rank=[null,2,null] attack.epsilon=8/255 "
    "figures=false epochs=20 evaluation.fresh_samples=100 evaluation.split=validation"
)


def settings_of(arguments):
    (command,) = expand_command(Command([*arguments, "out=run"]))
    settings = compose_settings(command.overrides)
    settings.command = None
    return settings


@pytest.mark.parametrize(
    "form",
    ["args", "args_no_hyphens", "args_no_equals", "args_append_hydra", "args_override_hydra"],
)
def test_each_kind_of_parameter_is_read_as_the_agent_writes_it(form):
    given = {"args": {key: {"value": value} for key, value in PARAMETERS.items()}}
    written = create_sweep_command_args(given)[form]
    typed = [*TYPED.split(), """logger.tags=["a b","it's, 1"]"""]
    assert settings_of(as_overrides(written, from_agent=True)) == settings_of(typed)


def test_without_an_agent_only_keys_with_hyphens_are_rewritten():
    kept = ["--cfg=job", "--config-dir=conf", "--bogus", "data.label=None", "-m", "a.csv"]
    assert as_overrides([*kept, "--model.lr=0.01"], False) == [*kept, "model.lr=0.01"]


@pytest.fixture
def agent(cli, serve, monkeypatch):
    """Runs a command in this process as an agent's run, and returns what the server knows of it."""
    server = SweepServer()
    variables = logged_in(serve(server.handler))
    variables |= {"WANDB_SWEEP_ID": "grid", "WANDB_PROJECT": "study", "WANDB_ENTITY": "team"}
    monkeypatch.setattr(Tracker, "unreachable", False)
    monkeypatch.setattr(Tracker, "opened_ids", set())

    def run(name, *arguments, expect=0):
        wandb.teardown()  # it reads the environment once
        with monkeypatch.context() as patch:
            for key, value in (variables | {"WANDB_RUN_ID": name}).items():
                patch.setenv(key, value)
            try:
                run.err = cli(*arguments, expect=expect).err
            finally:
                wandb.teardown()
        return server.runs[name]

    return run


def test_an_agents_run_reports_how_it_ended_and_continues_in_its_folder(agent, cli):
    command = ["train", *overrides(base=without("logger")), "--model.lr=0.01"]
    with interrupting(Lwgan):
        assert agent("r0", *command, expect=130)["exit"] == 130
    told, stored = agent("r0", *command), result("runs/grid/r0")
    assert "Resuming at step" in agent.err
    assert (told["exit"], told["sweep"], told["project"]) == (0, "grid", "study")
    assert (stored["id"], stored["config"]["sweep"]) == ("r0", "grid")
    error = stored["metrics"]["validation"]["relative_error"]
    assert told["summary"]["validation.relative_error"] == error
    again = agent("r1", *command, "out=runs/grid/r0")
    assert (again["exit"], again["summary"]["validation.relative_error"]) == (0, error)
    assert agent("r2", "train", "--model.lr=-1", expect=2)["exit"] == 2
    assert agent("r3", "train", "-m", "seed=0,1", expect=2)["exit"] == 2

    cli("train", "repeat=runs/grid/r0", "logger.mode=disabled", "out=again")
    logger = result("again")["config"]["logger"]
    assert (logger["project"], logger["entity"]) == ("study", "team")
    cli("train", "out=runs/grid/r0", "logger=none")


def documented_sweep(key):
    blocks = re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / "docs/sweeps.md").read_text("utf-8"))
    (found,) = [each for each in map(yaml.safe_load, blocks) if key in each.get("parameters", ())]
    return found


def run_agent(server, url, folder, sweep, count):
    """Register a sweep, and have the real `wandb agent` take its first `count` runs."""
    (folder / "sweep.yaml").write_text(yaml.safe_dump(sweep, sort_keys=False))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"cwd": folder, "env": logged_in(url) | {"PATH": path}, "timeout": 600}
    command = [sys.executable, "-m", "wandb"]
    call(*command, "sweep", "--entity=team", "--project=rankwise", "sweep.yaml", **options)
    call(*command, "agent", f"--count={count}", "team/rankwise/grid", **options)
    return server.runs


@pytest.mark.slow
@pytest.mark.parametrize(
    ("key", "quick"),
    [("model.lambda3", overrides()), ("attack.epsilon", TINY_CLASSIFIER[2:])],
    ids=["lambda3", "epsilon"],
)
def test_the_real_agent_runs_the_documented_sweeps(cli, serve, tmp_path, key, quick):
    sweep, server = documented_sweep(key), SweepServer()
    sweep["command"][2:2] = without("logger", base=quick)
    sweep["parameters"][key]["values"].reverse()
    (told,) = run_agent(server, serve(server.handler), tmp_path, sweep, 1).values()
    stored, (group, name) = result("runs/grid/r0"), key.split(".")
    assert (told["name"], told["sweep"], told["project"], told["exit"]) == (
        "r0",
        "grid",
        "rankwise",
        0,
    )
    config = {name: entry["value"] for name, entry in json.loads(told["config"]).items()}
    assert stored["config"][group][name] == config[key] == 1
    assert config["attack.name"] == stored["config"]["attack"]["name"]
    assert str(tmp_path) not in json.dumps(told)
    metric = stored["metrics"]
    for part in sweep["metric"]["name"].split("."):
        metric = metric[part]
    assert told["summary"][sweep["metric"]["name"]] == metric
    cli("summarize", "runs/grid")


@pytest.mark.slow
def test_the_real_agents_failed_refused_and_stopped_runs_report_their_status(serve, tmp_path):
    def is_training(run):
        first = run == "r2" and (tmp_path / "runs/grid/r2/checkpoint.pt").exists() and not stopped
        stopped.extend([run] * first)
        return first

    stopped, server = [], SweepServer(is_training)
    quick = overrides("steps=1000000", "checkpoint_seconds=0", base=without("logger"))
    sweep = {"command": ["rankwise", "train", *quick, "${args}"], "method": "grid"}
    sweep["parameters"] = {"model.lr": {"values": [1e30, -1, 0.001]}}
    runs = run_agent(server, serve(server.handler), tmp_path, sweep, 3)
    assert {name: run["exit"] for name, run in runs.items()} == {"r0": 1, "r1": 2, "r2": 143}
    statuses = [result(tmp_path / "runs/grid" / name)["status"] for name in ("r0", "r2")]
    assert statuses == ["failed", "interrupted"]
