"""The callback behind `callbacks=best`."""

import math
from typing import Any

import pytorch_lightning as pl

from rankwise.errors import InputError


class KeepBest(pl.Callback):
    """Ends the run with the weights of its best validation.

    Unlike Lightning's `ModelCheckpoint`, it keeps them in the run's own checkpoint, so they stay
    in step with it through a kill or a move of the folder.
    """

    def __init__(self, monitor: str, mode: str = "min") -> None:
        if mode not in ("min", "max"):
            raise InputError(f"mode={mode} must be min or max.")
        self.monitor, self.sign = monitor, 1 if mode == "min" else -1
        self.state: dict[str, Any] = {"score": math.inf}

    def on_validation_end(self, trainer: pl.Trainer, engine: Any) -> None:
        """Copy the weights to the CPU if the monitored metric is the best so far.

        The sanity check is skipped. Raises `InputError` if there is no such metric.
        """
        if trainer.sanity_checking:
            return
        if self.monitor not in trainer.callback_metrics:
            names = ", ".join(trainer.callback_metrics)
            raise InputError(f"callbacks.best.monitor={self.monitor} is not one of {names}.")
        score = self.sign * trainer.callback_metrics[self.monitor].item()
        if score < self.state["score"]:
            weights = {name: t.to("cpu", copy=True) for name, t in engine.nets.state_dict().items()}
            self.state = {"score": score, "step": engine.algorithm.step, "weights": weights}

    def on_train_end(self, trainer: pl.Trainer, engine: Any) -> None:
        """Hand the best weights to the algorithm, as those that the run ends with."""
        if "weights" in self.state:
            engine.algorithm.chosen = {key: self.state[key] for key in ("step", "weights")}

    def state_dict(self) -> dict[str, Any]:
        """The best score so far with its step and weights, for the checkpoint."""
        return self.state

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restore the best score, step and weights from a checkpoint."""
        self.state = state_dict
