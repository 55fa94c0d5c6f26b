"""A stack in which some members take the same first steps, which are then computed once."""

from collections.abc import Sequence
from contextlib import ExitStack

import torch

from rankwise.training.algorithm import Algorithm, Stepper
from rankwise.training.stacks.stack import Stack


class TwinStack(Stack):
    """A stack that computes the steps that several members have in common only once.

    Members with equal `keys` are twins: up to step `last_shared`, their losses are the same.

    One of them leads, and the others are given its gradients. Each still has its own row, optimiser
    state and checkpoint, so it can resume alone.
    """

    def __init__(self, members: Sequence[Algorithm], keys: Sequence[str], last_shared: int) -> None:
        super().__init__(members)
        distinct = list(dict.fromkeys(keys))
        self._family = [distinct.index(key) for key in keys]
        self._last_shared = last_shared if len(distinct) < len(keys) else self.step

    def _leaders(self) -> list[int]:
        """The member that computes for each set of twins: its last active one, or else its last.

        Checkpoints are saved in order, so after a kill that one is never ahead of its twins, and
        leads as it would have.
        """
        order = [*range(len(self.members)), *sorted(self.active)]
        return list({self._family[k]: k for k in order}.values())

    def take_step(self, step: int, engine: Stepper) -> None:
        """Take a shared step for the leaders and copy their gradients, or a later one for all."""
        if step > self._last_shared or not self.active:
            return super().take_step(step, engine)
        leaders, family = self._leaders(), self._family
        led_by = torch.tensor(leaders, device=self.device)[family]
        for update in self.updates_of(step, leaders):
            state = {name: stacked[leaders] for name, stacked in self._state.items()}
            flats = [flat[leaders] for flat in self.flats]
            loss = self.losses(update, flats, state, update.batch | update.numbers)
            with ExitStack() as hooks:
                for flat in self.flats:
                    hooks.enter_context(flat.register_hook(lambda grad: grad[led_by]))
                engine.descend(update, loss.total.sum())
            for name, stacked in self._state.items():
                stacked.copy_(state[name][family])
            self.history.add(step, {name: term[family] for name, term in loss.terms.items()})
        self.reach(step)
