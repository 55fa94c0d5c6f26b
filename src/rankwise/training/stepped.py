"""The part of a LightningModule that every algorithm shares: stepping, logging and resuming."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import pytorch_lightning as pl
import torch
from torch import Tensor, nn

from rankwise.errors import RunFailed
from rankwise.objectives.loss import Extra, Loss
from rankwise.ops.precision import no_autocast
from rankwise.record.folder import Row
from rankwise.seeding import derive_seed, torch_stream
from rankwise.training import devices, distributed
from rankwise.training.history import History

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


class SteppedModule(pl.LightningModule):
    """An algorithm whose step k depends only on its state, the seed and k.

    Lightning's `global_step` counts optimiser updates and its checkpoints forget the data position,
    so the count and the state are kept here, and its "batches" are only ticks. Steps run from
    1 to `steps`; any `lead_in` comes before them, numbered up to 0, and adds no rows of history.
    """

    shown: tuple[str, ...] = ()
    """The history's columns that appear beside the progress bar."""

    def __init__(
        self, nets: nn.Module, seed: int, steps: int, log_every: int, lead_in: int = 0
    ) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.nets, self.seed, self.log_every = nets, seed, log_every
        self.steps, self.lead_in = steps, lead_in
        self.step = -lead_in  # the last completed step
        self.converged = False
        self.history = History()
        self.restored: dict[str, Any] | None = None
        self.rank_digests: list[str] = []
        self.penalties: Extra = None
        self.compiled = False
        self.pause: Callable[[], bool] = lambda: True

    def updates(self, step: int, stream: torch.Generator) -> Iterator[Update]:
        """The algorithm: what one step consists of, with its randomness drawn from `stream`."""
        raise NotImplementedError

    def summarise(self, means: Row) -> Row:
        """Make a row of history from the terms' means. This may set `converged`."""
        return means

    def remaining_steps(self) -> range:
        return range(0) if self.converged else range(self.step + 1, self.steps + 1)

    def is_logged(self, step: int) -> bool:
        return step % self.log_every == 0 or step == self.steps

    def stream(self, step: int) -> torch.Generator:
        return torch_stream(self.seed, "step", step)

    def training_step(self, _: int) -> None:
        """Take steps until `pause` asks for Lightning's hooks, which cost as much as a tiny model.

        Under DDP the ranks must reach the hooks together, so they do after every step.
        """
        while True:
            self.take_step(self.step + 1)
            if not self.remaining_steps():
                self.trainer.should_stop = True
                return
            if self.is_logged(self.step) or self.trainer.world_size > 1 or self.pause():
                return

    def take_step(self, step: int) -> None:
        self._seed_dropout(step)
        for update in self.updates(step, self.stream(step)):
            inputs = distributed.own_rows(self.trainer, update.batch) | update.numbers
            loss = update.loss(self.nets, inputs)
            self.descend(update, loss.total)
            terms = loss.terms
            if update.after:
                with torch.no_grad():
                    terms = terms | update.after(self.nets, inputs | terms)
            self.history.add(step, distributed.mean_over_ranks(self.trainer, terms))
        self.complete(step)
        if not self.remaining_steps():
            self.rank_digests = distributed.rank_digests(self.trainer, self.nets)

    def complete(self, step: int) -> None:
        if self.is_logged(step):
            means = self.history.close_window()
            if step > 0:
                self.history.rows.append({"step": step, **self.summarise(means)})
        self.step = step

    def _seed_dropout(self, step: int) -> None:
        """A user's network may draw from torch's global generators."""
        seed = derive_seed(self.seed, "global", step, self.global_rank)
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def descend(self, update: Update, loss: Tensor) -> None:
        """Step one optimiser. Gradients are taken for its parameters alone."""
        optimizers: Any = self.optimizers()
        optimizer = optimizers[update.optimizer] if isinstance(optimizers, list) else optimizers
        parameters = []
        for group in optimizer.param_groups:
            group["lr"] = group["initial_lr"] * update.decay
            parameters += [p for p in group["params"] if p.requires_grad]
        for parameter in parameters:
            parameter.grad = None
        # Under autocast, the backward pass of an fp32 penalty would drop to half precision.
        with distributed.averaging_gradients(self.trainer, parameters), no_autocast(loss):
            self.manual_backward(loss, inputs=parameters)
        if update.max_norm and not self.trainer.precision_plugin.state_dict():  # no loss scaling
            nn.utils.clip_grad_norm_(parameters, update.max_norm, foreach=True)
        optimizer.step()

    def snapshot(self, optimizers: list[dict[str, Any]] | None = None) -> dict[str, Any]:
        """Everything that the next step depends on, as tensors and plain containers.

        A member of a stack has no Trainer of its own, and is given its `optimizers`' states.
        """
        history = self.history.state_dict()
        weights = {name: tensor.clone() for name, tensor in self.nets.state_dict().items()}
        for name, tensor in weights.items():
            if not tensor.isfinite().all():
                raise RunFailed(f"The weight `{name}` is not finite after step {self.step}.")
        return {
            "step": self.step,
            "converged": self.converged,
            "weights": weights,
            "optimizers": optimizers or [each.state_dict() for each in self.trainer.optimizers],
            "loss_scaler": {} if optimizers else self.trainer.precision_plugin.state_dict(),
            "history": history,
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.step, self.converged = snapshot["step"], snapshot["converged"]
        self.nets.load_state_dict(snapshot["weights"])
        self.history.load_state_dict(snapshot["history"])
        self.restored = snapshot

    def on_fit_start(self) -> None:
        """The optimisers exist only now, on the device that this launch uses."""
        if self.device.type == "cuda":
            devices.use_channels_last(self.nets)
        if self.restored is None:
            return
        states = self.restored["optimizers"]
        for optimizer, state in zip(self.trainer.optimizers, states, strict=True):
            # Keep this launch's groups: their keys belong to the version of torch in use.
            groups = optimizer.state_dict()["param_groups"]
            optimizer.load_state_dict({"state": state["state"], "param_groups": groups})
            for parameter, moments in optimizer.state.items():  # fused Adam needs one layout
                for name in ("exp_avg", "exp_avg_sq"):
                    moments[name] = torch.empty_like(parameter).copy_(moments[name])
        if self.restored["loss_scaler"]:
            self.trainer.precision_plugin.load_state_dict(self.restored["loss_scaler"])
        self.restored = None

    def scalars(self, **values: float) -> Tensors:
        return {name: torch.tensor(value, device=self.device) for name, value in values.items()}


def adam(
    groups: list[tuple[list[nn.Parameter], float]],
    betas: Sequence[float] = (0.9, 0.999),
    weight_decay: float = 0.0,
) -> torch.optim.Adam:
    """Adam over (parameters, learning rate) groups, for `SteppedModule.descend`."""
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
