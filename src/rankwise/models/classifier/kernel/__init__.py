"""The steps of §4.4's networks in C. In torch, nearly all their time goes to calling operations.

The kernel takes many steps in one call, alone or in a stack, and gives the same weights as torch up
to rounding. It covers the default training of 500 steps or more on a CPU: ELU, Adam, and FGSM in ℓ∞
or no attack, with no factorised layer, dropout, scheduler, callback or part of the user's. It also
measures such a network on a fresh sample of 50,000 or more.
"""

import ctypes
from typing import Any

import torch
from torch import Tensor, nn

from rankwise.attacks.ascent import Fgsm
from rankwise.attacks.base import Attack
from rankwise.data.splits import Split
from rankwise.metrics.risks import Outcomes
from rankwise.models.classifier.algorithm import ClassifierTraining
from rankwise.models.classifier.kernel.library import call, compiled
from rankwise.nets import ConstrainedMlp
from rankwise.record.result import ADAM

WIDEST, DEEPEST = 16, 12
FEWEST_STEPS, FEWEST_SAMPLES = 500, 50_000
"""Less to train or to measure does not win back the second that compiling takes."""
MOST_INDICES = 2_000_000
"""Of the epochs' orders in one call, which bounds its memory and the wait for a signal."""


def _library_for(net: nn.Module, x: object, attack: Attack | None) -> ctypes.CDLL | None:
    """The C kernel compiled for this network, or None if it cannot run it on `x` under `attack`."""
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


@torch.no_grad()
def kernel_outcomes(net: Any, split: Split, attack: Attack) -> list[Outcomes] | None:
    """Classify a large split in C, clean and under the attack. None if the kernel cannot."""
    n = len(split)
    if not (library := _library_for(net, split.x, attack) if n >= FEWEST_SAMPLES else None):
        return None
    layers = net.eval().layers()  # they have their norms already
    parameters = torch.cat([part.flatten() for W, bias in layers for part in (bias, W)])
    logits, counts = torch.empty(2, len(layers[-1][0]), n), torch.empty(2, dtype=torch.int64)
    call(
        library.count_errors,
        *(parameters, torch.zeros(len(layers)), float(attack.threat.epsilon)),
        *(*_arrays(split), n, counts, logits),
    )
    return [Outcomes.of(each.T, split.labels) for each in logits]


class KernelTraining(ClassifierTraining):
    """A classifier's training, which takes its steps in C wherever `steps.c` covers the whole run.

    There, parameters and Adam's moments are flat, in the order of the network's `parameters`.
    """

    def start(self, device: torch.device) -> None:
        """Start as any classifier does, and compile the kernel if it covers this run."""
        super().start(device)
        run, trainer, x = self.run, self.run.trainer, self.samples.x
        needs = (
            trainer.ranks == 1 and trainer.precision in ("auto", "32", "32-true"),
            trainer.compile or (trainer.compile is None and self.steps >= FEWEST_STEPS),
            not (self.objective or self.penalties or self.augment or run.is_watched),
            run.optimizer in (None, ADAM) and not run.scheduler and not trainer.gradient_clip_val,
            self.pace.steps_in_epoch * run.batch_size >= len(x) and self.pace.batches_in_step == 1,
        )
        self.library = _library_for(self.nets, x, self.attack) if all(needs) else None
        """The compiled `steps.c`, or None if torch takes the steps."""
        self.epsilon = float(self.attack.threat.epsilon) if self.attack else 0.0

    def take_step(self, step: int, engine: Any) -> None:
        """Take one training step in torch or, with the C kernel, all up to the next logged one.

        The kernel updates the state of torch's Adam, so that the checkpoint is the same either way.
        """
        if self.library is None:
            return super().take_step(step, engine)
        steps, (optimizer,) = (
            range(step, self.last_step_of_call(step) + 1),
            engine.trainer.optimizers,
        )
        (group,) = optimizer.param_groups
        parameters, names = group["params"], ("exp_avg", "exp_avg_sq")
        for each in parameters:
            if not optimizer.state[each]:
                optimizer.state[each] = {name: torch.zeros_like(each) for name in names}
                optimizer.state[each]["step"] = torch.zeros(())
        states = [optimizer.state[each] for each in parameters]
        tensors = [
            [each.data for each in parameters],
            *([s[name] for s in states] for name in names),
        ]
        flats = tuple(torch.cat([tensor.flatten() for tensor in kind]) for kind in tensors)
        self.train_in_c(steps, flats, group, int(states[0]["step"]))
        for kind, flat in zip(tensors, flats, strict=True):
            for tensor, values in zip(kind, flat.split([t.numel() for t in kind]), strict=True):
                tensor.copy_(values.view_as(tensor))
        for state in states:
            state["step"] += len(steps)
        self.complete(steps[-1])

    def last_step_of_call(self, step: int) -> int:
        """Where a call into C from `step` ends: at the next logged step, if that is near."""
        last, most = step, self.pace.steps_in_epoch * max(MOST_INDICES // len(self.samples), 1)
        while not self.is_logged(last) and last - step < most:
            last += 1
        return last

    def train_in_c(self, steps: range, state: tuple[Tensor, ...], group: dict, taken: int) -> None:
        """Take the training `steps` in C, and add their losses and errors to the history.

        `state` is changed in place: the parameters, and Adam's two moments. `group` has Adam's
        betas and eps, and `taken` counts its earlier steps. If the last step is logged, the
        validation errors are measured too.
        """
        assert self.library is not None
        terms, network = torch.empty(len(steps), 2), (self.nets.norms, self.epsilon)
        (epoch, (batch,)), (last, _) = map(self.pace.batches, (steps[0], steps[-1]))
        orders = torch.stack([self.order(each) for each in range(epoch, last + 1)])
        adam = (ctypes.c_double * 4)(self.run.model.lr, *group["betas"], group["eps"])
        call(
            self.library.train,
            *(*state, adam, taken, *network, *_arrays(self.samples), self.attacked),
            *(orders, len(self.samples), self.run.batch_size, batch, len(steps), terms),
        )
        self.history.extend(
            [step for step in steps for _ in range(2)],
            ("loss", "error") * len(steps),
            terms.flatten().tolist(),
        )
        if self.validates and self.is_logged(steps[-1]):
            wrong, held_out = torch.empty(2, dtype=torch.int64), _arrays(self.held_out)
            n = len(self.held_out)
            call(self.library.count_errors, state[0], *network, *held_out, n, wrong, None)
            errors = (wrong / n).tolist()
            self.measured = dict(zip(("validation_error", self.monitor), errors, strict=True))


def _arrays(split: Split) -> tuple[Tensor, Tensor]:
    """A split's samples and labels, laid out as C reads them."""
    return split.x.contiguous(), split.labels.long().contiguous()
