"""The W&B view of a run. Nothing here prompts, and no failure here stops a run.

W&B gets a run as `rankwise.sharing` allows, and nothing that names the machine or its folders.
"""

import hashlib
import logging
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from rankwise.errors import first_line
from rankwise.models import views
from rankwise.record.commands import path_argument
from rankwise.record.folder import Row, RunFolder
from rankwise.record.identity import Config, flatten
from rankwise.record.result import Result
from rankwise.report.finding import as_row, find_runs
from rankwise.report.review import Review, reviews
from rankwise.runs.wandb_agent import agent_run
from rankwise.runs.wandb_helper import drop_helper, noting_helper
from rankwise.sharing.paths import without_paths

log = logging.getLogger(__name__)

CONNECT_SECONDS = 20.0
UPLOAD_SECONDS = 120.0
UNSENT = "unsent"
"""A file that marks an online run's folder as one that `rankwise sync` has to upload."""
SCREENED = "screened"
"""A file that marks W&B's folder of a run as written under `rankwise.sharing`'s rule."""
SUMMARY_ID = "wandb/summary_id"
"""Within a sweep's folder. A sweep that is resumed or extended keeps its one summary run."""

LOCAL_KEYS = ("command", "repeat", "file_keys", "config_files", "source_folders")
ANONYMOUS: dict[str, Any] = {
    "host": "",
    "program": "rankwise",
    "x_disable_meta": True,  # the command line, the user's name and several paths
    "x_disable_machine_info": True,
    "x_disable_stats": True,
    "x_save_requirements": False,
    "disable_git": True,
    "save_code": False,
    "disable_code": True,
}
"""W&B's settings that keep it from describing the machine and the code around the run."""


class Tracker:
    """One W&B run for one job. With `logger=none`, or after a failure, it does nothing."""

    unreachable = False
    """Set for the whole process, so that a sweep waits for a dead server only once."""
    opened_ids: ClassVar[set[str]] = set()
    """The runs that this process has opened."""

    def __init__(self, folder: RunFolder, result: Result, is_summary: bool = False) -> None:
        self.folder, self.result, self.is_summary = folder, result, is_summary
        self._agent = agent_run()
        self._id = self._agent.id if self._agent else result.id
        self._run: Any = None
        self._logging = self._failed = False
        self._next_step = 0

    def start(self, history: list[Row], online_only: bool = False) -> None:
        """Open the W&B run, online if possible, and send it any earlier `history` that it lacks.

        It does nothing if W&B is off or the run is open. With `online_only` no offline run is
        opened: nobody watches one, so a stack writes it later. Opening deletes the run's earlier
        offline segments.
        """
        logger = self.result.config["logger"]
        if logger["name"] != "wandb" or logger["mode"] == "disabled" or self._run is not None:
            return
        with self._guard():
            os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
            os.environ.setdefault("WANDB_SILENT", "true")
            self._run = self._open_online(logger["mode"])
            if self._run is None and online_only:
                return
            self._remove_offline_segments()
            with noting_helper():
                self._run = self._run or self._open("offline")
            self._logging = True
            Tracker.opened_ids.add(self._id)
            self._next_step = self._run.step
        for row in history:
            self.log_row(row)

    def _open_online(self, mode: str) -> Any:
        """Open the W&B run online. None if the mode, the login or the server does not allow it.

        After a failed connection it warns, and this process does not try again.
        """
        import wandb

        if mode not in ("auto", "online") or Tracker.unreachable:
            return None
        try:
            with noting_helper():
                if wandb.login(prompt=False, verify=False):
                    return self._open("online")
            if mode == "online":
                log.warning("W&B is offline, because you are not logged in (`wandb login`).")
        except Exception as error:
            log.warning("W&B is offline, because it could not connect: %s", first_line(error))
            Tracker.unreachable = True
            drop_helper()  # the failed attempt still holds the run's id
        return None

    def _remove_offline_segments(self) -> None:
        """Delete the folders of this run's earlier offline segments.

        An offline run cannot be continued, and segments with one id replace each other when synced.
        So the new segment gets the whole history, and the older ones go.
        """
        for segment in list(self.folder.path.glob(f"wandb/offline-run-*-{self._id}")):
            shutil.rmtree(segment)

    def _remove_marks(self) -> None:
        """Unmark this run's unsent segments, since uploading one would now put back old values."""
        for mark in list(self.folder.path.glob(f"wandb/run-*-{self._id}/{UNSENT}")):
            mark.unlink()

    def _open(self, mode: Any) -> Any:
        """Call `wandb.init` for this run in `mode`, and mark its new folder as screened."""
        import wandb

        config, logger = self.result.config, self.result.config["logger"]
        name = "summary" if self.is_summary else self.folder.path.resolve().name
        shared = without_paths({k: v for k, v in config.items() if k not in LOCAL_KEYS})
        earlier = self._segments()
        run = wandb.init(
            id=self._id,
            name=without_paths(name, config),
            job_type="summary" if self.is_summary else "train",
            group=config["sweep"],
            project=logger["project"],
            entity=logger["entity"],
            tags=logger["tags"] or None,
            # An agent's `model: wae` would replace a nested `model`, with all its keys.
            config=flatten(shared) if self._agent else shared,
            dir=self.folder.path.resolve(),
            mode=mode,
            resume="allow" if mode == "online" else None,
            allow_val_change=True,
            reinit="create_new",
            settings=wandb.Settings(
                console="off",
                init_timeout=CONNECT_SECONDS,
                finish_timeout=UPLOAD_SECONDS,
                finish_timeout_raises=True,
                **ANONYMOUS,
            ),
        )
        self._segment = max(self._segments() - earlier)
        (self._segment / SCREENED).touch()
        return run

    def _segments(self) -> set[Path]:
        """The run's W&B folders. W&B makes one, a segment, each time that a run is opened."""
        return set(self.folder.path.glob("wandb/*run-*"))

    def log_row(self, row: Row) -> None:
        """Send one row of the history to W&B, unless it has that step already."""
        if self._logging and row["step"] >= self._next_step:
            with self._guard():
                self._run.log(row, step=int(row["step"]))

    def log_outcome(self, metrics: dict[str, Any], warnings: list[str]) -> None:
        """Send W&B what may be shared of the run's final metrics, warnings and figures."""
        if not self._logging:
            return
        with self._guard():
            from rankwise.runs.wandb_views import run_figures

            result = replace(self.result, metrics=metrics, warnings=warnings)
            run = as_row(result, self.folder.path, "", views())
            self._run.log(run_figures(run))
            outcome = {**run.metrics, "warnings": run.warnings}
            outcome.pop("withdrawn", None)  # a stored bracket that is known not to hold
            if self._agent:  # a sweep finds its metric only at the top level
                outcome = flatten(outcome)
            self._run.summary.update(without_paths(outcome, result.config))

    def log_reviews(self, reviews: list[Review]) -> None:
        """Send a sweep's answers, tables and plots to W&B."""
        if not self._logging:
            return
        with self._guard():
            from rankwise.runs.wandb_views import as_wandb, keep_tables_inside

            items = as_wandb(reviews)
            if self._run.offline:
                keep_tables_inside(self._run, items)
            self._run.log(items)

    def finish(self, exit_code: int, quiet: bool = False) -> None:
        """Close the W&B run, and say where it is unless `quiet`.

        If W&B has failed during the run, its helper process is ended too.
        """
        if self._run is not None:
            self._close_run(exit_code, quiet)
        if self._failed:
            # W&B's helper process may have died, and the next job of a sweep needs a new one.
            drop_helper()

    def _close_run(self, exit_code: int, quiet: bool) -> None:
        """Finish the W&B run, and unless `quiet` log its address or how to upload it.

        A sweep's jobs log no such line. A run whose upload times out gets a warning, and is left
        marked for `rankwise sync`.
        """
        with self._guard():
            run, self._run, self._logging = self._run, None, False
            sync = f"rankwise sync {path_argument(self.folder.path)}"
            where = f"W&B ran offline. To upload: {sync}" if run.offline else f"W&B: {run.url}"
            if not run.offline:  # first, in case this process is killed while it waits
                (self._segment / UNSENT).touch()
            try:
                run.finish(exit_code=exit_code)
            except TimeoutError:
                Tracker.unreachable = True
                log.warning("W&B timed out, and lacks the end of this run. To upload: %s", sync)
                return
            self._remove_marks()
            # A sweep says it once, for all its jobs.
            alone = self._agent or not self.result.config["sweep"]
            due = alone or (self.is_summary and not run.offline)
            if due and not quiet:
                log.info(where)

    @contextmanager
    def _guard(self) -> Iterator[None]:
        """Turn any error in the block into a warning, and stop logging to W&B."""
        try:
            yield
        except Exception as error:
            self._logging, self._failed = False, True
            log.warning("W&B failed, and the run goes on without it: %s", first_line(error))


