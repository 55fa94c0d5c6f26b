"""The life of one run in a folder that it has claimed."""

import logging
import time
import uuid
from dataclasses import asdict
from typing import Any

from rankwise.errors import InputError, Interrupted, RunFailed
from rankwise.record.folder import RunFolder
from rankwise.record.result import Result
from rankwise.runs import checkpoint, machine
from rankwise.runs.build import build_data
from rankwise.runs.families import family_of
from rankwise.runs.tracking import Tracker
from rankwise.seeding import global_stream
from rankwise.settings.run import RunSettings

log = logging.getLogger(__name__)


class Job:
    def __init__(self, settings: RunSettings, folder: RunFolder, stored: Result | None) -> None:
        """Build everything. Bad input shows itself here, before anything is written."""
        self.settings, self.folder = settings, folder
        config = asdict(settings)
        self.device = machine.choose_device(settings.trainer)
        self.precision = machine.choose_precision(settings.trainer.precision, self.device)
        self.family = family_of(config)
        self.data = build_data(config)
        if stored and stored.data_digest != self.data.digest:
            raise InputError(
                f"The data is not what {folder.path} was trained on. Point data.root at the same "
                "files, or choose another out=."
            )
        self.result = stored or Result(config, id=uuid.uuid4().hex[:12])
        self.result.config, self.result.data_digest = config, self.data.digest
        self.result.environment = machine.environment(self.device, self.precision)

        self.facts = self.family.facts(self.data)
        with global_stream(settings.seed, "weights"):
            self.nets = self.family.build(config, self.facts, self.data)
        saved = checkpoint.read_checkpoint(folder) if folder.checkpoint_file.exists() else None
        if settings.init_from and not saved:
            self._start_from(RunFolder(settings.init_from))
        self.module = self.family.module(self.nets, self.data, settings)
        if saved:
            self.module.restore(saved)
            self.result.training_seconds = saved["training_seconds"]
            log.info("Resuming at step %d of %d.", max(self.module.step, 0), self.module.steps)
        self.tracker = Tracker(folder, self.result)

    def _start_from(self, parent: RunFolder) -> None:
        origin, saved = parent.read_result(), checkpoint.read_checkpoint(parent)
        checkpoint.load_weights(self.nets, saved["weights"], parent)
        self.result.parent = {
            "path": str(parent.path.resolve()),
            "id": origin.id,
            "step": saved["step"],
            "weights_sha256": checkpoint.weights_digest(saved["weights"]),
        }

    def run(self) -> Result:
        result = self.result
        result.status, result.error = "running", None
        try:
            self.folder.write_result(result)
            self.folder.write_config(result.config)
            log.info(
                "Training %s on %s in %s",
                self.settings.model.name,
                self.settings.data.name,
                self.folder.path,
            )
            self.tracker.start(self.module.history.rows)
            self._train()
            self._measure()
            result.status = "finished"
        except Interrupted:
            result.status = "interrupted"
            log.warning("To resume, repeat the command with out=%s", self._resume_folder())
            raise
        except RunFailed as error:
            result.status, result.error = "failed", str(error)
            raise RunFailed(
                f"{error} The last good checkpoint (step {max(result.step, 0)}) is kept in "
                f"{self.folder.path}. Try a lower learning rate or weight, or "
                "trainer.precision=32-true."
            ) from None
        except Exception as error:
            result.status, result.error = "failed", f"{type(error).__name__}: {error}"
            raise
        finally:
            try:
                self.folder.write_result(result)
            finally:
                self.tracker.finish()
        return result

    def _resume_folder(self) -> object:
        return self.folder.path.parent if self.settings.sweep else self.folder.path

    def _train(self) -> None:
        from rankwise.training.loop import Keeper, fit

        started = time.monotonic() - self.result.training_seconds

        def save(snapshot: dict[str, Any]) -> None:
            seconds = round(time.monotonic() - started, 2)
            extras = {"facts": self.facts, "training_seconds": seconds}
            checkpoint.write_checkpoint(self.folder, {**snapshot, **extras})
            self.folder.write_history(self.module.history.rows)
            self.result.step, self.result.training_seconds = snapshot["step"], seconds
            self.folder.write_result(self.result)

        keeper = Keeper(self.module, save, self.tracker.log_row, self.settings.checkpoint_seconds)
        fit(self.module, keeper, self.settings.trainer, self.device, self.precision)
        # A kill between the checkpoint and the other two files leaves those a step behind.
        self.folder.write_history(self.module.history.rows)
        self.result.step = self.module.step

    def _measure(self) -> None:
        result, nets = self.result, self.nets.to(self.device).eval()
        result.metrics, result.warnings = self.family.measure(nets, self.data, result.config)
        if self.settings.figures:
            try:
                self.folder.figures.mkdir(exist_ok=True)
                self.family.draw(nets, self.data, result.config, self.folder.figures)
            except Exception as error:  # the result is worth more than its pictures
                log.warning("The figures could not be drawn: %s", error)
        self.tracker.log_outcome(result.metrics, result.warnings)
