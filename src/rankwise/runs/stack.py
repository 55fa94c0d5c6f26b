"""Training several jobs as one stack. Each keeps its own folder, checkpoint and W&B run."""

import json
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict

import torch

from rankwise.data.splits import Splits
from rankwise.errors import Failures, InputError, RunFailed
from rankwise.record.folder import RunFolder
from rankwise.runs.job import Job
from rankwise.runs.machine import cpu_threads
from rankwise.runs.resume import stored_run
from rankwise.settings.run import RunSettings
from rankwise.training.loop import Keeper, fit
from rankwise.training.progress import StepProgress

SAME_FOR_EVERY_SEED = ("rankwise.data.mnist", "rankwise.data.cifar10", "rankwise.data.celeba")

CPU_STACK_BYTES = 2**30
GPU_STACK_SHARE = 0.5


def train_stack(members: Sequence[RunSettings], compile: bool | None) -> Failures:
    """Take the jobs to their last step. Training each alone afterwards only measures it."""
    failures: Failures = {}
    jobs, datasets = [], dict[str, Splits]()
    with ExitStack() as claims, cpu_threads(members[0].threads):
        for settings in members:
            folder, seed = RunFolder(settings.out), settings.seed
            shared = settings.data._target_ in SAME_FOR_EVERY_SEED
            source = json.dumps([asdict(settings.data), None if shared else seed])
            try:
                claims.enter_context(folder.claim())
                stored = stored_run(folder, asdict(settings))
                if stored is None or stored.status != "finished":
                    jobs.append(Job(settings, folder, stored, datasets.get(source)))
                    datasets[source] = jobs[-1].data
            except InputError as error:
                failures[settings.out] = error
        size = _members_that_fit(jobs[0]) if jobs else 1
        for start in range(0, len(jobs), size):
            failures |= _Stack(jobs[start : start + size], compile).train()
    return failures


def _members_that_fit(job: Job) -> int:
    """A generous estimate, from weights with their gradients and moments, and from activations."""
    weights = list(job.nets.parameters())
    units = sum(sum(weight.shape) for weight in weights if weight.ndim == 2)
    member_bytes = 4 * (12 * sum(w.numel() for w in weights) + 20 * job.settings.batch_size * units)
    budget: float = CPU_STACK_BYTES
    if job.device.type == "cuda":
        budget = GPU_STACK_SHARE * torch.cuda.get_device_properties(job.device).total_memory
    return max(int(budget // member_bytes), 1)


class _Stack:
    def __init__(self, jobs: list[Job], compile: bool | None) -> None:
        first = jobs[0]
        self.jobs, self.open = jobs, list[Job]()
        self.module = first.family.stack(
            [job.module for job in jobs], first.settings, first.device, compile
        )
        self.module.on_stop = self._member_stopped
        self.failures: Failures = {}

    def train(self) -> Failures:
        first, module = self.jobs[0], self.module
        settings, label = first.settings, f"{first.folder.path.name} and {len(self.jobs) - 1} more"
        keeper = Keeper(self._save, self._log_rows, settings.checkpoint_seconds)
        progress = [StepProgress(module, label)] if settings.trainer.enable_progress_bar else []
        try:
            for k in sorted(module.waiting):
                self.open.append(self.jobs[k])
                self.jobs[k].result.environment["stack_size"] = len(self.jobs)
                self.jobs[k].begin(online_only=True)
            fit(module, keeper, settings.trainer, first.device, first.precision, progress)
        except BaseException as error:
            self.failures |= {job.settings.out: job.stop(error) for job in self.open}
            if not isinstance(error, Exception):
                raise
        else:
            for job in self.open:
                job.tracker.finish(exit_code=0)
        return self.failures

    def _log_rows(self) -> None:
        if self.module.is_logged(self.module.step):
            for job in self.open:
                job.log_rows()

    def _save(self) -> None:
        self.module.settle()
        for k in list(self.module.active):
            try:
                self.jobs[k].save(self.module.member_snapshot(k))
            except RunFailed as error:
                self.module.retire(k, error)

    def _member_stopped(self, k: int, error: RunFailed | None) -> None:
        job = self.jobs[k]
        if error is None:
            job.save(self.module.member_snapshot(k))
            return
        self.open.remove(job)
        job.tracker.start(job.module.history.rows)  # an offline run has not been opened yet
        self.failures[job.settings.out] = job.stop(error)
