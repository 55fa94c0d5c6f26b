"""The finished runs that the docstrings' examples open, as in `rankwise.load("runs/plane")`."""

import re
from functools import cache

import pytest

QUIET = ["figures=false", "logger=none", "trainer.accelerator=cpu"]
BRIEF = ["steps=2", "batch_size=16", "model.hidden=[8]", "model.unroll_steps=0"]
BRIEF += ["model.autoencoder_steps=0", "evaluation.samples=20"]
RUNS = {
    "plane": [*BRIEF, "data.n_train=100", "data.n_validation=40", "data.n_test=40"],
    "rows": [*BRIEF, "model=wae", "model.latent_dim=2", "data=file", "data.path=rows.csv"],
    "spirals": ["data=two_spirals", "model=nn_5_10_2", "epochs=1", "data.n_train=100"],
}
RUNS["rows"] += ["data.label=kind", "data.categorical=auto"]
RUNS["spirals"] += ["evaluation.fresh_samples=0", "evaluation.rademacher_draws=0"]


@pytest.fixture(scope="session")
def example_folder(tmp_path_factory):
    """A folder with a small table, and a function that trains one of `RUNS` there, once."""
    import numpy as np  # not at the top: tests/conftest.py first sets its number of threads
    import pandas as pd

    from rankwise.cli.main import main

    folder, rng = tmp_path_factory.mktemp("examples"), np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(60, 3)), columns=["length", "width", "mass"])
    table.assign(kind=["cat", "dog"] * 30).to_csv(folder / "rows.csv", index=False)
    return folder, cache(lambda name: main(["train", *RUNS[name], *QUIET, f"out=runs/{name}"]))


@pytest.fixture(autouse=True)
def example_runs(request):
    """An example that names one of `RUNS` runs in the folder that holds it."""
    source = request.node.dtest.docstring if isinstance(request.node, pytest.DoctestItem) else ""
    if names := RUNS.keys() & re.findall(r"runs/(\w+)", source):
        folder, train = request.getfixturevalue("example_folder")
        request.getfixturevalue("monkeypatch").chdir(folder)
        for name in names:
            assert not train(name)
