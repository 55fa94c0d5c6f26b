"""The functions, members, commands and config keys that the first release documented.

A later release may add to them. It may not rename, reorder or remove any, or change a default.
"""

import inspect
import shutil
from functools import reduce
from operator import attrgetter, getitem
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from torch import nn

import rankwise

SIGNATURES = {
    "load": lambda run, *, trust_code=False: None,
    "LWGAN": lambda *, rank=None, latent_dim=None, steps=None, random_state=0, settings=None: None,
    "LWGAN.fit": lambda self, X, y=None: None,
    "LWGAN.transform": lambda self, X: None,
    "LWGAN.inverse_transform": lambda self, X: None,
    "LWGAN.sample": lambda self, n_samples=1, random_state=0: None,
    "attacks.fgsm": lambda model, x, y, epsilon, *, norm="inf", clip=None: None,
    "attacks.pgd": lambda model, x, y, epsilon, *, norm="inf", clip=None, steps=10,
        step_size=None, restarts=1, random_start=True, seed=0: None,
    "bounds.generalization_bounds": lambda model, x, y, epsilon, *, fraction=1.0, theta=0.05: None,
    "bounds.certified_error": lambda model, x, y, epsilon, *, norm="inf": None,
    "bounds.empirical_rademacher": lambda model, x, y, epsilon, *, draws=5, steps=100, seed=0: None,
    "bounds.conv_operator_norm": lambda conv, input_size: None,
    "bounds.conv_norm_bound": lambda conv, input_size: None,
    "bounds.conv_singular_values": lambda conv, input_size: None,
    "bounds.distance_from_init": lambda model, initial, example, *, tolerance=1e-4: None,
    "bounds.cnn_bounds": lambda model, initial, x, y=None, *, margin=1.0, delta=0.05, eta=1.0,
        samples=None, l1=False: None,
}  # fmt: skip


def assert_still_callable(function, released):
    now, then = inspect.signature(function), inspect.signature(released).parameters
    for position, (name, old) in enumerate(then.items()):
        new = now.parameters[name]
        assert new.kind in (old.kind, new.POSITIONAL_OR_KEYWORD), name
        assert old.default is old.empty or new.default == old.default, name
        assert old.kind is old.KEYWORD_ONLY or list(now.parameters)[position] == name
    now.bind(**dict.fromkeys(then))  # whatever was added is optional


def assert_has(thing, members):
    assert [name for name in members.split() if not hasattr(thing, name)] == []


@pytest.mark.parametrize("name", SIGNATURES)
def test_a_released_call_still_fits(name):
    assert_still_callable(attrgetter(name)(rankwise), SIGNATURES[name])


def test_the_methods_of_a_loaded_run(tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "format_1" / "runs.zip", tmp_path)
    run = rankwise.load(tmp_path / "nested")
    assert_still_callable(run.sample, lambda n, seed=0, *, rank=None: None)
    assert_still_callable(run.encode, lambda x, *, rank=None: None)
    assert_still_callable(run.decode, lambda coordinates: None)
    assert_still_callable(run.reconstruct, lambda x, *, rank=None: None)
    assert_still_callable(rankwise.load(tmp_path / "classifier").predict, lambda x: None)
    with pytest.raises(rankwise.InputError):
        rankwise.load(tmp_path / "interrupted")
    assert issubclass(rankwise.InputError, ValueError)


