"""The Lightning module against Algorithm 1 as a plain loop, and each switch against its absence."""

import csv

import numpy as np
import pytest
import torch
from torch import nn

import rankwise.data
from rankwise.models.generative.lwgan import objective
from rankwise.nets import mlp
from rankwise.ops.penalties import mmd
from rankwise.seeding import global_stream, torch_stream
from support import checkpoint, result, without


def history(run):
    with (run / "metrics.csv").open() as file:
        return [{name: float(cell) for name, cell in row.items()} for row in csv.DictReader(file)]


def test_the_published_model_is_algorithm_1(train):
    m, d, T, steps = 16, 5, 2, 4
    run = train(
        "run", "model=lwgan_published", f"model.inner_steps={T}", f"steps={steps}", "log_every=1",
        base=without("model.unroll_steps"),
    )  # fmt: skip

    data = rankwise.data.s_curve(0, 200, 80, 80).train.x
    with global_stream(0, "weights"):
        Q, G, f = (mlp((a,), (b,), [16, 16], "relu") for a, b in [(3, d), (d, 3), (3, 1)])
    A = nn.Parameter(torch.eye(d))
    outer = torch.optim.Adam([*Q.parameters(), *G.parameters()], 4e-4, (0.5, 0.9))
    outer.add_param_group({"params": [A], "lr": 3e-2})
    inner = torch.optim.Adam(f.parameters(), 4e-4, (0.5, 0.9))

    def draw(stream):
        return data[torch.randint(200, (m,), generator=stream)], torch.randn(m, d, generator=stream)

    def risk(x, z0):
        return ((x - G(Q(x))).norm(dim=1) + (f(G(Q(x))) - f(G(z0 @ A.tril().T)))[:, 0]).mean()

    def update(optimizer, loss):
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    gaps = []
    for k in range(1, steps + 1):
        stream = torch_stream(0, "step", k)
        for _ in range(T):
            (x, z0), eps = draw(stream), torch.rand(m, 1, generator=stream)
            x_hat = (eps * x + (1 - eps) * G(z0 @ A.tril().T)).detach().requires_grad_()
            (slope,) = torch.autograd.grad(f(x_hat).sum(), x_hat, create_graph=True)
            update(inner, -risk(x, z0) + 5 * (slope.norm(dim=1) - 1).square().mean())
        for _ in range(T):
            x, z0 = draw(stream)
            before = risk(x, z0)
            j2, j3 = mmd(Q(x), z0 @ A.tril().T), torch.linalg.matrix_norm(A.tril(), "nuc")
            update(outer, before + 10 * j2 + 0.01 * j3)
            gaps.append((before - risk(x, z0)).item())

    weights = checkpoint(run)["weights"]
    torch.testing.assert_close(weights["prior"], A.detach(), atol=1e-5, rtol=0)
    for name, network in {"encoder": Q, "generator": G, "critic": f}.items():
        for key, expected in network.state_dict().items():
            # A critic's bias can have a gradient of pure rounding error, which Adam magnifies.
            if name != "critic" or "weight" in key:
                torch.testing.assert_close(weights[f"{name}.{key}"], expected, atol=1e-4, rtol=0)
    logged = [row["duality_gap"] for row in history(run)]
    assert logged == pytest.approx(np.reshape(gaps, (steps, T)).mean(1), abs=1e-4)


def test_every_switch_changes_the_training(train):
    # A fast critic and prior, so that the penalty and the projection act within a few steps.
    lively = ["model.critic_lr=0.3", "model.prior_lr=0.2", "model.lambda3=3"]
    switches = [
        "standardize=false", "fix_scale=false", "unroll_steps=0", "penalty_anchor=real",
        "one_sided_penalty=false", "cosine_decay=false", "project_after=null", "inner_steps=2",
        "lambda1=1", "lambda2=1", "activation=relu",
    ]  # fmt: skip
    usual = history(train("usual", *lively))
    for i, switch in enumerate(switches):
        assert history(train(f"run{i}", *lively, f"model.{switch}")) != usual, switch


def test_the_stopping_rule_needs_both_tolerances(train):
    def last_step(name, risk, gap):
        rule = [f"model.stop_risk={risk}", f"model.stop_gap={gap}", "model.cosine_decay=false"]
        return result(train(name, *rule))["step"]

    assert last_step("both", 100, 100) == 4  # the first logged step
    assert last_step("risk", 100, 0) == 12
    assert last_step("gap", 0, 100) == 12


def test_steps_count_iterations_and_epochs_replace_them(train):
    assert [row["step"] for row in history(train("steps", "steps=10"))] == [4, 8, 10]
    assert result(train("epochs", "epochs=2", base=without("steps")))["step"] == 2 * 13


def test_a_seed_fixes_the_run_and_leaves_the_global_generator_alone(train):
    state = torch.get_rng_state()
    first = history(train("first"))
    assert torch.equal(torch.get_rng_state(), state)
    torch.rand(3)
    assert history(train("again")) == first != history(train("other", "seed=1"))


def test_training_under_bf16_autocast_follows_fp32(train):
    full, mixed = train("full"), train("mixed", "trainer.precision=bf16-mixed")
    assert result(mixed)["environment"]["precision"] == "bf16-mixed"
    assert history(mixed) != history(full)
    for ours, theirs in zip(history(mixed), history(full), strict=True):
        assert ours["reconstruction"] == pytest.approx(theirs["reconstruction"], rel=0.02)
        assert ours["nuclear_norm"] == pytest.approx(theirs["nuclear_norm"], rel=0.02)
    # Adam has moments for every parameter, so each network still gets its gradients.
    for optimizer in checkpoint(mixed)["optimizers"]:
        parameters = [p for group in optimizer["param_groups"] for p in group["params"]]
        assert sorted(optimizer["state"]) == parameters


def test_the_backward_pass_runs_without_autocast(train, monkeypatch):
    seen = []

    def watched(*given):
        value = mmd(*given)
        value.register_hook(lambda _: seen.append(torch.is_autocast_enabled("cpu")))
        return value

    monkeypatch.setattr(objective, "mmd", watched)
    train("run", "trainer.precision=bf16-mixed")
    assert seen == [False] * 12
