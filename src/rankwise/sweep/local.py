"""The default launcher: stacks and single jobs, spread over this machine's cores or GPUs."""

import logging
import multiprocessing
import traceback
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from importlib.metadata import version

from rankwise.errors import Failures, RunFailed, as_known_error, as_picklable_error
from rankwise.processes import usable_cores
from rankwise.runs.train import train
from rankwise.settings.launcher import LauncherSettings
from rankwise.settings.run import RunSettings
from rankwise.sweep.plan import PlannedJob
from rankwise.sweep.stacking import group_into_stacks, reason_not_stacked
from rankwise.workers import WorkerDied, affordable_workers, run_in_workers

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Task:
    """A worker's unit of work: a stack of jobs, or one job, to train and measure."""

    jobs: list[RunSettings]
    compile: bool | None
    threads: int
    gpus: list[int]

    def __call__(self, worker: int) -> Failures:
        """Train the jobs as worker number `worker`, and return their errors."""
        jobs = [self._with_resources(job, worker) for job in self.jobs]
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

    def _with_resources(self, job: RunSettings, worker: int) -> RunSettings:
        """Return a job's settings with this worker's GPU and its share of the threads.

        The share is at most what torch would use, which follows `OMP_NUM_THREADS`.
        """
        import torch

        trainer, share = job.trainer, min(self.threads, torch.get_num_threads())
        if self.gpus:
            trainer = replace(trainer, devices=[self.gpus[worker % len(self.gpus)]])
        return replace(job, trainer=trainer, threads=job.threads or max(share // trainer.ranks, 1))


def run_locally(planned: Sequence[PlannedJob], options: LauncherSettings) -> Iterator[Failures]:
    """Train the incomplete jobs on this machine, stacked where possible, and yield their errors.

    The errors come as each stack or single job ends. There is one worker process for each usable
    GPU, or else for each core, and they share the threads. On CPUs each worker is allowed
    `WORKER_BYTES` of memory, within any container's or Slurm job's limit.
    """
    jobs = [job.settings for job in planned]
    remaining = {job.settings.out for job in planned if not job.complete}
    if not remaining:
        return
    gpus = _usable_gpus(jobs)
    placed_by_user = any(
        job.trainer.ranks > 1 or isinstance(job.trainer.devices, list) for job in jobs
    )
    workers = options.workers or (1 if placed_by_user else len(gpus) or _cpu_workers(jobs))
    groups = group_into_stacks(jobs, workers, bool(gpus), options.max_stack)
    workers = min(workers, len(groups))
    reasons = (reason_not_stacked(job, bool(gpus)) for job in jobs if job.model.family != "trained")
    for reason, count in Counter(filter(None, reasons)).items():
        log.info("%d jobs are not stacked, because %s.", count, reason)
    threads, shared_gpus = max(usable_cores() // workers, 1), [] if placed_by_user else gpus
    tasks = [
        Task(group, options.compile, threads, shared_gpus)
        for group in groups
        if any(job.out in remaining for job in group)
    ]
    ended = len(jobs) - len(remaining)
    for done, outcome in run_in_workers(deque(tasks), workers):
        if isinstance(outcome, WorkerDied):
            outcome = dict.fromkeys((job.out for job in done.jobs), RunFailed(str(outcome)))
        failures = {out: error for out, error in outcome.items() if out in remaining}
        for job in (job for job in done.jobs if job.out in remaining):
            ended += 1
            state = "failed" if job.out in failures else "finished"
            log.info("[%d/%d] %s %s", ended, len(jobs), job.out, state)
        yield failures


def _usable_gpus(jobs: Sequence[RunSettings]) -> list[int]:
    """List the indices of the GPUs that work, or none if any job asks for the CPU.

    Another process tries them, or this one would keep hold of each.
    """
    if any(job.trainer.accelerator == "cpu" for job in jobs) or version("torch").endswith("+cpu"):
        return []
    import torch

    from rankwise.training.devices import usable_gpus

    if torch.cuda.device_count() == 0:
        return []
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as other:
        return other.submit(usable_gpus).result()


def _cpu_workers(jobs: Sequence[RunSettings]) -> int:
    """Count the worker processes that this machine's cores and memory allow for these jobs."""
    return affordable_workers(usable_cores() // max(job.threads or 1 for job in jobs))
