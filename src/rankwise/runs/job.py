"""The life of one run in a folder that it has claimed."""

import logging
import math
import time
import uuid
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from rankwise.data.files import same_preparation
from rankwise.data.splits import Splits, is_image
from rankwise.errors import InputError, RunFailed
from rankwise.nets.digest import weights_digest
from rankwise.record.files import own_folder
from rankwise.record.folder import RunFolder
from rankwise.record.result import Result, data_label
from rankwise.runs import checkpoint, machine
from rankwise.runs.build import build_data
from rankwise.runs.families import family_of
from rankwise.runs.ranks import followers
from rankwise.runs.resume import keep_extras
from rankwise.runs.tracking import Tracker
from rankwise.seeding import global_stream
from rankwise.settings.run import RunSettings

log = logging.getLogger(__name__)

COMPILE_STEPS = 5000
"""Compiling takes a minute or two, which a shorter run does not win back."""


class Job:
    def __init__(
        self,
        settings: RunSettings,
        folder: RunFolder,
        stored: Result | None,
        data: Splits | None = None,
    ) -> None:
        """Build everything. Bad input shows itself here, before anything is written."""
        self.settings, self.folder = settings, folder
        config = asdict(settings)
        self.device = machine.choose_device(settings.trainer)
        self.precision = machine.choose_precision(settings.trainer.precision, self.device)
        self.family = family_of(config)
        self.data = data or build_data(config)
        if stored and stored.data_digest != self.data.digest:
            raise InputError(
                f"The data is not what {folder.path} was trained on. Point data.root at the same "
                "files, or choose another out=."
            )
        self.result = stored or Result(config, id=uuid.uuid4().hex[:12])
        # A finished run is here for an extra. Its record changes only once that has succeeded.
        self._adding_extra = self.result.status == "finished"
        if stored and self._adding_extra:
            keep_extras(stored.config, config)
        self.result.config, self.result.data_digest = config, self.data.digest
        self.result.environment |= machine.environment(self.device, self.precision)
        self.result.notes, self.result.stand_in = list(self.data.notes), self.data.stand_in

        saved = checkpoint.read_checkpoint(folder) if folder.checkpoint_file.exists() else None
        self.facts = saved["facts"] if saved else self.family.facts(self.data)
        with global_stream(settings.seed, "weights"):
            self.nets = self.family.build(config, self.facts, self.data)
        if settings.init_from and not saved:
            self._start_from(RunFolder(settings.init_from))
        if saved:
            checkpoint.load_weights(self.nets, saved["weights"], folder)
        self.module = self.family.trainable(self.nets, self.data, settings)
        self.module.compiled = self._compiles()
        if saved:
            self.module.restore(saved)
            self.result.training_seconds = saved["training_seconds"]
        self.tracker = Tracker(folder, self.result)

    def _compiles(self) -> bool:
        pays = self.device.type == "cuda" and is_image(self.data.shape)
        wanted = self.settings.trainer.compile
        long = len(self.module.remaining_steps()) >= COMPILE_STEPS
        return pays and long if wanted is None else wanted

    def _start_from(self, parent: RunFolder) -> None:
        origin, saved = parent.read_result(), checkpoint.read_checkpoint(parent)
        checkpoint.load_weights(self.nets, saved["weights"], parent)
        ours, theirs = self.facts.get("layout"), saved["facts"].get("layout")
        if ours and theirs and not same_preparation(ours, theirs):
            raise InputError(
                f"This file is prepared differently from that of {parent.path}: its columns, "
                "classes, scales or principal components differ, so those weights do not fit it. "
                "Use that run's file and seed, or data.scale=none and no data.pca for both."
            )
        self.result.parent = {
            "path": str(parent.path.resolve()),
            "id": origin.id,
            "step": saved["step"],
            "weights_sha256": weights_digest(saved["weights"]),
        }

    def run(self) -> Result:
        """Train alone, for the steps that remain, and measure."""
        try:
            self.begin()
            self._train()
            self._measure()
        except BaseException as error:
            raise self.stop(error) from None
        self.result.status = "finished"
        self.folder.write_config(self.result.config)
        self.close()
        return self.result

    def begin(self, online_only: bool = False) -> None:
        self.result.status, self.result.error = "running", None
        if not self._adding_extra:
            self.folder.write_result(self.result)
            self.folder.write_config(self.result.config)
        self.tracker.start(self.module.history.rows, online_only)
        self._rows_logged = len(self.module.history.rows)
        self._started = time.monotonic() - self.result.training_seconds

    def stop(self, error: BaseException) -> BaseException:
        """Record why the run did not finish, and return the error as the user should see it."""
        result = self.result
        if not isinstance(error, Exception):  # a signal, or submitit's exit before a requeue
            result.status = "interrupted"
        elif isinstance(error, RunFailed):
            error = RunFailed(
                f"{error} The last good checkpoint (step {max(result.step, 0)}) is kept. "
                "Try a lower learning rate or weight, or trainer.precision=32-true."
            )
            result.status, result.error = "failed", str(error)
        else:
            result.status, result.error = "failed", f"{type(error).__name__}: {error}"
        self.close()
        return error

    def close(self) -> None:
        finished = self.result.status == "finished"
        try:
            if finished or not self._adding_extra:
                self.folder.write_result(self.result)
        finally:
            self.tracker.finish(exit_code=int(not finished))

    def log_rows(self) -> None:
        for row in self.module.history.rows[self._rows_logged :]:
            self.tracker.log_row(row)
            self._rows_logged += 1

    def save(self, snapshot: dict[str, Any]) -> None:
        seconds = round(time.monotonic() - self._started, 2)
        extras = {"facts": self.facts, "training_seconds": seconds}
        checkpoint.write_checkpoint(self.folder, {**snapshot, **extras})
        self.folder.write_history(self.module.history.rows)
        self.result.step, self.result.training_seconds = snapshot["step"], seconds
        self.folder.write_result(self.result)

    def _train(self) -> None:
        from rankwise.training.loop import Keeper, fit
        from rankwise.training.progress import StepProgress

        module, settings = self.module, self.settings
        if module.remaining_steps():
            if not settings.sweep:
                log.info(
                    "Training %s on %s in %s",
                    settings.model.name,
                    data_label(self.result),
                    self.folder.path,
                )
            if module.restored:
                log.info("Resuming at step %d of %d.", max(module.step, 0), module.steps)
            keeper = Keeper(
                lambda: self.save(module.snapshot()), self.log_rows, settings.checkpoint_seconds
            )
            label = self.folder.path.name if settings.sweep else None
            progress = [StepProgress(module, label)] if settings.trainer.enable_progress_bar else []
            with followers(settings, _follow):
                fit(module, keeper, settings.trainer, self.device, self.precision, progress)
            if module.rank_digests:
                self.result.environment["rank_weights_sha256"] = module.rank_digests
        elif not self.folder.checkpoint_file.exists():  # it was trained elsewhere
            self.save(module.snapshot(optimizers=[{}]))
        # A kill between the checkpoint and the other two files leaves those a step behind.
        self.folder.write_history(module.history.rows)
        self.result.step = module.step

    def _measure(self) -> None:
        result, nets = self.result, self.nets.to(self.device).eval()
        result.metrics, result.warnings = self.family.measure(nets, self.data, result.config)
        if result.stand_in:
            name = self.settings.data.name
            result.warnings.insert(
                0, " ".join([f"These are not results on {name}.", *result.notes])
            )
        try:
            self.folder.write_preview(self.family.preview(nets, self.data, result))
            if self.settings.figures:
                own_folder(self.folder.figures)
                self.family.draw(nets, self.data, result, self.folder.figures)
        except Exception as error:  # the result is worth more than its pictures
            log.warning("The figures could not be drawn: %s", error)
        self.tracker.log_outcome(result.metrics, result.warnings)


def _follow(settings: RunSettings) -> None:
    """Train as one of DDP's other ranks. Rank 0 records, reports errors and acts on signals."""
    from rankwise.training.loop import Keeper, fit

    folder = RunFolder(settings.out)
    with machine.cpu_threads(settings.threads, settings.trainer.ranks), suppress(RunFailed):
        job = Job(settings, folder, folder.read_result())
        keeper = Keeper(lambda: None, lambda: keeper.signals.held.clear(), math.inf)
        fit(job.module, keeper, settings.trainer, job.device, job.precision)
