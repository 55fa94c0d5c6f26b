"""The warm-up's comparison of ranks."""

import pytest
import torch

from rankwise.models.generative.lwgan.doubts import rank_metrics
from rankwise.models.generative.rank import cheapest_rank
from rankwise.models.generative.warm_up import autoencoder_loss, errors_by_rank, random_ranks
from support import result


def same(x):
    return x


def test_the_errors_are_those_of_leaving_out_the_last_coordinates():
    errors = errors_by_rank(same, same, torch.tensor([[1.0, 3.0, 4.0]]))
    assert errors.tolist() == [5, 4, 0]
    assert [cheapest_rank(errors.tolist(), lambda3) for lambda3 in (0, 2, 3)] == [3, 3, 1]


def test_normal_codes_that_reconstruct_cost_nothing():
    x = torch.special.ndtri((torch.arange(8.0) + 0.5) / 8).flip(0)[:, None]
    assert autoencoder_loss(same, same, x, torch.ones(8, 1), 0 * x) == pytest.approx(0, abs=1e-6)


def test_random_ranks_reach_from_one_to_all():
    ranks = random_ranks(torch.linspace(0, 0.9999, 1000), 5).sum(1)
    assert ranks.unique().tolist() == [1, 2, 3, 4, 5]


def test_a_rank_that_a_nearby_lambda3_would_change_has_a_range():
    assert rank_metrics([1, 0.5, 0], [0.5, 0.01, 0.01], 0.1)["dimension_range"] == [2, 2]
    assert rank_metrics([1, 0.5, 0], [0.15, 0.01, 0.01], 0.1)["dimension_range"] == [1, 2]


@pytest.mark.parametrize("share", [1, 0.5])
def test_each_member_of_a_stack_starts_at_its_own_rank(sweep, share):
    keys = ["data=hyperplane", "model.autoencoder_steps=200", f"model.search_share={share}"]
    folder = sweep("sweep", "model.lambda3=0.1,100", *keys)
    for lambda3 in (0.1, 100):
        metrics = result(folder / f"lambda3-{lambda3}")["metrics"]
        assert metrics["latent_rank"] == cheapest_rank(metrics["warm_up_errors"], lambda3)
        assert (metrics["latent_rank"] == 1) == (lambda3 == 100)
