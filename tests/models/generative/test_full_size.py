"""The defaults, at their real size. Most are too slow for `make test`."""

import numpy as np
import pytest

import rankwise
from support import result

QUIET = ["logger=none", "figures=false"]
slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("data", "dimension"),
    [
        ("s_curve", 2),
        pytest.param("swiss_roll", 1, marks=slow),
        pytest.param("hyperplane", 4, marks=slow),
    ],
)
def test_the_defaults_find_the_dimension(train, data, dimension):
    stored = result(train("run", f"data={data}", "seed=100", base=QUIET))
    metrics = stored["metrics"]
    assert (metrics["intrinsic_dimension"], stored["warnings"]) == (dimension, [])
    assert metrics["w1"] < 1.5 * metrics["w1_floor"]
    assert metrics["reconstruction_error"] < 0.05 * metrics["spread"]


@slow
def test_real_digits_beat_pca_and_ones_rank_below_twos(train, real_data):
    one, two = (
        result(
            train(
                f"digit{n}", "data=mnist", f"data.root={real_data}", f"data.digit={n}", base=QUIET
            )
        )["metrics"]
        for n in (1, 2)
    )
    assert one["intrinsic_dimension"] < two["intrinsic_dimension"]
    for metrics in (one, two):
        assert metrics["reconstruction_error"] < metrics["reconstruction_error_pca"]


@slow
@pytest.mark.parametrize("spectral_norm", ["true", "false"])
def test_the_published_schedule_solves_the_spirals(train, spectral_norm):
    options = ["data=two_spirals", "model=nn_5_10_2", f"model.spectral_norm={spectral_norm}"]
    assert result(train("run", *options, "seed=100", base=QUIET))["metrics"]["test_error"] < 0.1


@pytest.mark.slow
def test_adversarial_training_makes_real_digits_more_robust(train, real_data):
    options = [
        *("data=mnist", f"data.root={real_data}", "data.n_train=10000", "data.n_test=1000"),
        *("model=nn_5_10_2", "model.hidden=[64]", "model.spectral_norm=false", "epochs=3"),
        *("evaluation.rademacher_draws=0", "attack=fgsm", "attack.epsilon=0.1"),
    ]
    natural, robust = (
        result(train(f"run{share}", *options, f"attack.fraction={share}", base=QUIET))["metrics"]
        for share in (0, 1)
    )
    assert max(natural["test_error"], robust["test_error"]) < 0.2
    assert robust["pgd_test_error"] < natural["pgd_test_error"] - 0.2


@pytest.mark.slow
def test_a_short_nested_run_reads_a_sphere_as_two_in_three_coordinates():
    x = np.random.default_rng(100).normal(size=(1500, 3))
    short = {"model.unroll_steps": 100, "model.hidden": [64, 64]}
    model = rankwise.LWGAN(steps=250, random_state=100, settings=short)
    model.fit(x / np.linalg.norm(x, axis=1, keepdims=True))
    assert (model.dimension_, model.latent_rank_) == (2, 3)
    assert np.median(abs(np.linalg.norm(model.sample(500), axis=1) - 1)) < 0.05


@slow
@pytest.mark.parametrize("name", ["M5a_Helix1d", "M11_Moebius", "M6_Nonlinear"])
def test_knotted_manifolds_are_not_overshot(name):
    from skdim.datasets import BenchmarkManifolds

    source = BenchmarkManifolds(random_state=100)
    found = rankwise.LWGAN(random_state=100).fit(source.generate(n=2500)[name]).dimension_
    assert found == source.truth.loc[name, "Intrinsic Dimension"]


@slow
@pytest.mark.parametrize("model", ["iwgan", "wae", "wgan_gp"])
def test_each_baseline_fits_the_s_curve_at_its_true_size(train, model):
    run = train("run", f"model={model}", "model.latent_dim=2", "seed=100", base=QUIET)
    assert result(run)["metrics"]["w1"] < 2 * result(run)["metrics"]["w1_floor"]
