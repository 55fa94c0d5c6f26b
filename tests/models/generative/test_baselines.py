"""WGAN-GP, WAE, iWGAN and the stochastic generator, beside LWGAN."""

import numpy as np
import pytest
import torch
from torch import nn

import faces
import rankwise
from fidelity import import_torch_fidelity
from pages import own_text, page_data, panel, rows
from rankwise.metrics import generalization
from rankwise.models.generative.lwgan.model import Lwgan
from rankwise.models.generative.wae.model import Wae, wae_loss
from rankwise.models.generative.wgan_gp.model import Wgan, wgan_critic_loss, wgan_generator_loss
from rankwise.nets import conv_down, conv_up
from rankwise.ops.penalties import mmd
from rankwise.seeding import torch_stream
from support import (
    REAL_DATA,
    assert_same_run,
    checkpoint,
    interrupting,
    overrides,
    result,
    without,
    write_mnist,
)

MODELS = ["lwgan", "iwgan", "wae", "wgan_gp"]
IMAGES = [
    *without("model.hidden", "data.n_train", "data.n_validation", "data.n_test"),
    *("steps=2", "batch_size=4", "model.width=2", "model.latent_dim=3", "model.unroll_steps=1"),
]


def test_the_losses_match_their_formulas():
    x, z = torch.randn(2, 6, 2, generator=torch_stream(0))

    def f(points):
        return points @ torch.tensor([[3.0], [4.0]])  # its gradient has norm 5

    gap = f(x).mean() - f(2 * z).mean()
    for weight, penalty in ((10.0, 10 * 4**2), (None, 0)):
        loss = wgan_critic_loss(f, x, 2 * z, torch.rand(6), weight, one_sided=False)
        torch.testing.assert_close(loss.total, penalty - gap)
    torch.testing.assert_close(
        wgan_generator_loss(torch.sin, f, x, z, None).total, -f(z.sin()).mean()
    )
    loss = wae_loss(torch.sin, torch.cos, x, z, 3.0, 2.0, None)
    expected = (x - x.sin().cos()).norm(dim=1).mean() + 3 * mmd(x.sin() / 2, z / 2)
    torch.testing.assert_close(loss.total, expected)


@pytest.mark.parametrize(
    ("module", "options"),
    [
        (Lwgan, ["model=iwgan"]),
        (Lwgan, ["model=lwgan", "model.noise_dim=2"]),
        (Wae, ["model=wae"]),
        (Wgan, ["model=wgan_gp", "model.inner_steps=2"]),
        (Wgan, ["model=wgan_gp", "model.clip=0.05"]),
    ],
)
def test_each_resumes_stacks_and_trains_in_mixed_precision(train, sweep, module, options):
    with interrupting(module):
        train("run", *options, expect=130)
    whole = train("whole", *options)
    assert_same_run(train("run", *options), whole)
    stacked = sweep("sweep", *options, "seed=0,1") / "seed-0"
    assert result(stacked)["environment"]["stack_size"] == 2
    weights = checkpoint(whole)["weights"]
    generator = {name: w for name, w in weights.items() if name.startswith("generator")}
    ours = {name: checkpoint(stacked)["weights"][name] for name in generator}
    torch.testing.assert_close(ours, generator, atol=2e-3, rtol=0)
    half = train("half", *options, "trainer.precision=bf16-mixed")
    assert result(half)["metrics"]["w1"] == pytest.approx(result(whole)["metrics"]["w1"], rel=0.1)
    if "model.clip=0.05" in options:
        for run in (whole, stacked):
            critic = [
                w for name, w in checkpoint(run)["weights"].items() if name.startswith("critic")
            ]
            assert max(w.abs().max() for w in critic) == pytest.approx(0.05)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["iwgan", "wae", "wgan_gp", "lwgan_nested"])
def test_each_trains_on_two_ranks(train, model):
    run = train("run", f"model={model}", "trainer.devices=2")
    first, second = result(run)["environment"]["rank_weights_sha256"]
    assert first == second


@pytest.mark.slow
def test_compiled_networks_train_like_eager_ones(train, tmp_path):
    from torch._dynamo.utils import counters

    write_mnist(tmp_path / "mnist")
    options = ["data=mnist", f"data.root={tmp_path}"]
    compiled, eager = (
        train(c, *options, f"trainer.compile={c}", base=IMAGES) for c in ("true", "false")
    )
    assert counters["stats"]["calls_captured"] > 100  # both players' whole losses
    ours, theirs = (result(run)["metrics"]["reconstruction_error"] for run in (compiled, eager))
    assert ours == pytest.approx(theirs, rel=1e-3)


