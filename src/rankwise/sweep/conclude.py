"""The end of a sweep: its table, its page, and its summary run in W&B."""

import hashlib
import logging
import shlex
from pathlib import Path

from rankwise.models import views
from rankwise.record.folder import RunFolder
from rankwise.record.result import Result
from rankwise.report.page.write import write_report
from rankwise.report.review import reviews
from rankwise.report.survey import survey
from rankwise.report.sweep import summarize
from rankwise.runs.tracking import Tracker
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
        _log_summary(folder, job)
    if any(folder.glob("*/wandb/offline-run-*")):
        log.info("W&B ran offline. To upload: rankwise sync %s", shlex.quote(str(folder)))


def _log_summary(folder: Path, job: RunSettings) -> None:
    found = survey(folder, views())
    if not (runs := [run for run in found.runs if run.id]):
        return
    # The id is kept, so that a sweep that is resumed or extended keeps its one summary run.
    kept = folder / "wandb" / "summary_id"
    if not kept.is_file():
        kept.parent.mkdir(exist_ok=True)
        kept.write_text(hashlib.sha256(runs[0].id.encode()).hexdigest()[:12])
    config = {"logger": job.logger, "sweep": job.sweep, "runs": len(runs)}
    tracker = Tracker(RunFolder(folder), Result(config, id=kept.read_text()), is_summary=True)
    tracker.start([])
    tracker.log_reviews(reviews(found))
    tracker.finish(exit_code=0)
