"""A stack of classifiers. Their steps are so short that Python's own time would dominate."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor

from rankwise.attacks.base import functional_grad
from rankwise.attacks.scores import is_wrong
from rankwise.errors import RunFailed
from rankwise.models.classifier.kernel import KernelTraining
from rankwise.ops.modes import evaluating
from rankwise.ops.precision import no_autocast
from rankwise.training.algorithm import Tensors, Update
from rankwise.training.loss import Loss
from rankwise.training.stacks.graphs import TINY, TracedFunction
from rankwise.training.stacks.stack import Stack, stack_tensors


class ClassifierStack(Stack):
    """Trains several dense classifiers of one shape as a single vectorised model."""

    def __init__(
        self, members: Sequence[KernelTraining], compile: bool, declined: bool = False
    ) -> None:
        """`declined` means that the user wants nothing compiled, not even the C kernel."""
        # If any member has a spectral norm, the shared forward pass must compute one.
        normalised = (member.nets for member in members if member.nets.spectral_norm)
        super().__init__(members, template=next(normalised, None))
        self.classifiers, self._compile = list(members), compile
        self._graphs: dict[
            int, TracedFunction
        ] = {}  # by batch size: an epoch's last batch may be short
        self._epoch, self._declined = -1, declined

    def start(self, device: torch.device) -> None:
        """Move the members' data to the device. Those with the same data share one copy."""
        sources = {id(member.samples): member.samples for member in self.classifiers}
        moved = {key: split.to(device) for key, split in sources.items()}
        self._start = len(self.classifiers[0].samples) * torch.tensor(
            [[list(sources).index(id(member.samples))] for member in self.classifiers],
            device=device,
        )
        for member in self.classifiers:
            member.samples = moved[id(member.samples)]
        super().start(device)
        self._x = torch.cat([split.x for split in moved.values()])
        self._y = torch.cat([split.labels for split in moved.values()])
        self._attacked = torch.stack([member.attacked for member in self.classifiers])
        self._numbers = stack_tensors([member.numbers for member in self.classifiers])
        first = self.classifiers[0]
        self._noisy = bool(first.noise(first.samples.x[:1], torch.Generator()))

    def take_step(self, step: int, engine: Any) -> None:
        """Take one vectorised step or, with the C kernel, all steps up to the next logged one."""
        members = self.classifiers
        if self._declined or not all(member.library for member in members):
            return super().take_step(step, engine)
        last = min([members[0].last_step_of_call(step), *(members[k].step for k in self.waiting)])
        (adam,) = self.adams
        tensors = (self.flats[0].data, *adam.moments[0].values())
        for k in list(self.active):
            try:
                state = tuple(tensor[k] for tensor in tensors)
                members[k].train_in_c(
                    range(step, last + 1), state, adam.param_groups[0], adam.taken
                )
                members[k].complete(last)
            except RunFailed as error:
                self.retire(k, error)
        adam.taken += last + 1 - step
        self.reach(last)

    def stacked_updates(self, step: int) -> Iterator[Update]:
        """Yield the one update of this `step`, on a batch that stacks all the members' batches."""
        first = self.classifiers[0]
        epoch, (number,) = first.pace.batches(step)
        if epoch != self._epoch:
            self._epoch = epoch
            self._orders = torch.stack([member.order(epoch) for member in self.classifiers])
        rows = self._orders[:, first.batch_slice(number)]
        shared = (self._start + rows).flatten()
        x, y = (
            data.index_select(0, shared).unflatten(0, rows.shape) for data in (self._x, self._y)
        )
        batch = {"x": x, "y": y, "attacked": self._attacked.gather(1, rows)}
        if self._noisy:
            pairs = zip(self.classifiers, x, strict=True)
            batch |= stack_tensors(
                [member.noise(own, member.stream(step)) for member, own in pairs]
            )
        yield Update(0, batch, self._numbers, partial(first.loss, grad_fn=functional_grad))

    def settle(self) -> None:
        """Bring the members' histories up to date, validating tiny networks all at once.

        Validating each alone would take longer.
        """
        first, due = self.classifiers[0], self.step > 0 and self.is_logged(self.step)
        if due and self.history.unchecked and first.held_out.x[0].numel() <= TINY:
            with evaluating(self._caller), torch.no_grad(), no_autocast(self._x):
                errors = self.for_all(self._errors, list(self.flats), self._state, self._held_out)
            for member, row in zip(self.classifiers, errors.tolist(), strict=True):
                member.measured = dict(zip(("validation_error", first.monitor), row, strict=True))
        super().settle()

    @cached_property
    def _held_out(self) -> Tensors:
        """All members' validation samples and attack noise, stacked into one batch."""

        def given(member: KernelTraining) -> Tensors:
            """One member's validation samples as a batch, all attacked, with any random starts."""
            x, stream = member.held_out.x, member.validation_stream()
            starts = member.attack.noise(x, stream) if member.attack else None
            batch = {"x": x, "y": member.held_out.labels, "attacked": x.new_ones(len(x)).bool()}
            return batch | ({} if starts is None else {"starts": starts.transpose(0, 1)})

        return stack_tensors(list(map(given, self.classifiers))) | self._numbers

    def _errors(self, net: Any, given: Tensors) -> Tensor:
        """One member's error on a batch: clean, and under the attack."""
        x, y, layers = given["x"], given["y"], net.layers()
        attacked = self.classifiers[0].attacker(net, layers, given, functional_grad)(x, y)
        wrong = [is_wrong(net.run(layers, None, points), y) for points in (x, attacked)]
        return torch.stack(wrong).float().mean(1)

    def losses(self, update: Update, flats: list[Tensor], state: Tensors, given: Tensors) -> Loss:
        """All members' losses on a batch, by a function traced once for each batch size."""
        size, first = given["x"].shape[1], self.classifiers[0]
        if size not in self._graphs:
            usual = size == min(first.run.batch_size, len(first.samples))
            function = partial(self.for_all, update.loss)
            self._graphs[size] = TracedFunction(
                function, (flats, state, given), self._compile and usual
            )
        return self._graphs[size](flats, state, given)
