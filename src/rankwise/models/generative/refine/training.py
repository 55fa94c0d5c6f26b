"""The refiner's training, whose updates follow the model's own in each step.

They have their own random numbers and change neither Q nor G, so the rest of a run is the same with
and without them. Since they lie within `steps`, callbacks, stopping and training longer cover them.

The guide of a training image x is G(Q(x)), with noise on the code. An autoencoder rebuilds its own
training images better than others, and a refiner that learned from those guides would add too
little to the guide of a sampled code. So the noise is as strong as it takes to make them as poor as
the guides of validation images.
"""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from rankwise.models.generative.nets import GenerativeNets
from rankwise.ops.modes import evaluating
from rankwise.ops.precision import widen
from rankwise.seeding import torch_stream
from rankwise.training.algorithm import Tensors, Update
from rankwise.training.devices import to_device_async
from rankwise.training.loss import Loss
from rankwise.training.muon import Muon

LOG_SIGMA_MEAN, LOG_SIGMA_STD = -1.2, 1.2
"""Karras et al.'s distribution of the noise levels."""
RISING_SHARE, FALLING_SHARE = 0.04, 0.7
AVERAGE_POWER = 17
"""In the average, update k weighs about k to this power, so the last tenth counts for most."""
VARIANCE_BATCHES = 100
CODE_NOISES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1.0)
COMPARED_IMAGES, UPDATES_BETWEEN_COMPARISONS = 256, 200


@torch.no_grad()
def guides_of(
    nets: GenerativeNets, x: Tensor, noise: Tensor | float, stream: torch.Generator
) -> Tensor:
    """G(Q(x)) for the scaled images `x`, with `noise` times their spread added to the codes."""
    d = nets.latent_dim
    normal = to_device_async(torch.randn(len(x), d + nets.noise_dim, generator=stream), x.device)
    with evaluating(nets.encoder), evaluating(nets.generator):
        codes = widen(nets.encoder(x))
        codes = nets.within_rank(codes + noise * codes.std(0, correction=0) * normal[:, :d])
        return widen(nets.G(normal[:, d:] if nets.noise_dim else None)(codes)).clamp(-1, 1)


def matching_code_noise(nets: GenerativeNets, train: Tensor, held_out: Tensor, seed: int) -> float:
    """The least code noise at which training images are rebuilt no better than held-out ones."""

    def error(x: Tensor, noise: float) -> float:
        """The mean distance from the images `x` to their guides at this noise."""
        guides = guides_of(nets, x, noise, torch_stream(seed, "code noise"))
        return (x - guides).flatten(1).norm(dim=1).mean().item()

    wanted = error(held_out, 0) if len(held_out) else 0
    return next((noise for noise in CODE_NOISES if error(train, noise) >= wanted), CODE_NOISES[-1])


def refiner_loss(nets: GenerativeNets, given: Tensors) -> Loss:
    """The refiner's denoising loss on one batch."""
    assert nets.refiner
    loss = nets.refiner.loss(given["detail"], given["guides"], given["sigma"], given["noise"])
    return Loss(loss, {"refine_loss": loss})


class RefinerTraining:
    """The updates that `algorithm` makes to its refiner, with its optimiser number `optimizer`.

    A denoiser learns a small set of images by heart. So it makes at most `model.refine_passes` over
    the images, in a `total` of updates that is spread evenly over the steps.
    """

    def __init__(self, algorithm: Any, optimizer: int) -> None:
        self.algorithm, self.optimizer, self.refiner = algorithm, optimizer, algorithm.nets.refiner
        s, images = algorithm.settings, algorithm.batch_size * algorithm.pace.batches_in_step
        allowed = math.ceil(s.refine_passes * len(algorithm.samples) / images)
        self.total = min(s.refine_updates * algorithm.steps, allowed)

    def build_optimizer(self) -> torch.optim.Optimizer:
        """Build Muon for the refiner's network."""
        return Muon(self.refiner.network.parameters(), self.algorithm.settings.refine_lr)

    def numbers_in(self, step: int) -> range:
        """The numbers, from 1 to `total`, of the updates that belong to `step`."""
        before, last = (self.total * each // self.algorithm.steps for each in (step - 1, step))
        return range(before + 1, last + 1)

    def updates(self, step: int) -> Iterator[Update]:
        """Yield the refiner's updates of `step`, and average its weights after each."""
        algorithm = self.algorithm
        stream = torch_stream(algorithm.run.seed, "refine", step)
        for k in self.numbers_in(step):
            if k % UPDATES_BETWEEN_COMPARISONS == 1:
                self._set_code_noise()
            done = (k - 0.5) / self.total
            decay = min(done / RISING_SHARE, 1, (1 - done) / FALLING_SHARE)
            yield from algorithm.accumulating(
                Update(self.optimizer, self._batch(k, stream), {}, refiner_loss, decay)
                for _ in range(algorithm.pace.batches_in_step)
            )
            averaged = list(self.refiner.average.parameters())
            trained = [weight.detach() for weight in self.refiner.network.parameters()]
            torch._foreach_lerp_(averaged, trained, 1 - (1 - 1 / k) ** AVERAGE_POWER)

    def _batch(self, k: int, stream: torch.Generator) -> Tensors:
        """Draw a batch for update `k`, and add its detail to the refiner's running variances.

        Its noise levels are spread evenly over their quantiles, which steadies the gradient.
        """
        algorithm, refiner = self.algorithm, self.refiner
        x = algorithm.real(stream)
        guides = guides_of(algorithm.nets, x, refiner.code_noise, stream)
        detail = refiner.coefficients(x - guides)
        refiner.variances.lerp_(detail.square().mean(0), 1 / min(k, VARIANCE_BATCHES))
        shares = (torch.arange(len(x)) + torch.rand(len(x), generator=stream)) / len(x)
        sigma = (LOG_SIGMA_MEAN + LOG_SIGMA_STD * torch.special.ndtri(shares).clamp(-4, 4)).exp()
        drawn = {"sigma": sigma, "noise": torch.randn(x.shape, generator=stream)}
        on_device = {name: to_device_async(each, x.device) for name, each in drawn.items()}
        return {"detail": detail, "guides": guides, **on_device}

    def _set_code_noise(self) -> None:
        """Store the code noise that makes the guides of training and validation images alike."""
        algorithm = self.algorithm
        train, held_out = (
            algorithm.scaled(x[:COMPARED_IMAGES].to(algorithm.device))
            for x in (algorithm.samples, algorithm.held_out)
        )
        noise = matching_code_noise(algorithm.nets, train, held_out, algorithm.run.seed)
        self.refiner.code_noise.fill_(noise)
