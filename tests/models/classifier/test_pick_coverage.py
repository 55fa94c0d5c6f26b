"""How often the bound of `model.pick` holds on the spirals, whose true error can be measured.

`pytest -m slow -s tests/models/classifier/test_pick_coverage.py` prints the figures.
"""

import os
import shutil
from dataclasses import replace

import numpy as np
import pytest

import rankwise
from rankwise.bounds import certified_error
from rankwise.config.application import compose_settings
from rankwise.data import two_spirals
from rankwise.runs.train import train

RUNS, FRESH = 100, 4000
FIRST_SEED = int(os.environ.get("RANKWISE_FIRST_SEED", "0"))
KEYS = [
    *("model=nn_5_10_2", "model.hidden=[32]", "model.spectral_norm=false", "model.lr=0.05"),
    *("model.pick=true", "epochs=6", "trainer.limit_train_batches=30", "out=run", "logger=none"),
    *("figures=false", "evaluation.rademacher_draws=0", "evaluation.fresh_samples=0"),
    *("trainer.accelerator=cpu", "trainer.enable_progress_bar=false"),
]
SPIRALS = ["data=two_spirals", "data.n_train=200", "data.n_test=8", "data.angle=240"]


def runs(keys, count):
    settings = compose_settings([*KEYS, *keys])
    for seed in range(FIRST_SEED, FIRST_SEED + count):
        train(replace(settings, seed=seed))
        yield seed, rankwise.load("run", trust_code=True)
        shutil.rmtree("run")


@pytest.mark.slow
@pytest.mark.parametrize("epsilon", [0, 0.5])
def test_the_bound_holds_the_true_error_in_95_runs_of_100(monkeypatch, tmp_path, epsilon):
    monkeypatch.chdir(tmp_path)
    found = []
    for seed, run in runs(
        SPIRALS + ["attack=fgsm", f"attack.epsilon={epsilon}"] * (epsilon > 0), RUNS
    ):
        fresh = two_spirals(seed, 4, 4, 4, 240, 3, 0.3).fresh(FRESH, 0)
        error = certified_error(run.network, fresh.x, fresh.y, epsilon)  # it is never too low
        found.append((error, run.metrics["risk_upper_train"]))
    error, bound = np.transpose(found)
    held = (error <= bound).sum()
    print(
        f"\nε = {epsilon}: held in {held} of {RUNS}; medians: true error {np.median(error):.1%}, "
        f"bound {np.median(bound):.1%}"
    )
    assert held >= 0.95 * RUNS
    assert np.median(bound) < 0.6  # a bound of 100% would hold too


@pytest.mark.slow
def test_random_labels_prove_no_less_than_a_half(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    keys = ["data=own", "data._target_=pick_parts.random_labels"]
    bounds = [run.metrics["risk_upper_train"] for _, run in runs(keys, 10)]
    print(f"\nRandom labels: {min(bounds):.1%} to {max(bounds):.1%}")
    assert min(bounds) >= 0.5
