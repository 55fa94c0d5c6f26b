"""`rankwise train -m`. Planning, resuming, the summary and the exit status are the same for every
launcher, because they are done here, from the run folders.
"""

import logging
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from rankwise.config.sweeps import Sweep
from rankwise.errors import (
    Failures,
    InputError,
    Interrupted,
    OutOfTime,
    RunFailed,
    as_picklable_error,
    first_line,
    write_error,
)
from rankwise.record.folder import RunFolder, make_folder, unique_name
from rankwise.record.jobs import add_jobs
from rankwise.report.command import resume_command
from rankwise.runs.cluster import is_under_torchrun
from rankwise.sweep.conclude import Reporter
from rankwise.sweep.local import run_locally
from rankwise.sweep.plan import PlannedJob, folder_names, plan_jobs

log = logging.getLogger(__name__)

SLOW_TO_CHECK = 200
"""Checking more jobs than this takes seconds, so it is announced."""


def run_grid(sweep: Sweep, varied: Sequence[str], reporter: Reporter) -> None:
    """Plan and train a grid's jobs, print their table, and raise an error if any failed.

    `varied` are more keys to put in the names of job folders. The `reporter` keeps the sweep's
    page, and concludes the sweep.
    """
    grid, path = sweep.grid(), sweep.folder.path
    if len(grid) > SLOW_TO_CHECK:
        log.info("Checking the settings of %s jobs.", f"{len(grid):,}")
    jobs = plan_jobs(sweep.folder, grid, sweep.settings_of, folder_names(path, grid, varied))
    done = sum(job.complete for job in jobs)
    log.info("%d jobs in %s%s", len(jobs), path, f"; {done} finished already" if done else "")
    failures = run_jobs(sweep, jobs, reporter)
    reporter.conclude(sweep.folder, jobs[0].settings)
    raise_failures(jobs, failures)


def run_jobs(sweep: Sweep, jobs: list[PlannedJob], reporter: Reporter) -> Failures:
    """Store the jobs in the sweep's plan, and train those that are not complete.

    They run locally or through Hydra's launcher. Returns the errors by job folder. A sweep under
    torchrun, or a local one with several nodes, is refused.
    """
    if is_under_torchrun():
        raise InputError("torchrun starts one run. Start a sweep without it.")
    if sweep.local and any(job.settings.trainer.nodes > 1 for job in jobs):
        raise InputError(
            "A sweep with trainer.num_nodes needs hydra/launcher=submitit_slurm, and as many "
            "hydra.launcher.nodes."
        )
    remaining = [job for job in jobs if not job.complete]
    make_folder(path := sweep.folder.path)
    with reporter.announcing(path, [job.folder for job in remaining]):
        _store_plan(path, jobs, sweep.arguments)
    failures: Failures = {}
    try:
        if sweep.local:
            for errors in run_locally(jobs, sweep.local):
                reporter.dequeue(errors)
                failures |= errors
        else:
            failures = _run_through_hydra(sweep, remaining)
    except Interrupted:
        log_how_to_resume(path)
        raise
    # Of a job without a folder, only a refusal is known: a scheduler may yet start any other.
    refused = {out: error for out, error in failures.items() if isinstance(error, InputError)}
    reporter.dequeue({job.settings.out: refused.get(job.settings.out) for job in remaining})
    return failures


def log_how_to_resume(folder: Path) -> None:
    """Log the command that finishes a stopped run or sweep, if anything of it was stored."""
    if command := resume_command(folder):
        log.warning("To resume: %s", command)


def _store_plan(sweep: Path, jobs: list[PlannedJob], command: list[str]) -> None:
    """Store a sweep's planned jobs and command, and set aside the files of damaged jobs."""
    try:
        add_jobs(sweep, {job.folder.path.name: asdict(job.settings) for job in jobs}, command)
    except OSError as error:
        raise write_error(sweep, error, "Use another out=.") from None
    for folder in (job.folder for job in jobs if job.folder.is_damaged()):
        with folder.claim():
            folder.set_aside(name := f"damaged_{unique_name()}")
        log.warning(
            "%s is damaged, so that job starts again. Its files are kept in earlier/%s there.",
            folder.result_file,
            name,
        )


def _run_through_hydra(sweep: Sweep, jobs: list[PlannedJob]) -> Failures:
    """Train jobs through one of Hydra's launchers, such as submitit's, and return their errors."""
    if not jobs:
        return {}
    make_folder(sweep.launcher_folder)
    try:
        errors = sweep.launch([job.overrides for job in jobs])
    except Exception as error:  # the launcher lost a job, and the folders show which
        errors = [_error_from_folder(job.folder, first_line(error)) for job in jobs]
    return {job.settings.out: found for job, found in zip(jobs, errors, strict=True) if found}


def _error_from_folder(folder: RunFolder, cause: str) -> RunFailed | None:
    """Read from a job's folder why it did not finish after the launcher failed; None if it did."""
    result = folder.read_result() if folder.holds_run() else None
    if result and result.status in ("finished", "failed"):
        return RunFailed(result.error) if result.error else None
    return RunFailed(
        f"Not finished when the launcher stopped ({cause}). A scheduler may still be running it; "
        "`rankwise summarize` shows how far the sweep is. To resume it: "
        f"{resume_command(folder.path.parent)}"
    )


def raise_failures(jobs: list[PlannedJob], failures: Failures) -> None:
    """Raise one error that lists all of a sweep's failed jobs, if any, grouped by cause.

    It is an `InputError` if all were refused for bad input, and otherwise a `RunFailed`.
    """
    names_by_cause: dict[str, list[str]] = {}
    for job in jobs:
        if error := failures.get(job.settings.out):
            names_by_cause.setdefault(str(as_picklable_error(error)), []).append(
                job.folder.path.name
            )
    if failures:
        causes = "".join(
            f"\n  {', '.join(names)}: {cause}" for cause, names in names_by_cause.items()
        )
        if any(isinstance(error, OutOfTime) for error in failures.values()):
            raise RunFailed(
                f"{len(failures)} of {len(jobs)} jobs did not finish:{causes}\n"
                "Those that the scheduler stopped keep their checkpoints. To go on: "
                f"{resume_command(jobs[0].folder.path.parent)}\nFor more time, raise "
                "hydra.launcher.timeout_min, or hydra.launcher.max_num_timeout for more requeues."
            )
        refused = all(isinstance(error, InputError) for error in failures.values())
        raise (InputError if refused else RunFailed)(
            f"{len(failures)} of {len(jobs)} jobs failed:{causes}"
        )
