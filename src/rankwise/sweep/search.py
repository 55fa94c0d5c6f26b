"""`hydra/sweeper=optuna`: a sweep whose next jobs are chosen from the results so far.

Optuna's study lives in memory. A resumed search tells it the stored trials again, with the results
in their folders, and the sampler's seed follows from the trial's number. So it goes on exactly as
an unbroken one would.
"""

import logging
import math
import shlex
from collections.abc import Callable
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from statistics import fmean
from typing import Any

import optuna
from numpy.random import SeedSequence
from optuna.trial import TrialState
from sqlalchemy.exc import SQLAlchemyError

from rankwise.config.space import SearchSpace
from rankwise.config.sweeps import Sweep
from rankwise.config.targets import bind_target
from rankwise.errors import Failures, InputError, OutOfTime, RunFailed, first_line
from rankwise.record.identity import Config, fingerprint
from rankwise.record.trials import read_search, write_search
from rankwise.settings.fields import override_key
from rankwise.settings.run import RunSettings
from rankwise.settings.search import SearchSettings
from rankwise.sweep.conclude import print_summary
from rankwise.sweep.launch import raise_failures, run_jobs
from rankwise.sweep.objective import uses_test_data, value_of, withdraw_bracket
from rankwise.sweep.plan import PlannedJob, folder_name, plan

log = logging.getLogger(__name__)


