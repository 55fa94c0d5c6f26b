"""`run.network` takes the data as `run.predict` does, and captions give the unit of ε."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import rankwise
from rankwise.data.files import Layout
from rankwise.models import views
from rankwise.models.classifier.loaded import with_preparation
from rankwise.models.classifier.threats import caption
from rankwise.record.migrate import epsilon_unit
from rankwise.record.units import unit_metrics
from rankwise.report.finding import read_run
from support import TINY_CLASSIFIER, from_array, without

RNG = np.random.default_rng(0)
TABLE = RNG.uniform(1, 2, (120, 4)) * [1, 50, 0.02, 3]
PIXELS = RNG.random((120, 1, 2, 2))
SCALED = "standard deviations of each column"
PREPARATIONS = [
    (TABLE, {"scale": "none"}, "the data's units"),
    (TABLE, {"scale": "none", "range": [0, 100]}, "the data's units"),
    (TABLE, {"scale": "columns"}, SCALED),
    (TABLE, {"scale": "auto"}, SCALED),
    (TABLE, {"scale": "none", "pca": 2}, "principal components of the columns"),
    (
        TABLE,
        {"scale": "columns", "pca": 3, "transform": "log"},
        "principal components of the standardised columns after log",
    ),
    *(
        (TABLE, {"scale": "none", "transform": name}, f"units of the columns after {name}")
        for name in ("log1p", "sqrt", "asinh")
    ),
    (
        TABLE,
        {"scale": "columns", "periodic": [1, 4]},
        f"{SCALED}, with each angle as its cosine and sine",
    ),
    (np.insert(TABLE, 1, 7, axis=1), {"scale": "columns"}, SCALED),
    (PIXELS, {}, "the data's units"),
    (PIXELS, {"range": [-1, 1]}, "pixel values that run from -1 to 1"),
    (PIXELS * 8 - 3, {}, "pixel values that run from 0 to 1"),
    (PIXELS * 8 - 3, {"range": [-3, 5]}, "the data's units"),
]


@pytest.mark.parametrize(("x", "options", "unit"), PREPARATIONS)
def test_the_network_repeats_each_preparation_and_epsilon_has_its_unit(x, options, unit):
    data = from_array(x, 0, np.arange(120) % 2, needs_labels=True, **options)
    layout = Layout.from_plain(data.layout)
    prepared = with_preparation(nn.Identity(), layout)(torch.tensor(x).float())
    torch.testing.assert_close(prepared.numpy(), layout.prepare(x), atol=1e-4, rtol=1e-4)
    assert unit_metrics(data.layout) == {"epsilon_unit": unit}


@pytest.mark.parametrize(("x", "options", "unit"), PREPARATIONS[:-1])
def test_a_run_that_stored_no_unit_gets_it_from_its_settings_and_notes(x, options, unit):
    notes = from_array(x, 0, np.arange(120) % 2, needs_labels=True, **options).notes
    config = {"data": {"_target_": "rankwise.data.file", **options}}
    assert epsilon_unit({}, config, notes) == unit


def test_a_scaled_run_predicts_and_is_certified_in_the_datas_units(cli, tmp_path):
    y = (TABLE[:, 1] > 75).astype(int)
    pd.DataFrame(TABLE, columns=[*"abcd"]).assign(label=y).to_csv("t.csv", index=False)
    options = ["data=file", "data.path=t.csv", "data.scale=columns", "data.pca=4", "attack=fgsm"]
    base = without("data", "data.n_train", "data.n_test", "epochs", base=TINY_CLASSIFIER)
    printed = cli("train", *base, *options, "epochs=20", "out=run").out
    unit = "in principal components of the standardised columns"
    assert f"ε = 0.1 (ℓ∞, {unit})" in printed
    assert f"ε = 0.1 {unit}." in caption([read_run(tmp_path / "run", "", views())])

    run, x = rankwise.load("run"), torch.tensor(TABLE).float()
    assert isinstance(run.network, nn.Sequential)
    assert run.network(x).argmax(1).tolist() == run.predict(TABLE).tolist()
    error = (run.predict(TABLE) != y).mean()
    assert error <= rankwise.bounds.certified_error(run.network, x, torch.tensor(y), 1e-5) < 0.15
    assert rankwise.bounds.generalization_bounds(run.network, x, torch.tensor(y), 1e-5).named()
