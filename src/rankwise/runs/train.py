"""`rankwise train` for one job: claim its folder, then start, resume or skip it."""

import logging
from collections.abc import Callable
from dataclasses import asdict

from rankwise.record.folder import RunFolder
from rankwise.record.result import Result
from rankwise.runs.resume import is_complete, stored_run
from rankwise.settings.run import RunSettings

log = logging.getLogger(__name__)


def train(settings: RunSettings, tell: Callable[[str], None] = log.debug) -> Result:
    """`tell` is given the notes on the data, as soon as they are known."""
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

        with cpu_threads(settings.threads, settings.trainer.ranks):
            job = Job(settings, stored)
            for note in job.result.notes:
                tell(note)
            return job.run()
