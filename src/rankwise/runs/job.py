"""The life of one run in a folder that it has claimed."""

import logging
import time
import uuid
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from rankwise.data.splits import Splits
from rankwise.data.tensors import same_preparation
from rankwise.errors import InputError, RunFailed, TrainingFailed, as_picklable_error
from rankwise.models import family_of
from rankwise.models.parts import build_data
from rankwise.models.training_parts import build_watchers
from rankwise.ops.precision import no_tf32
from rankwise.record.bracket import Dependence, chooses_by_test_data
from rankwise.record.files import make_subfolder
from rankwise.record.folder import RunFolder, unique_name
from rankwise.record.notes import Note, shareable
from rankwise.record.result import Result, data_label
from rankwise.record.split import Past, write_split
from rankwise.runs import checkpoint, machine
from rankwise.runs.nodes import Meeting
from rankwise.runs.past import inherited_past, own_past
from rankwise.runs.ranks import local_ranks
from rankwise.runs.resume import check_repeated_data, keep_extras, raised_budgets
from rankwise.runs.tracking import Tracker
from rankwise.settings.run import RunSettings
from rankwise.training.algorithm import Watchers
from rankwise.training.devices import choose_device, choose_precision
from rankwise.training.digest import weights_digest

log = logging.getLogger(__name__)

TRIAL_SAMPLES = 256
"""Of each split under `trainer.fast_dev_run`, at least."""


