"""Natural, adversarial and mixed training of a classifier (§4.4 and Equation 4.8)."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import lru_cache, partial
from typing import Any

import torch
from torch import Tensor, nn

from rankwise.attacks.base import Attack, GradFn, Network, autograd_grad
from rankwise.attacks.modules import full_precision, logits_of
from rankwise.attacks.scores import is_wrong
from rankwise.attacks.training import Attacker
from rankwise.data.augment import training_batch
from rankwise.data.splits import Split, Splits
from rankwise.errors import InputError
from rankwise.losses.cross_entropy import cross_entropy
from rankwise.metrics.risks import outcomes
from rankwise.models.classifier.attack import attacked_samples
from rankwise.nets import Layered
from rankwise.ops.modes import evaluating
from rankwise.ops.precision import first_layer_in_fp32, widen
from rankwise.record.folder import Row
from rankwise.seeding import torch_stream
from rankwise.settings.run import RunSettings
from rankwise.training.algorithm import Algorithm, Tensors, Update
from rankwise.training.loss import Loss


def standard_layers(net: nn.Module) -> nn.Module:
    """One of our constrained networks rebuilt from standard layers. Any other is unchanged."""
    return net.plain() if isinstance(net, Layered) else net


@lru_cache(maxsize=1)
def _shuffled(samples: int, seed: int, epoch: int) -> Tensor:
    """The order of the samples in one epoch. It is cached for a stack's members of one seed."""
    return torch.randperm(samples, generator=torch_stream(seed, "epoch", epoch))


