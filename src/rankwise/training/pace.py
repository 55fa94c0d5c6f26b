"""How batches make steps and epochs, and when a run validates, as Lightning documents its keys."""

import math

from rankwise.errors import InputError
from rankwise.settings.run import RunSettings

MAX_VALIDATIONS = 500
"""A run of more epochs than this leaves some out, unless its settings say how often to validate."""


def limited_batches(batches: int, limit: int | float | None) -> int:
    """How many of `batches` a Lightning `limit` leaves. An int is a count, and a float a share."""
    if limit is None:
        return batches
    return min(limit, batches) if isinstance(limit, int) else max(int(limit * batches), limit > 0)


class Pace:
    """A run's calendar: its steps and epochs, each step's batches, and when it validates."""

    def __init__(self, run: RunSettings, samples: int) -> None:
        trainer = run.trainer
        limit = trainer.overfit_batches or trainer.limit_train_batches
        self.batches_in_epoch = limited_batches(math.ceil(samples / run.batch_size), limit)
        self.batches_in_step = trainer.accumulate_grad_batches or 1
        self.steps_in_epoch = math.ceil(self.batches_in_epoch / self.batches_in_step)
        budgets = [run.steps, run.epochs and run.epochs * self.steps_in_epoch]
        self.steps: int = min((each for each in budgets if each is not None), default=0)
        self.epochs = math.ceil(self.steps / max(self.steps_in_epoch, 1))

        interval, every = trainer.val_check_interval, trainer.check_val_every_n_epoch
        self.steps_between = max(self._in_steps(interval), 1)
        thinned = 1 if run.callbacks or interval else math.ceil(self.epochs / MAX_VALIDATIONS)
        self.epochs_between: int | None = every or max(thinned, 1)
        """None where the steps between validations are counted across epochs."""
        if self.steps_between > self.steps_in_epoch > 0:
            if every:
                raise InputError(
                    f"trainer.val_check_interval={interval} is longer than an epoch of "
                    f"{self.batches_in_epoch} batches. Remove trainer.check_val_every_n_epoch."
                )
            self.epochs_between = None

    def _in_steps(self, interval: int | float | None) -> int:
        """Convert a `val_check_interval`, in batches or as a share of an epoch, to steps."""
        batches = (
            interval
            if isinstance(interval, int)
            else limited_batches(self.batches_in_epoch, interval)
        )
        return math.ceil(batches / self.batches_in_step)

    def validates(self, step: int) -> bool:
        """Whether a validation follows `step`."""
        if self.epochs_between is None:
            return step % self.steps_between == 0
        epoch, done = divmod(step - 1, self.steps_in_epoch)
        return (epoch + 1) % self.epochs_between == 0 and (done + 1) % self.steps_between == 0

    def batches(self, step: int) -> tuple[int, range]:
        """A step's epoch, and which of that epoch's batches it takes."""
        epoch, done = divmod(step - 1, self.steps_in_epoch)
        first = done * self.batches_in_step
        return epoch, range(first, min(first + self.batches_in_step, self.batches_in_epoch))
