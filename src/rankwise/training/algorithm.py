"""An algorithm as the engine sees it: its updates, its place among its steps, and its history."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor, nn

from rankwise.errors import TrainingFailed
from rankwise.record.folder import Row
from rankwise.seeding import torch_stream
from rankwise.settings.run import RunSettings
from rankwise.training.history import History
from rankwise.training.loss import Loss, Penalties
from rankwise.training.pace import Pace, limited_batches

Tensors = dict[str, Tensor]

CURVE_SAMPLES = 2000
"""Validation samples behind each point of a training curve, by default."""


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
    share: float = 1.0
    last: bool = True
    """Where batches accumulate, each has its share of the gradient, and only the last one steps."""
    variant: Hashable = None
    """Whatever else decides which operations `loss` runs. Each variant has its own CUDA graph."""
    precomputed: Callable[[], Tensors] = dict
    """Inputs that spare `loss` from waiting for a GPU. It must give the same without them."""


ParameterGroups = list[tuple[list[nn.Parameter], float]]
"""Parameters, and their learning rate."""


@dataclass
class Watchers:
    """Lightning's callbacks and loggers for one run."""

    callbacks: list[Any] = field(default_factory=list)
    loggers: list[Any] = field(default_factory=list)


class Stepper(Protocol):
    """What an algorithm needs of the `Engine` that applies its updates."""

    def own_rows(self, batch: Tensors) -> Tensors:
        """The rows of `batch` that this DDP rank works on."""

    def minimise(self, update: Update, given: Tensors) -> Tensors:
        """Compute the update's loss on `given`, step its optimiser, and return the loss's terms."""

    def descend(self, update: Update, loss: Tensor) -> None:
        """Step the update's optimiser on a loss that has been computed already."""

    def mean_over_ranks(self, terms: Tensors) -> Tensors:
        """Average each term over the DDP ranks."""


