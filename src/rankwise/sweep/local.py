"""The default launcher: stacks and single jobs, spread over this machine's cores or GPUs."""

import logging
import multiprocessing
import traceback
from collections import Counter, deque
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from importlib.metadata import version

from rankwise.errors import Failures, RunFailed, as_known_error, as_picklable_error
from rankwise.processes import memory_limit, usable_cores
from rankwise.runs.train import train
from rankwise.settings.launcher import LauncherSettings
from rankwise.settings.run import RunSettings
from rankwise.sweep.plan import PlannedJob
from rankwise.sweep.pool import WorkerDied, work_through
from rankwise.sweep.stacking import stacks, why_alone

log = logging.getLogger(__name__)

WORKER_BYTES = 1.5 * 2**30


@dataclass(frozen=True)
class Task:
    """Train and measure a stack of jobs, or one job."""

    jobs: list[RunSettings]
    compile: bool | None
    threads: int
    gpus: list[int]

    def __call__(self, worker: int) -> Failures:
        jobs = [self._placed(job, worker) for job in self.jobs]
        try:
            if len(jobs) == 1:
                train(jobs[0])
                return {}
            from rankwise.runs.stack import train_stack

            failures = train_stack(jobs, self.compile)
        except Exception as error:
            failures = {job.out: error for job in jobs}
        for cause in {*failures.values()}:
            if as_known_error(cause) is None:
                traceback.print_exception(cause)
        return {out: as_picklable_error(error) for out, error in failures.items()}

    def _placed(self, job: RunSettings, worker: int) -> RunSettings:
        trainer = job.trainer
        if self.gpus:
            trainer = replace(trainer, devices=[self.gpus[worker % len(self.gpus)]])
        return replace(
            job, trainer=trainer, threads=job.threads or max(self.threads // trainer.ranks, 1)
        )


def run_locally(planned: Sequence[PlannedJob], options: LauncherSettings) -> Failures:
    jobs, remaining = (
        [job.settings for job in planned],
        {j.settings.out for j in planned if not j.complete},
    )
    if not remaining:
        return {}
    gpus = _gpus(jobs)
    placed_by_user = any(
        job.trainer.ranks > 1 or isinstance(job.trainer.devices, list) for job in jobs
    )
    workers = options.workers or (1 if placed_by_user else len(gpus) or _cpu_workers(jobs))
    groups = stacks(jobs, workers, bool(gpus), options.max_stack)
    workers = min(workers, len(groups))
    reasons = (why_alone(job, bool(gpus)) for job in jobs if job.model.family != "trained")
    for reason, count in Counter(filter(None, reasons)).items():
        log.info("%d jobs are not stacked, because %s.", count, reason)
    threads, shared_gpus = max(usable_cores() // workers, 1), [] if placed_by_user else gpus
    tasks = [
        Task(group, options.compile, threads, shared_gpus)
        for group in groups
        if any(job.out in remaining for job in group)
    ]
    failures: Failures = {}
    ended = len(jobs) - len(remaining)
    for done, outcome in work_through(deque(tasks), workers):
        if isinstance(outcome, WorkerDied):
            outcome = dict.fromkeys((job.out for job in done.jobs), RunFailed(str(outcome)))
        failures |= {out: error for out, error in outcome.items() if out in remaining}
        for job in (job for job in done.jobs if job.out in remaining):
            ended += 1
            state = "failed" if job.out in failures else "finished"
            log.info("[%d/%d] %s %s", ended, len(jobs), job.out, state)
    return failures


def _gpus(jobs: Sequence[RunSettings]) -> list[int]:
    """Those that work. Another process tries them, or this one would keep a hold on each."""
    if any(job.trainer.accelerator == "cpu" for job in jobs) or version("torch").endswith("+cpu"):
        return []
    import torch

    from rankwise.training.devices import usable_gpus

    if torch.cuda.device_count() == 0:
        return []
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as other:
        return other.submit(usable_gpus).result()


def _cpu_workers(jobs: Sequence[RunSettings]) -> int:
    workers = usable_cores() // max(job.threads or 1 for job in jobs)
    return max(min(workers, int(memory_limit() // WORKER_BYTES)), 1)