def test_the_members_of_a_dense_networks_bounds():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(3, 4), nn.ELU(), nn.Linear(4, 2))
    x, y = torch.rand(20, 3), torch.arange(20) % 2
    for attack in (rankwise.attacks.fgsm, rankwise.attacks.pgd):
        assert 0 < (attack(model, x, y, 0.1) - x).abs().max() <= 0.1 + 1e-6
    bounds = rankwise.bounds.generalization_bounds(model, x, y, 0.1)
    assert isinstance(bounds, rankwise.bounds.Bounds)
    assert_has(bounds, "lemma_4_2_1 theorem_4_2_1 lemma_4_2_3 theorem_4_2_2 corollary_4_3_1")
    assert_has(bounds, "corollary_4_3_2 theorem_4_3_1 theorem_3_2_2")
    assert_has(bounds.constants, "norms ranks width radius kappa samples epsilon")
    assert isinstance(bounds.named()["theorem_4_2_1"], rankwise.bounds.Bound)
    assert_has(bounds.theorem_4_2_1, "name quantity value log10 omitted broken note layer")
    estimate = rankwise.bounds.empirical_rademacher(model, x, y, 0.1, draws=2, steps=2)
    assert isinstance(estimate, rankwise.bounds.RademacherEstimate)
    assert_has(estimate, "value interval draws samples")


@pytest.mark.parametrize(("norm", "dual"), [("inf", 1), (2, 2)])
@pytest.mark.parametrize("features", [3, 20])  # only a few features are split
def test_a_linear_models_certified_error_is_its_exact_robust_error(features, norm, dual):
    """The best attack takes ε·‖w_y − wₖ‖, in the dual norm, off the lead over class k."""
    torch.manual_seed(0)
    model, x, epsilon = nn.Linear(features, 3), torch.randn(200, features), 0.1
    logits, w = model(x).detach(), model.weight.detach()
    y = logits.argmax(1)
    y[:10] = (y[:10] + 1) % 3
    leads = logits.gather(1, y[:, None]) - logits
    attacked = leads - epsilon * (w[y, None] - w).norm(dual, dim=2)
    exact = (attacked < 0).any(1).sum().item() / 200
    assert 0.1 < exact < 0.9  # the attack matters, and does not break everything
    assert rankwise.bounds.certified_error(model, x, y, epsilon, norm=norm) == exact
    assert rankwise.bounds.certified_error(model, x, y, 0, norm=norm) == 10 / 200


def test_the_members_of_a_cnns_bounds():
    torch.manual_seed(0)
    model, initial = (
        nn.Sequential(nn.Conv2d(1, 2, 3), nn.ReLU(), nn.Flatten(), nn.Linear(8, 2)) for _ in "ab"
    )
    bounds = rankwise.bounds.cnn_bounds(model, initial, torch.rand(6, 1, 4, 4), torch.arange(6) % 2)
    assert isinstance(bounds, rankwise.bounds.CnnBounds)
    for theorem in ("theorem_2_1", "theorem_3_1"):
        assert_has(bounds, f"{theorem}_relative {theorem}_root {theorem}_linear")
    assert_has(bounds, "equation_1 bartlett margin_loss")
    assert_has(bounds.constants, "parameters beta nu chi lipschitz")
    assert isinstance(bounds.named()["bartlett"], rankwise.bounds.CnnBound)
    assert_has(bounds.bartlett, "value log10 risk condition applies vacuous omitted broken note")
    assert isinstance(bounds.distance, rankwise.bounds.Distance)
    assert_has(bounds.distance, "sigma total l1 l1_bound")
    assert_has(bounds.distance.layers[0], "name convolutional operator l1 l1_bound")


@pytest.mark.filterwarnings("ignore")  # a few steps give a doubtful answer
def test_the_members_of_the_estimator():
    x = np.random.default_rng(0).normal(size=(120, 3))
    settings = {"model.unroll_steps": 2, "model.hidden": [8]}
    model = rankwise.LWGAN(rank=2, latent_dim=3, steps=3, settings=settings).fit(x)
    assert_has(model, "dimension_ dimension_range_ latent_rank_ metrics_ warnings_ notes_")
    assert model.transform(x).shape == (120, 2)
    assert model.inverse_transform(model.transform(x)).shape == (120, 3)
    assert model.sample(4).shape == (4, 3)