class Job:
    """One run in its claimed folder: its data, model and algorithm, and the record of them."""

    def __init__(
        self, settings: RunSettings, stored: Result | None, data: Splits | None = None
    ) -> None:
        """Build everything, and restore any checkpoint. Bad input is refused before any write."""
        self.settings, config = settings, asdict(settings)
        self.folder = folder = RunFolder(settings.out)
        self.device = choose_device(settings.trainer)
        self._replaces_trial = not stored and folder.holds_run()
        saved = (
            checkpoint.read_checkpoint(folder) if stored and folder.checkpoint_file.exists() else {}
        )
        parent = RunFolder(settings.init_from) if settings.init_from and not saved else None
        origin = parent.read_result() if parent else None
        start = checkpoint.read_checkpoint(parent) if parent else {}
        past = inherited_past(parent, start["facts"], config) if parent else Past()
        if stored:
            own = own_past(folder, stored, saved.get("facts"))
            past = replace(own, layout=own.layout or past.layout)
        self.data = data or build_data(settings, saved.get("facts"), past)
        if stored and stored.data_digest != self.data.digest:
            raise InputError(
                f"The data is not what {folder.path} was trained on. Point data.root at the same "
                "files, or choose another out=."
            )
        if not stored:
            check_repeated_data(config, self.data.digest)
        if batches := settings.trainer.fast_dev_run:
            self.data = self.data.first(max(batches * settings.batch_size, TRIAL_SAMPLES))
        self.result = result = stored or Result(config, id=uuid.uuid4().hex[:12])
        # A finished run is here for an extra. Its record changes only once that has succeeded.
        self._longer = bool(raised_budgets(result.config, config))
        self._adding_extra = result.status == "finished" and not self._longer
        if self._adding_extra:
            keep_extras(result.config, config)
        result.config, result.data_digest = config, self.data.digest
        result.split = self.data.stored.digest() if self.data.stored else None
        chosen = chooses_by_test_data(config, settings.optimized_metric)
        result.dependence = past.dependence or (Dependence.CHOSEN if chosen else None)
        if result.dependence:
            self.data = replace(self.data, dependence=self.data.dependence or result.dependence)
        precision = choose_precision(settings.trainer.precision, self.device)
        result.environment |= machine.environment(self.device, precision)
        result.environment["working_folder"] = str(Path.cwd())  # where relative paths start

        self.model = family_of(config).model(settings, self.data, saved.get("facts"))
        if not self._adding_extra:  # it was fitted for the weights that an earlier training left
            self.model.facts.pop("fitted", None)
        if saved:
            checkpoint.load_weights(self.model.nets, saved["weights"], folder)
        elif parent and origin:
            self._start_from(parent, origin, start)
        self.data = self.model.matched(self.data)
        if not (saved and result.split):  # the notes of its start say how the split was drawn
            result.notes = list(self.data.notes)
        result.stand_in = self.data.stand_in
        self.algorithm = self.model.trainable(self.data)
        if saved:
            self.algorithm.restore(saved)
            result.training_seconds = saved["training_seconds"]
        self.watchers = build_watchers(self.algorithm) if settings.is_watched else Watchers()
        self.tracker = Tracker(folder, result)
        self._begun = False

    def _start_from(self, parent: RunFolder, origin: Result, saved: dict[str, Any]) -> None:
        """Load the weights of the `init_from` run, and record that run as this one's parent."""
        ours, theirs = self.model.facts.get("layout"), saved["facts"].get("layout")
        if ours and theirs and not same_preparation(ours, theirs):
            raise InputError(
                f"This file is prepared differently from that of {parent.path}: its columns, "
                "classes, scales or principal components differ, so those weights do not fit it. "
                "Use that run's file and data keys, or data.scale=none and no data.pca for both."
            )
        checkpoint.load_weights(self.model.nets, saved["weights"], parent)
        self.result.parent = {
            "path": str(parent.path.resolve()),
            "id": origin.id,
            "step": saved["step"],
            "weights_sha256": weights_digest(saved["weights"]),
        }

    def run(self, meeting: Meeting | None = None) -> Result:
        """Train for any steps that remain, measure the model, and record how the run ended."""
        try:
            self.begin()
            self._train(meeting)
            self._measure()
        except BaseException as error:
            raise self.stop(error) from None
        self.result.status = "finished"
        if self._adding_extra:
            self.folder.write_config(self.result.config)
        self.close()
        return self.result

    def begin(self, online_only: bool = False) -> None:
        """Record the run as running, open its W&B run, and start its clock.

        A stack calls this before it trains the job, and so `run` may be the second to.
        """
        if not self._begun:
            self._record_start()
        self.tracker.start(self.algorithm.history.rows, online_only)
        self._rows_logged = len(self.algorithm.history.rows)
        self._begun, self._started = True, time.monotonic() - self.result.training_seconds

    def _record_start(self) -> None:
        """Move aside what this run supersedes, and write its split, result and config."""
        if self._replaces_trial:
            self.folder.set_aside(f"trial-{unique_name()}")
        elif self._longer and self.folder.evaluations.exists():  # they are of the earlier weights
            self.folder.set_aside(f"step-{self.result.step}", [self.folder.evaluations])
        self.result.status, self.result.error = "running", None
        if self.data.stored:
            write_split(self.folder, self.data.stored)
        if not self._adding_extra:
            self.folder.write_result(self.result)
            self.folder.write_config(self.result.config)

    def stop(self, error: BaseException) -> BaseException:
        """Record why the run did not finish, and return the error as the user should see it."""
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
            self.close()
        return error

    def close(self) -> None:
        """Write the run's result, and finish its W&B run."""
        finished = self.result.status == "finished"
        try:
            if finished or not self._adding_extra:
                self.folder.write_result(self.result)
        finally:
            self.tracker.finish(exit_code=int(not finished))

    def log_rows(self) -> None:
        """Send W&B the rows of history that it has not had yet."""
        for row in self.algorithm.history.rows[self._rows_logged :]:
            self.tracker.log_row(row)
            self._rows_logged += 1

    def save(self, snapshot: dict[str, Any]) -> None:
        """Write `snapshot` as the run's checkpoint, and bring its history and result up to it."""
        seconds = round(time.monotonic() - self._started, 2)
        extras = {"facts": self.model.facts, "training_seconds": seconds}
        checkpoint.write_checkpoint(self.folder, {**snapshot, **extras})
        self.folder.write_history(self.algorithm.history.rows)
        self.result.step, self.result.training_seconds = snapshot["step"], seconds
        self.folder.write_result(self.result)

    def _train(self, meeting: Meeting | None) -> None:
        """Take the remaining steps, with any other DDP ranks, and leave a checkpoint."""
        algorithm, settings = self.algorithm, self.settings
        if algorithm.remaining_steps():
            from rankwise.training.engine import Engine
            from rankwise.training.loop import Checkpointer, fit

            if not settings.sweep:
                names = settings.model.name, data_label(self.result), self.folder.path
                log.info("Training %s on %s in %s", *names)
            if algorithm.restored:
                log.info("Resuming at step %d of %d.", max(algorithm.step, 0), algorithm.steps)
            engine, seconds = Engine(algorithm, self.watchers), settings.checkpoint_seconds
            checkpointer = Checkpointer(
                lambda: self.save(engine.snapshot()), self.log_rows, seconds
            )
            if meeting:
                meeting.start_followers(str(self.folder.path.resolve()))
            with local_ranks(settings, follow, meeting.placement if meeting else None):
                fit(engine, checkpointer, self.folder.path.name if settings.sweep else None)
            if engine.rank_digests:
                self.result.environment["rank_weights_sha256"] = engine.rank_digests
        elif not self.folder.checkpoint_file.exists():  # it was trained elsewhere
            self.save(algorithm.snapshot(optimizers=[{}]))
        # A kill between the checkpoint and the other two files leaves those a step behind.
        self.folder.write_history(algorithm.history.rows)
        self.result.step = algorithm.step

    @no_tf32()
    def _measure(self) -> None:
        """Compute the final metrics and warnings, draw the figures, and log them."""
        result, model = self.result, self.model
        model.nets.to(self.device).eval()
        model.export(self.data, self.folder)
        stored = "fitted" in model.facts
        result.metrics, result.warnings = model.measure(self.data)
        if model.facts.get("fitted") and not stored:
            saved = checkpoint.read_checkpoint(self.folder)
            checkpoint.write_checkpoint(self.folder, saved | {"facts": model.facts})
        result.metrics |= self.algorithm.outcome()
        if result.stand_in:
            name = self.settings.data.name
            result.warnings.insert(
                0, " ".join([f"These are not results on {name}.", *result.notes])
            )
        try:
            self.folder.write_preview(model.preview(self.data, result.metrics))
            if self.settings.figures:
                make_subfolder(self.folder.figures)
                model.draw(self.data, result.metrics, self.folder)
        except Exception as error:  # the result is worth more than its pictures
            log.warning("The figures could not be drawn: %s", error)
        self.tracker.log_outcome(result.metrics, result.warnings)
        numbers = {
            name: value for name, value in result.metrics.items() if type(value) in (int, float)
        }
        for logger in self.watchers.loggers:
            logger.log_metrics(numbers, result.step)
            logger.finalize("success")


def follower_job(settings: RunSettings) -> Job:
    """Build the job for one of DDP's other ranks, from what rank 0 has recorded."""
    quiet = replace(settings, trainer=replace(settings.trainer, enable_progress_bar=False))
    return Job(quiet, RunFolder(settings.out).read_result())


def follow(settings: RunSettings, job: Job | None = None) -> None:
    """Train as one of DDP's other ranks. Rank 0 records, reports errors and acts on signals."""
    from rankwise.training.engine import Engine
    from rankwise.training.loop import Checkpointer, fit

    sharers = settings.trainer.devices_per_node
    with machine.cpu_threads(settings.threads, sharers), suppress(RunFailed):
        job = job or follower_job(settings)
        checkpointer = Checkpointer(after_step=lambda: checkpointer.signals.held.clear())
        fit(Engine(job.algorithm, job.watchers), checkpointer)
