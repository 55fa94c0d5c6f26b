"""A run with `model.generate=false`: it estimates the dimension, and has no network.

On a user's file it imports no torch. In place of a checkpoint, it stores `facts.npz`.
"""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from rankwise.data.files import PreparedData, prepare_file, write_table
from rankwise.errors import InputError
from rankwise.models.generative.nested import dimension
from rankwise.record.facts import read_facts, write_facts
from rankwise.record.files import make_subfolder
from rankwise.record.folder import RunFolder
from rankwise.record.result import Result
from rankwise.record.split import Past
from rankwise.runs import machine
from rankwise.runs.base_job import BaseJob
from rankwise.runs.past import own_past
from rankwise.settings.run import RunSettings

if TYPE_CHECKING:
    from rankwise.data.splits import Splits
    from rankwise.runs.nodes import Meeting


class DimensionJob(BaseJob):
    """One run that estimates the dimension of its data and trains nothing."""

    def __init__(self, settings: RunSettings, stored: Result | None) -> None:
        """Read the data and estimate. Bad input shows itself here, before anything is written."""
        if settings.init_from and not stored:
            raise InputError("init_from has no effect with model.generate=false. Remove one.")
        folder = RunFolder(settings.out)
        facts = stored_facts(folder) if stored and stored.status == "finished" else None
        past = own_past(folder, stored, facts) if stored else Past()
        data = _read_data(settings, facts, past)
        super().__init__(settings, stored, data)
        if isinstance(data, PreparedData):
            layout: dict[str, Any] | None = data.layout.to_plain()
        else:
            layout, self.result.stand_in = data.layout, data.stand_in
        self._facts = {"shape": list(data.shape), **({"layout": layout} if layout else {})}
        self.result.notes = self.result.notes or list(data.notes)
        self.result.environment |= machine.software() | {"device": "cpu"}
        self.result.environment["threads"] = settings.threads
        if settings.loggers:
            from rankwise.models.training_parts import build_loggers

            self.loggers = build_loggers(settings)
        self._found = dimension.estimate_for_run(self.data, settings)

    def _work(self, meeting: "Meeting | None") -> None:
        """Record the run's start, write the dimension estimate's files, and record its metrics.

        The files are the facts, an empty history, the local dimensions and the preview.
        """
        result, folder, found = self.result, self.folder, self._found
        self._record_start()
        self.tracker.start([])
        write_facts(folder, self._facts)
        folder.write_history([])
        write_table(folder.local_dimension_file, found.table())
        folder.write_preview(dimension.map_preview(found, self.settings, result.stand_in))
        if self.settings.figures:  # it has none, and the empty folder says that none are due
            make_subfolder(folder.figures)
        self._record_outcome(dimension.metrics_without_generator(found), found.warnings())


def stored_facts(folder: RunFolder) -> dict[str, Any]:
    """Read the data's shape and preparation for a run without a generator.

    They are in its checkpoint if it has one, and otherwise in `facts.npz`.
    """
    if not folder.checkpoint_file.exists():
        return read_facts(folder)
    from rankwise.runs.checkpoint import read_checkpoint

    return read_checkpoint(folder)["facts"]


def _read_data(
    settings: RunSettings, facts: dict[str, Any] | None, past: Past
) -> "PreparedData | Splits":
    """Read the run's data: a user's file as NumPy arrays, and any other source as tensors.

    A `fast_dev_run` always gets tensors. Raises `InputError` if augmentation is asked for.
    """
    keys = asdict(settings.data)
    if keys.pop("_target_") != "rankwise.data.file" or settings.trainer.fast_dev_run:
        from rankwise.models.parts import build_data

        data = build_data(settings, facts, past)
        dimension.refuse_augmentation(data.augment)
        return data
    del keys["name"]
    dimension.refuse_augmentation(keys.pop("augment"))
    seed = past.split.seed if past.split else settings.seed
    return prepare_file(seed, **keys, stored=past.layout, past=past)
