"""Finding and reading every run under a folder, whatever state each is in."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import get_args

from rankwise.errors import InputError
from rankwise.record.folder import RunFolder
from rankwise.record.identity import PATHS, fingerprint, flatten, identity
from rankwise.record.jobs import read_jobs
from rankwise.record.migrate import completed_metrics, epsilon_unit
from rankwise.record.result import Result, Status, data_label
from rankwise.report.runs import (
    CHOICES,
    MALFORMED,
    UNKNOWN,
    RunRow,
    Views,
    grouped,
    readable_warnings,
    varied_keys,
)
from rankwise.report.versions import with_named_inputs
from rankwise.sharing import withholds_records
from rankwise.sharing.text import shared_error, shared_notes


@dataclass
class FoundRuns:
    """The runs under the folder `root`, in whatever state each is."""

    root: Path
    runs: list[RunRow] = field(default_factory=list)
    """Each is named by its path within the folder. Jobs that are only planned are here too."""
    damaged: dict[str, str] = field(default_factory=dict)
    """Why each of the other run folders cannot be read."""

    def states(self) -> dict[str, str]:
        """The status of every run by its name, with "unreadable" for a damaged one."""
        named = {run.name: run.status for run in self.runs}
        return named | dict.fromkeys(self.damaged, "unreadable")

    def unfinished(self) -> dict[str, str]:
        """The status of each run that did not finish, by its name."""
        return {name: s for name, s in self.states().items() if s not in ("finished", "repeat")}

    def shortfall(self) -> str:
        """A phrase such as "3 of 6 runs did not finish (1 killed, 2 not started)", or ""."""
        counts = Counter(self.unfinished().values())
        kinds = ", ".join(f"{count} {state}" for state, count in counts.items())
        return kinds and f"{counts.total()} of {len(self.states())} runs did not finish ({kinds})"

    def directly_in(self, folder: str) -> "FoundRuns":
        """Only the runs that lie directly in this subfolder, which form one sweep."""
        return FoundRuns(
            self.root / folder,
            [run for run in self.runs if run.name.rpartition("/")[0] == folder],
            {name: why for name, why in self.damaged.items() if name.rpartition("/")[0] == folder},
        )


def find_runs(root: Path, views: Views, show_data: bool | None = None) -> FoundRuns:
    """Find and read every run under `root`, damaged ones and jobs not yet started included.

    A run that duplicates another is marked as a repeat, and a folder without runs is refused. What
    may not be shared of the user's data is left out; `show_data` overrides each run's own setting
    on that.
    """
    found, remedy = FoundRuns(root), "Name a run, a sweep or a folder of them."
    if not root.is_dir():
        state = "is not a folder" if root.exists() else "does not exist"
        raise InputError(f"{root} {state}, so it holds no runs. {remedy}")
    for folder, paths in _walk(root):
        results = []
        for path in paths:
            name = path.relative_to(root).as_posix() if path != root else root.resolve().name
            if result := _add_run(found, path, name, views, show_data):
                results.append(result)
        for path, job in _not_started(folder, results):
            with suppress(*MALFORMED):
                row = as_row(job, path, path.relative_to(root).as_posix(), views)
                found.runs.append(replace(row, status="not started"))
    if not found.runs and not found.damaged:
        raise InputError(f"{root} holds no runs. {remedy}")
    found.runs = _with_repeats(with_named_inputs(sorted(found.runs, key=_by_name)))
    return found


def read_run(path: Path, name: str, views: Views) -> RunRow:
    """Read the run at `path` as a `RunRow` called `name`, without what may not be shared."""
    return as_row(RunFolder(path).read_result(), path, name, views)


def as_row(
    result: Result, path: Path, name: str, views: Views, show_data: bool | None = None
) -> RunRow:
    """A run's result as a `RunRow`, without what may not be shared.

    It raises one of `MALFORMED` for a damaged record. `show_data` overrides the run's setting.
    """
    settings = {key.removesuffix(".name"): v for key, v in identity(result.config).items()}
    flat = flatten(result.config)
    for key in filter(flat.get, PATHS):  # a reader knows a file by its name, and not its digest
        settings[key] = flat[key]
        settings[f"source.{key}"] = settings.pop(f"source.{key.replace('.', '_')}", None)
    settings["data"] = data_label(result)
    if result.parent:
        settings["init_from"] = result.parent["path"]
        settings["source.init_from"] = result.parent["weights_sha256"][:16]
    elif flat.get("init_from"):
        settings["init_from"] = flat["init_from"]
    settings |= {"seed": int(settings["seed"]), **{key: str(settings[key]) for key in CHOICES}}
    if result.status not in get_args(Status):
        raise ValueError(f"there is no status {result.status}")
    withheld = withholds_records(result, show_data)
    error, notes = result.error, result.notes
    if withheld:
        error, notes = error and shared_error(error), shared_notes(notes)
    killed = result.status == "running" and RunFolder(path).is_abandoned()
    return RunRow(
        name,
        "killed" if killed else result.status,
        family := str(result.config["model"]["family"]),
        settings,
        completed_metrics(result.metrics),
        readable_warnings(result.warnings, withheld),
        result.config,
        path,
        str(result.id),
        int(result.step),
        error and str(error),
        tuple(map(str, notes)),
        views.get(family, UNKNOWN),
        str(result.environment.get("working_folder", "")),
        str(result.data_digest),
        epsilon_unit=epsilon_unit(result.metrics, result.config, result.notes),
        withholds_records=withheld,
    )


def _walk(root: Path) -> Iterator[tuple[Path, list[Path]]]:
    """Yield each folder under `root`, with the run folders directly inside it.

    A `root` that is a run yields only itself. Hidden folders and W&B's are skipped.
    """
    if _is_run(root):
        yield root, [root]
        return
    seen = {root.resolve()}
    for folder, inside, _ in os.walk(root, followlinks=True):
        paths = []
        for path in (Path(folder, name) for name in sorted(inside)):
            if not (path.name.startswith(".") or path.name == "wandb" or path.resolve() in seen):
                seen.add(path.resolve())
                paths.append(path)
        runs = [path for path in paths if _is_run(path)]
        inside[:] = [path.name for path in paths if path not in runs]
        yield Path(folder), runs


def _is_run(path: Path) -> bool:
    """Whether a folder is a run's, and not a sweep's that holds the user's own `metrics.csv`."""
    folder = RunFolder(path)
    return folder.holds_run() or (folder.was_begun() and not folder.runs_inside())


