"""The end of a sweep: its table, its page, and its summary run in W&B.

What these need is slow to import, so it is loaded only once a sweep has ended.
"""

import logging
import shlex
from collections.abc import Callable
from pathlib import Path

from rankwise.models import views
from rankwise.record.folder import RunFolder
from rankwise.settings.run import RunSettings

log = logging.getLogger(__name__)

Reporter = Callable[[Path, RunSettings], None]
"""Reports on a sweep that has ended, given its folder and the settings of any of its jobs."""


def conclude_sweep(folder: RunFolder, job: RunSettings, report: Reporter) -> None:
    """If a sweep has any runs, print their table, write summary.csv, and call `report`."""
    from rankwise.report.sweep import summarize

    if folder.runs_inside():
        print(*summarize(folder.path, views()), sep="\n", flush=True)
        report(folder.path, job)


def publish_report(folder: Path, job: RunSettings) -> None:
    """Write a sweep's report page, and log its summary run to W&B if its jobs log there.

    It prints the page's path, and says how to upload any offline W&B runs. `job` is any of the
    sweep's, for its logger and its group.
    """
    from rankwise.report.page.write import write_report
    from rankwise.runs.tracking import log_summary

    print(f"Report: {write_report(folder, views())[0]}", flush=True)
    if job.logger["name"] == "wandb":
        log_summary(folder, job.logger, job.sweep)
    if any(folder.glob("*/wandb/offline-run-*")):
        log.info("W&B ran offline. To upload: rankwise sync %s", shlex.quote(str(folder)))
