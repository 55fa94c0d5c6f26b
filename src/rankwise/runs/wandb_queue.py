"""The W&B runs that wait in a folder, and writing again those that may hold the user's records.

Formats 1 and 2 queued every figure, with the host's name and absolute paths. W&B's log cannot be
edited, but it is only a view of the run's folder, so a new one is written from that.
"""

from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from rankwise.errors import InputError
from rankwise.record.folder import RunFolder
from rankwise.record.identity import Config
from rankwise.runs.tracking import SCREENED, SUMMARY_ID, UNSENT, log_stored_run, log_summary
from rankwise.settings.run import WandbSettings


def queued_logs(folder: Path) -> list[Path]:
    """List the `.wandb` log files of the offline or timed-out runs under `folder`.

    Those that have been uploaded since are listed too.
    """
    timed_out = [mark.parent for mark in folder.glob(f"**/wandb/run-*/{UNSENT}")]
    runs = [*folder.glob("**/wandb/offline-run-*"), *timed_out]
    return sorted(path.resolve() for run in runs for path in run.glob("*.wandb"))


def sync_marker(queued: Path) -> Path:
    """The path of the file that W&B writes once it has uploaded the log `queued`.

    `wandb sync` exits with 0 when an upload is refused. Only this file shows success.
    """
    return queued.with_suffix(".wandb.synced")


def is_screened(queued: Path) -> bool:
    """Whether a queued W&B log is marked as holding only what `rankwise.sharing` allows."""
    return (queued.parent / SCREENED).exists()


def rewrite_unscreened(folder: Path) -> None:
    """Rewrite each W&B log under `folder` that awaits upload and may hold private records.

    The new log is made from the run's or sweep's folder, with only what may be shared. A log with
    no such record beside it stays.
    """
    for queued in queued_logs(folder):
        if queued.exists() and not (is_screened(queued) or sync_marker(queued).exists()):
            owner, run_id = RunFolder(queued.parents[2]), queued.stem.removeprefix("run-")
            with suppress(InputError, OSError):  # the caller names the logs that remain
                (_rewrite_run if owner.holds_run() else _rewrite_summary)(owner, run_id)


def _rewrite_run(folder: RunFolder, run_id: str) -> None:
    """Write a run's offline W&B log again from its folder, if `run_id` is that run's."""
    with folder.claim():  # its log is not to be replaced while it trains
        result = folder.read_result()
        if result.id != run_id:
            return
        config = result.config | {"logger": _offline(result.config["logger"])}
        log_stored_run(folder, replace(result, config=config), quiet=True)


def _rewrite_summary(sweep: RunFolder, run_id: str) -> None:
    """Write a sweep's offline W&B summary again from its runs, if `run_id` is that summary's."""
    if (sweep.path / SUMMARY_ID).read_text() == run_id and (jobs := sweep.runs_inside()):
        config = RunFolder(jobs[0]).read_result().config
        log_summary(sweep.path, _offline(config["logger"]), config["sweep"])


def _offline(logger: Config) -> Config:
    """A stored run's `logger.*` keys, set to offline W&B and completed by the defaults.

    A run that was last continued with `logger=none` no longer names its project.
    """
    defaults = asdict(WandbSettings(project="rankwise"))
    return defaults | logger | {"name": "wandb", "mode": "offline"}
