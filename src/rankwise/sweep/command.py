"""Carrying out a training command: one run, a grid or a search."""

import logging
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path

from rankwise.config.application import start_hydra
from rankwise.config.command import Command
from rankwise.config.stored_commands import expand_command
from rankwise.config.sweeps import Sweep
from rankwise.errors import InputError, Interrupted, RunFailed
from rankwise.models import family_of, views
from rankwise.processes import prepare_output
from rankwise.record.folder import RunFolder
from rankwise.record.migrate import completed_metrics
from rankwise.runs.train import train
from rankwise.runs.wandb_agent import agent_run, as_agents_job
from rankwise.settings.run import RunSettings
from rankwise.sweep.conclude import Reporter, reporting_on_sweep_of
from rankwise.sweep.launch import log_how_to_resume, run_grid

log = logging.getLogger(__name__)


def run_command(
    command: Command,
    varied: Sequence[str] = (),
    reporter: Reporter | None = None,
) -> list[Path]:
    """Train what a command asks for, and print the results. This is `rankwise train`.

    Args:
        command: The settings and flags. It may continue or repeat a stored run or sweep.
        varied: Keys that go into the names of a grid's job folders although it does not sweep
            them, because other commands into the same folder give them other values.
        reporter: What keeps a sweep's page and reports on it, if several commands share that.

    Returns:
        The folder of each single run or sweep that was trained.
    """

    def run_sweep(sweep: Sweep) -> Path:
        """Run a search or a grid, and return its folder."""
        with nullcontext(reporter) if reporter else Reporter() as reporting:
            if sweep.search:
                space = sweep.search_space(sweep.search.n_trials)  # first: it looks for Optuna
                from rankwise.sweep.search import Search

                Search(sweep, space, sweep.search).run(reporting)
            else:
                run_grid(sweep, varied, reporting)
        return sweep.folder.path

    folders, failure = [], None
    uses_agent = agent_run() and "logger=none" not in command.overrides
    for each in expand_command(as_agents_job(command)):
        try:
            with start_hydra(each) as hydra:
                if hydra.is_sweep():
                    if uses_agent:
                        raise InputError(
                            "`wandb agent` starts one run at a time. Remove -m, and list the "
                            "values under `parameters` in its sweep file."
                        )
                    folders.append(hydra.sweep(run_sweep, _train_launched_job))
                else:
                    folders.append(hydra.run(_train_single_run))
        except RunFailed as error:  # a stored sweep's other commands still run
            failure = error
    if failure:
        raise failure
    return list(dict.fromkeys(filter(None, folders)))


def _train_single_run(settings: RunSettings) -> Path | None:
    """Train one run, print its closing lines and return its folder.

    Of several nodes that train one run, all but the first print nothing and return None.
    """
    try:
        with reporting_on_sweep_of(settings):
            result = train(settings, partial(print, flush=True), _with_page)
    except Interrupted:
        log_how_to_resume(RunFolder(settings.out).path)
        raise
    if result is None:
        return None
    lines = family_of(result.config).view.summary(
        completed_metrics(result.metrics), result.warnings
    )
    verdicts = RunFolder(settings.out).verdicts_file
    lines += [f"Verdicts: {verdicts}"] * verdicts.exists()
    print(*lines, f"Run: {settings.out}", sep="\n", flush=True)
    return RunFolder(settings.out).path


def _with_page(folder: Path) -> AbstractContextManager[None]:
    """A context that keeps a single run's page current. Its imports wait until the run is built."""
    from rankwise.report.page.live import following_run

    return following_run(folder, views())


def _train_launched_job(settings: RunSettings) -> None:
    """Train a sweep's job for one of Hydra's launchers, which may have started a new process."""
    prepare_output()
    train(settings)
