"""The run folder: its files, and the lock that keeps it to one writer."""

import csv
import io
import json
import os
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import yaml

from rankwise.errors import InputError, RunFailed, write_error
from rankwise.record.commands import train_command
from rankwise.record.files import (
    is_partial,
    make_subfolder,
    nonfinite_to_none,
    write_json,
    write_text,
)
from rankwise.record.lock import LOCK, is_unlocked, lock_folder
from rankwise.record.migrate import migrated_evaluation, migrated_preview, migrated_result
from rankwise.record.notes import restored, shared_forms
from rankwise.record.result import FORMAT, Result

Row = dict[str, float]


def unique_name() -> str:
    """A file name from the current time and a random suffix, so that such names sort by time."""
    return f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{uuid.uuid4().hex[:6]}"


def check_format(version: object, path: Path) -> None:
    """Raise `InputError` if a file's format `version` is no integer, or is too new to read."""
    if not isinstance(version, int):
        raise InputError(f"{path} was not written by rankwise. Name a run folder.")
    if version > FORMAT:
        raise InputError(
            f"{path} has format {version}, and this rankwise reads up to {FORMAT}. Upgrade it."
        )


def read_sweep_file(path: Path) -> dict[str, Any]:
    """Read one of a sweep's own JSON files, or return an empty dict if it does not exist.

    Raises `InputError` if its format is newer than this release reads.
    """
    if not path.exists():
        return {}
    stored = json.loads(path.read_bytes())
    check_format(stored["format"], path)
    return dict(stored)


def make_folder(path: Path) -> None:
    """Create a folder and its parents, or raise an error that says why that failed."""
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise _unwritable(path, error) from None


def _unwritable(path: Path, error: OSError) -> InputError | RunFailed:
    """The error to raise when a run's folder cannot be written."""
    return write_error(path, error, "Choose another folder with out=.")