def test_a_run_whose_critic_has_died_fails_alone(train, sweep):
    """A huge rate drives every ReLU of a narrow critic below zero."""
    narrow = ["model=wgan_gp", "model.critic.activation=relu", "model.critic.hidden=[2,2,2]"]
    died = result(train("run", *narrow, "model.critic_lr=10", expect=1))
    assert (died["status"], died["metrics"]) == ("failed", {})
    assert died["error"].startswith("The critic has collapsed")
    stack = sweep("sweep", *narrow, "model.critic_lr=1e-3,10", expect=1)
    states = [result(file.parent)["status"] for file in sorted(stack.glob("*/result.json"))]
    assert states == ["finished", "failed"]


@pytest.mark.parametrize("model", ["lwgan", "wgan_gp"])
def test_a_run_whose_generator_has_collapsed_fails(train, model):
    """Of so many single ReLUs in a row, one is always off."""
    narrow = ["model.generator.activation=relu", "model.generator.hidden=[1,1,1,1,1,1,1,1]"]
    died = result(train("run", f"model={model}", *narrow, "steps=100", expect=1))
    assert (died["status"], died["metrics"]) == ("failed", {})
    assert died["error"].startswith("The generator has collapsed")


def test_a_stochastic_generator_varies_at_one_code(train):
    run = rankwise.load(train("run", "model.noise_dim=1"))
    assert run.decode(np.zeros((5, run.latent_rank))).std(0).min() > 0
    np.testing.assert_array_equal(run.sample(3, seed=1), run.sample(3, seed=1))


def test_what_a_model_lacks_is_refused_by_name(cli, train):
    for model, key in [
        ("wae", "critic_lr=1"),
        ("iwgan", "lambda3=1"),
        ("wgan_gp", "encoder.activation=elu"),
    ]:
        message = cli("train", *overrides(f"model={model}", f"model.{key}"), expect=2).err
        assert f"does not apply to model={model}" in message
    with pytest.raises(rankwise.InputError, match="no encoder"):
        rankwise.load(train("run", "model=wgan_gp")).encode(np.zeros((1, 3)))


@pytest.mark.slow
@pytest.mark.parametrize("layout", faces.LAYOUTS)
def test_table_5_1_runs_on_faces_and_never_calls_them_celeba(cli, tmp_path, layout):
    root = faces.arrange(tmp_path / "data", layout, data=REAL_DATA)
    missing = [f"evaluation.feature_weights={tmp_path / 'absent.pth'}", "hydra.launcher.workers=1"]
    options = [*IMAGES, f"data.root={root}", "size=small", "seed=0", *missing]
    printed = cli("reproduce", "table_5_1", *options, "out=table").out
    assert "data=a stand-in for celeba" in printed
    for model in MODELS:
        stored = result(tmp_path / f"table/model-{model}")
        assert stored["status"] == "finished"
        assert "not results on celeba" in stored["warnings"][0]
        assert any("no image scores" in text for text in stored["warnings"])
    (review,) = page_data(tmp_path / "table")["reviews"]
    assert [row["Model"] for row in rows(review["answer"])] == ["Real data", *sorted(MODELS)]
    for title in (
        "Generated: wgan_gp",
        "Reconstructed: wae",
        "Interpolated: iwgan",
        "Spectrum of AAᵀ",
    ):
        assert panel(review["panels"], title)
    assert "not results on celeba" in own_text(tmp_path / "table")


@pytest.mark.slow
def test_the_mnist_comparison_trains_all_four_at_one_budget(cli, tmp_path):
    write_mnist(tmp_path / "mnist")
    unscored = ["evaluation.features=null", "hydra.launcher.workers=1", "seed=0", "out=out"]
    options = [*IMAGES, f"data.root={tmp_path}", *unscored]
    assert "Not resolved: LWGAN generates" in cli("reproduce", "mnist_comparison", *options).out
    configs = [result(tmp_path / f"out/model-{model}")["config"] for model in MODELS]
    assert len({(c["steps"], c["batch_size"], str(c["model"]["generator"])) for c in configs}) == 1


