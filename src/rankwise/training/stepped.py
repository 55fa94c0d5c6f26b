"""The part of a LightningModule that every algorithm shares: counting, logging and resuming."""

import math
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor, nn

from rankwise.errors import RunFailed
from rankwise.record.folder import Row
from rankwise.seeding import derive_seed, torch_stream
from rankwise.training.history import History


class SteppedModule(pl.LightningModule):
    """An algorithm whose step k depends only on its state, the seed and k.

    Lightning's "batch" is the step number. Its own `global_step` counts optimiser updates and its
    checkpoints forget the data position, so the count and the state are kept here. Steps run from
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
        self._restored: dict[str, Any] | None = None

    def iterate(self, step: int, stream: torch.Generator) -> None:
        """Take one step of the algorithm, drawing from `stream` and adding to the history."""
        raise NotImplementedError

    def summarise(self, means: Row) -> Row:
        """Make a row of history from the terms' means. This may set `converged`."""
        return means

    def remaining_steps(self) -> range:
        return range(0) if self.converged else range(self.step + 1, self.steps + 1)

    def is_logged(self, step: int) -> bool:
        return step % self.log_every == 0 or step == self.steps

    def training_step(self, step: int) -> None:
        self._seed_dropout(step)
        self.iterate(step, torch_stream(self.seed, "step", step))
        if self.is_logged(step):
            means = self.history.close_window()
            if step > 0:
                self.history.rows.append({"step": step, **self.summarise(means)})
        self.step = step
        if self.converged:
            self.trainer.should_stop = True

    def _seed_dropout(self, step: int) -> None:
        """A user's network may draw from torch's global generators."""
        seed = derive_seed(self.seed, "global", step)
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def descend(self, optimizer: Any, loss: Tensor, decay: float = 1.0) -> None:
        """One update of this optimiser's parameters alone, at `decay` times its learning rates."""
        for group in optimizer.param_groups:
            group["lr"] = group["initial_lr"] * decay
        optimizer.zero_grad()
        parameters = [p for group in optimizer.param_groups for p in group["params"]]
        self.manual_backward(loss, inputs=[p for p in parameters if p.requires_grad])
        optimizer.step()

    def snapshot(self) -> dict[str, Any]:
        """Everything that the next step depends on, as tensors and plain containers."""
        history = self.history.state_dict()
        weights = self.nets.state_dict()
        for name, tensor in weights.items():
            if not tensor.isfinite().all():
                raise RunFailed(f"The weight `{name}` is not finite after step {self.step}.")
        return {
            "step": self.step,
            "converged": self.converged,
            "weights": dict(weights),
            "optimizers": [optimizer.state_dict() for optimizer in self.trainer.optimizers],
            "loss_scaler": self.trainer.precision_plugin.state_dict(),
            "history": history,
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.step, self.converged = snapshot["step"], snapshot["converged"]
        self.nets.load_state_dict(snapshot["weights"])
        self.history.load_state_dict(snapshot["history"])
        self._restored = snapshot

    def on_fit_start(self) -> None:
        """The optimisers exist only now, on the device that this launch uses."""
        if self._restored is None:
            return
        states = self._restored["optimizers"]
        for optimizer, state in zip(self.trainer.optimizers, states, strict=True):
            # Keep this launch's groups: their keys belong to the version of torch in use.
            groups = optimizer.state_dict()["param_groups"]
            optimizer.load_state_dict({"state": state["state"], "param_groups": groups})
        if self._restored["loss_scaler"]:
            self.trainer.precision_plugin.load_state_dict(self._restored["loss_scaler"])
        self._restored = None


def adam(
    groups: list[tuple[list[nn.Parameter], float]], betas: tuple[float, float] = (0.9, 0.999)
) -> torch.optim.Adam:
    """Adam over (parameters, learning rate) groups, for `SteppedModule.descend`."""
    return torch.optim.Adam(
        [{"params": parameters, "lr": lr, "initial_lr": lr} for parameters, lr in groups],
        betas=betas,
        fused=True,
    )


def cosine(done: int, total: int) -> float:
    """Falls from 1, with nothing done, to 0."""
    return (1 + math.cos(math.pi * done / total)) / 2
