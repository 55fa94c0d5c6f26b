"""A stack: one algorithm that trains many members of the same shape at once."""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from rankwise.errors import RunFailed
from rankwise.training.algorithm import Algorithm, Stepper, Tensors, Update
from rankwise.training.loss import Loss
from rankwise.training.stacks.adam import StackedAdam


class _Caller(nn.Module):
    """Lets `functional_call` put one member's tensors into the networks for any function."""

    def __init__(self, nets: nn.Module) -> None:
        super().__init__()
        self.nets = nets

    def forward(self, function: Callable[[Any, Tensors], Any], given: Tensors) -> Any:
        """Call `function` with the wrapped networks and `given`."""
        return function(self.nets, given)


class Stack(Algorithm):
    """An algorithm that trains several algorithms of one shape, its members, at once.

    Row k of each parameter belongs to member k, and the loss is the sum of the members'.

    Nothing mixes rows, so a member that diverges spoils no other. Every member keeps its row from
    start to end, whether or not it is training: rounding can depend on a row's position, and so a
    resumed stack repeats an uninterrupted one. A member whose checkpoint is ahead of the others
    waits, and joins when the stack reaches its step.
    """

    def __init__(self, members: Sequence[Algorithm], template: nn.Module | None = None) -> None:
        first = members[0]
        self.flats = nn.ParameterList()
        super().__init__(self.flats, first.run, 0, first.lead_in)
        self.steps, self.pace, self.validates = first.steps, first.pace, first.validates
        self.members = list(members)
        self.waiting = {k for k, member in enumerate(members) if member.remaining_steps()}
        self.active: list[int] = []
        self.step = min((members[k].step for k in self.waiting), default=self.steps)
        self.on_stop: Callable[[int, RunFailed | None], None] = lambda k, error: None
        """Called when member k fails, or meets its stopping rule."""

        self._theirs: list[Any] = [member.optimizers() for member in members]
        names = {id(parameter): name for name, parameter in first.nets.named_parameters()}
        self._groups = [
            [tuple(names[id(p)] for p in group["params"]) for group in optimizer.param_groups]
            for optimizer in self._theirs[0]
        ]
        self._layout = list(dict.fromkeys(group for groups in self._groups for group in groups))
        self._shapes = {name: p.shape for name, p in first.nets.named_parameters()}
        self.flats.extend(
            torch.stack([_flatten(member.nets, group) for member in members])
            for group in self._layout
        )
        self._caller = _Caller(copy.deepcopy(template or first.nets))

    def optimizers(self) -> list[StackedAdam]:
        """Build one `StackedAdam` for each optimiser that a member has."""
        self.adams = [
            StackedAdam(
                [self.flats[self._layout.index(group)] for group in groups],
                [optimizers[i] for optimizers in self._theirs],
            )
            for i, groups in enumerate(self._groups)
        ]
        return self.adams

    def start(self, device: torch.device) -> None:
        """Start the members on `device`, stack their buffers, and admit those that are due."""
        super().start(device)
        for member in self.members:
            member.nets.to(device)
            member.start(device)
        self._state = {
            name: torch.stack([member.nets.get_buffer(name) for member in self.members])
            for name, _ in self.members[0].nets.named_buffers()
        }
        self._admit()

    def end(self) -> None:
        """Clone each member's parameters and buffers, so that they are not views of the stack.

        Rounding can depend on where they lie.
        """
        for member in self.members:
            for tensor in (*member.nets.parameters(), *member.nets.buffers()):
                tensor.data = tensor.data.clone()

    def _admit(self) -> None:
        """Make active each waiting member that is at the stack's step.

        Its weights, buffers and Adam's moments are copied into the stack, and its own tensors
        become views of its rows there.
        """
        for k in sorted(k for k in self.waiting if self.members[k].step == self.step):
            member = self.members[k]
            rows = self._unflatten([flat.data[k] for flat in self.flats])
            rows |= {name: stacked[k] for name, stacked in self._state.items()}
            for name, tensor in (*member.nets.named_parameters(), *member.nets.named_buffers()):
                tensor.data = rows[name].copy_(tensor.data)
            for i, optimizer in enumerate(self.adams):
                optimizer.load_member(k, member.restored and member.restored["optimizers"][i])
            self.waiting.remove(k)
            self.active.append(k)

    def _unflatten(self, rows: Sequence[Tensor]) -> Tensors:
        """Split one member's flat rows into its parameters, by name."""
        parameters: Tensors = {}
        for group, row in zip(self._layout, rows, strict=True):
            pieces = row.split([self._shapes[name].numel() for name in group])
            parameters |= {
                name: piece.view(self._shapes[name])
                for name, piece in zip(group, pieces, strict=True)
            }
        return parameters

    def for_all(
        self,
        function: Callable[[Any, Tensors], Any],
        flats: list[Tensor],
        state: Tensors,
        given: Tensors,
    ) -> Any:
        """Call `function(networks, given)` for every member under `vmap`, and stack the results.

        `flats`, `state` and `given` hold the parameters, buffers and inputs, a member to a row.
        """

        def for_one(rows: list[Tensor], buffers: Tensors, own: Tensors) -> Any:
            """Call `function` with one member's parameters, buffers and inputs."""
            tensors = {f"nets.{name}": t for name, t in (self._unflatten(rows) | buffers).items()}
            return torch.func.functional_call(self._caller, tensors, (function, own))

        return torch.func.vmap(for_one)(flats, state, given)

    def losses(self, update: Update, flats: list[Tensor], state: Tensors, given: Tensors) -> Loss:
        """The update's loss, whose total and terms have one value for each member."""
        return self.for_all(update.loss, flats, state, given)

    def stacked_updates(self, step: int) -> Iterator[Update]:
        """The updates of `step`, each with the inputs of all members stacked."""
        return self.updates_of(step, range(len(self.members)))

    def updates_of(self, step: int, members: Sequence[int]) -> Iterator[Update]:
        """The updates of `step` for just these `members`, each with their inputs stacked.

        A member that is not training is given a copy of another's inputs.
        """
        active = [k for k in self.active if k in members]
        theirs = (self.members[k].updates(step, self.members[k].stream(step)) for k in active)
        for updates in zip(*theirs, strict=True):
            by_row = dict(zip(active, updates, strict=True))
            rows = [by_row.get(k, updates[0]) for k in members]
            yield updates[0]._replace(
                batch=stack_tensors([row.batch for row in rows]),
                numbers=stack_tensors([row.numbers for row in rows]),
            )

    def take_step(self, step: int, engine: Stepper) -> None:
        """Apply the updates of `step` to all members at once, and record their terms."""
        for update in self.stacked_updates(step) if self.active else ():
            arguments = list(self.flats), self._state
            given = update.batch | update.numbers
            loss = self.losses(update, *arguments, given)
            engine.descend(update, loss.total.sum())
            terms = loss.terms
            if update.after:
                with torch.no_grad():
                    terms = terms | self.for_all(update.after, *arguments, given | terms)
            self.history.add(step, terms)
        self.reach(step)

    def reach(self, step: int) -> None:
        """Record that the active members have taken `step`, and admit any that waited for it.

        At a logged step, or before a member joins, it calls `settle`. The stack has converged once
        no member is active or waiting.
        """
        self.step = step
        if self.is_logged(step) or any(self.members[k].step == step for k in self.waiting):
            self.settle()
            self._admit()
        self.converged = not self.active and not self.waiting

    def settle(self) -> None:
        """Bring the members' histories and step counts up to the stack's.

        A member that has converged, or has a term that is not finite, is retired.
        """
        steps, names, values = self.history.take_unchecked()
        if not steps:
            return
        by_member = values.T.tolist()
        for k in list(self.active):
            member = self.members[k]
            try:
                member.history.extend(steps, names, by_member[k])
                member.complete(self.step)
            except RunFailed as error:
                self.retire(k, error)
            else:
                if member.converged:
                    self.retire(k, None)

    def retire(self, k: int, error: RunFailed | None) -> None:
        """Stop training member `k` and call `on_stop`. `error` is None if it has converged."""
        self.active.remove(k)
        self.on_stop(k, error)

    def member_snapshot(self, k: int) -> dict[str, Any]:
        """The checkpoint that member `k` would save if it trained alone. Call `settle` first."""
        return self.members[k].snapshot([optimizer.member_state(k) for optimizer in self.adams])


def _flatten(nets: nn.Module, names: Sequence[str]) -> Tensor:
    """Join the named parameters of `nets` into one vector."""
    return torch.cat([nets.get_parameter(name).detach().flatten() for name in names])


def stack_tensors(members: Sequence[Tensors]) -> Tensors:
    """Stack the members' tensors of each name along a new first axis."""
    return {name: torch.stack([member[name] for member in members]) for name in members[0]}
