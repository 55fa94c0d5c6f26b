"""Each term of Equation 5.8, against a closed form or a direct computation."""

import math
from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from rankwise.models.generative.lwgan import objective as lwgan
from rankwise.models.generative.lwgan.prior import prior_matrix, support_projector
from rankwise.models.generative.unroll import unroll_loss
from rankwise.nets import mlp
from rankwise.ops.penalties import gradient_penalty, mmd, nuclear_norm

seeds = st.integers(0, 2**31)


def normal(seed, *shape):
    return torch.tensor(np.random.default_rng(seed).standard_normal(shape))


def mmd_by_loops(a, b):
    def mean_kernel(u, v, skip_equal):
        pairs = [
            (i, j) for i, j in product(range(len(u)), range(len(v))) if i != j or not skip_equal
        ]
        return np.mean([math.exp(-np.sum((u[i] - v[j]) ** 2) / 2) for i, j in pairs])

    return mean_kernel(a, a, True) + mean_kernel(b, b, True) - 2 * mean_kernel(a, b, False)


@given(seeds, st.integers(2, 7), st.integers(2, 7), st.integers(1, 4))
def test_mmd_is_equation_5_20(seed, m, n, d):
    a, b = normal(seed, m, d), normal(seed + 1, n, d) + 0.5
    assert mmd(a, b).item() == pytest.approx(mmd_by_loops(a.numpy(), b.numpy()), abs=1e-12)


@pytest.mark.parametrize(("shift", "std"), [(0.0, 1.0), (1.0, 1.0), (0.5, 0.3)])
def test_mmd_between_gaussians_matches_its_closed_form(shift, std):
    def expected_kernel(variance, mean):  # E exp(−‖D‖²/2) for D ~ N(mean·1, variance·I) in R²
        return math.exp(-(mean**2) / (1 + variance)) / (1 + variance)

    exact = expected_kernel(2, 0) + expected_kernel(2 * std**2, 0)
    exact -= 2 * expected_kernel(1 + std**2, shift)
    estimates = [mmd(normal(k, 400, 2), shift + std * normal(-k + 99, 400, 2)) for k in range(40)]
    assert np.mean(estimates) == pytest.approx(exact, abs=4 * np.std(estimates) / math.sqrt(40))


def test_mmd_survives_a_large_offset_and_coinciding_points():
    a = normal(0, 30, 3).float().requires_grad_()
    assert mmd(a + 1000, 2 * a + 1000).item() == pytest.approx(mmd(a, 2 * a).item(), abs=1e-4)
    assert torch.autograd.grad(mmd(a, a), a)[0].isfinite().all()


@given(st.floats(0.01, 3), st.booleans())
def test_gradient_penalty_of_a_linear_critic(norm, one_sided):
    w = normal(0, 4)
    w *= norm / w.norm()
    expected = 0 if one_sided and norm < 1 else (norm - 1) ** 2
    value = gradient_penalty(lambda x: x @ w, normal(1, 9, 4), one_sided)
    assert value.item() == pytest.approx(expected, abs=1e-12)


def test_gradient_penalty_of_a_quadratic_critic_on_images_and_its_derivative():
    x, c = normal(0, 6, 1, 3, 3), torch.tensor(0.7, dtype=torch.float64, requires_grad=True)
    value = gradient_penalty(lambda v: c * v.square().sum((1, 2, 3)) / 2, x)  # ∇f = c·x
    radii = x.flatten(1).norm(dim=1)
    torch.testing.assert_close(value, (0.7 * radii - 1).square().mean())
    torch.testing.assert_close(
        torch.autograd.grad(value, c)[0], (2 * (0.7 * radii - 1) * radii).mean()
    )


@given(seeds, st.integers(1, 6))
def test_nuclear_norm_is_the_trace_of_the_root_of_the_covariance(seed, d):
    A = normal(seed, d, d).tril()
    roots = np.sqrt(np.linalg.eigvalsh((A @ A.T).numpy()).clip(0))
    assert nuclear_norm(A).item() == pytest.approx(roots.sum(), abs=1e-6)


def test_nuclear_norm_has_a_gradient_at_low_rank_and_passes_on_nan():
    A = torch.diag(torch.tensor([2.0, 0, 0])).requires_grad_()
    assert torch.autograd.grad(nuclear_norm(prior_matrix(A, True)), A)[0].isfinite().all()
    assert nuclear_norm(torch.full((2, 2), torch.nan)).isnan()


@given(seeds, st.floats(0.01, 100))
def test_the_prior_is_lower_triangular_and_its_scale_is_fixed(seed, scale):
    entries = normal(seed, 4, 4)
    A = prior_matrix(scale * entries, fix_scale=True)
    assert np.linalg.norm(A.numpy(), 2) == pytest.approx(1)
    torch.testing.assert_close(A * np.linalg.norm(np.tril(entries), 2), entries.tril())
    torch.testing.assert_close(prior_matrix(entries, fix_scale=False), entries.tril())


