"""`rankwise reproduce`."""

import argparse
from pkgutil import resolve_name
from typing import Any

from rankwise.errors import InputError, RunFailed
from rankwise.models import views
from rankwise.record.folder import RunFolder, unique_name
from rankwise.record.identity import flatten
from rankwise.record.jobs import stored_configs


def _without_later_keys(grid: dict[str, list[Any]], folder: RunFolder) -> dict[str, list[Any]]:
    """The grid, less each fixed `model.*` key that the folder's jobs were begun without."""
    models = [config["model"] for config in stored_configs(folder).values()]
    stored = [flatten(model, "model.") for model in models if model["name"] in grid["model"]]
    fixed = [key for key, values in grid.items() if key.startswith("model.") and len(values) == 1]
    later = [key for key in fixed if stored and all(job.get(key) is None for job in stored)]
    return {key: values for key, values in grid.items() if key not in later}


def main(arguments: list[str]) -> None:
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
    from rankwise.cli import train
    from rankwise.config.paths import named_path, with_paths_quoted
    from rankwise.report.panels import Table
    from rankwise.report.reproduction import compare, experiments
    from rankwise.report.runs import aligned, spelled
    from rankwise.sweep.conclude import report
    from rankwise.sweep.destinations import destinations
    from rankwise.sweep.series import in_series

    known = experiments()
    if options.name is None:
        rows = [[each.name, each.cost, each.title] for each in known.values()]
        print(*aligned([["name", "cost on two cores", "experiment"], *rows]), sep="\n")
        return
    if options.name not in known:
        raise InputError(f"There is no experiment {options.name}. Choose from {', '.join(known)}.")
    experiment = known[options.name]
    grid = experiment.grid | (experiment.paper_grid if "size=paper" in options.overrides else {})
    typed = {text.partition("=")[0]: text for text in options.overrides}
    out = typed.get("out", f"out=runs/{experiment.name}_{unique_name()}")
    if stored_in := named_path(with_paths_quoted([out], multirun=True), "out"):
        grid = _without_later_keys(grid, RunFolder(stored_in))
    sweeps: dict[tuple[str, ...], list[str]] = {}
    for model in typed["model"].partition("=")[2].split(",") if "model" in typed else grid["model"]:
        own = grid | experiment.by_model.get(model, {})
        keys = {key: f"{key}={','.join(map(spelled, values))}" for key, values in own.items()}
        keys |= {"out": out} | typed | {"model": "model"}
        sweeps.setdefault(tuple(keys.values()), []).append(model)
    changes = [text for text in options.overrides if not text.startswith("out=")]
    failure = None
    with in_series(["model"] * (len(sweeps) > 1)) as series, destinations() as folders:
        for sweep, models in sweeps.items():
            chosen = f"model={','.join(models)}"
            try:
                train.main(["-m", *(chosen if text == "model" else text for text in sweep)])
            except RunFailed as error:  # the jobs that finished are still worth comparing
                failure = error
    for folder in [folder for folder in folders if RunFolder(folder).runs_inside()]:
        tables = resolve_name(experiment.worked)() if experiment.worked else []
        worked = [Table(**table) for table in tables]
        print("", *compare(experiment, folder, views(), changes, worked), sep="\n", flush=True)
    for path, job in series.unreported.items():
        report(path, job)
    if failure:
        raise failure