class ClassifierTraining(Algorithm):
    """Trains a classifier in shuffled epochs, with the chosen share of samples attacked."""

    shown: tuple[str, ...] = ("loss", "error", "validation_error", "adv_validation_error")

    def __init__(
        self, nets: nn.Module, data: Splits, run: RunSettings, attack: Attack | None
    ) -> None:
        super().__init__(nets, run, len(data.train))
        self.samples, self.augment = data.train, data.augment
        self.held_out = data.validation[: self.validation_samples(len(data.validation))]
        self.validates = len(self.held_out) > 0
        self.monitor = "adv_validation_error" if attack else "validation_error"
        self.attack, self.attacked = attack, attacked_samples(run.seed, run.attack, len(data.train))
        self.objective: nn.Module | None = None
        """The run's `loss`, unless it is Equation 4.8's."""
        self.measured: Row | None = None
        """The `validation` that a stack or the kernel has measured already."""
        self._epoch, self._order = -1, torch.empty(0)

    def optimizers(self) -> list[torch.optim.Optimizer]:
        """One optimiser, for all the network's parameters at `model.lr`."""
        parameters = list(self.network(self.nets).parameters())
        return [self.configured_optimizer([(parameters, self.run.model.lr)])]

    def network(self, nets: Any) -> Any:
        """The module within `nets` that classifies and is trained."""
        return nets

    def start(self, device: torch.device) -> None:
        """Move the data and the user's loss to the device on which training runs."""
        super().start(device)
        self.samples, self.held_out = self.samples.to(device), self.held_out.to(device)
        self.attacked = self.attacked.to(device)
        self.objective = self.objective and self.objective.to(device)
        self.numbers = self.scalars(**self.attack.numbers()) if self.attack else {}

    def updates(self, step: int, stream: torch.Generator) -> Iterator[Update]:
        """The update of one step, split over its batches if gradients are accumulated."""
        epoch, batches = self.pace.batches(step)
        rows = [self.order(epoch)[self.batch_slice(batch)] for batch in batches]
        decay = self.decay(step)
        return self.accumulating(
            Update(0, self.batch(each, stream), self.numbers, self.loss, decay) for each in rows
        )

    def decay(self, step: int) -> float:
        """The learning rate's factor at `step`, which here is constant."""
        return 1.0

    def batch_slice(self, batch: int) -> slice:
        """The positions that batch number `batch` takes in an epoch's order."""
        return slice(batch * self.run.batch_size, (batch + 1) * self.run.batch_size)

    def order(self, epoch: int) -> Tensor:
        """The order in which `epoch` visits every training sample. It follows from the seed."""
        if epoch != self._epoch:
            order = _shuffled(len(self.samples), self.run.seed, epoch)
            order = order.sort().values if self.run.trainer.overfit_batches else order
            self._epoch, self._order = epoch, order.to(self.device)
        return self._order

    def batch(self, rows: Tensor, stream: torch.Generator) -> Tensors:
        """Gather the training samples `rows` as one batch, augmented if the data asks for that.

        It holds `x`, the labels `y`, the mask `attacked`, and any dropout masks and attack starts.
        """
        x = training_batch(self.samples.x, rows, self.augment, stream)
        batch = {"x": x, "y": self.samples.labels[rows], "attacked": self.attacked[rows]}
        return batch | self.noise(x, stream)

    def noise(self, x: Tensor, stream: torch.Generator) -> Tensors:
        """Draw the dropout masks and the attack's random starts for a batch, if it needs any."""
        net = self.network(self.nets)
        if not isinstance(net, Layered) or self.objective:
            return {}
        masks = net.draw_masks(x, stream)
        starts = self.attack.noise(x, stream) if self.attack else None
        return {
            **({} if masks is None else {"masks": masks}),
            **({} if starts is None else {"starts": starts.transpose(0, 1)}),
        }

    def loss(self, nets: nn.Module, given: Tensors, grad_fn: GradFn = autograd_grad) -> Loss:
        """The training loss of one batch, with its error as a logged term.

        Autograd is the quicker way to the attack's gradients for one model; a stack needs the
        functional one. The logged `error`, and a user's penalties, are of the network's last pass.
        """
        net, x, y = self.network(nets), given["x"], given["y"]
        layers = net.layers() if isinstance(net, Layered) and not self.objective else None
        attack, last = self.attacker(net, layers, given, grad_fn), {"x": x}

        def remembered(points: Tensor, logits: Tensor) -> Tensor:
            """Return `logits` unchanged, and keep a training pass's points and logits for later."""
            if net.training and len(points) == len(x):
                last.update(x=points, logits=widen(logits))
            return logits

        if layers is not None:
            run = partial(net.run, layers, given.get("masks"))
            total = cross_entropy(lambda points: remembered(points, run(points)), x, y, attack)
        else:
            mixed = torch.is_autocast_enabled(x.device.type)
            with (
                first_layer_in_fp32(net) if mixed else nullcontext(),
                net.register_forward_hook(lambda _, inputs, z: remembered(inputs[0], z)),
            ):
                total = self._own_loss(net, x, y, attack)
        logits = last["logits"] if "logits" in last else logits_of(net, x)
        terms = {"loss": total, "error": is_wrong(logits, y).float().mean()}
        loss = Loss(total, terms).plus(self.penalties, x=last["x"], y=y, logits=logits)
        return loss.logged_as("loss")

    def _own_loss(self, net: nn.Module, x: Tensor, y: Tensor, attack: Attacker) -> Tensor:
        """The run's `loss` on one batch, calling `net` as an ordinary module."""
        if self.objective is None:
            return cross_entropy(net, x, y, attack)
        progress = max(self.step, 0) / self.steps
        total = self.objective(network=net, x=x, y=y, attack=attack, progress=progress)
        if not isinstance(total, Tensor) or total.numel() != 1 or not total.requires_grad:
            raise InputError("loss must return a tensor of one number that depends on the network.")
        return total.reshape(())

    def attacker(self, net: Any, layers: Any, given: Tensors, grad_fn: GradFn) -> Attacker:
        """The function that attacks this batch's chosen samples, with the weights frozen."""
        attack = self.attack
        if attack and isinstance(net, Layered):
            attack = attack.resized(**{name: given[name] for name in self.numbers})

        @contextmanager
        def frozen() -> Iterator[Network]:
            """Yield the network as a function for an attack: fixed weights, and no dropout."""
            if isinstance(net, Layered):
                fixed = [
                    (W.detach(), b if b is None else b.detach()) for W, b in layers or net.layers()
                ]
                yield partial(net.run, fixed, None)
            else:
                with full_precision(net, given["x"]) as (f, _):
                    yield f

        def noise(x: Tensor) -> Tensor | None:
            """The attack's random starts for x: the batch's own, newly drawn ones, or None."""
            if layers is None:
                return attack.noise(x, torch.default_generator) if attack else None
            return given["starts"].transpose(0, 1) if "starts" in given else None

        return Attacker(attack, frozen, given["attacked"], noise, grad_fn)

    def validation(self) -> Row:
        """The error on the validation samples: clean, and under the training attack."""
        if self.measured:
            return self.measured
        net, data = self.network(self.nets), self.held_out
        row = {"validation_error": error_rate(net, data)}
        if self.attack:
            with evaluating(net):
                net = standard_layers(net)
            wrong = outcomes(net, data, self.attack, self.validation_stream()).wrong
            row["adv_validation_error"] = wrong.float().mean().item()
        return row

    def validation_stream(self) -> torch.Generator:
        """The random stream for attacking the validation samples.

        It is the same each time, so that the curve shows the network's changes alone.
        """
        return torch_stream(self.run.seed, "validation")


def error_rate(net: nn.Module, data: Split) -> float:
    """The share of `data` that the network misclassifies, with no attack."""
    return is_wrong(logits_of(net, data.x), data.labels).float().mean().item()
