"""The finished runs that the docstrings' examples open, as in `rankwise.load("runs/plane")`."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from support import TINY_CLASSIFIER, overrides, without

TABLE = ["data=file", "data.path=rows.csv", "data.label=kind", "data.categorical=auto"]
ANY_SIZE = without("data.n_train", "data.n_validation", "data.n_test")
RUNS = {
    "plane": overrides(),
    "rows": overrides(*TABLE, "model=wae", "model.latent_dim=2", base=ANY_SIZE),
    "spirals": TINY_CLASSIFIER,
    "attacked": [*TINY_CLASSIFIER, "attack=fgsm"],
}


def train_named_runs(source, cli):
    """Train, in the working folder, each of `RUNS` that `source` opens and that is not there."""
    rows = np.random.default_rng(0).normal(size=(60, 3))
    table = pd.DataFrame(rows, columns=["length", "width", "mass"])
    table.assign(kind=["cat", "dog"] * 30).to_csv("rows.csv", index=False)
    for name in RUNS.keys() & re.findall(r'load\("runs/(\w+)"', source):
        if not Path("runs", name).exists():
            cli("train", *RUNS[name], f"out=runs/{name}")
