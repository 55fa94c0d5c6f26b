"""Natural, adversarial and mixed training of a classifier (§4.4 and Equation 4.8)."""

import math
from functools import partial

import torch
from torch import Tensor, nn

from rankwise.attacks.ascent import Attack
from rankwise.attacks.modules import logits_of, run_attack
from rankwise.attacks.scores import is_wrong
from rankwise.data.splits import Split
from rankwise.nets.constrained import ConstrainedMlp
from rankwise.objectives.adversarial import Perturb, mixed_loss
from rankwise.objectives.penalties import Network
from rankwise.record.folder import Row
from rankwise.seeding import torch_stream
from rankwise.training.stepped import SteppedModule, adam

CURVE_SAMPLES = 2000
"""Validation samples behind each point of the training curve."""


class ClassifierModule(SteppedModule):
    shown = ("loss", "error", "validation_error")

    def __init__(
        self,
        net: nn.Module,
        train: Split,
        validation: Split,
        attack: Attack | None,
        attacked: Tensor | None,
        *,
        lr: float,
        seed: int,
        steps: int,
        batch_size: int,
        log_every: int,
    ) -> None:
        """`attacked` marks the training samples in Equation 4.8's Sₐ; None is all of them."""
        super().__init__(net, seed, steps, log_every)
        self.samples, self.validation = train, validation[:CURVE_SAMPLES]
        self.attack, self.attacked = attack, attacked
        self.lr, self.batch_size = lr, batch_size
        self._epoch, self._order = -1, torch.empty(0)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return adam([(list(self.nets.parameters()), self.lr)])

    def on_train_start(self) -> None:
        self.samples, self.validation = (
            self.samples.to(self.device),
            self.validation.to(self.device),
        )
        if self.attacked is not None:
            self.attacked = self.attacked.to(self.device)

    def iterate(self, step: int, stream: torch.Generator) -> None:
        rows = self._rows(step)
        batch = self.samples[rows]
        trained, attack = self._passes(batch.x, stream)
        attacked = None if self.attacked is None else self.attacked[rows]
        loss = mixed_loss(trained, batch.x, batch.labels, attack, attacked)
        self.history.add(step, loss.terms)
        self.descend(self.optimizers(), loss.total)

    def _passes(self, x: Tensor, stream: torch.Generator) -> tuple[Network, Perturb | None]:
        """The network as it is trained, and the attack on it, which sees no dropout."""
        net, attack = self.nets, self.attack
        if not isinstance(net, ConstrainedMlp):  # a user's own, through ordinary autograd
            return net, None if attack is None else partial(run_attack, attack, net, stream=stream)
        layers = net.layers()
        trained = partial(net.run, layers, net.draw_masks(x, stream))
        if attack is None:
            return trained, None
        fixed = [(W.detach(), None if b is None else b.detach()) for W, b in layers]
        return trained, partial(
            attack.perturb, partial(net.run, fixed, None), noise=attack.noise(x, stream)
        )

    def _rows(self, step: int) -> Tensor:
        """Each epoch visits every sample once, in an order that follows from the seed."""
        epoch, batch = divmod(step - 1, math.ceil(len(self.samples) / self.batch_size))
        if epoch != self._epoch:
            order = torch.randperm(
                len(self.samples), generator=torch_stream(self.seed, "epoch", epoch)
            )
            self._epoch, self._order = epoch, order.to(self.device)
        return self._order[batch * self.batch_size : (batch + 1) * self.batch_size]

    def summarise(self, means: Row) -> Row:
        wrong = is_wrong(logits_of(self.nets, self.validation.x), self.validation.labels)
        return {**means, "validation_error": wrong.float().mean().item()}
