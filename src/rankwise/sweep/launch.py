"""`rankwise train -m`. Planning, resuming, the summary and the exit status are the same for every
launcher, because they are done here, from the run folders.
"""

import logging
import shlex
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from hydra.core.utils import JobStatus
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from rankwise.config.checks import config_flags, warn_of_shadowed_files
from rankwise.config.compose import Composer
from rankwise.config.quoting import escaped, quoted
from rankwise.config.stored_defaults import StoredDefaults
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
from rankwise.runs.cluster import is_under_torchrun
from rankwise.settings.fields import check_rules, override_key
from rankwise.sweep.conclude import conclude
from rankwise.sweep.destinations import add_destination
from rankwise.sweep.local import run_locally
from rankwise.sweep.plan import PlannedJob, plan

log = logging.getLogger(__name__)

SLOW_TO_CHECK = 200
"""Checking more jobs than this takes seconds, so it is announced."""


def run_sweep(
    master: DictConfig, context: HydraContext, launcher: Launcher, grid: Sequence[Sequence[str]]
) -> None:
    """`grid` holds one list of overrides for each job."""
    check_launcher(launcher)
    if len(grid) > SLOW_TO_CHECK:
        log.info("Checking the settings of %s jobs.", f"{len(grid):,}")
    sweep = RunFolder(master.out)
    name = f"sweep={quoted(master.sweep or sweep.path.resolve().name)}"
    defaults = StoredDefaults(Composer(master, context.config_loader))
    jobs = plan(sweep, [[*job, name] for job in grid], defaults.settings)
    warn_of_shadowed_files(master.hydra.runtime)
    done = sum(job.complete for job in jobs)
    log.info("%d jobs in %s%s", len(jobs), sweep.path, f"; {done} finished already" if done else "")
    failures = run_jobs(master, launcher, jobs)
    if sweep.runs_inside():
        conclude(sweep.path, jobs[0].settings)
    raise_failures(jobs, failures)


def check_launcher(launcher: Launcher) -> None:
    """Check the default launcher's keys. Other launchers check their own."""
    if options := getattr(launcher, "options", None):
        check_rules(options, "hydra.launcher.")


def run_jobs(master: DictConfig, launcher: Launcher, jobs: list[PlannedJob]) -> Failures:
    """Add the jobs to the sweep's plan, and train those that are not complete."""
    sweep, hydra_files = RunFolder(master.out), Path(master.hydra.sweep.dir).expanduser()
    if is_under_torchrun():
        raise InputError("torchrun starts one run. Start a sweep without it.")
    if hasattr(launcher, "options") and any(job.settings.trainer.nodes > 1 for job in jobs):
        raise InputError(
            "A sweep with trainer.num_nodes needs hydra/launcher=submitit_slurm, and as many "
            "hydra.launcher.nodes."
        )
    _prepare(sweep.path, jobs, _command(master))
    add_destination(sweep.path)
    try:
        if options := getattr(launcher, "options", None):
            failures = run_locally(jobs, options)
        else:
            OmegaConf.update(master, "hydra.sweep.dir", escaped(hydra_files))
            failures = _through_hydra(
                launcher, [job for job in jobs if not job.complete], hydra_files
            )
    except Interrupted:
        log.warning("To resume, repeat the command with out=%s", shlex.quote(str(sweep.path)))
        raise
    return failures


def _command(master: DictConfig) -> list[str]:
    """The sweep's own arguments, for `rankwise train out=SWEEP`."""
    typed: Any = OmegaConf.to_container(master.hydra.overrides)  # with each ${...} as typed
    arguments = [*config_flags(master.hydra), *typed["hydra"], *typed["task"]]
    return [text for text in arguments if override_key(text) not in ("out", "repeat", "hydra.mode")]


def _prepare(sweep: Path, jobs: list[PlannedJob], command: list[str]) -> None:
    """Store the plan, and make room for the jobs whose records are damaged."""
    make_folder(sweep)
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


def _through_hydra(launcher: Launcher, jobs: list[PlannedJob], hydra_files: Path) -> Failures:
    if not jobs:
        return {}
    make_folder(hydra_files)
    batch = [[*job.overrides, f"hydra.sweep.dir={quoted(hydra_files)}"] for job in jobs]
    try:
        returns = launcher.launch(batch, initial_job_idx=0)
    except Exception as error:  # the launcher lost a job, and the folders show which
        cause = first_line(error)
        return {job.settings.out: fate for job in jobs if (fate := _fate(job.folder, cause))}
    return {
        job.settings.out: returned._return_value
        for job, returned in zip(jobs, returns, strict=True)
        if returned.status != JobStatus.COMPLETED
    }


def _fate(folder: RunFolder, cause: str) -> RunFailed | None:
    result = folder.read_result() if folder.holds_run() else None
    if result and result.status in ("finished", "failed"):
        return RunFailed(result.error) if result.error else None
    return RunFailed(
        f"Not finished when the launcher stopped ({cause}). A scheduler may still be running it; "
        "`rankwise summarize` shows how far the sweep is, and the same command resumes it."
    )


def raise_failures(jobs: list[PlannedJob], failures: Failures) -> None:
    """All of them, where Hydra would show the first. Jobs with one cause share a line."""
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
                "Those that the scheduler stopped keep their checkpoints. To go on, repeat the "
                f"command with out={jobs[0].folder.path.parent}\nFor more time, raise "
                "hydra.launcher.timeout_min, or hydra.launcher.max_num_timeout for more requeues."
            )
        refused = all(isinstance(error, InputError) for error in failures.values())
        raise (InputError if refused else RunFailed)(
            f"{len(failures)} of {len(jobs)} jobs failed:{causes}"
        )
