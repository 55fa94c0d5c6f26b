"""Training several jobs as one stack. Each keeps its own folder, checkpoint and W&B run."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict

import torch

from rankwise.data.splits import Splits
from rankwise.errors import Failures, InputError, RunFailed
from rankwise.processes import memory_limit
from rankwise.record.folder import RunFolder
from rankwise.runs.job import Job
from rankwise.runs.machine import cpu_threads
from rankwise.runs.resume import is_complete, stored_run
from rankwise.settings.run import RunSettings
from rankwise.training.engine import Engine
from rankwise.training.loop import Checkpointer, fit

SAME_FOR_EVERY_SEED = ("rankwise.data.mnist", "rankwise.data.cifar10", "rankwise.data.celeba")

CPU_STACK_BYTES = 2**30
STACK_SHARE = 0.5
"""Of a GPU's memory, or of the memory that this process may use."""


def train_stack(members: Sequence[RunSettings], compile: bool | None) -> Failures:
    """Train the jobs together in stacks, measure each, and return the failed ones' errors by `out`.

    It locks each job's folder, and skips a job that is complete already. `compile` is the setting
    for `torch.compile`.
    """
    failures: Failures = {}
    jobs, datasets = [], dict[str, Splits]()
    with ExitStack() as claims, cpu_threads(members[0].threads):
        for settings in members:
            folder, seed = RunFolder(settings.out), settings.seed
            shared = settings.data._target_ in SAME_FOR_EVERY_SEED
            try:
                claims.enter_context(folder.claim())
                stored = stored_run(folder, config := asdict(settings))
                split = stored and [stored.split, stored.dependence]
                source = json.dumps([asdict(settings.data), None if shared else seed, split])
                if not is_complete(folder, stored, config):
                    jobs.append(Job(settings, stored, datasets.get(source)))
                    datasets[source] = jobs[-1].data
            except InputError as error:
                failures[settings.out] = error
        for stacked in _stacks(jobs):
            failures |= _StackedJobs(stacked, compile).run()
    return failures


def _stacks(jobs: list[Job]) -> Iterator[list[Job]]:
    """Divide jobs into stacks whose data has the same sizes, and that fit in memory.

    A file's split may have other sizes for another seed.
    """
    by_size = defaultdict(list)
    for job in jobs:
        by_size[len(job.data.train), len(job.data.validation), job.data.shape].append(job)
    for alike in by_size.values():
        size = _members_that_fit(alike[0])
        yield from (alike[start : start + size] for start in range(0, len(alike), size))


def _members_that_fit(job: Job) -> int:
    """How many jobs like this one fit in the memory of one stack.

    It is a generous estimate, from weights with their gradients and moments, and from activations.
    """
    weights = list(job.model.nets.parameters())
    units = sum(sum(weight.shape) for weight in weights if weight.ndim == 2)
    member_bytes = 4 * (12 * sum(w.numel() for w in weights) + 20 * job.settings.batch_size * units)
    budget = min(CPU_STACK_BYTES, STACK_SHARE * memory_limit())
    if job.device.type == "cuda":
        budget = STACK_SHARE * torch.cuda.get_device_properties(job.device).total_memory
    return max(int(budget // member_bytes), 1)


class _StackedJobs:
    """Trains jobs as one stack, and keeps each job's record up to date meanwhile."""

    def __init__(self, jobs: list[Job], compile: bool | None) -> None:
        first = jobs[0]
        self.jobs, self.open = jobs, list[Job]()
        self.stack = first.model.stack([job.algorithm for job in jobs], first.device, compile)
        self.stack.on_stop = self._member_stopped
        self.failures: Failures = {}

    def run(self) -> Failures:
        """Train the stack, measure its jobs in turn, and return the failed jobs' errors.

        After a signal, the jobs that still waited to be measured are recorded as interrupted too.
        """
        self._train()
        for job in (job for job in self.jobs if job.settings.out not in self.failures):
            self.open = [other for other in self.open if other is not job]  # it records its own end
            try:
                job.run()
            except Exception as error:
                self.failures[job.settings.out] = error
            except BaseException as signal:
                for waiting in self.open:
                    waiting.stop(signal)
                raise
        return self.failures

    def _train(self) -> None:
        """Begin each unfinished job's record, and train the stack.

        An error of the whole stack is recorded for every job still open. A signal is also raised
        again.
        """
        first = self.jobs[0]
        seconds = first.settings.checkpoint_seconds
        checkpointer = Checkpointer(self._save, self._log_rows, seconds, self._save_histories)
        try:
            for k in sorted(self.stack.waiting):
                self.open.append(self.jobs[k])
                self.jobs[k].result.environment["stack_size"] = len(self.jobs)
                self.jobs[k].begin(online_only=True)
            label = f"{first.folder.path.name} and {len(self.jobs) - 1} more"
            fit(Engine(self.stack), checkpointer, label)
        except BaseException as error:
            self.failures |= {job.settings.out: job.stop(error) for job in self.open}
            if not isinstance(error, Exception):
                raise

    def _log_rows(self) -> None:
        """Send each job's new rows of history to W&B, if a row ends at this step."""
        if self.stack.is_logged(self.stack.step):
            for job in self.open:
                job.log_rows()

    def _save_histories(self) -> None:
        """Write the training curves of each member in training."""
        for k in self.stack.active:
            self.jobs[k].save_history()

    def _save(self) -> None:
        """Save a checkpoint for each member in training, and retire any that is not finite."""
        self.stack.settle()
        for k in list(self.stack.active):
            try:
                self.jobs[k].save(self.stack.member_snapshot(k))
            except RunFailed as error:
                self.stack.retire(k, error)

    def _member_stopped(self, k: int, error: RunFailed | None) -> None:
        """Save member `k` if it has converged, or else record its `error`."""
        job = self.jobs[k]
        if error is None:
            job.save(self.stack.member_snapshot(k))
            return
        self.open.remove(job)
        job.tracker.start(job.algorithm.history.rows)  # an offline run has not been opened yet
        self.failures[job.settings.out] = job.stop(error)
