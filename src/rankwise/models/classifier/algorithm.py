"""Natural, adversarial and mixed training of a classifier (§4.4 and Equation 4.8)."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from rankwise.attacks.base import Attack, Slope, autograd_slope
from rankwise.attacks.modules import logits_of, run_attack
from rankwise.attacks.scores import is_wrong
from rankwise.data.splits import Splits
from rankwise.models.classifier.attack import attacked_samples
from rankwise.models.classifier.objective import Perturb, mixed_loss
from rankwise.nets.all_conv import AllConv
from rankwise.nets.constrained import ConstrainedMlp
from rankwise.record.folder import Row
from rankwise.seeding import torch_stream
from rankwise.settings.run import RunSettings
from rankwise.training.algorithm import Algorithm, Tensors, Update, adam
from rankwise.training.loss import Loss

CURVE_SAMPLES = 2000
"""Validation samples behind each point of the training curve."""


class Classifier(Algorithm):
    shown: tuple[str, ...] = ("loss", "error", "validation_error")

    def __init__(
        self, nets: nn.Module, data: Splits, run: RunSettings, attack: Attack | None
    ) -> None:
        super().__init__(nets, run, len(data.train))
        self.samples, self.validation = data.train, data.validation[:CURVE_SAMPLES]
        self.attack, self.attacked = attack, attacked_samples(run.seed, run.attack, len(data.train))
        self._epoch, self._order = -1, torch.empty(0)

    def optimizers(self) -> list[torch.optim.Optimizer]:
        return [adam([(list(self.network(self.nets).parameters()), self.run.model.lr)])]

    def network(self, nets: Any) -> nn.Module:
        """The part that is trained."""
        return nets

    def start(self, device: torch.device) -> None:
        super().start(device)
        self.samples, self.validation = self.samples.to(device), self.validation.to(device)
        self.attacked = self.attacked.to(device)
        self.numbers = self.scalars(**self.attack.numbers()) if self.attack else {}

    def updates(self, step: int, stream: torch.Generator) -> Iterator[Update]:
        epoch, part = self.position(step)
        rows = self.order(epoch)[part]
        x = self.samples.x[rows]
        batch = {"x": x, "y": self.samples.labels[rows], "attacked": self.attacked[rows]}
        yield Update(0, batch | self.noise(x, stream), self.numbers, self.loss)

    def position(self, step: int) -> tuple[int, slice]:
        """A step's epoch, and its part of that epoch's order."""
        epoch, batch = divmod(step - 1, self.steps_in_epoch)
        return epoch, slice(batch * self.run.batch_size, (batch + 1) * self.run.batch_size)

    def order(self, epoch: int) -> Tensor:
        """Each epoch visits every sample once, in an order that follows from the seed."""
        if epoch != self._epoch:
            stream = torch_stream(self.run.seed, "epoch", epoch)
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
            attack = self.attack.resized(**{name: given[name] for name in self.numbers})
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