@pytest.mark.parametrize(
    "command",
    [
        "train",
        "dimension",
        "reproduce",
        "report",
        "summarize",
        "sync",
        "evaluate",
        "sample",
        "encode",
    ],
)
def test_a_command_still_exists(cli, command):
    assert f"rankwise {command}" in cli(command, "--help").out


def test_the_experiments_keep_their_names(cli):
    released = """cnn_bounds dimension_mismatch mnist_comparison mnist_dimensions table_4_1
        table_4_1_small_sample table_5_1 toy_dimensions"""
    assert set(released.split()) <= set(cli("reproduce").out.split())


def keys(group, text, without=""):
    pairs = (word.split("=") for word in text.split())
    return {f"{group}{key}": value for key, value in pairs if key not in without.split()}


EVERY_RUN = keys(
    "",
    """seed=3 steps=7 epochs=2 batch_size=8 log_every=2 init_from=old out=new sweep=group
    checkpoint_seconds=5 threads=2 figures=false trainer.accelerator=cpu trainer.devices=[0,2]
    trainer.precision=bf16-mixed trainer.strategy=ddp trainer.deterministic=true
    trainer.compile=true trainer.enable_progress_bar=false logger.project=mine logger.entity=team
    logger.tags=[a,b] logger.mode=disabled""",
)
SPLITS = keys("data.", "root=folder n_train=30 n_validation=20 n_test=10")
FILE = """path=a.csv test_path=b.csv label=kind columns=[a,b] exclude=[c] header=true decimal=comma
    sheet=first array=x transpose=true transform=log1p pca=3 scale=columns clean=false
    image_size=16 range=[0,1]"""
DATA = {
    **{name: {} for name in ("s_curve", "swiss_roll", "hyperplane", "ring", "grid", "cifar10")},
    "two_spirals": keys("data.", "angle=180 scale=2 noise=0.1"),
    "mnist": keys("data.", "digit=1"),
    "celeba": keys("data.", "cache=folder"),
    "file": keys("data.", FILE),
}

LWGAN = """latent_dim=4 lambda1=1 lambda2=2 lambda3=3 inner_steps=2 hidden=[4,4] width=3
    activation=tanh encoder._target_=my.q generator._target_=my.g critic._target_=my.f noise_dim=2
    mmd_bandwidth=2 penalties.own._target_=my.term penalties.own.weight=2 lr=0.5 prior_lr=0.5
    critic_lr=0.5 betas=[0.1,0.2] critic_betas=[0.1,0.2] stop_risk=0.5 stop_gap=0.5
    standardize=false fix_scale=false unroll_steps=3 unroll_lr=0.5 penalty_anchor=real
    one_sided_penalty=false cosine_decay=false project_after=0.5"""
LEARNED_PRIOR = "lambda3 prior_lr fix_scale project_after"
NO_RULE = f"{LEARNED_PRIOR} stop_risk stop_gap penalty_anchor"
NOT_NESTED = f"{NO_RULE} width standardize noise_dim mmd_bandwidth inner_steps"
NOT_WAE = f"{NO_RULE} critic._target_ critic_lr critic_betas lambda1 one_sided_penalty inner_steps"
NOT_WGAN = f"{NO_RULE} encoder._target_ lambda2 mmd_bandwidth"
DENSE = """hidden=[4,4] spectral_norm=false norm=2 rank=1 dropout=0.5 activation=tanh bias=false
    net._target_=my.net penalties.own._target_=my.term penalties.own.weight=2 lr=0.5"""