class RunFolder:
    """The paths of a run's files, and how to read and write them.

    Nothing in the folder depends on its path, so it can be moved or copied.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.result_file = self.path / "result.json"
        self.config_file = self.path / "config.yaml"
        self.history_file = self.path / "metrics.csv"
        self.checkpoint_file = self.path / "checkpoint.pt"
        self.preview_file = self.path / "preview.json"
        self.network_file = self.path / "network.bin"
        self.compression_set_file = self.path / "compression_set.csv"
        self.local_dimension_file = self.path / "local_dimension.csv"
        self.split_file = self.path / "split.npz"
        self.facts_file = self.path / "facts.npz"
        self.verdicts_file = self.path / "verdicts.csv"
        self.counterexamples_file = self.path / "counterexamples.npz"
        self.figures = self.path / "figures"
        self.evaluations = self.path / "evaluations"
        self.evaluated_verdicts = self.path / "verdicts"
        """For each file in `evaluations`, its verdicts and counterexamples under the same name."""
        self.unfinished = self.path / "unfinished"
        """The journals of the measurements that were stopped."""

    @property
    def contents(self) -> list[Path]:
        """The paths of all the files and folders that a run writes, with `result.json` last."""
        files = [self.config_file, self.history_file, self.checkpoint_file, self.preview_file]
        files += [self.network_file, self.local_dimension_file, self.split_file, self.facts_file]
        files += [self.verdicts_file, self.counterexamples_file, self.compression_set_file]
        folders = [self.figures, self.evaluations, self.evaluated_verdicts, self.unfinished]
        return [*files, *folders, self.path / "wandb", self.result_file]

    def holds_run(self) -> bool:
        """Whether the folder has a `result.json`."""
        return os.path.isfile(self.result_file)  # noqa: PTH113 (Path.is_file can raise)

    def was_begun(self) -> bool:
        """Whether a run has claimed the folder, even if it left no result there."""
        ours = (self.result_file, self.path / LOCK, self.checkpoint_file, self.history_file)
        return any(map(os.path.isfile, ours))

    def is_abandoned(self) -> bool:
        """Whether it is known that no process holds the folder's lock. This writes nothing."""
        return is_unlocked(self.path)

    def is_damaged(self) -> bool:
        """Whether this is a run whose result.json was cut short or garbled."""
        try:
            json.loads(self.result_file.read_bytes())
        except (OSError, ValueError) as error:
            return isinstance(error, ValueError) and self.config_file.is_file()
        return False

    def runs_inside(self) -> list[Path]:
        """The subfolders that hold a run, as those of a sweep do, sorted by name."""
        return sorted(file.parent for file in self.path.glob("*/result.json"))

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Create the run's folder, and hold its lock for the block.

        Raises `InputError` if another process holds it, or if it holds a sweep or files that a run
        would overwrite. Partial files of a killed process are deleted. A folder that was made here
        is removed again if the block leaves no result in it.
        """
        created = not os.path.exists(self.path)  # noqa: PTH110 (Path.exists can raise)
        make_folder(self.path)
        lock = ExitStack()
        try:
            self._check_not_foreign()
            lock.enter_context(lock_folder(self.path))
        except OSError as error:
            raise _unwritable(self.path, error) from None
        try:
            for leftover in filter(is_partial, self.path.iterdir()):
                leftover.unlink()
            yield
        finally:
            lock.close()
            if created and not self.holds_run():  # the input was refused, so leave no trace
                with suppress(OSError):
                    (self.path / LOCK).unlink(missing_ok=True)
                    self.path.rmdir()

    def _check_not_foreign(self) -> None:
        """Refuse a folder in which a new run would overwrite other files, or that holds a sweep."""
        if self.holds_run():
            return
        added_to = [self.evaluations, self.path / "wandb"]  # and never replaced
        if (self.path / LOCK).exists():  # a run that was killed before it wrote its result
            added_to.append(self.split_file)
        clashes = [path.name for path in self.contents if path.exists() and path not in added_to]
        if clashes:
            raise InputError(
                f"{self.path} is not a run, and its {clashes[0]} would be overwritten. "
                "Choose another out=."
            )
        if self.runs_inside():
            raise InputError(
                f"{self.path} holds other runs. Add -m if it is a sweep, or choose another out=."
            )

    def set_aside(self, name: str, only: list[Path] | None = None) -> None:
        """Move the run's files, or `only` those given, to earlier/NAME within its folder."""
        target = self.path / "earlier" / name
        make_folder(target)
        for path in only or self.contents:
            if path.exists():
                path.replace(target / path.name)

    def read_result(self) -> Result:
        """Read `result.json` as today's format, or raise `InputError` with the reason."""
        if not self.holds_run():
            if inside := self.runs_inside():
                raise InputError(f"{self.path} holds several runs. Name one, such as {inside[0]}.")
            state = "has no result.json" if self.path.exists() else "does not exist"
            raise InputError(f"{self.path} {state}. Name a folder that `rankwise train` wrote.")
        try:
            content = json.loads(self.result_file.read_bytes())
            check_format(content.get("format"), self.result_file)
            return Result.from_json(migrated_result(content))
        except InputError:
            raise
        except (OSError, ValueError, TypeError, AttributeError, KeyError) as error:
            raise InputError(
                f"{self.result_file} cannot be read ({error}). Restore it, or train again with "
                "another out=."
            ) from None

    def read_finished(self) -> Result:
        """Read `result.json`, and refuse a run that has failed or has not finished."""
        result = self.read_result()
        if result.status == "failed":
            raise InputError(f"The run in {self.path} failed: {result.error} Train a new one.")
        if result.status != "finished":
            raise InputError(
                f"The run in {self.path} has not finished (status: {result.status}). If nothing "
                f"is training it, resume it: {train_command('out', self.path, [result.config])}"
            )
        return result

    def write_result(self, result: Result) -> None:
        """Replace `result.json`."""
        write_json(self.result_file, result.to_json())

    def write_config(self, config: dict[str, Any]) -> None:
        """Replace `config.yaml`."""
        write_text(self.config_file, yaml.safe_dump(config, sort_keys=False, allow_unicode=True))

    def write_history(self, rows: list[Row]) -> None:
        """Replace `metrics.csv` with these rows of the training curves."""
        text = io.StringIO()
        columns = dict.fromkeys(["step", *(name for row in rows for name in row)])
        writer = csv.DictWriter(text, list(columns), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
        write_text(self.history_file, text.getvalue())

    def read_history(self) -> list[Row]:
        """Read the rows of `metrics.csv`, without their empty cells."""
        with self.history_file.open(newline="", encoding="utf-8") as file:
            return [
                {
                    name: int(cell) if name == "step" else float(cell)
                    for name, cell in row.items()
                    if cell
                }
                for row in csv.DictReader(file)
            ]

    def last_logged_step(self) -> int:
        """The step of the last row of `metrics.csv`, or 0 if there is none."""
        try:
            return int(self.history_file.read_bytes().rstrip().rpartition(b"\n")[2].split(b",")[0])
        except (OSError, ValueError):
            return 0

    def write_preview(self, content: dict[str, Any]) -> None:
        """Replace `preview.json`, which holds the data behind the report's pictures."""
        compact = json.dumps(
            nonfinite_to_none({"format": FORMAT, **content}), separators=(",", ":")
        )
        write_text(self.preview_file, compact)

    def read_preview(self, metrics: Mapping[str, Any]) -> dict[str, Any]:
        """Read `preview.json` as today's format, given the run's `metrics`. Empty if absent."""
        if not self.preview_file.is_file():
            return {}
        return migrated_preview(json.loads(self.preview_file.read_bytes()), metrics)

    def read_evaluations(self) -> list[dict[str, Any]]:
        """Read what each `rankwise evaluate` has stored, oldest first."""
        files = sorted(
            self.evaluations.glob("*.json"), key=lambda f: (f.name[:19], f.stat().st_mtime)
        )
        cause = self.read_result().dependence if files else None
        found = [migrated_evaluation(json.loads(file.read_bytes()), cause) for file in files]
        for each in found:
            each["warnings"] = [restored(text, each["shared"]) for text in each["warnings"]]
        return found

    def verdict_files(self, evaluation: Path) -> tuple[Path, Path]:
        """The paths of the verdicts and of the counterexamples that belong to an evaluation."""
        stem = self.evaluated_verdicts / evaluation.stem
        return stem.with_suffix(".csv"), stem.with_suffix(".npz")

    def add_evaluation(
        self, content: dict[str, Any], write_verdicts: Callable[[Path, Path], None] | None = None
    ) -> Path:
        """Store an evaluation as a new file in `evaluations/`, and return its path.

        A classifier's `write_verdicts` is given the evaluation's `verdict_files`.
        """
        path = self.evaluations / f"{unique_name()}.json"
        try:
            make_subfolder(self.evaluations)
            if write_verdicts:
                make_subfolder(self.evaluated_verdicts)
                write_verdicts(*self.verdict_files(path))
            shared = shared_forms(content["warnings"])
            write_json(path, {"format": FORMAT, **content, "shared": shared})
        except OSError as error:
            raise write_error(self.path, error, "Evaluate a copy of the run.") from None
        return path
