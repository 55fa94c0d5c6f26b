"""Compiled losses, and the one SVD that stands in for a step's several on a GPU."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from rankwise.models.generative.lwgan.prior import factorise, prior_matrix, support_projector
from rankwise.ops.penalties import gradient_penalty, nuclear_norm
from rankwise.training.gradients import compiled
from rankwise.training.loss import Loss
from support import assert_same_run


@pytest.fixture
def graphs(monkeypatch):
    """`torch.compile` captures as usual, but generates no code. This lists what it captures."""
    captured, compile = [], torch.compile

    def backend(graph, _):
        captured.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", lambda f, **keys: compile(f, backend=backend, **keys))
    return captured


@given(st.integers(0, 2**32), st.integers(1, 9), st.booleans())
def test_the_factors_give_the_values_and_gradients_of_the_svds(seed, d, fix_scale):
    stream = torch.Generator().manual_seed(seed)
    entries, weights = torch.randn(2, d, d, generator=stream, dtype=torch.float64)
    factors, entries = factorise(entries), entries.requires_grad_()
    slow, quick = prior_matrix(entries, fix_scale), prior_matrix(entries, fix_scale, factors.top)
    expected = (slow * weights).sum() + nuclear_norm(slow)
    found = (quick * weights).sum() + (quick * factors.polar).sum()
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(each, entries) for each in (found, expected)))
    torch.testing.assert_close(factors.support, support_projector(slow))


def test_each_job_compiles_each_of_its_losses_once(train, graphs):
    """The warm-up calls Q and G with other shapes, and must not count as recompiling."""
    with torch._dynamo.config.patch(recompile_limit=1, fail_on_recompile_limit_hit=True):
        runs = [
            train(f"compiled-{size}", "model=wae", f"batch_size={size}", "trainer.compile=true")
            for size in (8, 16)
        ]
    assert len(graphs) == 2
    assert_same_run(runs[1], train("eager", "model=wae"))


def test_a_trial_pass_leaves_running_statistics_and_random_numbers_alone(graphs):
    nets = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2), nn.Dropout())
    example, state = {"x": torch.randn(8, 2)}, torch.get_rng_state()
    compiled(lambda nets, given: Loss(nets(given["x"]).sum(), {}), nets, example)
    assert len(graphs) == 1
    assert (nets[1].num_batches_tracked, nets[0].weight.grad) == (0, None)
    assert torch.get_rng_state().equal(state)


def test_a_loss_that_does_not_compile_runs_as_it_is(monkeypatch, caplog):
    def objective(nets, given):
        return Loss(nets(given["x"]).sum(), {})

    monkeypatch.setattr(torch, "compile", lambda *_, **__: lambda *_: 1 / 0)
    assert compiled(objective, nn.Linear(2, 1), {"x": torch.ones(3, 2)}) is objective
    assert "Running without torch.compile" in caplog.text


def test_a_compiled_penalty_keeps_its_backward_pass_in_fp32(monkeypatch):
    compile, backend = torch.compile, "aot_eager"
    monkeypatch.setattr(torch, "compile", lambda f, **keys: compile(f, backend=backend, **keys))
    critic, example = (
        nn.Sequential(nn.Linear(3, 9), nn.Tanh(), nn.Linear(9, 1)),
        {"x": torch.randn(8, 3)},
    )

    def objective(nets, given):
        return Loss(gradient_penalty(nets, given["x"]), {})

    with torch.autocast("cpu", torch.bfloat16):
        totals = [
            f(critic, example).total for f in (compiled(objective, critic, example), objective)
        ]
    torch.testing.assert_close(*(torch.autograd.grad(each, critic[0].weight) for each in totals))
