"""Each optimiser, scheduler, loss and Trainer argument against a plain PyTorch loop."""

from functools import partial

import pytest
import torch
from torch import nn, optim
from torch.nn.functional import cross_entropy, kl_div
from torch.optim import lr_scheduler

import rankwise
from rankwise.nets import ConstrainedMlp
from rankwise.seeding import derive_seed, global_stream, torch_stream
from support import TINY_CLASSIFIER, checkpoint, result

BASE = [
    *TINY_CLASSIFIER,
    "model.spectral_norm=false",
    "data.n_validation=50",
    "evaluation.fresh_samples=0",
]
SGD = partial(optim.SGD, momentum=0.9)


def natural(net, x, y):
    return cross_entropy(net(x), y)


def plain_loop(
    optimizer=optim.Adam, schedule=None, loss=natural, clip=None, k=1, batches=3, by_epoch=False
):
    """Four epochs of 120 samples in batches of 50, as Lightning would run them."""
    data = rankwise.data.two_spirals(0, 120, 4, 4, 360, 3, 0.3).train
    with global_stream(0, "weights"):
        net = ConstrainedMlp((2,), (2,), [5, 10, 2], spectral_norm=False).plain()
    optimizer, step = optimizer(net.parameters(), lr=0.02), 0
    scheduler = schedule and schedule(optimizer)
    for epoch in range(4):
        order = torch.randperm(120, generator=torch_stream(0, "epoch", epoch)).split(50)[:batches]
        for i, rows in enumerate(order, start=1):
            torch.manual_seed(derive_seed(0, "global", step + 1, 0))
            (loss(net, data.x[rows], data.y[rows]) / k).backward()
            if i % k == 0 or i == len(order):
                if clip:
                    clip(net.parameters())
                optimizer.step()
                optimizer.zero_grad()
                step += 1
                if scheduler and (i == len(order) or not by_epoch):
                    scheduler.step()
    return net.state_dict()


def trades(net, x, y):
    def divergence(points):
        logits = net(points).log_softmax(1)
        return kl_div(logits, net(x).softmax(1), reduction="none").sum(1)

    visited = [x, x + 0.5 * (2 * torch.rand(x.shape) - 1)]
    for _ in range(3):
        point = visited[-1].detach().requires_grad_()
        (slope,) = torch.autograd.grad(divergence(point).sum(), point)
        visited.append((point.detach() + 0.2 * slope.sign()).clamp(x - 0.5, x + 0.5))
    worst = torch.stack(list(map(divergence, visited))).argmax(0)
    return natural(net, x, y) + 3 * divergence(torch.stack(visited)[worst, range(len(x))]).mean()


CASES = {
    "optimizer.weight_decay=0.1": {"optimizer": partial(optim.Adam, weight_decay=0.1)},
    "optimizer=adamw optimizer.weight_decay=0.5 scheduler=cosine": {
        "optimizer": partial(optim.AdamW, weight_decay=0.5),
        "schedule": partial(lr_scheduler.CosineAnnealingLR, T_max=12),
    },
    "optimizer=sgd scheduler=one_cycle": {
        "optimizer": SGD,
        "schedule": partial(lr_scheduler.OneCycleLR, max_lr=0.02, total_steps=12),
    },
    "optimizer._target_=torch.optim.RMSprop optimizer.alpha=0.9 scheduler=step": {
        "optimizer": partial(optim.RMSprop, alpha=0.9),
        "schedule": partial(lr_scheduler.StepLR, step_size=2),
        "by_epoch": True,
    },
    "scheduler._target_=torch.optim.lr_scheduler.ExponentialLR scheduler.gamma=0.5": {
        "schedule": partial(lr_scheduler.ExponentialLR, gamma=0.5),
        "by_epoch": True,
    },
    "optimizer=sgd trainer.accumulate_grad_batches=2 trainer.gradient_clip_val=0.1": {
        "optimizer": SGD,
        "k": 2,
        "clip": partial(nn.utils.clip_grad_norm_, max_norm=0.1),
    },
    "optimizer=sgd trainer.accumulate_grad_batches=2": {"optimizer": SGD, "k": 2},
    "trainer.gradient_clip_val=0.01 trainer.gradient_clip_algorithm=value": {
        "clip": partial(nn.utils.clip_grad_value_, clip_value=0.01)
    },
    "trainer.limit_train_batches=2 scheduler=constant": {"batches": 2},
    "optimizer=sgd loss=trades loss.beta=3 attack=pgd attack.epsilon=0.5 attack.steps=3 "
    "attack.step_size=0.2": {"optimizer": SGD, "loss": trades},
}


@pytest.mark.parametrize("keys", CASES)
def test_training_is_the_plain_loop(train, keys):
    run = train("run", *keys.split(), "evaluation.pgd_restarts=1", base=BASE)
    with torch.random.fork_rng():
        expected = plain_loop(**CASES[keys])
    ours = rankwise.load(run).network.state_dict()
    torch.testing.assert_close(ours, expected, atol=2e-5, rtol=0)


def test_a_generative_model_takes_them_too(train):
    options = ["optimizer=sgd", "scheduler=cosine", "trainer.accumulate_grad_batches=2"]
    clipped = [*options, "trainer.gradient_clip_val=1e-9", "model.unroll_steps=0"]
    clipped.append("model.autoencoder_steps=0")
    moved, still = checkpoint(train("moved", *options)), checkpoint(train("still", *clipped))
    critic, generator, _, unroll = (set(each["state"][0]) for each in moved["optimizers"])
    assert critic == generator == {"momentum_buffer"} != unroll
    assert (moved["weights"]["prior"] - torch.eye(5)).abs().max() > 1e-3
    torch.testing.assert_close(still["weights"]["prior"], torch.eye(5))
    assert result("moved")["step"] == 12
