"""An algorithm as the engine sees it: its updates, its place among its steps, and its history."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor, nn

from rankwise.errors import RunFailed
from rankwise.record.folder import Row
from rankwise.seeding import torch_stream
from rankwise.settings.run import RunSettings
from rankwise.training.history import History
from rankwise.training.loss import Extra, Loss

if TYPE_CHECKING:  # loading a run builds its model, and should not wait for Lightning
    from rankwise.training.engine import Engine

Tensors = dict[str, Tensor]


class Update(NamedTuple):
    """One optimiser step, described so that it can run for one model or, under vmap, for many."""

    optimizer: int
    batch: Tensors
    """The samples and the noise, with one row for each sample."""
    numbers: Tensors
    """Scalars that may differ between the models of a stack, such as λ₃ or ε."""
    loss: Callable[[Any, Tensors], Loss]
    """A pure function of the networks, and of `batch` and `numbers` together."""
    decay: float = 1.0
    """Multiplies the learning rates."""
    after: Callable[[Any, Tensors], Tensors] | None = None
    """More terms to log, computed after the update. It also sees the terms of `loss`."""
    max_norm: float | None = None
    """Gradients are shortened to this. Such an update is for one model, and not for a stack."""


class Algorithm:
    """Step k depends only on the state, the seed and k.

    Steps run from 1 to `steps`. Any `lead_in` comes before them, numbered up to 0, and adds no rows
    of history.
    """

    shown: tuple[str, ...] = ()
    """The history's columns that appear beside the progress bar."""

    def __init__(self, nets: nn.Module, run: RunSettings, samples: int, lead_in: int = 0) -> None:
        self.nets, self.run, self.lead_in = nets, run, lead_in
        self.steps_in_epoch = math.ceil(samples / run.batch_size)
        self.steps = run.steps or (run.epochs or 0) * self.steps_in_epoch
        self.step = -lead_in  # the last completed step
        self.converged = False
        self.history = History()
        self.restored: dict[str, Any] | None = None
        self.penalties: Extra = None
        self.device = torch.device("cpu")

    def optimizers(self) -> Sequence[torch.optim.Optimizer]:
        """An `Update` names one by its place in this list."""
        raise NotImplementedError

    def updates(self, step: int, stream: torch.Generator) -> Iterator[Update]:
        """The algorithm: what one step consists of, with its randomness drawn from `stream`."""
        raise NotImplementedError

    def start(self, device: torch.device) -> None:
        """The networks are on `device` now, and the first step is next."""
        self.device = device

    def end(self) -> None:
        """The last step has been taken."""

    def summarise(self, means: Row) -> Row:
        """Make a row of history from the terms' means. This may set `converged`."""
        return means

    def remaining_steps(self) -> range:
        return range(0) if self.converged else range(self.step + 1, self.steps + 1)

    def is_logged(self, step: int) -> bool:
        return step % self.run.log_every == 0 or step == self.steps

    def stream(self, step: int) -> torch.Generator:
        return torch_stream(self.run.seed, "step", step)

    def take_step(self, step: int, engine: "Engine") -> None:
        for update in self.updates(step, self.stream(step)):
            given = engine.own_rows(update.batch) | update.numbers
            loss = update.loss(self.nets, given)
            engine.descend(update, loss.total)
            terms = loss.terms
            if update.after:
                with torch.no_grad():
                    terms = terms | update.after(self.nets, given | terms)
            self.history.add(step, engine.mean_over_ranks(terms))
        self.complete(step)

    def complete(self, step: int) -> None:
        if self.is_logged(step):
            means = self.history.close_window()
            if step > 0:
                self.history.rows.append({"step": step, **self.summarise(means)})
        self.step = step

    def snapshot(self, optimizers: list[Any], loss_scaler: Any = None) -> dict[str, Any]:
        """Everything that the next step depends on, as tensors and plain containers."""
        history = self.history.state_dict()
        weights = {name: tensor.clone() for name, tensor in self.nets.state_dict().items()}
        for name, tensor in weights.items():
            if not tensor.isfinite().all():
                raise RunFailed(f"The weight `{name}` is not finite after step {self.step}.")
        return {
            "step": self.step,
            "converged": self.converged,
            "weights": weights,
            "optimizers": optimizers,
            "loss_scaler": loss_scaler or {},
            "history": history,
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.step, self.converged = snapshot["step"], snapshot["converged"]
        self.nets.load_state_dict(snapshot["weights"])
        self.history.load_state_dict(snapshot["history"])
        self.restored = snapshot

    def scalars(self, **values: float) -> Tensors:
        return {name: torch.tensor(value, device=self.device) for name, value in values.items()}


def adam(
    groups: list[tuple[list[nn.Parameter], float]],
    betas: Sequence[float] = (0.9, 0.999),
    weight_decay: float = 0.0,
) -> torch.optim.Adam:
    """Adam over (parameters, learning rate) groups, for `Engine.descend`."""
    return torch.optim.Adam(
        [{"params": parameters, "lr": lr, "initial_lr": lr} for parameters, lr in groups],
        betas=(betas[0], betas[1]),
        weight_decay=weight_decay,
        decoupled_weight_decay=weight_decay > 0,
        fused=True,
    )


def cosine(done: int, total: int) -> float:
    """Falls from 1, with nothing done, to 0."""
    return (1 + math.cos(math.pi * done / total)) / 2
