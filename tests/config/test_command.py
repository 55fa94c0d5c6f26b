"""Training is a Python function, and Hydra's internal interface is the one that it expects."""

import logging
import sys
from functools import partial
from itertools import product
from pathlib import Path

import pytest
import yaml
from hydra.core.config_store import ConfigStore

from rankwise.config.application import compose_settings
from rankwise.config.command import Command
from rankwise.config.schema import DOMAINS, SIZES
from rankwise.config.source import GeneratedConfigs
from rankwise.errors import InputError
from rankwise.sweep.command import run_command
from support import TINY_CLASSIFIER, overrides, result


def test_a_command_runs_from_python_and_returns_its_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["a notebook", "--unknown-flag"])
    keys = overrides("seed=3", "out=runs_${seed}", base=TINY_CLASSIFIER)
    assert run_command(Command(keys)) == [Path("runs_3")]
    assert result("runs_3")["status"] == "finished"
    assert sys.argv == ["a notebook", "--unknown-flag"]
    assert not hasattr(ConfigStore, "__deepcopy__")


def test_defaults_give_way_to_typed_keys_and_take_a_file_name_literally():
    defaults = {"data": "file", "data.path": "a,${b}.csv", "seed": "1", "model": "wae"}
    settings = compose_settings(Command(["seed=2"]).with_defaults(defaults).overrides)
    assert (settings.data.path, settings.seed, settings.model.name) == ("a,${b}.csv", 2, "wae")


def test_an_error_leaves_hydra_ready_and_prints_nothing(capsys):
    for key in ("model=nothing", "batch_size=1"):  # Hydra refuses the first, and we the second
        with pytest.raises(InputError, match=key):
            compose_settings([key])
    assert capsys.readouterr() == ("", "")


def test_each_recipe_is_listed_for_every_domain_and_size():
    source = GeneratedConfigs("rankwise", "generated://")
    expected = {f"wae_{domain}_{size}" for domain, size in product(DOMAINS, SIZES)}
    assert {name for name in source.list("recipe", None) if name.startswith("wae_")} == expected
    assert source.is_group("hydra/sweeper")
    assert not source.is_group("recipe/wae_points_small")


def test_hydras_flags_show_the_config_and_train_nothing(cli, monkeypatch, request):
    root = logging.getLogger()  # --info prints through it, and leaves it at the level DEBUG
    monkeypatch.setattr(root, "handlers", [])
    request.addfinalizer(partial(root.setLevel, root.level))
    shown = cli(
        "train", "model=wae", "--cfg", "job", "model.hidden=[7]", "-p", "model", "--resolve"
    )
    assert yaml.safe_load(shown.out)["encoder"]["hidden"] == [7]
    assert "recipe/wae_points_small" in cli("train", "model=wae", "--info", "defaults").out
    assert "hydra/sweeper: basic, optuna, rankwise" in cli("train", "--hydra-help").out
    assert "go with --cfg" in cli("train", "--resolve", expect=2).err
    assert "is not a folder" in cli("train", "--config-dir", "nowhere", expect=2).err
    assert not list(Path().iterdir())
