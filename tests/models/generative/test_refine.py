"""`model.refine`: its mathematics, and its place in a run."""

import math

import numpy as np
import pytest
import scipy.fft
import torch
from torch import nn

import rankwise
from rankwise.models.generative.nets import GenerativeNets
from rankwise.models.generative.refine.refiner import Refiner
from rankwise.models.generative.refine.training import CODE_NOISES, matching_code_noise
from rankwise.models.generative.wae.model import Wae
from rankwise.nets.scaling import Scaling
from rankwise.nets.unet import UNet
from rankwise.record.folder import RunFolder
from rankwise.runs.load import load_model
from rankwise.seeding import torch_stream
from rankwise.training.muon import Muon, orthogonalised
from support import assert_same_run, checkpoint, interrupting, overrides, result, without

SHAPE = (3, 9, 7)
PLAIN = [
    *without("model.hidden", "data.n_train", "data.n_validation", "data.n_test"),
    *("data=file", "data.path=images.npy", "steps=4", "log_every=2", "batch_size=8"),
    *("model.width=2", "model.latent_dim=3", "model.unroll_steps=0"),
]
REFINED = [*PLAIN, "model.refine_updates=2", "model.refine_levels=2"]


@pytest.fixture
def images(tmp_path):
    """Tinted ramps with some noise, in an odd size."""
    rng = np.random.default_rng(0)
    ramps = rng.random((80, 1, 1, 3)) * np.linspace(0.3, 0.8, SHAPE[1])[:, None, None]
    x = (255 * (ramps + 0.2 * rng.random((80, *SHAPE[1:], 3)))).astype(np.uint8)
    np.save(tmp_path / "images.npy", x)
    return x


def weights(run, refiner):
    found = checkpoint(run)["weights"].items()
    return {name: weight for name, weight in found if name.startswith("refiner.") == refiner}


def untrained(levels=4):
    refiner = Refiner(UNet(9, 3, [4, 4]), SHAPE, levels).eval()
    refiner.variances.copy_(torch.rand(SHAPE, generator=torch_stream(0)) ** 4 + 1e-3)
    return refiner


def test_the_basis_is_scipys_cosine_transform():
    refiner, x = untrained(), torch.randn(2, *SHAPE, generator=torch_stream(1))
    wanted = torch.from_numpy(scipy.fft.dctn(x.numpy(), axes=(1, 2, 3), norm="ortho"))
    torch.testing.assert_close(refiner.coefficients(x), wanted)
    torch.testing.assert_close(refiner.pixels(wanted), x)


@pytest.mark.parametrize("sigma", [0.02, 0.3, 5])
def test_an_untrained_refiner_is_exact_for_gaussian_detail(sigma):
    refiner = untrained()
    guides, white, noise = torch.randn(3, 200, *SHAPE, generator=torch_stream(2))
    loss = refiner.loss(white * refiner.spread, guides, torch.full((200,), sigma), noise)
    assert loss.item() == pytest.approx(1, abs=0.05)
    drawn = refiner.coefficients(refiner(guides, noise) - guides)
    torch.testing.assert_close(drawn, noise * refiner.spread)


def test_the_steps_follow_the_exact_flow_to_two_points():
    """Each coefficient is ±1, whose best denoiser is tanh(y / σ²)."""

    class Exact(Refiner):
        def correction(self, network, u, sigma, guides):
            angle = sigma.atan()
            denoised = (u / angle.cos() / sigma**2).tanh()
            return (denoised - u * angle.cos()) / angle.sin()

    refiner = Exact(nn.Identity(), SHAPE, 24)
    refiner.variances.fill_(1)
    noise = torch.randn(4, *SHAPE, generator=torch_stream(3))
    drawn = refiner.coefficients(refiner(torch.zeros_like(noise), noise))
    assert (drawn - noise.sign()).abs().median() < 0.01


@pytest.mark.parametrize(("shape", "patch"), [((1, 1, 1), 1), ((2, 13, 30), 2), ((3, 33, 9), 4)])
def test_the_network_keeps_any_size(shape, patch):
    network = UNet(shape[0], 5, [3, 4, 6], patch=patch)
    assert network(torch.ones(1, *shape), torch.zeros(1)).shape == (1, 5, *shape[1:])


