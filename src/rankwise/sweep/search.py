"""`hydra/sweeper=optuna`: a sweep whose next jobs are chosen from the results so far.

Optuna's study lives in memory. A resumed search tells it the stored trials again, with the results
in their folders, and the sampler's seed follows from the trial's number. So it goes on exactly as
an unbroken one would. A sampler that keeps its own state, such as CMA-ES, therefore does not suit.

The keys are those of Hydra's `hydra-optuna-sweeper`. That plugin is not used, because it needs
Optuna 2 and cannot continue an interrupted trial.
"""

import logging
import math
import shlex
from dataclasses import asdict
from itertools import chain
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
from rankwise.settings.search import SearchSettings
from rankwise.sweep.conclude import Reporter
from rankwise.sweep.launch import raise_failures, run_jobs
from rankwise.sweep.objective import metric_value, uses_test_data, withdraw_bracket
from rankwise.sweep.plan import PlannedJob, folder_name, plan_jobs

log = logging.getLogger(__name__)


class Search:
    """An Optuna search over a sweep's ranges. Its trials train as the jobs of a grid do."""

    def __init__(self, sweep: Sweep, space: SearchSpace, options: SearchSettings) -> None:
        self.sweep, self.space, self.options = sweep, space, options
        self.folder, self.settings_of = sweep.folder, sweep.settings_of
        checked = [self.settings_of(self.space.jobs(each)[0]) for each in self.space.extremes()]
        if not (metric := checked[0].optimized_metric):
            raise InputError(
                "A search needs optimized_metric, such as validation.relative_error for LWGAN or "
                "validation_error for a classifier."
            )
        random = options.sampler.get("_target_") == "optuna.samplers.RandomSampler"
        if not random and any(getattr(each.model, "pick", None) for each in checked):
            raise InputError(
                "This sampler chooses settings by earlier results, and so by all the samples, "
                "which the bound of model.pick cannot pay for. Add hydra/sweeper/sampler=random."
            )
        self.metric = metric
        self.trials = self._stored_trials()
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self.direction = optuna.study.StudyDirection[options.direction.upper()]
        self.study = optuna.create_study(direction=self.direction, sampler=self._sampler(0))
        self.mirror = self._open_storage()
        self.jobs: dict[str, PlannedJob] = {}
        """By fingerprint, in the order that they were planned."""
        self.failures: Failures = {}
        self.warned = False

    def run(self, reporter: Reporter) -> None:
        """Draw and train trials until `n_trials` or too many failures, and report on them.

        The `reporter` keeps the page and concludes the sweep. Then the best trial is printed, and
        an error is raised if any job failed.
        """
        total, batch_size = max(self.options.n_trials, len(self.trials)), self.options.n_jobs
        log.info("%d trials in %s", total, self.folder.path)
        for first in range(0, total, batch_size):
            last = min(first + batch_size, total)
            self._run_together([self._ask(n) for n in range(first, last)], total - last, reporter)
            failed = len(self.study.get_trials(deepcopy=False, states=[TrialState.FAIL]))
            refused = any(isinstance(error, InputError) for error in self.failures.values())
            too_many_failed = failed > self.options.max_failure_rate * total
            if too_many_failed or (refused and not self._count_scored()):
                break
            if any(isinstance(error, OutOfTime) for error in self.failures.values()):
                break  # the next trials must not be drawn as if this one had failed
        jobs = list(self.jobs.values())
        reporter.conclude(self.folder, jobs[0].settings)
        if self._count_scored():
            self._show_best()
        raise_failures(jobs, self.failures)

    def _stored_trials(self) -> list[Config]:
        """Read an earlier command's trials from the folder. Refuses a change of ranges."""
        stored, space = read_search(self.folder.path), self.space.describe()
        if stored and stored["space"] != space:
            ranges = "; ".join(f"{override_key(k)} over {v}" for k, v in stored["space"].items())
            raise InputError(
                f"{self.folder.path} holds a search of {ranges}. To resume it, repeat those "
                "ranges. For others, choose another out=."
            )
        return list(stored.get("trials", ()))

    def _sampler(self, number: int) -> Any:
        """Build Optuna's sampler for trial `number`, with a seed that follows from that number."""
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
        """Start and return Optuna's trial `number`, with its stored values if it ran before.

        Otherwise the sampler draws new values, which are added to `trials`.
        """
        self.study.sampler = self._sampler(number)
        if number < len(self.trials):
            self.study.enqueue_trial(self.trials[number]["params"])
        trial = self.study.ask(self.space.distributions)
        if number == len(self.trials):
            self.trials.append({"params": trial.params})
        return trial

    def _run_together(self, trials: list[optuna.Trial], later: int, reporter: Reporter) -> None:
        """Train the jobs of several trials at once, and tell the study each trial's mean value.

        A trial with a failed job is told as failed. search.json is saved before and after. `later`
        is the number of trials that will follow these.
        """
        earlier = len(self.jobs)
        jobs_by_trial = self._plan(trials)
        self._save()
        reporter.expected = len(self.jobs) + later * len(self.space.seeds)
        if new := list(self.jobs.values())[earlier:]:
            self.failures |= run_jobs(self.sweep, new, reporter)
        for trial, jobs in zip(trials, jobs_by_trial, strict=True):
            value = self.trials[trial.number]["value"] = fmean(map(self._objective_value, jobs))
            if math.isfinite(value):
                finished = self.study.tell(trial, value)
                log.info("Trial %d: %s = %.4g", trial.number, self.metric, value)
                if self.mirror:
                    self._copy_trial(self.mirror, finished)
            else:
                self.study.tell(trial, state=TrialState.FAIL)
        self._save()

    def _plan(self, trials: list[optuna.Trial]) -> list[list[PlannedJob]]:
        """Plan and return each trial's jobs, and record them in `jobs` and `trials`.

        A trial that repeats another shares its folders.
        """
        grids = [self.space.jobs(trial.params) for trial in trials]
        names = [
            folder_name([f"trial={t.number}", *seed]) for t in trials for seed in self.space.seeds
        ]
        for job in plan_jobs(self.folder, list(chain(*grids)), self.settings_of, names):
            self.jobs.setdefault(fingerprint(asdict(job.settings)), job)
        jobs_by_trial = [
            [self.jobs[fingerprint(asdict(self.settings_of(j)))] for j in grid] for grid in grids
        ]
        for trial, jobs in zip(trials, jobs_by_trial, strict=True):
            self.trials[trial.number]["jobs"] = [job.folder.path.name for job in jobs]
        return jobs_by_trial

    def _objective_value(self, job: PlannedJob) -> float:
        """Read a job's value of the optimised metric, or NaN if the job failed.

        A value that is not finite is recorded as the job's failure. If the metric comes from the
        test split, this warns once, and removes a classifier's error bracket from its result.
        """
        if job.settings.out in self.failures:
            return math.nan
        if not math.isfinite(value := metric_value(job.folder, self.metric)):
            self.failures[job.settings.out] = RunFailed(f"Its {self.metric} is not a number.")
        withdraw_bracket(job.folder, self.metric)
        if not self.warned and uses_test_data(job.folder, self.metric):
            self.warned = True
            log.warning(self._test_split_warning())
        return value

    def _test_split_warning(self) -> str:
        """Word the warning that the search chooses by a metric of the test split."""
        return (
            f"{self.metric} is measured on the test split. Choosing by it spoils that split: the "
            "best trial's test figures are too good, and a classifier gets no bracket. Search by a "
            "validation metric, or with evaluation.split=validation."
        )

    def _count_scored(self) -> int:
        """Count the trials that have a value."""
        return len(self.study.get_trials(deepcopy=False, states=[TrialState.COMPLETE]))

    def _save(self) -> None:
        """Write search.json, with the ranges, the trials and the number of the best."""
        about = {"optimized_metric": self.metric, "direction": self.options.direction}
        best = self.study.best_trial.number if self._count_scored() else None
        content = {"space": self.space.describe(), "best": best, "trials": self.trials}
        write_search(self.folder.path, about | content)

    def _show_best(self) -> None:
        """Print the best trial's value, settings and folders."""
        best, seeds = self.study.best_trial, len(self.space.seeds)
        mean = f", the mean of {seeds} seeds" * (seeds > 1)
        values = shlex.join(f"{override_key(key)}={value}" for key, value in best.params.items())
        runs = (str(self.folder.path / name) for name in self.trials[best.number]["jobs"])
        print(
            f"Best of {self._count_scored()} trials: trial {best.number}, with "
            f"{self.metric} = {best.value:.4g}{mean}",
            f"  {values}",
            f"  Run: {', '.join(runs)}",
            *[f"  {self._test_split_warning()}"] * self.warned,
            sep="\n",
            flush=True,
        )

    def _open_storage(self) -> optuna.Study | None:
        """Open the study in `hydra.sweeper.storage` that gets a copy of the trials, if any."""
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
    def _copy_trial(mirror: optuna.Study, trial: optuna.trial.FrozenTrial) -> None:
        """Add a finished trial to the stored copy of the study, unless it is there already."""
        if all((old.params, old.value) != (trial.params, trial.value) for old in mirror.trials):
            mirror.add_trial(trial)
