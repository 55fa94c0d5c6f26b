"""The life of one run in a folder that it has claimed."""

import logging
import time
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

from rankwise.data.splits import Splits
from rankwise.data.tensors import same_preparation
from rankwise.errors import InputError, RunFailed
from rankwise.models import family_of, views
from rankwise.models.parts import build_data
from rankwise.models.training_parts import build_watchers
from rankwise.ops.precision import no_tf32
from rankwise.record.bracket import Dependence, chooses_by_test_data
from rankwise.record.files import atomic_write, make_subfolder
from rankwise.record.folder import RunFolder
from rankwise.record.result import Result, data_label
from rankwise.record.split import Past
from rankwise.report.finding import as_row
from rankwise.runs import checkpoint, machine
from rankwise.runs.base_job import BaseJob
from rankwise.runs.measuring import resumable
from rankwise.runs.nodes import Meeting
from rankwise.runs.past import check_unmet, inherited_past, own_past
from rankwise.runs.ranks import local_ranks
from rankwise.runs.resume import repeats_chosen_run
from rankwise.settings.run import RunSettings
from rankwise.training.algorithm import Watchers
from rankwise.training.devices import choose_device, choose_precision
from rankwise.training.digest import weights_digest

log = logging.getLogger(__name__)


class Job(BaseJob):
    """One run that trains a model, if any steps remain, and measures it."""

    data: Splits

    def __init__(
        self, settings: RunSettings, stored: Result | None, data: Splits | None = None
    ) -> None:
        """Build everything, and restore any checkpoint. Bad input is refused before any write."""
        config, folder = asdict(settings), RunFolder(settings.out)
        self.device = choose_device(settings.trainer)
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
        super().__init__(settings, stored, data or build_data(settings, saved.get("facts"), past))
        result = self.result
        chosen = chooses_by_test_data(config, settings.optimized_metric)
        chosen = chosen or repeats_chosen_run(config, self.data.digest)
        result.dependence = past.dependence or (Dependence.CHOSEN if chosen else None)
        if result.dependence:
            self.data = replace(self.data, dependence=self.data.dependence or result.dependence)
        precision = choose_precision(settings.trainer.precision, self.device)
        result.environment |= machine.environment(self.device, precision)

        self.model = family_of(config).model(settings, self.data, saved.get("facts"))
        if not self._adding_extra:  # it was fitted for the weights that an earlier training left
            self.model.facts.pop("fitted", None)
        if saved:
            checkpoint.load_weights(self.model.nets, saved["weights"], folder)
        elif parent and origin:
            self._start_from(parent, origin, start)
        if not saved and (tries := _repeated_tries(settings)):
            self.model.facts["repeated_tries"] = tries
        self.data = self.model.adapt_data(self.data)
        if not (saved and result.split):  # the notes of its start say how the split was drawn
            result.notes = list(self.data.notes)
        result.stand_in = self.data.stand_in
        self.algorithm = self.model.ready_algorithm(self.data)
        result.planned_steps = self.algorithm.steps
        if saved:
            self.algorithm.restore(saved)
            result.training_seconds = saved["training_seconds"]
        self.watchers = build_watchers(self.algorithm) if settings.is_watched else Watchers()
        self.loggers = self.watchers.loggers
        self._begun = False

    def _start_from(self, parent: RunFolder, origin: Result, saved: dict[str, Any]) -> None:
        """Load the weights of the `init_from` run, and record that run as this one's parent.

        Raises `InputError` if that run's file was prepared differently, or its weights do not fit.
        Under `model.pick` they must not have met this run's samples.
        """
        if getattr(self.settings.model, "pick", None):
            check_unmet(parent, origin, asdict(self.settings), self.data.stored)
        ours, theirs = self.model.facts.get("layout"), saved["facts"].get("layout")
        if ours and theirs and not same_preparation(ours, theirs):
            raise InputError(
                f"This file is prepared differently from that of {parent.path}: its columns, "
                "classes, scales or principal components differ, so those weights do not fit it. "
                "Use that run's file and data keys, or data.scale=none and no data.pca for both."
            )
        checkpoint.load_weights(
            self.model.nets, self.model.inherited_weights(saved["weights"]), parent
        )
        self.result.parent = {
            "path": str(parent.path.resolve()),
            "id": origin.id,
            "step": saved["step"],
            "weights_sha256": weights_digest(saved["weights"]),
        }

    def _work(self, meeting: Meeting | None) -> None:
        """Begin the run, train it outside any stack for the steps that remain, and measure it."""
        self.begin()
        self._train(meeting)
        with resumable(self.model, self.data, self.folder):
            self._measure()

    def begin(self, online_only: bool = False) -> None:
        """Record the run as running, open its W&B run, and start its clock.

        With `online_only`, the W&B run is opened only if it can be online, as a stack asks before
        it trains the job. A second call, from `run`, does not record the start again.
        """
        if not self._begun:
            self._record_start()
        self.tracker.start(self.algorithm.history.rows, online_only)
        self._rows_logged = len(self.algorithm.history.rows)
        self._begun, self._started = True, time.monotonic() - self.result.training_seconds

    def log_rows(self) -> None:
        """Send W&B the rows of history that it has not had yet."""
        for row in self.algorithm.history.rows[self._rows_logged :]:
            self.tracker.log_row(row)
            self._rows_logged += 1

    def save_history(self) -> None:
        """Write the training curves so far, which a page shows before the next checkpoint."""
        self.folder.write_history(self.algorithm.history.rows)

    def save(self, snapshot: dict[str, Any]) -> None:
        """Write `snapshot` as the run's checkpoint, and bring its history and result up to it."""
        seconds = round(time.monotonic() - self._started, 2)
        extras = {"facts": self.model.facts, "training_seconds": seconds}
        checkpoint.write_checkpoint(self.folder, {**snapshot, **extras})
        self.folder.write_history(self.algorithm.history.rows)
        self.result.step, self.result.training_seconds = snapshot["step"], seconds
        self.folder.write_result(self.result)

    def _train(self, meeting: Meeting | None) -> None:
        """Take the remaining steps, with any other DDP ranks, and write the checkpoint and history.

        A network that was trained elsewhere takes no step, and still gets a checkpoint.
        """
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
                lambda: self.save(engine.snapshot()), self.log_rows, seconds, self.save_history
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
        """Measure the trained model, write the run's output files, and record and log the outcome.

        The files are the model's exports, verdicts, preview and figures. Whatever measuring has
        fitted is added to the checkpoint. A failure of the preview or figures is only a warning.
        """
        result, model = self.result, self.model
        model.nets.to(self.device).eval()
        model.export(self.data, self.folder)
        stored = "fitted" in model.facts
        result.metrics, result.warnings = model.measure(self.data)
        if model.facts.get("fitted") and not stored:
            saved = checkpoint.read_checkpoint(self.folder)
            checkpoint.write_checkpoint(self.folder, saved | {"facts": model.facts})
        result.metrics |= self.algorithm.outcome()
        model.write_evidence(self.data, self.folder)
        model.write_verdicts(self.data, self.folder.verdicts_file, self.folder.counterexamples_file)
        try:
            self.folder.write_preview(model.preview(self.data, result.metrics))
            if self.settings.figures:
                write_figures(result, self.folder)
        except Exception as error:  # the result is worth more than its pictures
            log.warning("The figures could not be drawn: %s", error)
        self._record_outcome(result.metrics, result.warnings)


def write_figures(result: Result, folder: RunFolder) -> None:
    """Write the PNG files that a measured run's view lists. They are private, and show its data."""
    from rankwise.report.figures import write_png  # Matplotlib is slow to import

    make_subfolder(folder.figures)
    run = as_row(replace(result, status="finished"), folder.path, "", views(), show_data=True)
    for name, sheet in run.view.figures(run, run.preview()).items():
        with atomic_write(folder.figures / f"{name}.png") as file:
            write_png(file, sheet)


def _repeated_tries(settings: RunSettings) -> int | None:
    """Read the tries that the run in `repeat` paid for, if this one has a training-set bound."""
    has_bound = any(getattr(settings.model, key, None) for key in ("quantize", "pick"))
    first = RunFolder(settings.repeat) if settings.repeat and has_bound else None
    if first and first.checkpoint_file.exists():
        return checkpoint.read_checkpoint(first)["facts"].get("tries")
    return None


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
