"""How often the default bracket holds the true error, on files as users have them.

`pytest -m slow -s tests/models/classifier/test_coverage.py` prints the figures. Each run draws a
new file, trains on it, and takes the error on 200,000 new rows of its source for the truth.
"""

import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
from sources import SOURCES, error_on_new_data

import rankwise
from rankwise.config.application import compose_settings
from rankwise.runs.train import train

RUNS, ROWS = 100, 4000
FIRST_SEED = int(os.environ.get("RANKWISE_FIRST_SEED", "0"))
KEYS = [
    *("data=file", "data.path=t.csv", "model=nn_5_10_2", "model.hidden=[32]", "model.lr=0.02"),
    *("model.spectral_norm=false", "steps=200", "log_every=200", "evaluation.rademacher_draws=0"),
    *("figures=false", "logger=none", "trainer.accelerator=cpu", "out=run"),
    "trainer.enable_progress_bar=false",
]


@pytest.mark.slow
@pytest.mark.parametrize("source", SOURCES)
def test_the_bracket_holds_the_true_error_in_nine_runs_of_ten(monkeypatch, tmp_path, source):
    monkeypatch.chdir(tmp_path)
    subset = ["data.test_path=test.csv", "data.n_test=400"] * (source == "sorted_by_class")
    settings = compose_settings([*KEYS, *subset])
    found = []
    for seed in range(FIRST_SEED, FIRST_SEED + RUNS):
        rng = np.random.default_rng(seed)
        for name in ["t.csv", "test.csv"] if subset else ["t.csv"]:
            SOURCES[source](rng, ROWS).to_csv(name, index=False)
        train(replace(settings, seed=seed))
        run = rankwise.load("run")
        error = error_on_new_data(source, run, rng)
        found.append((run.metrics["risk_lower"], error, run.metrics["risk_upper"]))
        shutil.rmtree("run")
    low, error, high = np.transpose(found)
    held = ((low <= error) & (error <= high)).sum()
    print(
        f"\n{source}: held in {held} of {RUNS}; medians: true error {np.median(error):.1%}, "
        f"bracket {np.median(low):.1%} to {np.median(high):.1%}"
    )
    assert held >= 0.9 * RUNS
