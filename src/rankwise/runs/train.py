"""`rankwise train` for one job: claim its folder, then start, resume or skip it."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

from rankwise.record.folder import RunFolder
from rankwise.record.result import Result
from rankwise.runs.cluster import find_placement
from rankwise.runs.resume import is_complete, stored_run
from rankwise.runs.wandb_agent import agent_run
from rankwise.settings.run import RunSettings
from rankwise.signals import handling_preemption, ignoring_preemption

if TYPE_CHECKING:  # it imports torch
    from rankwise.runs.nodes import Meeting

log = logging.getLogger(__name__)

Following = Callable[[Path], AbstractContextManager[object]]
"""Given a run's folder, a context that lasts while the run is at work."""


def train(
    settings: RunSettings,
    show_note: Callable[[str], None] = log.debug,
    following: Following = nullcontext,
) -> Result | None:
    """Start, resume or skip the run in `settings.out`, and return its result.

    `show_note` is given each note on the data, as soon as it is known. Where several copies of the
    command train one run, only the first has a result, and enters `following`.
    """
    if (placement := find_placement(settings.trainer)) is None:
        with handling_preemption():
            return _lead(settings, show_note, following)
    from rankwise.runs.following import follow_as_node
    from rankwise.runs.nodes import leading

    if placement.index == 0:
        with handling_preemption(), leading(settings, placement) as meeting:
            return _lead(settings, show_note, following, meeting)
    with ignoring_preemption():
        follow_as_node(settings, placement)
    return None


def _lead(
    settings: RunSettings,
    show_note: Callable[[str], None],
    following: Following,
    meeting: "Meeting | None" = None,
) -> Result:
    """Claim the run's folder, run its job unless it is complete already, and return the result.

    The job trains and measures a model, or only estimates the dimension. `show_note` is given each
    note on the data, and any other nodes wait at the `meeting`.
    """
    folder = RunFolder(settings.out)
    with folder.claim():
        config = asdict(settings)
        stored = stored_run(folder, config)
        if stored and is_complete(folder, stored, config):
            log.info("This run has finished already.")
            for note in stored.notes:
                show_note(note)
            if agent_run():  # it waits for this run's metrics
                from rankwise.runs.tracking import log_stored_run

                asked = stored.config | {key: config[key] for key in ("logger", "sweep")}
                log_stored_run(folder, replace(stored, config=asked))
            return stored
        if settings.model.dimension_only:
            from rankwise.runs.dimension_job import DimensionJob

            estimated = DimensionJob(settings, stored)
            for note in estimated.result.notes:
                show_note(note)
            return estimated.run()
        # Importing torch takes seconds, so the cheap refusals above come first.
        from rankwise.runs.job import Job
        from rankwise.runs.machine import cpu_threads

        with cpu_threads(settings.threads, settings.trainer.devices_per_node):
            job = Job(settings, stored)
            for note in [*job.result.notes, *job.model.early_findings(job.data)]:
                show_note(note)
            with following(folder.path):
                return job.run(meeting)
