"""`rankwise reproduce`."""

import argparse
from dataclasses import replace
from itertools import chain
from pkgutil import resolve_name
from typing import Any

from rankwise.config.command import Command
from rankwise.config.grid import count_jobs
from rankwise.errors import InputError, RunFailed
from rankwise.models import views
from rankwise.record.folder import RunFolder, unique_name
from rankwise.record.identity import flatten
from rankwise.record.jobs import stored_configs
from rankwise.report.panels import Table
from rankwise.report.reproduction import compare, experiments
from rankwise.report.runs import aligned, spelled
from rankwise.sweep.command import run_command
from rankwise.sweep.conclude import Reporter

Grid = dict[str, list[Any]]
"""The values that an experiment gives each key."""


def _without_keys_added_since(grid: Grid, folder: RunFolder) -> Grid:
    """Drop from a grid each fixed `model.*` key that the folder's jobs were begun without.

    They were stored before the experiment set that key, and so go on with their stored value.
    """
    models = [config["model"] for config in stored_configs(folder).values()]
    stored = [flatten(model, "model.") for model in models if model["name"] in grid["model"]]
    fixed = [key for key, values in grid.items() if key.startswith("model.") and len(values) == 1]
    later = [key for key in fixed if stored and all(job.get(key) is None for job in stored)]
    return {key: values for key, values in grid.items() if key not in later}


def main(arguments: list[str]) -> None:
    """Run `rankwise reproduce`: train a published experiment as a sweep, and judge its claims.

    It prints the published beside the measured figures, and writes the report. Without a name it
    lists the experiments.
    """
    parser = argparse.ArgumentParser(
        prog="rankwise reproduce",
        description="Run an experiment as a sweep, and show published beside measured values.",
    )
    parser.add_argument("name", metavar="NAME", nargs="?", help="leave it out to list them")
    parser.add_argument(
        "overrides",
        metavar="KEY=VALUE",
        nargs="*",
        default=[],
        help="change the grid, as in seed=0,1",
    )
    options = parser.parse_args(arguments)
    known = experiments()
    if options.name is None:
        rows = [[each.name, each.cost, each.title] for each in known.values()]
        print(*aligned([["name", "cost on two cores", "experiment"], *rows]), sep="\n")
        return
    if options.name not in known:
        raise InputError(f"There is no experiment {options.name}. Choose from {', '.join(known)}.")
    experiment = known[options.name]
    grid = experiment.grid | (experiment.paper_grid if "size=paper" in options.overrides else {})
    typed = Command(options.overrides, multirun=True)
    typed = typed.with_defaults({"out": f"runs/{experiment.name}_{unique_name()}"})
    if typed.out:
        grid = _without_keys_added_since(grid, RunFolder(typed.out))
    variants = experiment.variants or [{}]
    sweeps = [_sweep_commands(typed, grid | each, experiment.by_model) for each in variants]
    commands = list(chain(*sweeps))
    naming = ["model"] * (len(sweeps[0]) > 1) + list(chain(*variants))
    changes = [text for text in options.overrides if not text.startswith("out=")]
    failure = None
    with Reporter(deferred=True) as reporter:  # the report waits for the comparison
        reporter.experiment = [experiment.name, *changes]
        if len(commands) > 1:
            reporter.expected = sum(count_jobs(command.overrides) for command in commands)
        for command in commands:
            try:
                run_command(command, naming, reporter)
            except RunFailed as error:  # the jobs that finished are still worth comparing
                failure = error
        for folder, job in reporter.ended.items():
            tables = resolve_name(experiment.worked)() if experiment.worked else []
            worked = [Table(**table) for table in tables]
            print("", *compare(experiment, folder, views(), changes, worked), sep="\n", flush=True)
            reporter.publish(folder, job)
    if failure:
        raise failure


def _sweep_commands(typed: Command, grid: Grid, by_model: dict[str, Grid]) -> list[Command]:
    """Make the sweeps of an experiment: one for each set of models that share a grid.

    `by_model` changes the `grid` for some models, and the `typed` command changes both.
    """
    chosen = [text[6:].split(",") for text in typed.overrides if text.startswith("model=")]
    others = replace(typed, overrides=[t for t in typed.overrides if not t.startswith("model=")])
    models_by_grid: dict[tuple[tuple[str, str], ...], list[str]] = {}
    for model in chosen[-1] if chosen else grid["model"]:
        own = grid | by_model.get(model, {})
        listed = {key: ",".join(map(spelled, values)) for key, values in own.items()}
        listed |= dict.fromkeys(listed.keys() & {"model", *typed.keys}, "")  # these are replaced
        models_by_grid.setdefault(tuple(listed.items()), []).append(model)
    return [
        others.with_defaults(dict(listed) | {"model": ",".join(models)})
        for listed, models in models_by_grid.items()
    ]
