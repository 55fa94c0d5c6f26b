"""The defaults, at their real size. Only the first test is quick enough for `make test`."""

import pytest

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
