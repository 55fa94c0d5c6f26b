"""A file's name is taken as typed, and `${...}` in `out=` names one folder for every command."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given
from hypothesis import strategies as st
from omegaconf import OmegaConf

import rankwise
import rankwise.nets
from rankwise.config.paths import with_paths_quoted
from rankwise.config.quoting import quoted
from support import TINY_CLASSIFIER, overrides, result, without

ODD = '\'a\\${oc.env:HOME}, ${b} é=[1]*(2)%s "c"'
FILE = without(
    "data", "data.n_train", "data.n_test", "evaluation.fresh_samples", base=TINY_CLASSIFIER
)
FILE += ["data=file", "epochs=1"]


def values(argument):
    """What each value of an override becomes in a config."""
    override = OverridesParser.create().parse_override(argument)
    texts = override.sweep_iterator() if override.is_sweep_override() else [override.value()]
    configs = (OmegaConf.create({"seed": 7, "name": getattr(t, "text", t)}) for t in texts)
    return [config.name for config in configs]


def write_table(name):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 3)), columns=list("abc"))
    frame.assign(label=frame.a > 0).to_csv(name, index=False)


@given(st.lists(st.sampled_from([*"\\'\"${},= \n[]()*é:~", "${", "${seed}", "null"])).map("".join))
def test_quoted_text_comes_back_unchanged(text):
    assert values(f"out={quoted(text)}") == [text]


@pytest.mark.parametrize("multirun", [False, True])
@pytest.mark.parametrize(
    "name", [ODD, "a,b", "'a'", "${seed}", "a${b", " a ", "a\nb", "1e3", "a\\"]
)
def test_the_name_of_a_file_that_exists_is_never_syntax(tmp_path, monkeypatch, name, multirun):
    monkeypatch.chdir(tmp_path)
    Path("root ${x}").mkdir()
    Path("root ${x}", name).touch()
    for key in ("data.path", "++data.test_path", "model.weights"):
        root, path = with_paths_quoted(["data.root=root ${x}", f"{key}={name}"], multirun)
        assert (values(root), values(path)) == (["root ${x}"], [name])
        assert with_paths_quoted([root, path], multirun) == [root, path]


@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        ("out=my runs (é),${seed}", ["my runs (é),7"]),
        ("out='a b'", ["a b"]),
        ("out=\\${seed}", ["${seed}"]),
        ("out=a${b", ["a${b"]),
        ("out='tis, here", ["'tis, here"]),
        ("data.path=a b.csv,'c,d.csv',${oc.env:UNSET_HERE,e}.csv", ["a b.csv", "c,d.csv", "e.csv"]),
    ],
)
def test_any_other_name_may_use_hydras_syntax(argument, expected):
    assert values(*with_paths_quoted([argument], multirun=True)) == expected


def test_a_run_on_an_odd_name_trains_opens_and_repeats(cli):
    write_table(name := f"{ODD}.csv")
    Path(ODD).mkdir()
    cli("train", *overrides(f"data.path={name}", f"out={ODD}", base=FILE))
    config = result(ODD)["config"]
    assert (config["data"]["path"], config["out"]) == (name, ODD)
    assert rankwise.load(ODD).metrics == result(ODD)["metrics"]
    cli("evaluate", ODD)
    cli("evaluate", ODD, f"data.path={name}")
    cli(*config["command"][1:], f"init_from={ODD}", "out=model=again")
    cli("evaluate", "model=again")


def test_a_name_may_start_with_a_tilde_or_not_be_utf_8(cli):
    write_table(name := os.fsdecode(b"~caf\xe9.csv"))
    Path("${conf}").mkdir()
    cli("train", "--config-dir", "${conf}", *overrides(f"data.path={name}", "out=~r", base=FILE))
    assert result("~r")["config"]["data"]["path"] == str(Path.cwd() / name)
    assert "Give its full path" in cli("report", "~r", expect=2).err
    cli("report", Path("~r").resolve())


@pytest.mark.parametrize("launcher", ["hydra.launcher.workers=1", "hydra/launcher=basic"])
def test_a_sweep_takes_odd_names(cli, launcher):
    write_table(name := f"{ODD}.csv")
    Path(ODD).mkdir()
    keys = overrides(f"data.path={name}", f"out={ODD}", "data=file,file", launcher, base=FILE)
    cli("train", "-m", *keys)
    config = result(Path(ODD, "run"))["config"]
    assert (config["data"]["path"], config["sweep"]) == (name, ODD)
    assert {path.name for path in Path().iterdir()} == {name, ODD}


def test_dimension_reads_its_path_as_typed_and_reports_where_it_ran(cli):
    write_table(name := "a${oc.env:HOME}.csv")
    outcome = cli("dimension", name, "model.generate=false", "seed=3", "out=runs_${seed}")
    assert outcome.out.endswith("Report: runs_3/report.html\n")
    assert result("runs_3")["config"]["data"]["path"] == name


def test_evaluating_a_network_reports_where_it_ran(cli):
    torch.save(rankwise.nets.mlp((3,), (2,), hidden=[]).state_dict(), "it's ${w}.pt")
    write_table("test, ${x}.csv")
    keys = ["model.net._target_=rankwise.nets.mlp", "model.net.hidden=[]", "attack=none", "seed=2"]
    cli("evaluate", *keys, "model.weights=it's ${w}.pt", "data.path=test, ${x}.csv", "out=r${seed}")
    assert Path("r2/report.html").is_file()


def test_a_working_folder_that_hydra_cannot_take_is_named(cli, monkeypatch):
    Path("a${b").mkdir()
    monkeypatch.chdir("a${b")
    assert "Start in another folder" in cli("train", expect=2).err


def test_an_experiment_is_judged_where_it_ran(cli):
    keys = overrides("seed=1", "data=s_curve", "model.lambda3=0.1", "hydra.launcher.workers=1")
    cli("reproduce", "toy_dimensions", *keys, "out=runs_${seed}")
    assert Path("runs_1/reproduction.json").is_file()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-m seed=0,1 out=runs_${seed}", "out= cannot be swept, or depend on a swept key"),
        ("out=runs_${sed}", "cannot be filled in: Interpolation key 'sed' not found"),
        ("-m seed=0,1 out=runs_${sed}", "cannot be filled in"),
        ("data=file data.path=${oc.env:UNSET_HERE}/a.csv", "'UNSET_HERE' not found"),
    ],
)
def test_a_name_that_cannot_be_filled_in_is_refused(cli, arguments, message):
    assert message in cli("train", *arguments.split(), expect=2).err
    assert not list(Path().iterdir())


@pytest.mark.parametrize("name", ["a${seed}.csv", "a${oc.env:HOME}.csv"])
def test_a_missing_file_is_named_as_it_was_typed(cli, name):
    for command in (
        ["train", "data=file", f"data.path={name}"],
        ["train", "-m", "data=file", f"data.path={name}", "seed=0,1"],
        ["train", "data=file", "data.path=" + name.replace("$", "\\$")],
        ["dimension", name, "data.root=."],
        ["evaluate", "data=mnist", "model.net._target_=torch.nn.Identity", f"model.weights={name}"],
    ):
        assert name in cli(*command, "logger=none", expect=2).err.partition("Error")[2]