def test_the_projector_keeps_the_directions_that_count():
    U = torch.linalg.qr(normal(0, 4, 4)).Q
    A = U * torch.tensor([3, 0.2, 0.05, 0])  # eigenvalue shares 1, 4e-3, 3e-4 and 0
    torch.testing.assert_close(support_projector(A), U[:, :2] @ U[:, :2].T)


@given(seeds, st.booleans())
def test_both_losses_match_a_direct_computation(seed, project):
    q, g, w, A = (normal(seed + k, *s) for k, s in enumerate([(3, 2), (2, 3), (3, 1), (2, 2)]))
    x, z0, eps = normal(seed + 4, 5, 3), normal(seed + 5, 5, 2), normal(seed + 6, 5).sigmoid()
    P = torch.diag(torch.tensor([1.0, 0.0 if project else 1.0])).double()
    players = lwgan.Players(
        lambda v: v @ q,
        lambda z: (z @ g).tanh(),
        lambda v: v.square() @ w,
        A,
        P if project else None,
    )

    codes, latents = (x @ q @ P).numpy(), np.stack([(P @ A @ z).numpy() for z in z0])
    rebuilt, made = np.tanh(codes @ g.numpy()), np.tanh(latents @ g.numpy())
    error = np.linalg.norm(x.numpy() - rebuilt, axis=1).mean()
    gap = (rebuilt**2 @ w.numpy() - made**2 @ w.numpy()).mean()
    between = eps.numpy()[:, None] * x.numpy() + (1 - eps.numpy()[:, None]) * made
    j1 = ((np.linalg.norm(2 * between * w.numpy().T, axis=1) - 1) ** 2).mean()
    j2, j3 = mmd_by_loops(codes, latents), np.linalg.norm(A.numpy(), "nuc")

    generator = lwgan.generator_loss(players, x, z0, lambda2=10, lambda3=0.1)
    critic = lwgan.critic_loss(players.f, lwgan.forward(players, x, z0), x, eps, 5, False)
    terms = {name: value.item() for name, value in {**generator.terms, **critic.terms}.items()}
    assert terms == pytest.approx(
        {
            "reconstruction": error,
            "critic_gap": gap,
            "mmd": j2,
            "nuclear_norm": j3,
            "gradient_penalty": j1,
        }
    )
    assert lwgan.risk(players, x, z0).item() == pytest.approx(error + gap)
    assert generator.total.item() == pytest.approx(error + gap + 10 * j2 + 0.1 * j3)
    assert critic.total.item() == pytest.approx(-gap + 5 * j1)


def test_the_unrolled_start_hides_the_scores_after_each_cut():
    scores, z0 = torch.tensor([[1.0, 2], [3, 4]]), torch.tensor([[9.0, 8], [7, 6]])
    loss = unroll_loss(lambda x: x + 1, lambda z: z, scores, scores, torch.tensor([1, 2]), z0)
    assert loss.item() == pytest.approx(1 + (8 - 2) ** 2 / 4)


def test_the_losses_run_under_vmap():
    x, z0, eps = normal(0, 6, 2), normal(1, 6, 2), normal(2, 6).sigmoid()

    def total(weights, lam):
        q, g, f, entries = weights
        A = prior_matrix(entries, True)
        nets = [lambda v, m=m: (v @ m).tanh() for m in (q, g, f[:, :1])]
        players = lwgan.Players(*nets, A, support_projector(A))
        critic = lwgan.critic_loss(players.f, lwgan.forward(players, x, z0), x, eps, lam, False)
        return critic.total + lwgan.generator_loss(players, x, z0, lam, lam).total

    weights, lams = normal(3, 3, 4, 2, 2), normal(4, 3).abs()
    one_by_one = torch.stack([total(w, lam) for w, lam in zip(weights, lams, strict=True)])
    torch.testing.assert_close(torch.func.vmap(total)(weights, lams), one_by_one)


def test_the_penalties_stay_in_fp32_under_autocast(monkeypatch):
    torch.manual_seed(0)
    f, x = mlp((3,), (1,), [16], "silu"), torch.randn(32, 3).bfloat16()
    A = torch.randn(3, 3).bfloat16()
    exact = [gradient_penalty(f, x.float()), mmd(x.float(), 2 * x.float()), nuclear_norm(A.float())]

    svdvals, decomposed = torch.linalg.svdvals, []
    monkeypatch.setattr(torch.linalg, "svdvals", lambda m: decomposed.append(m.dtype) or svdvals(m))
    with torch.autocast("cpu", torch.bfloat16):
        assert nn.Linear(3, 3)(x).dtype == torch.bfloat16
        mixed = [gradient_penalty(f, x), mmd(x, 2 * x), nuclear_norm(A)]
    torch.testing.assert_close(mixed, exact, rtol=0, atol=0)
    assert decomposed == [torch.float32]  # CUDA's SVD rejects half types; the CPU's hides that
