"""A wrong key's hint."""

import pytest

from rankwise.config.checks import unknown_key
from support import TINY_CLASSIFIER

MEANT = {
    "optimizer.weight_decay": "weight_decay model.weight_decay wd weight_dacay",
    "model.lr": "lr learning_rate model.learning_rate trainer.lr LR",
    "trainer.max_epochs": "max_epochs trainer.max_epoch trianer.max_epochs",
    "callbacks.early_stopping.patience": "patience trainer.patience",
    "attack.epsilon": "epsilon eps attack.eps model.epsilon",
    "optimizer.momentum": "momentum model.momentum",
    "init_from": "ckpt_path trainer.ckpt_path",
    "batch_size": "data.batch_size batchsize batch bs",
    "epochs": "epoch num_epochs n_epochs trainer.epochs",
    "trainer.devices": "trainer.gpus devices",
    "model": "modle",
    "experiment": "experiments",
    "optimizer": "optimiser optim",
}


@pytest.mark.parametrize("meant", MEANT)
def test_a_hint_names_the_key_that_was_meant(meant):
    for key in MEANT[meant].split():
        assert str(unknown_key(key)).endswith(f"Did you mean {meant}?")


@pytest.mark.parametrize("key", ["zzz", "model.colour", "ema_decay", "label_smoothing", "x"])
def test_there_is_no_hint_where_nothing_is_close(key):
    assert "Did you mean" not in str(unknown_key(key))


@pytest.mark.parametrize(
    ("keys", "meant"),
    [
        ("weight_decay=0.1", "optimizer.weight_decay"),
        ("+model.weight_decay=0.1", "optimizer.weight_decay"),
        ("optimizer.weight_dacay=0.1", "optimizer.weight_decay"),
        ("optimizer.amsgard=true", "optimizer.amsgrad"),
        ("optimizer.learning_rate=0.1", "model.lr"),
        ("scheduler=step scheduler.gama=0.5", "scheduler.gamma"),
        ("attack=pgd loss=trades loss.bta=1", "loss.beta"),
        (
            "callbacks=early_stopping callbacks.early_stopping.patiance=1",
            "callbacks.early_stopping.patience",
        ),
    ],
)
def test_the_command_gives_the_hint(cli, keys, meant):
    assert f"Did you mean {meant}?" in cli("train", *TINY_CLASSIFIER, *keys.split(), expect=2).err