def _add_run(
    found: FoundRuns, path: Path, name: str, views: Views, show_data: bool | None
) -> Result | None:
    """Adds the run at `path` to `found`, as readable or damaged, and returns any result."""
    if not RunFolder(path).holds_run():
        found.damaged[name] = "It has no result.json: it is starting, or half-written."
        return None
    try:
        result = RunFolder(path).read_result()
        run = as_row(result, path, name, views, show_data)
        if run.status == "finished":
            run.view.lines(run.metrics)  # shows that they are whole
    except InputError as error:
        found.damaged[name] = str(error).replace(str(path / "result.json"), "result.json")
    except MALFORMED as error:
        found.damaged[name] = f"result.json is incomplete ({type(error).__name__}: {error})."
    else:
        found.runs.append(run)
        return result
    return None


def _not_started(folder: Path, results: list[Result]) -> Iterator[tuple[Path, Result]]:
    """The path and a stand-in result of each job that a sweep planned and has not begun.

    What only a run finds out about its data and its parent is taken from its neighbours.
    """
    jobs = {n: c for n, c in read_jobs(folder).items() if not RunFolder(folder / n).was_begun()}
    begun = {fingerprint(result.config) for result in results if jobs}
    stand_ins = {result.config["data"]["name"] for result in results if result.stand_in}
    parents = {result.config.get("init_from"): result.parent for result in results}
    for name, config in jobs.items():
        if fingerprint(config) not in begun:  # or else its folder was renamed
            stand_in, parent = config["data"]["name"] in stand_ins, parents.get(config["init_from"])
            yield folder / name, Result(config, stand_in=stand_in, parent=parent)


def _by_name(run: RunRow) -> list[tuple[float, str]]:
    """A key that sorts runs by name, with numbers by their value: seed-2 before seed-10."""
    return [(float(n or -1), text) for n, text in re.findall(r"(\d+(?:\.\d+)?)|(\D+)", run.name)]


def _with_repeats(runs: list[RunRow]) -> list[RunRow]:
    """Return the runs, with the status "repeat" for each duplicate of another in its folder.

    Duplicates are finished, and have the same settings, seed and data. The one with the most
    metrics counts.
    """
    finished, repeats = [run for run in runs if run.status == "finished"], {}
    for alike in grouped(finished, [*varied_keys(finished), "seed"]):
        firsts: dict[tuple[Path, str], RunRow] = {}
        for run in sorted(alike, key=lambda run: -len(run.metrics)):
            if (first := firsts.setdefault((run.path.parent, run.data_digest), run)) is not run:
                repeats[run] = replace(run, status="repeat", repeats=first.name)
    return [repeats.get(run, run) for run in runs]