TRAINED = "net._target_=my.net weights=w.pt initial=v.pt mean=0.5 std=2 input_shape=[1,2]"
SCORES = keys(
    "evaluation.",
    """split=validation seed=1 samples=9 repeats=2 features=dinov2 feature_weights=folder
    feature_size=28 feature_samples=9""",
)
ERRORS = keys("evaluation.", "split=validation seed=1 pgd_steps=2 pgd_restarts=2")
BOUNDS = ERRORS | keys(
    "evaluation.", "fresh_samples=9 rademacher_draws=2 rademacher_samples=9 theta=0.5"
)
CNN_BOUNDS = ERRORS | keys("evaluation.", "margin=2 delta=0.5")
MODELS = {
    "lwgan": SCORES | keys("model.", LWGAN),
    "lwgan_published": SCORES | keys("model.", LWGAN),
    "lwgan_nested": SCORES
    | keys("model.", f"{LWGAN} components=9 denoiser_steps=2 denoiser_lr=0.5", NOT_NESTED),
    "iwgan": SCORES | keys("model.", LWGAN, LEARNED_PRIOR),
    "wae": SCORES | keys("model.", LWGAN, NOT_WAE),
    "wgan_gp": SCORES | keys("model.", f"{LWGAN} clip=0.5", NOT_WGAN),
    "nn_5_10_2": BOUNDS | keys("model.", DENSE),
    "nn_5_10_2_5": BOUNDS | keys("model.", DENSE),
    "nn_5_10_2_5_8": BOUNDS | keys("model.", DENSE),
    "all_conv": CNN_BOUNDS
    | keys("model.", f"{DENSE} width=3 unit_init=true lr_decay=0.5", "hidden rank"),
    "trained": CNN_BOUNDS | keys("model.", TRAINED),
}
FGSM = keys("attack.", "epsilon=0.5 norm=2 fraction=0.5")
CHOICES = {
    "logger=wandb size=paper": EVERY_RUN,
    **{f"data={name}": SPLITS | own for name, own in DATA.items()},
    "data=own": keys("data.", "_target_=my.load size=9"),
    "data=own_images": keys("data.", "_target_=my.load size=9"),
    **{f"model={name}": own for name, own in MODELS.items()},
    "model=nn_5_10_2 attack=none logger=none size=small": {"seed": "1"},
    "model=nn_5_10_2 attack=fgsm": FGSM,
    "model=nn_5_10_2 attack=pgd": FGSM | keys("attack.", "steps=2 step_size=0.5 restarts=2"),
}


def assert_shown(printed, given):
    """A key that takes words or numbers may show `2` as text."""
    config = yaml.safe_load(printed)
    for key, value in given.items():
        shown = reduce(getitem, key.split("."), config)
        assert shown in (value, yaml.safe_load(value)), key


@pytest.mark.parametrize("choice", CHOICES)
def test_a_choice_still_takes_its_keys(cli, choice):
    overrides = [f"{key}={value}" for key, value in CHOICES[choice].items()]
    assert_shown(cli("train", "--cfg", "job", *choice.split(), *overrides).out, CHOICES[choice])


def test_the_launcher_still_takes_its_keys(cli):
    given = keys("hydra.launcher.", "workers=3 max_stack=5 compile=false")
    overrides = [f"{key}={value}" for key, value in given.items()]
    assert_shown(cli("train", "--cfg", "hydra", *overrides).out, given)


@pytest.mark.parametrize(
    ("choices", "recipe"),
    [
        ("data=my_data", "data.n_train=77 batch_size=128 model.hidden=[128,128,128]"),
        ("data=mnist size=paper", "steps=16000 model.latent_dim=64 model.width=128"),
    ],
)
def test_a_users_own_files_build_on_ours(cli, choices, recipe):
    for name, text in {
        "model/my_model": "defaults: [lwgan, _self_]\nname: my_model\nlambda3: 0.25\n",
        "data/my_data": "defaults: [swiss_roll, _self_]\nn_train: 77\n",
    }.items():
        Path("conf", name).parent.mkdir(parents=True)
        Path("conf", f"{name}.yaml").write_text(text)
    printed = cli("train", "--cfg", "job", "--config-dir=conf", "model=my_model", *choices.split())
    assert_shown(printed.out, keys("", f"model.name=my_model model.lambda3=0.25 {recipe}"))
