"""The record that every run keeps in its folder, with or without a network. Imports no torch."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rankwise.errors import InputError, RunFailed, TrainingFailed, as_picklable_error, exit_status
from rankwise.record.folder import RunFolder, unique_name
from rankwise.record.notes import Note, doubts_among, shareable
from rankwise.record.result import Result
from rankwise.record.split import write_split
from rankwise.runs.resume import check_repeated_data, keep_extras, raised_budgets
from rankwise.runs.tracking import Tracker
from rankwise.runs.wandb_agent import agent_run
from rankwise.settings.run import RunSettings

if TYPE_CHECKING:
    from rankwise.runs.nodes import Meeting

TRIAL_SAMPLES = 256
"""Of each split under `trainer.fast_dev_run`, at least."""


class BaseJob(ABC):
    """One run in a folder that it has claimed: its `result.json` and its W&B run, start to end."""

    loggers: Sequence[Any] = ()
    """Those of Lightning's loggers that the run names."""

    def __init__(self, settings: RunSettings, stored: Result | None, data: Any) -> None:
        """Start a result, or take up the `stored` one if `data` is its own. Nothing is written."""
        self.settings, self.data, config = settings, data, asdict(settings)
        self.folder = folder = RunFolder(settings.out)
        self._replaces_trial = not stored and folder.holds_run()
        if stored and stored.data_digest != self.data.digest:
            raise InputError(
                f"The data is not what {folder.path} was trained on. Point data.root at the same "
                "files, or choose another out=."
            )
        if not stored:
            check_repeated_data(config, self.data.digest)
        if batches := settings.trainer.fast_dev_run:
            self.data = self.data.first(max(batches * settings.batch_size, TRIAL_SAMPLES))
        agent = agent_run() if config["logger"]["name"] == "wandb" else None
        new_id = agent.id if agent else uuid.uuid4().hex[:12]
        self.result = result = stored or Result(config, id=new_id)
        # A finished run is here for an extra. Its record changes only once that has succeeded.
        self._longer = bool(raised_budgets(result.config, config))
        self._adding_extra = result.status == "finished" and not self._longer
        if self._adding_extra:
            config = keep_extras(result.config, settings)
        config["logger"] |= agent.place if agent else {}
        result.config, result.data_digest = config, self.data.digest
        result.split = self.data.stored.digest() if self.data.stored else None
        result.environment["working_folder"] = str(Path.cwd())  # where relative paths start
        self.tracker = Tracker(folder, result)

    @abstractmethod
    def _work(self, meeting: "Meeting | None") -> None:
        """Do the run's work. A subclass calls `_record_start` first and `_record_outcome` last."""

    def run(self, meeting: "Meeting | None" = None) -> Result:
        """Do the run's work, write how it ended to `result.json`, close W&B, and return the result.

        An error is recorded and raised again. Any other nodes wait at the `meeting`.
        """
        try:
            self._work(meeting)
        except BaseException as error:
            raise self.stop(error) from None
        self.result.status = "finished"
        if self._adding_extra:
            self.folder.write_config(self.result.config)
        self.close(0)
        return self.result

    def _record_start(self) -> None:
        """Mark the run as running, and write its result, its settings and any split.

        An earlier trial, or the evaluations of weights that will now train longer, first move to
        `earlier/`. A finished run that is only adding a measurement keeps its stored result and
        settings for now.
        """
        if self._replaces_trial:
            self.folder.set_aside(f"trial-{unique_name()}")
        elif self._longer and self.folder.evaluations.exists():  # they are of the earlier weights
            outdated = [self.folder.evaluations, self.folder.evaluated_verdicts]
            self.folder.set_aside(f"step-{self.result.step}", outdated)
        self.result.status, self.result.error = "running", None
        if self.data.stored:
            write_split(self.folder, self.data.stored)
        if not self._adding_extra:
            self.folder.write_result(self.result)
            self.folder.write_config(self.result.config)

    def stop(self, error: BaseException) -> BaseException:
        """Record the run as interrupted or failed, close it, and return the error to raise.

        A `RunFailed` comes back with advice added, and any other error as it is.
        """
        result = self.result
        if not isinstance(error, Exception):  # a signal, or submitit's exit before a requeue
            result.status = "interrupted"
        elif isinstance(error, RunFailed):
            as_note = shareable if isinstance(error, TrainingFailed) else Note
            error = RunFailed(
                f"{error} The last good checkpoint (step {max(result.step, 0)}) is kept. "
                "Try a lower learning rate or weight, or trainer.precision=32-true."
            )
            result.status, result.error = "failed", as_note(str(error))
        else:
            result.status, result.error = "failed", str(as_picklable_error(error))
        with suppress(OSError):  # on a full disk, the first error is the one to show
            self.close(exit_status(error))
        return error

    def close(self, status: int) -> None:
        """Write the result as it stands, and end the W&B run with the exit `status`.

        A finished run that failed to add a measurement keeps its stored result.
        """
        finished = self.result.status == "finished"
        try:
            if finished or not self._adding_extra:
                self.folder.write_result(self.result)
        finally:
            self.tracker.finish(exit_code=status)

    def _record_outcome(self, metrics: dict[str, Any], warnings: list[str]) -> None:
        """Put the final metrics and warnings in the result, and send them to W&B and the loggers.

        The doubts about the data join the warnings, and a run on stand-in data gets a first one
        that says so. Lightning's loggers are finalised.
        """
        result = self.result
        result.metrics, result.warnings = metrics, [*doubts_among(self.data.notes), *warnings]
        if result.stand_in:
            name = self.settings.data.name
            result.warnings.insert(
                0, " ".join([f"These are not results on {name}.", *result.notes])
            )
        self.tracker.log_outcome(result.metrics, result.warnings)
        numbers = {
            name: value for name, value in result.metrics.items() if type(value) in (int, float)
        }
        for logger in self.loggers:
            logger.log_metrics(numbers, result.step)
            logger.finalize("success")
