"""A perfect generator scores as one, also against held-out rows that come in groups."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

from rankwise.data.files import Layout
from rankwise.models.generative.measure import fit_metrics, poor_fit_warnings
from rankwise.models.generative.settings import GenerativeEvaluation
from rankwise.settings.run import RunSettings
from support import from_array


def patients(rng, count, each):
    return rng.normal(size=(count, 4)).repeat(each, 0) + 0.2 * rng.normal(size=(count * each, 4))


def test_a_perfect_generator_gets_no_warning_from_a_few_held_out_patients():
    rng, names = np.random.default_rng(0), list("abcd")
    frame = pd.DataFrame(patients(rng, 50, 20), columns=names).assign(who=np.arange(1000) // 20)
    data = from_array(frame, 0, group="who")
    perfect = SimpleNamespace(
        rank=4,
        has_encoder=False,
        fitted={},
        layout=Layout.from_plain(data.layout),
        draw=lambda n, stream: None,
        sample=lambda n, stream: torch.tensor(patients(rng, n, 1)).float(),
        rows=lambda n, stream: dict(zip(names, patients(rng, n, 1).T, strict=True)),
    )
    evaluation = GenerativeEvaluation(samples=50, repeats=1)
    metrics, warnings = fit_metrics(perfect, data, RunSettings(evaluation=evaluation))
    assert warnings + poor_fit_warnings(metrics) == []
    assert metrics["w1"] == pytest.approx(metrics["w1_floor"], rel=0.2)
    assert 0.8 < metrics["detection_auc"] <= metrics["detection_auc_real"]
