"""Finding and reading every run under a folder, whatever state each is in."""

import re
import time
from collections import Counter
from collections.abc import Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import get_args

from rankwise.errors import InputError
from rankwise.record.folder import RunFolder
from rankwise.record.identity import PATHS, Config, fingerprint, flatten, identity
from rankwise.record.jobs import read_jobs
from rankwise.record.migrate import completed_metrics, epsilon_unit
from rankwise.record.queue import read_queues
from rankwise.record.result import Result, Status, data_label
from rankwise.record.walking import FileStamp, file_stamp, run_stamp, walk_runs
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

MEASURED = ("finished", "repeat")
"""The states of a run that has its metrics."""
UNDER_WAY = ("running", "waiting")
"""The states of a job that a command is still to finish."""
SWEEP_FILES = ("planned_jobs.", "reproduction.", "search.")
"""How the names begin of a sweep's own files that a report reads."""
WITHHELD_REFUSAL = (
    "It failed before it began. The error may quote the data, so it is shown only under "
    "show_data=true."
)
LONGEST_SILENCE = 600.0
"""Where locks tell nothing, a run that has written nothing for this many seconds was killed."""


@dataclass
class FoundRuns:
    """The runs under the folder `root`, in whatever state each is."""

    root: Path
    runs: list[RunRow] = field(default_factory=list)
    """Each is named by its path within the folder. Jobs that are only planned are here too."""
    damaged: dict[str, str] = field(default_factory=dict)
    """Why each of the other run folders cannot be read."""
    unplanned: dict[str, tuple[str, int]] = field(default_factory=dict)
    """By subfolder, the status and number of the jobs that a search has yet to draw."""
    has_live_command: bool = False
    """Whether a sweep's command is at work, if only between two jobs."""
    stamps: dict[str, Hashable] = field(default_factory=dict)
    """By the name of a run or a sweep, a value that changes whenever its files do."""

    def states(self) -> dict[str, str]:
        """The status of every run by its name, with "unreadable" for a damaged one."""
        named = {run.name: run.status for run in self.runs}
        return named | dict.fromkeys(self.damaged, "unreadable")

    def unfinished(self) -> dict[str, str]:
        """The status of each run that did not finish, by its name."""
        return {name: s for name, s in self.states().items() if s not in MEASURED}

    def counts(self) -> Counter[str]:
        """How many jobs have each status, with those that are not planned yet."""
        counts = Counter(self.states().values())
        for state, count in self.unplanned.values():
            counts[state] += count
        return counts

    def shortfall(self) -> str:
        """A phrase such as "3 of 6 runs did not finish (1 killed, 2 not started)", or "".

        While any runs or waits, they "have not finished yet".
        """
        counts = self.counts()
        missing = {state: n for state, n in counts.items() if state not in MEASURED}
        kinds = ", ".join(f"{count:,} {state}" for state, count in missing.items())
        verb = "have not finished yet" if missing.keys() & UNDER_WAY else "did not finish"
        return kinds and f"{sum(missing.values()):,} of {counts.total():,} runs {verb} ({kinds})"

    def directly_in(self, folder: str) -> "FoundRuns":
        """Only the runs that lie directly in this subfolder, which form one sweep."""
        return FoundRuns(
            self.root / folder,
            [run for run in self.runs if run.sweep == folder],
            {name: why for name, why in self.damaged.items() if name.rpartition("/")[0] == folder},
            {name: jobs for name, jobs in self.unplanned.items() if name == folder},
        )


def find_runs(root: Path, views: Views, show_data: bool | None = None) -> FoundRuns:
    """Find and read every run under `root`, damaged ones and jobs not yet started included.

    A run that duplicates another is marked as a repeat, and a folder without runs is refused. What
    may not be shared of the user's data is left out; `show_data` overrides each run's own setting
    on that.
    """
    return with_names_and_repeats(RunReader(root, views, show_data).look())


def with_names_and_repeats(found: FoundRuns) -> FoundRuns:
    """Copy the runs of a `RunReader.look` in order, with their files named and repeats marked."""
    runs = sorted(found.runs, key=_by_name)
    return replace(found, runs=_with_repeats(with_named_inputs(runs)))


