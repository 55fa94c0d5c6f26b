"""A size past a stated limit is refused at once, and leaves nothing behind."""

from pathlib import Path

import pytest
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given
from hypothesis import strategies as st

from rankwise import processes
from rankwise.config.grid import count_values, expand_grid
from rankwise.config.schema import known_keys
from rankwise.config.space import SearchSpace
from rankwise.settings.limits import LIMITS

SEARCH = "train -m hydra/sweeper=optuna optimized_metric=x model.lr=interval(0.1,1)"
SPIRALS = "train data=two_spirals model=nn_5_10_2 attack=pgd"


def parsed(*texts):
    return OverridesParser.create().parse_overrides(list(texts))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train -m seed=range(100000000)", "100,000,000 jobs, from 100,000,000 (seed), and the"),
        ("train -m seed=shuffle(range(1e30))", "the limit is 10,000"),
        ("train -m seed=range(1000) model.lr=range(1,1001)", "1,000 (seed) × 1,000 (model.lr)"),
        ("train -m model.lr=range(0.1,1,1e-300)", "the limit is 10,000"),
        ("train -m +hydra.sweeper.params.seed='range(99999)'", "99,999 jobs"),
        ("train -m hydra/sweeper=basic seed=range(100000000)", "the limit is 10,000"),
        ("train -m model.lr=range(0.1,inf)", "has no end"),
        ("train -m seed=range(0,5,0)", "has no end"),
        ("train -m seed=range(5,0)", "has no values"),
        ("train -m model.lr=interval(0,1)", "hydra/sweeper=optuna"),
        ("reproduce table_4_1 seed=range(100000000)", "the limit is 10,000"),
        ("evaluate run evaluation.seed=range(100000000)", "the limit is 10,000"),
        (f"{SEARCH} hydra.sweeper.n_trials=1000000000", "1,000,000,000 (hydra.sweeper.n_trials)"),
        (f"{SEARCH} seed=range(1000)", "20,000 jobs"),
        (f"{SEARCH} steps=shuffle(range(1,100000000))", "the limit is 10,000"),
        ("train threads=100000", "threads=100000 is not allowed: the limit is 1,024."),
        ("train trainer.devices=1000000000", "the limit is 1,024"),
        ("train -m seed=0,1 hydra.launcher.workers=5000", "the limit is 1,024"),
        ("train data.n_train=1e9", "the limit is 100,000,000"),
        ("train steps=1e24", "the limit is 1,000,000,000,000"),
        (f"{SPIRALS} attack.steps=1e9", "the limit is 100,000"),
        (f"{SPIRALS} evaluation.fresh_samples=1e9", "the limit is 100,000,000"),
    ],
)
def test_a_huge_size_is_refused(cli, command, message):
    refusal = cli(*command.split(), expect=2).err
    assert message in refusal
    assert len(refusal.splitlines()) == 1
    assert not list(Path().iterdir())


def test_every_limit_is_of_a_setting():
    assert LIMITS.keys() - known_keys().keys() == {"hydra.launcher.workers"}


NUMBERS = st.integers(-30, 30) | st.integers(-30, 30).map(lambda n: n / 10)


@given(NUMBERS, NUMBERS, NUMBERS.filter(bool))
def test_a_grid_is_the_one_that_hydra_lists(start, stop, step):
    if (stop - start) * step <= 0:
        start, stop = stop, start + (start == stop) * step
    typed = parsed("c=0", f"+a=range({start},{stop},{step})", "b='x y',[1,2]", "~d", "c=1")
    (expected,) = BasicSweeper.split_arguments(typed, max_batch_size=None)
    assert expand_grid(typed) == expected
    assert 2 * count_values(typed[1]) == len(expected)


def test_a_search_draws_from_a_range_too_long_to_list():
    space = SearchSpace(
        parsed("steps=range(1000000000000,0,-5)", "model.lr=range(0,1,0.0000152587890625)")
    )
    assert list(space.extremes()) == [
        {"steps": 5, "model.lr": 0},
        {"steps": 10**12, "model.lr": 1 - 2**-16},
    ]


@pytest.mark.parametrize("model", ["model=lwgan", "model=nn_5_10_2"])
def test_a_network_too_large_for_the_memory_is_refused_as_it_is_built(cli, monkeypatch, model):
    monkeypatch.setattr(processes, "memory_limit", lambda: 50_000_000)
    keys = ["data=two_spirals", model, "model.hidden=[2000,2000]", "out=run"]
    assert "weights needs at least" in cli("train", *keys, expect=2).err
    assert not Path("run").exists()
