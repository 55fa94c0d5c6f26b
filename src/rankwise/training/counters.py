"""Setting Lightning's counters, so that callbacks and loggers see the algorithm's steps.

Lightning has no public way to do this. Only this module touches its private state, which is why
`pyproject.toml` allows only the minor version that `tests/training/test_lightning.py` has checked.
"""

import pytorch_lightning as pl


def resume_counters(trainer: pl.Trainer, step: int, steps_in_epoch: int) -> None:
    """Move a new Trainer to the epoch and the batch that follow `step`."""
    loop, (epochs, done) = trainer.fit_loop, divmod(step, steps_in_epoch)
    loop.epoch_progress.increment_by(epochs)
    loop.epoch_loop.batch_progress.total.increment_by(step)
    loop.epoch_loop.batch_progress.current.increment_by(done)
    loop.epoch_loop.restarting = done > 0
    set_global_step(trainer, step, finished_batches=step)


def set_global_step(trainer: pl.Trainer, step: int, finished_batches: int) -> None:
    """Set `global_step`, which would count every optimiser's updates, and the loggers' step."""
    loop = trainer.fit_loop.epoch_loop
    loop.manual_optimization.optim_step_progress.total.completed = step
    loop._batches_that_stepped = finished_batches


def stop_after(trainer: pl.Trainer, step: int) -> None:
    """End the training after `step`, whatever `min_steps` and `min_epochs` say."""
    trainer.should_stop, trainer.fit_loop.epoch_loop.max_steps = True, step