@pytest.mark.parametrize("shape", [(6, 20), (20, 6)])
def test_muon_steps_along_the_polar_factor(shape):
    gradient = torch.randn(shape, generator=torch_stream(4))
    U, _, Vh = torch.linalg.svd(gradient, full_matrices=False)
    inner = U.T @ orthogonalised(gradient[None])[0] @ Vh.T
    torch.testing.assert_close(inner, torch.eye(6), atol=0.35, rtol=0)
    torch.testing.assert_close(inner, inner.diag().diag(), atol=1e-4, rtol=0)


def test_muon_is_adam_for_vectors():
    ours, theirs = (nn.Parameter(torch.ones(5)) for _ in range(2))
    optimizers = Muon([ours], 0.1), torch.optim.Adam([theirs], 0.1, (0.9, 0.99))
    for gradient in torch.randn(6, 5, generator=torch_stream(5)):
        ours.grad, theirs.grad = gradient, gradient
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(ours, theirs)


def test_code_noise_makes_up_for_what_an_autoencoder_has_learned_by_heart():
    """It keeps 8 of 16 coordinates. Training rows have no others, or as much as held-out ones."""
    Q, G = nn.Linear(16, 8, bias=False), nn.Linear(8, 16, bias=False)
    Q.weight.data, G.weight.data = torch.eye(8, 16), torch.eye(16, 8)
    nets = GenerativeNets(Q, G, None, Scaling((16,)), 8)
    x = 0.1 * torch.randn(500, 16, generator=torch_stream(6))
    held_out = x * torch.tensor([1.0, 0.45]).repeat_interleave(8)
    assert matching_code_noise(nets, G(Q(x)).detach(), held_out, seed=0) == 0.5
    assert matching_code_noise(nets, held_out, held_out, seed=0) == CODE_NOISES[0]


def test_a_refiner_changes_the_samples_and_nothing_else(train, images):
    plain = train("plain", "model.refine=false", base=PLAIN)
    refined = train("refined", base=REFINED)
    assert not weights(plain, True)
    torch.testing.assert_close(weights(refined, False), weights(plain, False), rtol=0, atol=0)
    for name in ("eigenvalues", "reconstruction_error"):
        assert result(refined)["metrics"][name] == result(plain)["metrics"][name]
    ours, theirs = rankwise.load(refined), rankwise.load(plain)
    np.testing.assert_array_equal(ours.reconstruct(images[:3]), theirs.reconstruct(images[:3]))
    np.testing.assert_array_equal(ours.sample(3, seed=1), ours.sample(3, seed=1))
    assert not np.allclose(ours.sample(3), theirs.sample(3), atol=0.01)

    model = load_model(RunFolder(refined), RunFolder(refined).read_result(), False)
    sampler = model.sampler_at(model.recorded, ours.latent_rank)
    unrefined = sampler.without_refiner().sample(3, torch_stream(0, "sample"))
    np.testing.assert_allclose(unrefined, theirs.sample(3), atol=1e-6)
    guides = unrefined[:1].expand(2, *SHAPE)
    torch.testing.assert_close(*sampler.refined(guides, torch_stream(0), same_noise=True))
    assert not torch.allclose(*sampler.refined(guides, torch_stream(0)), atol=0.01)

    added = train("added", f"init_from={plain}", "model.refine=true", base=REFINED)
    assert weights(added, True)["refiner.variances"].min() > 0
    assert not weights(train("less", f"init_from={added}", "model.refine=false", base=PLAIN), True)


def test_it_resumes_exactly_and_keeps_to_its_passes(train, images):
    options = ["model=wae", "model.refine_passes=0.8", "model.refine_dropout=0.1"]
    with interrupting(Wae):
        train("run", *options, base=REFINED, expect=130)
    whole = train("whole", *options, base=REFINED)
    assert_same_run(train("run", *options, base=REFINED), whole)
    trained_on = len(np.load(whole / "split.npz")["train"])
    counts = {state["updates"] for state in checkpoint(whole)["optimizers"][1]["state"].values()}
    assert counts == {math.ceil(0.8 * trained_on / 8)} != {8}


def test_it_is_refused_where_it_can_do_nothing(cli):
    assert "adds detail to images" in cli("train", *overrides("model.refine=true"), expect=2).err
    assert "no effect" in cli("train", "data=mnist", "model.refine_lr=0.1", expect=2).err


@pytest.mark.slow
def test_it_trains_on_two_ranks_with_accumulated_batches(train, images):
    run = train("run", "trainer.devices=2", "trainer.accumulate_grad_batches=2", base=REFINED)
    first, second = result(run)["environment"]["rank_weights_sha256"]
    assert first == second
