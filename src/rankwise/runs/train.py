"""`rankwise train` for one job: claim its folder, then start, resume or skip it."""

import logging
from dataclasses import asdict

from rankwise.record.folder import RunFolder
from rankwise.record.result import Result
from rankwise.runs.resume import is_complete, stored_run
from rankwise.settings.run import RunSettings

log = logging.getLogger(__name__)


def train(settings: RunSettings) -> Result:
    folder = RunFolder(settings.out)
    with folder.claim():
        config = asdict(settings)
        stored = stored_run(folder, config)
        if stored and is_complete(folder, stored, config):
            log.info("This run has finished already.")
            return stored
        # Importing torch takes seconds, so the cheap refusals above come first.
        from rankwise.runs.job import Job
        from rankwise.runs.machine import cpu_threads

        with cpu_threads(settings.threads, settings.trainer.ranks):
            return Job(settings, folder, stored).run()
