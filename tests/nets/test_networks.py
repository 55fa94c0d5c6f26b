import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rankwise.nets import conv_down, conv_up
from rankwise.nets.scaling import Scaling
from rankwise.ops.spectral import estimate_norms
from support import checkpoint, without, write_mnist


def layer_sizes(run, network):
    weights = checkpoint(run)["weights"]
    return [
        tuple(tensor.shape[:2])
        for name, tensor in weights.items()
        if name.startswith(network) and name.endswith("weight")
    ]


ONE_STEP = [
    "size=paper",
    "model=lwgan_published",
    "steps=1",
    "batch_size=2",
    "model.unroll_steps=0",
]


def test_size_paper_builds_appendix_a1(train):
    run = train("run", *ONE_STEP, base=without("model.hidden"))
    assert layer_sizes(run, "encoder") == [(1024, 3), (512, 1024), (256, 512), (128, 256), (5, 128)]
    assert layer_sizes(run, "generator") == [(512, 5), (512, 512), (512, 512), (3, 512)]
    assert layer_sizes(run, "critic") == [(512, 3), (512, 512), (512, 512), (1, 512)]


@pytest.mark.slow
def test_size_paper_builds_appendix_a2(train, tmp_path):
    write_mnist(tmp_path)
    images = ["data=mnist", f"data.root={tmp_path}", "data.n_validation=4", "data.n_test=4"]
    run = train("run", *ONE_STEP, *images, base=without("model.hidden"))
    down, features = [(128, 1), (256, 128), (512, 256)], 4 * 4 * 512
    assert layer_sizes(run, "encoder") == [*down, (64, features)]
    assert layer_sizes(run, "generator") == [(features, 64), *reversed(down)]
    assert layer_sizes(run, "critic") == [*down, (1, features)]


@given(st.integers(1, 3), st.integers(5, 40), st.integers(5, 40))
def test_the_generator_returns_images_of_the_encoders_size(channels, rows, columns):
    x = torch.rand(2, channels, rows, columns)
    rebuilt = conv_up((3,), x.shape[1:], width=2)(conv_down(x.shape[1:], (3,), width=2)(x))
    assert rebuilt.shape == x.shape


def test_a_saturated_generator_still_has_a_gradient():
    generator = conv_up((3,), (1, 8, 8), width=2)
    last = generator[-2]
    last.bias.data.fill_(-50)
    generator(torch.zeros(1, 3)).mean().backward()
    assert last.bias.grad.item() == pytest.approx(1 / 200)


def test_scaling_uses_one_scalar_and_can_be_undone():
    x = (
        torch.randn(500, 3, generator=torch.Generator().manual_seed(0)) * torch.tensor([1, 10, 100])
        + 7
    )
    scaling = Scaling((3,))
    scaling.fit(x)
    assert scaling(x).var(0).mean().item() == pytest.approx(1)
    torch.testing.assert_close(scaling(x).std(0) / x.std(0), (1 / scaling.scale).expand(3))
    torch.testing.assert_close(scaling.undo(scaling(x)), x, atol=1e-4, rtol=0)


@given(st.integers(1, 128), st.floats(0.9, 1), st.floats(1e-3, 1e3))
def test_a_small_matrix_has_its_norm_estimated_within_one_percent(size, others, norm):
    # The hardest spectrum: one largest singular value, and all the rest just below it.
    torch.manual_seed(size)
    values = torch.full((size,), others * norm).index_fill(0, torch.tensor(0), norm)
    W = torch.linalg.qr(torch.randn(size + 3, size)).Q * values
    assert 0.99 * norm < estimate_norms([W], [W[:, 0]])[0] <= 1.0001 * norm


@pytest.mark.parametrize("size", [10, 200])
def test_the_estimate_and_its_gradient_converge_to_the_svds(size):
    torch.manual_seed(0)
    W, u = (torch.randn(size, size + 1) + 1).requires_grad_(), torch.randn(size)
    for _ in range(20):
        beside, estimate = estimate_norms([2 * torch.eye(3), W], [torch.ones(3), u])
    exact = torch.linalg.matrix_norm(W, 2)
    assert beside.item() == pytest.approx(2)
    torch.testing.assert_close(estimate, exact)
    torch.testing.assert_close(torch.autograd.grad(estimate, W), torch.autograd.grad(exact, W))
