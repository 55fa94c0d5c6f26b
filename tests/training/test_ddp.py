"""One run in two processes."""

from multiprocessing.process import BaseProcess

import pytest
import torch

from support import TINY_CLASSIFIER, checkpoint, result

DDP = ["trainer.devices=2", "trainer.strategy=ddp"]


def assert_ranks_agree(run):
    first, second = result(run)["environment"]["rank_weights_sha256"]
    assert first == second


def test_adversarial_training_on_two_ranks_is_the_training_on_one(train, monkeypatch):
    endings, kill = [], BaseProcess.kill
    monkeypatch.setattr(BaseProcess, "kill", lambda p: endings.append(p.exitcode) or kill(p))
    options = ["attack=pgd", "attack.fraction=0.5", "model.dropout=0.1"]
    two, one = (
        train("two", *options, *DDP, base=TINY_CLASSIFIER),
        train("one", *options, base=TINY_CLASSIFIER),
    )
    assert_ranks_agree(two)
    assert endings == [0]  # the other rank left the group by itself, as NCCL needs
    torch.testing.assert_close(
        checkpoint(two)["weights"], checkpoint(one)["weights"], atol=1e-5, rtol=0
    )


@pytest.mark.slow
def test_ranks_with_their_own_batch_statistics_lower_the_learning_rate_together(train):
    options = ["model.net._target_=users_parts.normalised", "epochs=20", "batch_size=8"]
    options += ["scheduler._target_=torch.optim.lr_scheduler.ReduceLROnPlateau"]
    options += ["scheduler.patience=0", "scheduler.factor=0.8"]
    assert_ranks_agree(train("two", *options, *DDP, base=TINY_CLASSIFIER))


@pytest.mark.slow
def test_lwgan_on_two_ranks_keeps_equal_weights(train):
    two, one = train("two", *DDP), train("one")
    assert_ranks_agree(two)
    # Each rank takes the MMD over its own half of the batch, so the runs are close and not equal.
    ours, theirs = (checkpoint(run)["weights"]["prior"] for run in (two, one))
    assert (ours - theirs).norm() < 0.5 * (theirs - torch.eye(5)).norm()
    assert not torch.equal(ours, theirs)
