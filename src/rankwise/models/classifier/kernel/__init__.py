"""The steps of §4.4's networks in C. In torch, nearly all their time goes to calling operations."""

import ctypes
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from rankwise.attacks.ascent import Fgsm
from rankwise.models.classifier.kernel.library import compiled
from rankwise.nets import ConstrainedMlp
from rankwise.record.folder import Row
from rankwise.record.result import ADAM

if TYPE_CHECKING:
    from rankwise.models.classifier.algorithm import Classifier

WIDEST, DEEPEST = 16, 12
FEWEST_STEPS = 500
"""A shorter run does not win back the second that compiling takes."""
MOST_INDICES = 2_000_000
"""Of the epochs' orders in one call, which bounds its memory and the wait for a signal."""


def kernel_for(member: "Classifier") -> "Kernel | None":
    """None if this training has anything that `steps.c` lacks."""
    net, run, attack, x = member.nets, member.run, member.attack, member.samples.x
    if type(net) is not ConstrainedMlp or not isinstance(x, Tensor):
        return None
    sizes = (x[0].numel(), *(len(layer.left) for layer in net.linears))
    trainer = run.trainer
    needs = (
        member.device.type == "cpu" and trainer.ranks == 1,
        trainer.precision in ("auto", "32", "32-true") and x.dtype == torch.float32,
        trainer.compile or (trainer.compile is None and member.steps >= FEWEST_STEPS),
        max(sizes) <= WIDEST and len(sizes) <= DEEPEST,
        type(net.activation) is nn.ELU and not net.dropout,
        all(layer.right is None and layer.bias is not None for layer in net.linears),
        attack is None or (type(attack) is Fgsm and attack.threat[1:] == ("inf", None)),
        not (member.objective or member.penalties or member.augment or run.is_watched),
        run.optimizer in (None, ADAM) and not run.scheduler and not trainer.gradient_clip_val,
        member.pace.steps_in_epoch * run.batch_size >= len(x) and member.pace.batches_in_step == 1,
    )
    library = compiled(sizes) if all(needs) else None
    return Kernel(library, member) if library else None


class Kernel:
    """Parameters and Adam's moments are flat here, in the order of the network's `parameters`."""

    def __init__(self, library: ctypes.CDLL, member: "Classifier") -> None:
        self.library, self.member = library, member
        self.epsilon = ctypes.c_float(float(member.attack.threat.epsilon) if member.attack else 0)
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
        self._call(
            "train",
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
        norms, n = member.nets.norms, len(member.held_out)
        self._call("count_errors", parameters, norms, self.epsilon, *self.held_out, n, wrong)
        return dict(zip(("validation_error", member.monitor), (wrong / n).tolist(), strict=True))

    def _call(self, name: str, *arguments: object) -> None:
        def in_c(value: object) -> object:
            if isinstance(value, Tensor):
                assert value.is_contiguous()
                return ctypes.c_void_p(value.data_ptr())
            return ctypes.c_int64(value) if isinstance(value, int) else value

        getattr(self.library, name)(*map(in_c, arguments))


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
