"""Natural, adversarial and mixed training of a classifier (§4.4 and Equation 4.8)."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from rankwise.attacks.ascent import Attack, Slope, autograd_slope
from rankwise.attacks.modules import logits_of, run_attack
from rankwise.attacks.scores import is_wrong
from rankwise.data.splits import Split
from rankwise.nets.all_conv import AllConv
from rankwise.nets.constrained import ConstrainedMlp
from rankwise.objectives.adversarial import Perturb, mixed_loss
from rankwise.objectives.loss import Loss
from rankwise.record.folder import Row
from rankwise.seeding import torch_stream
from rankwise.training.stepped import SteppedModule, Tensors, Update, adam

CURVE_SAMPLES = 2000
"""Validation samples behind each point of the training curve."""


class ClassifierModule(SteppedModule):
    shown: tuple[str, ...] = ("loss", "error", "validation_error")

    def __init__(
        self,
        net: nn.Module,
        train: Split,
        validation: Split,
        attack: Attack | None,
        attacked: Tensor,
        *,
        lr: float,
        seed: int,
        steps: int,
        batch_size: int,
        log_every: int,
    ) -> None:
        """`attacked` marks the training samples that are in Equation 4.8's Sₐ."""
        super().__init__(net, seed, steps, log_every)
        self.samples, self.validation = train, validation[:CURVE_SAMPLES]
        self.attack, self.attacked = attack, attacked
        self.lr, self.batch_size = lr, batch_size
        self._epoch, self._order = -1, torch.empty(0)

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        return [adam([(list(self.network(self.nets).parameters()), self.lr)])]

    def network(self, nets: Any) -> nn.Module:
        """The part that is trained."""
        return nets

    def on_train_start(self) -> None:
        self.samples, self.validation = (
            self.samples.to(self.device),
            self.validation.to(self.device),
        )
        self.attacked = self.attacked.to(self.device)
        self.numbers: Tensors = {}
        if self.attack:
            self.numbers = self.scalars(
                epsilon=float(self.attack.threat.epsilon), step_size=float(self.attack.stride)
            )

    def updates(self, step: int, stream: torch.Generator) -> Iterator[Update]:
        epoch, part = self.position(step)
        rows = self.order(epoch)[part]
        x = self.samples.x[rows]
        batch = {"x": x, "y": self.samples.labels[rows], "attacked": self.attacked[rows]}
        yield Update(0, batch | self.noise(x, stream), self.numbers, self.loss)

    def position(self, step: int) -> tuple[int, slice]:
        """A step's epoch, and its part of that epoch's order."""
        epoch, batch = divmod(step - 1, math.ceil(len(self.samples) / self.batch_size))
        return epoch, slice(batch * self.batch_size, (batch + 1) * self.batch_size)

    def order(self, epoch: int) -> Tensor:
        """Each epoch visits every sample once, in an order that follows from the seed."""
        if epoch != self._epoch:
            stream = torch_stream(self.seed, "epoch", epoch)
            order = torch.randperm(len(self.samples), generator=stream)
            self._epoch, self._order = epoch, order.to(self.device)
        return self._order

    def noise(self, x: Tensor, stream: torch.Generator) -> Tensors:
        """Dropout's masks and PGD's starts, if there are any."""
        net = self.network(self.nets)
        if not isinstance(net, ConstrainedMlp | AllConv):
            return {}
        masks = net.draw_masks(x, stream)
        starts = self.attack.noise(x, stream) if self.attack else None
        return {
            **({} if masks is None else {"masks": masks}),
            **({} if starts is None else {"starts": starts.transpose(0, 1)}),
        }

    def loss(self, nets: nn.Module, given: Tensors, slope: Slope = autograd_slope) -> Loss:
        """Autograd is the quicker `slope` for one model; a stack needs `functional_slope`."""
        x, y, attacked = given["x"], given["y"], given["attacked"]
        net = self.network(nets)
        perturb: Perturb | None = None
        if not isinstance(net, ConstrainedMlp | AllConv):  # a user's own, through ordinary autograd
            if self.attack:
                perturb = partial(run_attack, self.attack, net, stream=torch.default_generator)
            return mixed_loss(net, x, y, perturb, attacked, self.penalties)
        layers = net.layers()
        if self.attack:
            attack = self.attack.resized(given["epsilon"], given["step_size"])
            fixed = [(W.detach(), None if b is None else b.detach()) for W, b in layers]
            starts = given["starts"].transpose(0, 1) if "starts" in given else None
            perturb = partial(
                attack.perturb, partial(net.run, fixed, None), noise=starts, slope=slope
            )
        f = partial(net.run, layers, given.get("masks"))
        return mixed_loss(f, x, y, perturb, attacked, self.penalties)

    def summarise(self, means: Row) -> Row:
        wrong = is_wrong(logits_of(self.nets, self.validation.x), self.validation.labels)
        return {**means, "validation_error": wrong.float().mean().item()}
