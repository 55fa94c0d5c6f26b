"""The steps of §4.4's networks in C. In torch, nearly all their time goes to calling operations."""

import ctypes
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from rankwise.attacks.ascent import Fgsm
from rankwise.attacks.base import Attack
from rankwise.data.splits import Split
from rankwise.metrics.risks import Outcomes
from rankwise.models.classifier.kernel.library import call, compiled
from rankwise.nets import ConstrainedMlp
from rankwise.record.folder import Row
from rankwise.record.result import ADAM

if TYPE_CHECKING:
    from rankwise.models.classifier.algorithm import Classifier

WIDEST, DEEPEST = 16, 12
FEWEST_STEPS, FEWEST_SAMPLES = 500, 50_000
"""Less to train or to measure does not win back the second that compiling takes."""
MOST_INDICES = 2_000_000
"""Of the epochs' orders in one call, which bounds its memory and the wait for a signal."""


def _library_for(net: nn.Module, x: object, attack: Attack | None) -> ctypes.CDLL | None:
    """None if `steps.c` lacks anything of this network, its input or the attack."""
    if type(net) is not ConstrainedMlp or not isinstance(x, Tensor):
        return None
    sizes = (x[0].numel(), *(len(layer.left) for layer in net.linears))
    needs = (
        x.is_cpu and net.norms.is_cpu and x.dtype == torch.float32,
        max(sizes) <= WIDEST and len(sizes) <= DEEPEST,
        type(net.activation) is nn.ELU and not net.dropout,
        all(layer.right is None and layer.bias is not None for layer in net.linears),
        attack is None or (type(attack) is Fgsm and attack.threat[1:] == ("inf", None)),
    )
    return compiled(sizes) if all(needs) else None


def kernel_for(member: "Classifier") -> "Kernel | None":
    """None if this training has anything that `steps.c` lacks."""
    run, trainer, x = member.run, member.run.trainer, member.samples.x
    needs = (
        trainer.ranks == 1 and trainer.precision in ("auto", "32", "32-true"),
        trainer.compile or (trainer.compile is None and member.steps >= FEWEST_STEPS),
        not (member.objective or member.penalties or member.augment or run.is_watched),
        run.optimizer in (None, ADAM) and not run.scheduler and not trainer.gradient_clip_val,
        member.pace.steps_in_epoch * run.batch_size >= len(x) and member.pace.batches_in_step == 1,
    )
    library = _library_for(member.nets, x, member.attack) if all(needs) else None
    return Kernel(library, member) if library else None


@torch.no_grad()
def kernel_outcomes(net: Any, split: Split, attack: Attack) -> list[Outcomes] | None:
    """A large sample's outcomes, clean and under the attack, where `steps.c` can give them."""
    n = len(split)
    if not (library := _library_for(net, split.x, attack) if n >= FEWEST_SAMPLES else None):
        return None
    layers = net.eval().layers()  # they have their norms already
    parameters = torch.cat([part.flatten() for W, bias in layers for part in (bias, W)])
    logits, counts = torch.empty(2, len(layers[-1][0]), n), torch.empty(2, dtype=torch.int64)
    call(
        library.count_errors,
        *(parameters, torch.zeros(len(layers)), float(attack.threat.epsilon)),
        *(split.x.contiguous(), split.labels.long().contiguous(), n, counts, logits),
    )
    return [Outcomes.of(each.T, split.labels) for each in logits]


class Kernel:
    """Parameters and Adam's moments are flat here, in the order of the network's `parameters`."""

    def __init__(self, library: ctypes.CDLL, member: "Classifier") -> None:
        self.library, self.member = library, member
        self.epsilon = float(member.attack.threat.epsilon) if member.attack else 0.0
        self.samples, self.held_out = (
            (split.x.contiguous(), split.labels.long().contiguous())
            for split in (member.samples, member.held_out)
        )

    def last_step(self, step: int) -> int:
        """Of the call that begins with `step`: the next that is logged, if that is near enough."""
        member, last = self.member, step
        most = member.pace.steps_in_epoch * max(MOST_INDICES // len(member.samples), 1)
        while not member.is_logged(last) and last - step < most:
            last += 1
        return last

    def train(self, steps: range, state: tuple[Tensor, ...], group: dict, taken: int) -> None:
        """Take `steps`, in place on the `state`: parameters, and Adam's two moments.

        `group` has Adam's betas and eps, and `taken` counts its earlier steps.
        """
        member, terms = self.member, torch.empty(len(steps), 2)
        (epoch, (batch,)), (last, _) = map(member.pace.batches, (steps[0], steps[-1]))
        orders = torch.stack([member.order(each) for each in range(epoch, last + 1)])
        adam = (ctypes.c_double * 4)(member.run.model.lr, *group["betas"], group["eps"])
        call(
            self.library.train,
            *(*state, adam, taken, member.nets.norms, self.epsilon, *self.samples, member.attacked),
            *(orders, len(member.samples), member.run.batch_size, batch, len(steps), terms),
        )
        member.history.extend(
            [step for step in steps for _ in range(2)],
            ("loss", "error") * len(steps),
            terms.flatten().tolist(),
        )
        if member.validates and member.is_logged(steps[-1]):
            member.measured = self._validation(state[0])

    def _validation(self, parameters: Tensor) -> Row:
        member, wrong = self.member, torch.empty(2, dtype=torch.int64)
        network, n = (parameters, member.nets.norms), len(member.held_out)
        call(self.library.count_errors, *network, self.epsilon, *self.held_out, n, wrong, None)
        return dict(zip(("validation_error", member.monitor), (wrong / n).tolist(), strict=True))


def train_alone(kernel: Kernel, steps: range, optimizer: torch.optim.Optimizer) -> None:
    """On the state of torch's Adam, so that the checkpoint is the same as without the kernel."""
    (group,) = optimizer.param_groups
    parameters, names = group["params"], ("exp_avg", "exp_avg_sq")
    for each in parameters:
        if not optimizer.state[each]:
            optimizer.state[each] = {name: torch.zeros_like(each) for name in names}
            optimizer.state[each]["step"] = torch.zeros(())
    states = [optimizer.state[each] for each in parameters]
    tensors = [[each.data for each in parameters], *([s[name] for s in states] for name in names)]
    flats = tuple(torch.cat([tensor.flatten() for tensor in kind]) for kind in tensors)
    kernel.train(steps, flats, group, int(states[0]["step"]))
    for kind, flat in zip(tensors, flats, strict=True):
        for tensor, values in zip(kind, flat.split([t.numel() for t in kind]), strict=True):
            tensor.copy_(values.view_as(tensor))
    for state in states:
        state["step"] += len(steps)