@dataclass
class _Record:
    """What one run's folder held when it was last read."""

    stamp: tuple[FileStamp, ...]
    """Of its files, `result.json` first."""
    result: Result | None = None
    row: RunRow | None = None
    damage: str = ""

    @property
    def written(self) -> int | None:
        """When its `result.json` was written, in nanoseconds. None if it has none."""
        return self.stamp[0] and self.stamp[0][0]

    @cached_property
    def fingerprint(self) -> str | None:
        """The hash of its settings, if those could be read."""
        return fingerprint(self.result.config) if self.result else None


@dataclass
class _Plan:
    """A sweep's planned jobs as they were last read."""

    stamp: tuple[FileStamp, ...]
    configs: dict[str, Config]
    fingerprints: dict[str, str]
    rows: dict[tuple[str, ...], RunRow] = field(default_factory=dict)
    """Those that stand for jobs without a result, by all that each was made from."""


class RunReader:
    """Reads the runs under a folder again and again, and each time only the files that changed."""

    def __init__(self, root: Path, views: Views, show_data: bool | None = None) -> None:
        self.root, self._views, self._show_data = root, views, show_data
        self._records: dict[Path, _Record] = {}
        self._plans: dict[Path, _Plan] = {}
        self._abandoned: dict[Path, Hashable] = {}
        """The stamp of each run that seemed to be killed at the last look."""
        self._locks_are_shared = True

    def look(self) -> FoundRuns:
        """Return what `scan` does, or refuse a folder without any runs."""
        root, remedy = self.root, "Name a run, a sweep or a folder of them."
        if not root.is_dir():
            state = "is not a folder" if root.exists() else "does not exist"
            raise InputError(f"{root} {state}, so it holds no runs. {remedy}")
        if not (found := self.scan()).runs and not found.damaged:
            raise InputError(f"{root} holds no runs. {remedy}")
        return found

    def scan(self) -> FoundRuns:
        """Return the runs as they are now, each judged alone. There may be none."""
        found = FoundRuns(self.root)
        for folder, paths, files in walk_runs(self.root):
            self._add_folder(found, folder, paths, files)
        return found

    def _add_folder(
        self, found: FoundRuns, folder: Path, paths: list[Path], files: list[str]
    ) -> None:
        """Add the runs at `paths` to `found`, and the jobs that their `folder` has only planned.

        `files` are the names of the folder's own files.
        """
        inside = "/".join(folder.relative_to(self.root).parts)
        prefix, queues = inside and f"{inside}/", read_queues(folder)
        records = {path.name: self._record(path, prefix) for path in paths}
        rows = {name: record.row for name, record in records.items() if record.row}
        written = {name: record.written for name, record in records.items()}
        live = [queue for queue, is_held in queues if is_held]
        for name, row in rows.items():  # a waiting job's lock is not tried: it will be claimed
            if row.status == "running" and not any(q.holds(name, written[name]) for q in live):
                rows[name] = self._unless_killed(row, records[name])
        # A scheduler goes on with the jobs of a command that has died.
        running = {name for name, row in rows.items() if row.status == "running"}
        live = [queue for queue, is_held in queues if is_held or running & queue.jobs.keys()]
        errors = {name: error for queue, _ in queues for name, error in queue.errors.items()}
        plan, known = self._plan(folder, files), _Neighbours(records.values())
        for name in self._without_result(plan, records):
            is_queued = any(queue.holds(name, None) for queue in live)
            if is_queued or name in errors or name not in records:
                with suppress(*MALFORMED):
                    error = None if is_queued else errors.get(name)
                    rows[name] = self._planned_row(folder / name, prefix, plan, known, error)
        for name, row in rows.items():
            if any(queue.holds(name, written.get(name)) for queue in live):
                row = replace(row, status="waiting", error=None)
            found.runs.append(row)
            found.stamps[row.name] = records[name].stamp if name in records else None
        for name in sorted(records.keys() - rows.keys()):
            found.damaged[self._name(folder / name, prefix)] = records[name].damage
        found.stamps[f"{inside}/"] = plan.stamp
        found.has_live_command |= any(is_held for _, is_held in queues)
        expected = max((queue.expected for queue, _ in queues), default=0)
        if (unplanned := expected - len({*records, *rows})) > 0:
            is_coming = any(is_held and queue.expected for queue, is_held in queues)
            found.unplanned[inside] = "waiting" if is_coming else "not started", unplanned

    def _name(self, path: Path, prefix: str) -> str:
        """A run's name: its path within the root, or the root's own name if that is the run."""
        return path.resolve().name if path == self.root else prefix + path.name

    def _record(self, path: Path, prefix: str) -> _Record:
        """Return what the run at `path` holds, and read it only if its files have changed."""
        stamp = run_stamp(path)
        if (known := self._records.get(path)) and known.stamp == stamp:
            return known
        record = self._records[path] = _Record(stamp)
        if not (folder := RunFolder(path)).holds_run():
            record.damage = "It has no result.json: it is starting, or half-written."
            return record
        try:
            result = folder.read_result()
            row = as_row(result, path, self._name(path, prefix), self._views, self._show_data)
            if row.status == "finished":
                row.view.lines(row.metrics)  # shows that they are whole
        except InputError as error:
            record.damage = str(error).replace(str(folder.result_file), "result.json")
        except MALFORMED as error:
            record.damage = f"result.json is incomplete ({type(error).__name__}: {error})."
        else:
            record.result, record.row = result, row
        return record

    def _unless_killed(self, row: RunRow, record: _Record) -> RunRow:
        """A run whose record says that it runs: at its latest step, or as "killed" if it does not.

        A run that goes on writing without a lock shows that locks do not reach this machine. From
        then on, a run counts as killed only once its files have stood still for long.
        """
        # It may have finished, and given up its lock, since its record was read.
        if row.folder.is_abandoned() and run_stamp(row.path) == record.stamp:
            progress = record.stamp[:2]
            before, self._abandoned[row.path] = self._abandoned.get(row.path, progress), progress
            self._locks_are_shared &= before == progress
            silence = time.time() - max(stamp[0] for stamp in record.stamp if stamp) / 1e9
            limit = max(LONGEST_SILENCE, 2 * row.config.get("checkpoint_seconds", 0))
            if self._locks_are_shared or silence > limit:
                return replace(row, status="killed")
        else:
            self._abandoned.pop(row.path, None)
        return replace(row, step=max(row.step, row.folder.last_logged_step()))

    def _plan(self, folder: Path, files: list[str]) -> _Plan:
        """Return a folder's planned jobs, and read them only if the sweep's files have changed."""
        stamp = tuple(file_stamp(folder / name) for name in files if name.startswith(SWEEP_FILES))
        if folder not in self._plans or self._plans[folder].stamp != stamp:
            self._plans[folder] = _Plan(stamp, read_jobs(folder), {})
        return self._plans[folder]

    @staticmethod
    def _without_result(plan: _Plan, records: dict[str, _Record]) -> list[str]:
        """The names of the planned jobs that have no `result.json`, here or in a renamed folder."""
        names = [n for n in plan.configs if n not in records or records[n].written is None]
        begun = {record.fingerprint for record in records.values() if names}
        for name in set(names) - plan.fingerprints.keys():
            plan.fingerprints[name] = fingerprint(plan.configs[name])
        return [name for name in names if plan.fingerprints[name] not in begun]

    def _planned_row(
        self, path: Path, prefix: str, plan: _Plan, known: "_Neighbours", error: str | None
    ) -> RunRow:
        """A row for a planned job without a result: not started, or failed with this `error`."""
        config = plan.configs[path.name]
        stand_in = config["data"]["name"] in known.stand_ins
        parent = known.parents.get(config["init_from"])
        if (key := (path.name, repr((stand_in, parent, error)))) not in plan.rows:
            result = Result(config, error=error, stand_in=stand_in, parent=parent)
            row = as_row(result, path, prefix + path.name, self._views, self._show_data)
            cause = WITHHELD_REFUSAL if error and row.withholds_records else row.error
            plan.rows[key] = replace(row, status="failed" if error else "not started", error=cause)
        return plan.rows[key]


class _Neighbours:
    """What only a run finds out about its data and its parent, for the jobs that have not begun."""

    def __init__(self, records: Iterable[_Record]) -> None:
        results = [record.result for record in records if record.result]
        self.stand_ins = {result.config["data"]["name"] for result in results if result.stand_in}
        self.parents = {result.config.get("init_from"): result.parent for result in results}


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
    return RunRow(
        name,
        result.status,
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
        str(result.data_digest),
        epsilon_unit=epsilon_unit(result.metrics, result.config, result.notes),
        withholds_records=withheld,
        planned_steps=result.planned_steps,
    )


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
