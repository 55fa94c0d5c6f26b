"""What a sweep shows: its page while the jobs run, and at the end its table and its W&B summary.

What these need is slow to import, so it is loaded only once the jobs have been checked.
"""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Self

from rankwise.errors import InputError
from rankwise.models import views
from rankwise.record.commands import path_argument
from rankwise.record.folder import RunFolder
from rankwise.record.jobs import read_jobs
from rankwise.record.queue import QueueWriter
from rankwise.runs.cluster import find_placement
from rankwise.settings.run import RunSettings

if TYPE_CHECKING:
    from rankwise.report.page.live import LivePage

log = logging.getLogger(__name__)


class Reporter:
    """Keeps a sweep's page current while its jobs run, and reports on the sweep when it has ended.

    It is a context. Leaving it before `publish` leaves a page that says that the sweep has stopped.

    Attributes:
        deferred: Whether `conclude` leaves the call of `publish` to the caller.
        ended: The sweeps that wait for that call: the settings of one job of each, by its folder.
        expected: How many jobs the sweep will have, if they are not all planned at once.
        experiment: If `rankwise reproduce` runs the sweep, its arguments but `out`.
    """

    def __init__(self, deferred: bool = False) -> None:
        self.deferred, self.ended, self.expected = deferred, dict[Path, RunSettings](), 0
        self.experiment: list[str] = []
        self._queue: QueueWriter | None = None
        self._page: LivePage | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if page := self._release(stopped=error is not None):
            page.close()

    @contextmanager
    def announcing(self, folder: Path, jobs: Sequence[RunFolder]) -> Iterator[None]:
        """Queue `jobs`, and follow the sweep in `folder`. The block stores them in its plan.

        An earlier page is marked as incomplete before the block, and the page is written after it.
        """
        from rankwise.report.page.live import LivePage

        if new := LivePage(folder, views()) if jobs and not self._page else None:
            self._page = new
            new.mark_incomplete()
        self._queue = self._queue or QueueWriter(folder, self.experiment)
        self._queue.add(jobs, self.expected)
        yield
        if new:
            new.start()

    def dequeue(self, errors: Mapping[str, BaseException | None]) -> None:
        """Note that these jobs no longer wait. `errors` has each one's error or None, by `out`."""
        if self._queue and errors:
            self._queue.remove(errors)

    def conclude(self, folder: RunFolder, job: RunSettings) -> None:
        """If a sweep has any runs, print their table, write summary.csv, and publish the report."""
        from rankwise.report.sweep import summarize

        if folder.runs_inside():
            print(*summarize(folder.path, views()), sep="\n", flush=True)
            if self.deferred:
                self.ended[folder.path] = job
            else:
                self.publish(folder.path, job)
        elif page := self._release(stopped=False):
            page.close()

    def publish(self, folder: Path, job: RunSettings) -> None:
        """Write a sweep's final page, and log its summary run to W&B if its jobs log there.

        It prints the page's path, and says how to upload any offline W&B runs. `job` is any of the
        sweep's, for its logger and its group.
        """
        from rankwise.report.page.write import PageWriter
        from rankwise.runs.tracking import log_summary

        page = self._release(stopped=False)
        writer = page.writer if page else PageWriter(folder, views())
        writer.write_once()
        print(f"Report: {writer.path}", flush=True)
        if job.logger["name"] == "wandb":
            log_summary(folder, job.logger, job.sweep)
        if any(folder.glob("*/wandb/offline-run-*")):
            log.info("W&B ran offline. To upload: rankwise sync %s", path_argument(folder))

    def _release(self, stopped: bool) -> "LivePage | None":
        """Stop following the sweep, close its queue, and return its page if it was followed."""
        if self._page:
            self._page.stop()
        if self._queue:
            self._queue.close(stopped)
        page, self._queue, self._page = self._page, None, None
        return page


@contextmanager
def reporting_on_sweep_of(job: RunSettings) -> Iterator[None]:
    """Keep a sweep's page and `summary.csv` current while the block trains one of its jobs alone.

    It does nothing for any other run, or on any node but the first.
    """
    path = Path(os.path.abspath(RunFolder(job.out).path))  # noqa: PTH100 (a link keeps its own name)
    is_planned = job.sweep and path.name in read_jobs(path.parent)
    if not is_planned or ((placement := find_placement(job.trainer)) and placement.index):
        yield
        return
    from rankwise.report.sweep import summarize

    with Reporter() as reporter:
        with reporter.announcing(path.parent, [RunFolder(path)]):
            pass  # it is in the plan already
        yield
    with suppress(InputError):  # the job may write where its sweep's files cannot be replaced
        summarize(path.parent, views())
