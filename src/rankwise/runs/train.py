"""`rankwise train` for one job: claim its folder, then start, resume or skip it."""

import logging
from collections.abc import Callable
from dataclasses import asdict

from rankwise.record.folder import RunFolder
from rankwise.record.result import Result
from rankwise.runs import nodes
from rankwise.runs.resume import is_complete, stored_run
from rankwise.settings.run import RunSettings
from rankwise.signals import handling_preemption, ignoring_preemption

log = logging.getLogger(__name__)


def train(settings: RunSettings, tell: Callable[[str], None] = log.debug) -> Result | None:
    """`tell` is given the notes on the data, as soon as they are known.

    Of a run's several nodes, only the first has a result.
    """
    if settings.trainer.nodes == 1:
        with handling_preemption():
            return _lead(settings, tell)
    place = nodes.find_place(settings.trainer)
    if place.index == 0:
        with handling_preemption(), nodes.leading(settings, place) as others:
            return _lead(settings, tell, others)
    with ignoring_preemption():
        from rankwise.runs.following import follow_as_node

        follow_as_node(settings, place)
    return None


def _lead(
    settings: RunSettings, tell: Callable[[str], None], others: nodes.Others | None = None
) -> Result:
    folder = RunFolder(settings.out)
    with folder.claim():
        config = asdict(settings)
        stored = stored_run(folder, config)
        if stored and is_complete(folder, stored, config):
            log.info("This run has finished already.")
            for note in stored.notes:
                tell(note)
            return stored
        # Importing torch takes seconds, so the cheap refusals above come first.
        from rankwise.runs.job import Job
        from rankwise.runs.machine import cpu_threads

        with cpu_threads(settings.threads, settings.trainer.devices_per_node):
            job = Job(settings, stored)
            for note in [*job.result.notes, *job.model.known_already(job.data)]:
                tell(note)
            return job.run(others)
