"""The end of a sweep: its table, its page, and its summary run in W&B.

What these need is slow to import, so it is loaded only once a sweep has ended.
"""

import logging
import shlex
from pathlib import Path

from rankwise.models import views
from rankwise.settings.run import RunSettings

log = logging.getLogger(__name__)


def print_summary(folder: Path) -> None:
    """Print the table of a sweep's results, and write its summary.csv."""
    from rankwise.report.sweep import summarize

    print(*summarize(folder, views()), sep="\n", flush=True)


def publish_report(folder: Path, job: RunSettings) -> None:
    """Write a sweep's report page, and log its summary run to W&B if its jobs log there.

    `job` is any of the sweep's, for its logger and its group.
    """
    from rankwise.report.page.write import write_report
    from rankwise.runs.tracking import log_summary

    print(f"Report: {write_report(folder, views())[0]}", flush=True)
    if job.logger["name"] == "wandb":
        log_summary(folder, job.logger, job.sweep)
    if any(folder.glob("*/wandb/offline-run-*")):
        log.info("W&B ran offline. To upload: rankwise sync %s", shlex.quote(str(folder)))