class Search:
    def __init__(self, sweep: Sweep, space: SearchSpace, options: SearchSettings) -> None:
        self.sweep, self.space, self.options = sweep, space, options
        self.folder, self.settings_of = sweep.folder, sweep.settings_of
        checked = [self.settings_of(self.space.jobs(each)[0]) for each in self.space.extremes()]
        if not (metric := checked[0].optimized_metric):
            raise InputError(
                "A search needs optimized_metric, such as validation.relative_error for LWGAN or "
                "validation_error for a classifier."
            )
        self.metric = metric
        self.trials = self._stored_trials()
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self.direction = optuna.study.StudyDirection[options.direction.upper()]
        self.study = optuna.create_study(direction=self.direction, sampler=self._sampler(0))
        self.copy = self._open_storage()
        self.jobs: dict[str, PlannedJob] = {}
        """By fingerprint, in the order that they were planned."""
        self.failures: Failures = {}
        self.warned = False

    def run(self, report: Callable[[Path, RunSettings], None]) -> None:
        total, together = max(self.options.n_trials, len(self.trials)), self.options.n_jobs
        log.info("%d trials in %s", total, self.folder.path)
        for first in range(0, total, together):
            self._run_together([self._ask(n) for n in range(first, min(first + together, total))])
            failed = len(self.study.get_trials(deepcopy=False, states=[TrialState.FAIL]))
            refused = any(isinstance(error, InputError) for error in self.failures.values())
            if failed > self.options.max_failure_rate * total or (refused and not self._scored()):
                break
            if any(isinstance(error, OutOfTime) for error in self.failures.values()):
                break  # the next trials must not be drawn as if this one had failed
        jobs = list(self.jobs.values())
        if self.folder.runs_inside():
            print_summary(self.folder.path)
            report(self.folder.path, jobs[0].settings)
        if self._scored():
            self._show_best()
        raise_failures(jobs, self.failures)

    def _stored_trials(self) -> list[Config]:
        stored, space = read_search(self.folder.path), self.space.described()
        if stored and stored["space"] != space:
            ranges = "; ".join(f"{override_key(k)} over {v}" for k, v in stored["space"].items())
            raise InputError(
                f"{self.folder.path} holds a search of {ranges}. To resume it, repeat those "
                "ranges. For others, choose another out=."
            )
        return list(stored.get("trials", ()))

    def _sampler(self, number: int) -> Any:
        node = self.options.sampler
        sampler = bind_target("hydra.sweeper.sampler", node)
        try:
            (seed,) = SeedSequence([node.get("seed") or 0, number]).generate_state(1)
            return sampler(seed=int(seed))
        except (TypeError, ValueError) as error:
            raise InputError(
                f"hydra.sweeper.sampler cannot be built: {first_line(error)}"
            ) from None

    def _ask(self, number: int) -> optuna.Trial:
        self.study.sampler = self._sampler(number)
        if number < len(self.trials):
            self.study.enqueue_trial(self.trials[number]["params"])
        trial = self.study.ask(self.space.distributions)
        if number == len(self.trials):
            self.trials.append({"params": trial.params})
        return trial

    def _run_together(self, trials: list[optuna.Trial]) -> None:
        earlier = len(self.jobs)
        own = self._plan(trials)
        self._save()
        if new := list(self.jobs.values())[earlier:]:
            self.failures |= run_jobs(self.sweep, new)
        for trial, jobs in zip(trials, own, strict=True):
            value = self.trials[trial.number]["value"] = fmean(map(self._value, jobs))
            if math.isfinite(value):
                told = self.study.tell(trial, value)
                log.info("Trial %d: %s = %.4g", trial.number, self.metric, value)
                if self.copy:
                    self._copy(self.copy, told)
            else:
                self.study.tell(trial, state=TrialState.FAIL)
        self._save()

    def _plan(self, trials: list[optuna.Trial]) -> list[list[PlannedJob]]:
        """Each trial's jobs. One that repeats an earlier trial's values shares its folders."""
        grids = [self.space.jobs(trial.params) for trial in trials]
        names = [
            folder_name([f"trial={t.number}", *seed]) for t in trials for seed in self.space.seeds
        ]
        for job in plan(self.folder, list(chain(*grids)), self.settings_of, names):
            self.jobs.setdefault(fingerprint(asdict(job.settings)), job)
        own = [
            [self.jobs[fingerprint(asdict(self.settings_of(j)))] for j in grid] for grid in grids
        ]
        for trial, its in zip(trials, own, strict=True):
            self.trials[trial.number]["jobs"] = [job.folder.path.name for job in its]
        return own

    def _value(self, job: PlannedJob) -> float:
        if job.settings.out in self.failures:
            return math.nan
        if not math.isfinite(value := value_of(job.folder, self.metric)):
            self.failures[job.settings.out] = RunFailed(f"Its {self.metric} is not a number.")
        withdraw_bracket(job.folder, self.metric)
        if not self.warned and uses_test_data(job.folder, self.metric):
            self.warned = True
            log.warning(self._spoiled())
        return value

    def _spoiled(self) -> str:
        return (
            f"{self.metric} is measured on the test split. Choosing by it spoils that split: the "
            "best trial's test figures are too good, and a classifier gets no bracket. Search by a "
            "validation metric, or with evaluation.split=validation."
        )

    def _scored(self) -> int:
        return len(self.study.get_trials(deepcopy=False, states=[TrialState.COMPLETE]))

    def _save(self) -> None:
        about = {"optimized_metric": self.metric, "direction": self.options.direction}
        best = self.study.best_trial.number if self._scored() else None
        content = {"space": self.space.described(), "best": best, "trials": self.trials}
        write_search(self.folder.path, about | content)

    def _show_best(self) -> None:
        best, seeds = self.study.best_trial, len(self.space.seeds)
        mean = f", the mean of {seeds} seeds" * (seeds > 1)
        values = shlex.join(f"{override_key(key)}={value}" for key, value in best.params.items())
        runs = (str(self.folder.path / name) for name in self.trials[best.number]["jobs"])
        print(
            f"Best of {self._scored()} trials: trial {best.number}, with "
            f"{self.metric} = {best.value:.4g}{mean}",
            f"  {values}",
            f"  Run: {', '.join(runs)}",
            *[f"  {self._spoiled()}"] * self.warned,
            sep="\n",
            flush=True,
        )

    def _open_storage(self) -> optuna.Study | None:
        if not self.options.storage:
            return None
        try:
            return optuna.create_study(
                storage=self.options.storage,
                study_name=self.options.study_name or self.sweep.name,
                direction=self.direction,
                load_if_exists=True,
            )
        except (SQLAlchemyError, ImportError) as error:
            raise InputError(
                f"hydra.sweeper.storage cannot be opened: {first_line(error)}"
            ) from None

    @staticmethod
    def _copy(copy: optuna.Study, trial: optuna.trial.FrozenTrial) -> None:
        if all((old.params, old.value) != (trial.params, trial.value) for old in copy.trials):
            copy.add_trial(trial)
