"""The end of a sweep: its table, its page, and its summary run in W&B."""

import logging
import shlex
from pathlib import Path

from rankwise.models import views
from rankwise.report.page.write import write_report
from rankwise.report.sweep import summarize
from rankwise.runs.tracking import log_summary
from rankwise.settings.run import RunSettings
from rankwise.sweep.series import CURRENT

log = logging.getLogger(__name__)


def conclude(folder: Path, job: RunSettings) -> None:
    """`job` is any of the sweep's, for its logger and its group."""
    print(*summarize(folder, views()), sep="\n", flush=True)
    if series := CURRENT.get():
        series.unreported[folder] = job
    else:
        report(folder, job)


def report(folder: Path, job: RunSettings) -> None:
    print(f"Report: {write_report(folder, views())[0]}", flush=True)
    if job.logger["name"] == "wandb":
        log_summary(folder, job.logger, job.sweep)
    if any(folder.glob("*/wandb/offline-run-*")):
        log.info("W&B ran offline. To upload: rankwise sync %s", shlex.quote(str(folder)))