def test_scores_can_be_added_to_a_finished_run(train, tmp_path):
    import_torch_fidelity()
    from rankwise.metrics.images.inception import Inception

    write_mnist(tmp_path / "mnist")
    options = ["data=mnist", f"data.root={tmp_path}", "model=wgan_gp"]
    weights = checkpoint(train("run", *options, base=IMAGES))["weights"]
    torch.save(Inception().state_dict(), tmp_path / "inception.pth")
    scoring = [
        "features=inception",
        f"feature_weights={tmp_path / 'inception.pth'}",
        "feature_samples=4",
    ]
    run = train("run", *options, *(f"evaluation.{key}" for key in scoring), base=IMAGES)
    torch.testing.assert_close(checkpoint(run)["weights"], weights, rtol=0, atol=0)
    metrics = result(run)["metrics"]
    assert {"fid", "fid_real", "inception_score", "kid", "recall_inception"} <= metrics.keys()
    assert (metrics["inception_n_generated"], metrics["inception_standard_weights"]) == (4, False)


def kinds(network):
    return [
        type(layer).__name__
        for layer in network
        if not isinstance(layer, nn.Flatten | nn.Unflatten)
    ]


def test_appendix_a3s_layers():
    with torch.device("meta"):
        critic = conv_down((3, 64, 64), (1,), 128, "leaky_relu", stages=3, instance_norm=True)
        generator = conv_up((128,), (3, 64, 64), 128, "relu", stages=None, batch_norm=True)
    normed = ["Conv2d", "InstanceNorm2d", "LeakyReLU"]
    assert kinds(critic) == ["Conv2d", "LeakyReLU", *normed * 2, "Linear"]
    up = ["ConvTranspose2d", "BatchNorm2d", "ReLU"]
    assert kinds(generator) == ["Linear", *up * 3, "ConvTranspose2d", "LeakyTanh"]
    assert generator[0].out_features == 4 * 4 * 1024
    assert [layer.out_channels for layer in generator if hasattr(layer, "out_channels")] == [
        512,
        256,
        128,
        3,
    ]


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
def test_the_published_networks_take_steps(train, tmp_path, model):
    root = faces.arrange(tmp_path / "data", faces.LAYOUTS[0], counts=(4, 4, 4))
    base = without("model.width", "model.latent_dim", base=IMAGES)
    options = [
        "data=celeba",
        f"data.root={root}",
        "size=paper",
        "model.unroll_steps=0",
        "batch_size=2",
    ]
    weights = checkpoint(train("run", f"model={model}", *options, base=base))["weights"]
    assert weights["generator.0.weight"].shape == (4 * 4 * 1024, 128)
    assert weights["generator.3.num_batches_tracked"] > 0


def test_the_terms_of_theorem_5_3_2_match_closed_forms():
    layer, points = nn.Linear(4, 3), torch.randn(5, 4)
    with torch.no_grad():
        layer.weight.copy_(torch.eye(3, 4) * torch.tensor([[1.0], [3.0], [0.5]]))
    assert generalization.largest_slope(layer, points, torch_stream(0)) == pytest.approx(
        3, rel=1e-3
    )
    # With signs +, +, −, − on these points, f(x) = −x is the best 1-Lipschitz function.
    assert generalization.rademacher(torch.tensor([[0.0], [1.0], [4.0], [7.0]])) == pytest.approx(
        2.5
    )


def test_the_generalization_gap_is_the_difference_of_two_risks():
    class Halving:
        encode, decode = staticmethod(lambda x: x), staticmethod(lambda z: z / 2)

    train, test, generated = torch.tensor([[[2.0], [4.0]], [[6.0], [8.0]], [[1.0], [1.0]]])
    found = generalization.w1_gap_metrics(Halving(), lambda x: 3 * x[:, 0], train, test, generated)
    assert [found[key] for key in ("w1_bar_train", "w1_bar_test", "generalization_gap")] == [
        3,
        11,
        8,
    ]


def test_equation_5_15_and_the_bound_on_w1(train):
    assert generalization.theorem_bounds(1, 10, 100, 1000) == {"gap_bound": 1220, "w1_bound": 1221}
    metrics = result(train("run"))["metrics"]
    terms = metrics["theorem_5_3_2"]
    gap = 2 * (terms["rademacher_encoded"] + terms["rademacher_prior"]) + terms["epsilon"]
    assert terms["w1_bound"] == pytest.approx(metrics["w1_bar_train"] + gap)
