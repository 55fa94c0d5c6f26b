"""What `loss.mix` changes in `small_cnn`'s defaults, and the layers that it adds."""

import pytest
import torch

from rankwise.attacks.threat import Threat
from rankwise.bounds.certificates import Certifier
from rankwise.nets import SmallCnn

INTERVAL = ("model=small_cnn", "loss=interval", "attack=pgd", "attack.epsilon=2/255")


@pytest.fixture
def settings_of(cli, monkeypatch):
    """What a command would train."""

    def stop(settings, *_):
        seen.append(settings)
        raise SystemExit

    def run(*arguments):
        cli("train", *arguments, "out=run")
        return seen[-1]

    seen = []
    monkeypatch.setattr("rankwise.sweep.command.train", stop)
    return run


def test_photographs_get_averages_muon_and_augmentation(settings_of):
    run = settings_of("data=cifar10", *INTERVAL)
    assert (run.model.net["pool"], run.model.net["last_pool"]) == (2, 2)
    assert run.data.augment == ["shift", "flip"]
    assert all((run.model.muon_lr, run.loss["quick"], run.loss["mix"]))


@pytest.mark.parametrize(
    "other", ["model.quantize=true", "model.pick=true", "loss=trades", "loss.mix=null"]
)
def test_other_trainings_get_none_of_it(settings_of, other):
    run = settings_of("data=cifar10", *INTERVAL, other)
    assert not any((run.model.muon_lr, run.model.last_pool, run.loss.get("mix")))
    assert run.data.augment is run.evaluation.verified_samples is None


@pytest.mark.parametrize("data", ["data=mnist", "data=cifar10"])
@pytest.mark.parametrize("typed", ["loss.mix=0", "attack.epsilon=0.3"])
def test_a_sweep_over_epsilon_or_the_mix_trains_one_kind_of_network(settings_of, data, typed):
    usual, run = (settings_of(data, *INTERVAL, *keys) for keys in ([], [typed]))
    assert (run.model, run.data, run.epochs) == (usual.model, usual.data, usual.epochs)


def test_picked_digits_get_muon_and_a_clean_loss_under_attack(settings_of):
    run = settings_of("data=mnist", *INTERVAL, "model.pick=true")
    assert run.model.muon_lr
    assert run.loss["clean"] == 0.5
    assert not settings_of("data=mnist", "model=small_cnn", "model.pick=true").model.muon_lr


def test_a_bad_epsilon_gets_the_usual_message(cli):
    error = cli("train", "data=mnist", *INTERVAL, "attack.epsilon=abc", expect=2).err
    assert error.startswith("Error: attack.epsilon=abc is not allowed")


def test_a_chosen_optimiser_trains_all_the_weights(settings_of):
    assert settings_of("data=mnist", *INTERVAL, "optimizer=sgd").model.muon_lr is None


@pytest.mark.parametrize("shape", [(3, 16, 16), (1, 13, 19)])
def test_a_pooled_network_equals_its_standard_layers_and_is_soundly_bounded(shape):
    torch.manual_seed(0)
    network, x = SmallCnn(shape, (2,), [4], [6], pool=2, last_pool=2), torch.rand(5, *shape)
    plain = network.plain()
    torch.testing.assert_close(network(x), plain(x))
    y = torch.ones(5, dtype=torch.long)
    (slopes,) = torch.autograd.grad(network(x.requires_grad_()).diff().sum(), x)
    for epsilon in (0.1, 1e-4):
        proved = Certifier(plain, x, Threat(epsilon)).margins(x, y, refine=True, layers=9)
        attacked = network(x - epsilon * slopes.sign()).diff()[:, 0]
        assert (proved <= attacked).all()
    assert (attacked - proved < 1e-4).all()  # the network is nearly linear in so small a ball