class Algorithm:
    """A way to train networks: the updates of each step, and the state between steps.

    A subclass gives `optimizers` and `updates`. Step k depends only on the state, the seed and k.

    Steps run from 1 to `steps`. Any `lead_in` comes before them, numbered up to 0, and adds no rows
    of history.
    """

    shown: tuple[str, ...] = ()
    """The history's columns that appear beside the progress bar."""
    step_cost = 1
    """About how many steps of the lead-in take as long as a later one, to space progress lines."""
    monitor = "loss"
    """The column that `early_stopping` and `best` follow by default."""
    validates = False
    """Whether rows hold `validation()`, and so each validation adds one."""
    compiles = False
    """Whether the losses from step 1 on go through `torch.compile`."""
    capturable = False
    """Whether a CUDA graph can stand for each loss: its tensors' values decide no branch, and it
    reads nothing else that changes, apart from the update's `variant`.
    """

    def __init__(self, nets: nn.Module, run: RunSettings, samples: int, lead_in: int = 0) -> None:
        self.nets, self.run, self.pace = nets, run, Pace(run, samples)
        self.steps, self.lead_in = self.pace.steps, 0 if run.trainer.fast_dev_run else lead_in
        self.step = -self.lead_in  # the last completed step
        self.converged = False
        self.history = History()
        self.restored: dict[str, Any] | None = None
        self.chosen: dict[str, Any] | None = None
        """The `step` and `weights` that a callback wants the run to end with."""
        self.penalties: Penalties = None
        self.build_optimizer: Callable[..., torch.optim.Optimizer] = adam
        """Builds the run's optimiser, from the arguments of `adam`."""
        self.build_scheduler: Callable[[torch.optim.Optimizer], Any] | None = None
        """Builds the run's scheduler, if it replaces the `decay` of the updates."""
        self.schedules: dict[torch.optim.Optimizer, Any] = {}
        self.device = torch.device("cpu")
        self.broadcast: Callable[[Row], Row] = lambda row: row
        """Under DDP, rank 0's version of a row, so that all ranks stop and schedule alike."""

    def configured_optimizer(
        self, groups: ParameterGroups, *betas: Sequence[float]
    ) -> torch.optim.Optimizer:
        """Build the optimiser that the run's config names, and its scheduler if there is one."""
        return self.with_scheduler(self.build_optimizer(groups, *betas))

    def with_scheduler(self, optimizer: torch.optim.Optimizer) -> torch.optim.Optimizer:
        """Build the run's scheduler for `optimizer`, if there is one, and return the optimiser."""
        if self.build_scheduler:
            self.schedules[optimizer] = self.build_scheduler(optimizer)
        return optimizer

    def optimizers(self) -> Sequence[torch.optim.Optimizer]:
        """Build the algorithm's optimisers. An `Update` names one by its place in this list."""
        raise NotImplementedError

    def updates(self, step: int, stream: torch.Generator) -> Iterator[Update]:
        """Yield the updates that make up `step`, with all their randomness drawn from `stream`."""
        raise NotImplementedError

    def start(self, device: torch.device) -> None:
        """Prepare for the first step: remember `device`, and move any penalty modules onto it."""
        self.device = device
        if isinstance(self.penalties, nn.Module):
            self.penalties.to(device)

    def end(self) -> None:
        """Tidy up after the last step. By default there is nothing to do."""

    def validation(self) -> Row:
        """Return metrics on the validation data, without changing any state. By default, none."""
        return {}

    def validation_samples(self, available: int) -> int:
        """How many of the `available` validation samples each point of a training curve uses."""
        trainer, size = self.run.trainer, self.run.batch_size
        limit = trainer.overfit_batches or trainer.limit_val_batches
        if limit is None:
            return min(available, CURVE_SAMPLES)
        return min(available, size * limited_batches(math.ceil(available / size), limit))

    def accumulating(self, updates: Iterable[Update]) -> Iterator[Update]:
        """Mark the updates of a step's batches so that their gradients add up to one update.

        As in Lightning, an epoch's last step may have fewer batches.
        """
        *others, last = updates
        share = 1 / self.pace.batches_in_step
        yield from (update._replace(share=share, last=False) for update in others)
        yield last._replace(share=share)

    def outcome(self) -> dict[str, Any]:
        """The final metrics that describe the training itself, such as `best_step`."""
        return {"best_step": self.chosen["step"]} if self.chosen else {}

    def summarise(self, means: Row) -> Row:
        """Make a row of history from the terms' `means`, which by default are the row.

        A subclass may also set `converged` here.
        """
        return means

    def remaining_steps(self) -> range:
        """The steps still to take, of which there are none once training has converged."""
        return range(0) if self.converged else range(self.step + 1, self.steps + 1)

    def is_logged(self, step: int) -> bool:
        """Whether a row of history ends at `step`."""
        validating = self.validates and step > 0 and self.pace.validates(step)
        return step % self.run.log_every == 0 or step == self.steps or validating

    def stream(self, step: int) -> torch.Generator:
        """The random generator for `step`, which depends only on it and the run's seed."""
        return torch_stream(self.run.seed, "step", step)

    def take_step(self, step: int, engine: Stepper) -> None:
        """Apply each update of `step` through `engine`, record its terms, and complete the step.

        Any learning-rate schedulers that are due then advance.
        """
        for update in self.updates(step, self.stream(step)):
            given = engine.own_rows(update.batch) | update.numbers
            terms = engine.minimise(update, given | update.precomputed())
            if update.after:
                with torch.no_grad():
                    terms = terms | update.after(self.nets, given | terms)
            self.history.add(step, engine.mean_over_ranks(terms))
        self.complete(step)
        if self.schedules:
            self.advance_schedules(step)

    def advance_schedules(self, step: int) -> None:
        """Step the learning-rate schedulers that are due after `step`.

        A resumed run repeats this from step 1, so no scheduler is stored.
        """
        options = self.run.scheduler
        if step > 0 and (options["interval"] == "step" or step % self.pace.steps_in_epoch == 0):
            for scheduler in self.schedules.values():
                if isinstance(scheduler, torch.optim.lr_scheduler.ReduceLROnPlateau):
                    if rows := [row for row in self.history.rows if row["step"] == step]:
                        scheduler.step(rows[0][self.monitor])
                elif step < self.steps:
                    scheduler.step()

    def complete(self, step: int) -> None:
        """Count `step` as done, and if a row of history is due, add it, with any validation."""
        if self.is_logged(step):
            means = self.history.close_window()
            if step > 0:
                row = means | self.validation() if self.validates else means
                self.history.rows.append({"step": step, **self.broadcast(self.summarise(row))})
        self.step = step

    def snapshot(self, optimizers: list[Any], loss_scaler: Any = None) -> dict[str, Any]:
        """Return a checkpoint of all that the next step depends on, as tensors and containers.

        Raises `RunFailed` if a weight is not finite.
        """
        history = self.history.state_dict()
        weights = {name: tensor.clone() for name, tensor in self.nets.state_dict().items()}
        for name, tensor in weights.items():
            if not tensor.isfinite().all():
                raise TrainingFailed(f"The weight `{name}` is not finite after step {self.step}.")
        ending = {}
        if self.chosen:  # more training would go on from the last weights, and not from these
            ending = {"chosen_step": self.chosen["step"], "last_weights": weights}
            weights = self.chosen["weights"]
        return {
            **ending,
            "step": self.step,
            "converged": self.converged,
            "weights": weights,
            "optimizers": optimizers,
            "loss_scaler": loss_scaler or {},
            "history": history,
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        """Load a `snapshot`'s step, weights and history. The engine loads its optimisers later."""
        self.step, self.converged = snapshot["step"], snapshot["converged"]
        if "chosen_step" in snapshot and not self.remaining_steps():
            self.chosen = {"step": snapshot["chosen_step"], "weights": snapshot["weights"]}
        going_on = snapshot.get("last_weights") if self.remaining_steps() else None
        self.nets.load_state_dict(going_on or snapshot["weights"])
        self.history.load_state_dict(snapshot["history"])
        self.restored = snapshot

    def scalars(self, **values: float) -> Tensors:
        """Turn named numbers into tensors on the algorithm's device, for `Update.numbers`."""
        return {name: torch.tensor(value, device=self.device) for name, value in values.items()}


def parameter_groups(groups: ParameterGroups) -> list[dict[str, Any]]:
    """Turn (parameters, learning rate) pairs into the dicts that torch's optimisers take."""
    return [{"params": parameters, "lr": lr, "initial_lr": lr} for parameters, lr in groups]


def adam(
    groups: ParameterGroups,
    betas: Sequence[float] = (0.9, 0.999),
    weight_decay: float = 0.0,
) -> torch.optim.Adam:
    """Build a fused Adam over the `groups`, with any weight decay decoupled as in AdamW.

    It is the default optimiser, and trains any part that the run's own does not.
    """
    return torch.optim.Adam(
        parameter_groups(groups),
        betas=(betas[0], betas[1]),
        weight_decay=weight_decay,
        decoupled_weight_decay=weight_decay > 0,
        fused=True,
    )


def cosine_decay(done: int, total: int) -> float:
    """The learning rate's factor after `done` of `total` steps: half a cosine from 1 to 0."""
    return (1 + math.cos(math.pi * done / total)) / 2