def log_stored_run(folder: RunFolder, result: Result, quiet: bool = False) -> None:
    """Give W&B a run as its folder holds it: the history, and the outcome if it has finished."""
    tracker = Tracker(folder, result)
    tracker.start(folder.read_history() if folder.history_file.exists() else [])
    if finished := result.status == "finished":
        tracker.log_outcome(result.metrics, result.warnings)
    tracker.finish(exit_code=int(not finished), quiet=quiet)


def tell_agent_of_failure(status: int) -> None:
    """End an agent's run with a nonzero `status`, if the command stopped before it opened that run.

    W&B would otherwise wait for the run, as after a refused setting.
    """
    if status and (agent := agent_run()) and agent.id not in Tracker.opened_ids:
        logger: Config = {"name": "wandb", "mode": os.environ.get("WANDB_MODE", "auto"), "tags": []}
        logger |= dict.fromkeys(("project", "entity")) | agent.place
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            (folder := Path(scratch, agent.id)).mkdir()
            tracker = Tracker(RunFolder(folder), Result({"logger": logger, "sweep": agent.sweep}))
            tracker.start([], online_only=True)
            tracker.finish(status, quiet=True)


def log_summary(folder: Path, logger: Config, sweep: str | None) -> None:
    """Give W&B the answer, tables and plots of the sweep in `folder`, as a run of their own.

    That run's ID is kept in the folder, so that later calls continue it.
    """
    found = find_runs(folder, views())
    if not (runs := [run for run in found.runs if run.id]):
        return
    if not (kept := folder / SUMMARY_ID).is_file():
        kept.parent.mkdir(exist_ok=True)
        kept.write_text(hashlib.sha256(runs[0].id.encode()).hexdigest()[:12])
    config = {"logger": logger, "sweep": sweep, "runs": len(runs)}
    tracker = Tracker(RunFolder(folder), Result(config, id=kept.read_text()), is_summary=True)
    tracker.start([])
    tracker.log_reviews(reviews(found))
    tracker.finish(exit_code=0)
