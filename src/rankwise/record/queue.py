"""Which of a sweep's jobs a command is about to run, so that any reader can call them waiting.

Each command has a hidden folder in the sweep's, and holds its lock for as long as it lives. The
folder stays only while it tells something that the runs' own folders cannot.
"""

import json
import shutil
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from rankwise.errors import InputError
from rankwise.record.files import write_json
from rankwise.record.folder import RunFolder, unique_name
from rankwise.record.lock import is_unlocked, lock_folder

PREFIX, FILE = ".queue_", "queue.json"


@dataclass
class Queue:
    """What one command has said about the jobs that it runs."""

    jobs: dict[str, int | None] = field(default_factory=dict)
    """When each job's `result.json` was last written before it was queued, in nanoseconds."""
    errors: dict[str, str] = field(default_factory=dict)
    """Why jobs failed before they had a `result.json`."""
    expected: int = 0
    """How many jobs the sweep will have, if the command plans them a few at a time."""
    experiment: list[str] = field(default_factory=list)
    """If the command is `rankwise reproduce`, its arguments but `out`."""

    def holds(self, name: str, written: int | None) -> bool:
        """Whether a job still waits here, given when its `result.json` was last `written`."""
        return name in self.jobs and written in (None, self.jobs[name])


def read_queues(sweep: Path) -> list[tuple[Queue, bool]]:
    """Read each command's queue in a sweep's folder, with whether that command is alive."""
    found = []
    for folder in sorted(sweep.glob(f"{PREFIX}*")):
        with suppress(OSError, ValueError, TypeError):  # its command has just begun, or ended
            queue = Queue(**json.loads((folder / FILE).read_bytes()))
            found.append((queue, not is_unlocked(folder)))
    return found


class QueueWriter:
    """This command's queue in a sweep's folder. It replaces those of commands that have ended.

    The jobs do not depend on it, so an error in writing it is ignored.
    """

    def __init__(self, sweep: Path, experiment: Iterable[str] = ()) -> None:
        self._folder, self._lock = sweep / f"{PREFIX}{unique_name()}", ExitStack()
        self._queue = Queue(experiment=list(experiment))
        for file in list(sweep.glob(f"{PREFIX}*/{FILE}")):
            if is_unlocked(file.parent):
                shutil.rmtree(file.parent, ignore_errors=True)
        with suppress(OSError, InputError):
            self._folder.mkdir()
            self._lock.enter_context(lock_folder(self._folder))

    def add(self, jobs: Iterable[RunFolder], expected: int) -> None:
        """Queue these jobs, and say how many the sweep is `expected` to have in the end."""
        for job in jobs:
            written = job.result_file.stat().st_mtime_ns if job.holds_run() else None
            self._queue.jobs[job.path.name] = written
        self._queue.expected = expected
        self._write()

    def remove(self, errors: Mapping[str, BaseException | None]) -> None:
        """Take jobs out of the queue. `errors` has each one's error or None, by its folder."""
        for out, error in errors.items():
            self._queue.jobs.pop(name := Path(out).name, None)
            if error and not RunFolder(out).holds_run():
                self._queue.errors[name] = str(error)
        self._write()

    def close(self, stopped: bool) -> None:
        """Give up the queue. It is kept if the command was `stopped` early, or it holds errors."""
        if not stopped:
            self._queue.expected = 0
            self._write()
        self._lock.close()
        is_written = (self._folder / FILE).exists()
        if not (is_written and (stopped or self._queue.errors)):
            shutil.rmtree(self._folder, ignore_errors=True)

    def _write(self) -> None:
        """Replace the queue's file."""
        with suppress(OSError):
            write_json(self._folder / FILE, asdict(self._queue))
