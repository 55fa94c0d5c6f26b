"""Keeping a report's page current while its jobs run, within a small share of the CPU."""

import logging
import os
import re
import shutil
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from rankwise.errors import InputError, Interrupted, first_line
from rankwise.processes import usable_cores
from rankwise.record.files import atomic_write, is_partial
from rankwise.record.lock import lock_folder
from rankwise.report.page.write import PROGRESS_END, PROGRESS_START, PageWriter, progress_html
from rankwise.report.progress import Forecast, Progress, progress_of
from rankwise.report.runs import Views

log = logging.getLogger(__name__)

LOOK_SECONDS = 2.0
"""The folder is looked at this often at most, and the page's time stamp is renewed this often."""
LONG_RUN_SECONDS = 5.0
"""A single run gets a page once it has taken this long."""
SHARE_OF_A_CORE, LARGEST_SHARE = 0.03, 0.25
LOOKING = 0.3
"""Of the share, this part goes to the progress, and the rest to the whole page."""


class LivePage:
    """Rewrites a folder's page from a thread whenever its runs change, from `start` to `stop`.

    An open page reads its own file again every few seconds. It takes a file whose time stamp stands
    still as a sign that the writer has died, so a second thread keeps touching the file. If several
    processes follow one page, the one that holds its lock writes, and another takes over after it.

    Attributes:
        writer: What reads the runs and writes the page. It keeps what it has read.
        cpu_seconds: The CPU time that following has taken so far.
    """

    def __init__(
        self, folder: Path, views: Views, output: Path | None = None, show_data: bool | None = None
    ) -> None:
        self.writer, self.cpu_seconds = PageWriter(folder, views, output, show_data), 0.0
        self._lock_folder = self.writer.path.with_name(f".{self.writer.path.name[:50]}.writer")
        self._lock: ExitStack | None = None
        self._forecast, self._stopping = Forecast(), threading.Event()
        self._threads: list[threading.Thread] = []
        self._credit = {"looking": 0.0, "rendering": 0.0}
        self._shown: Progress | None = None
        self._inode: int | None = None
        """That of the file which this process wrote last, while its updates succeed."""
        self._warned = False

    def mark_incomplete(self) -> None:
        """Make a page that is there already say that jobs are starting, without reading any run."""
        path, block = self.writer.path, f"(?s){PROGRESS_START}.*?{PROGRESS_END}".encode()
        with self._harmless(), suppress(FileNotFoundError):
            starting = progress_html(Progress({}, under_way=True), "", followed=True).encode()
            page, found = re.subn(block, lambda _: starting, path.read_bytes(), count=1)
            if not found:  # an earlier release wrote it
                path.unlink()
                return
            with atomic_write(path) as file:
                file.write(page)

    def start(self, delay: float = 0.0) -> None:
        """Begin to follow the folder. With no `delay`, the page is written before this returns."""
        if not delay:
            self._update()
            self._credit = dict.fromkeys(self._credit, 0.0)
        self._threads = [
            threading.Thread(target=self._follow, args=(delay or LOOK_SECONDS,), daemon=True),
            threading.Thread(target=self._keep_touching, daemon=True),
        ]
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        """Stop following. The page then still says that it is followed, until it is rewritten."""
        self._stopping.set()
        for thread in self._threads:
            thread.join()
        if self._lock:
            self._lock.close()

    def close(self) -> None:
        """Stop following, and if the page exists, write it a last time as the runs now stand."""
        self.stop()
        if self.writer.path.exists():
            with self._harmless():
                self.writer.write_once()

    def _follow(self, delay: float) -> None:
        """Earn CPU time as time passes, and update the page when it suffices, until `stop`.

        Python runs one thread at a time, so while this process trains, one core's share is earned.
        """
        before = _clocks()
        while not self._stopping.wait(delay):
            now, delay = _clocks(), LOOK_SECONDS
            passed, others = now[0] - before[0], now[1] - before[1]
            cores, before = 1 if others > 0.1 * passed else usable_cores(), now
            earned = passed * min(SHARE_OF_A_CORE * cores, LARGEST_SHARE)
            self._credit["looking"] += LOOKING * earned
            self._credit["rendering"] += (1 - LOOKING) * earned
            if self._credit["looking"] >= 0:
                self._update()

    def _update(self) -> None:
        """Look at the runs, and write the page if they have changed.

        Its tables and plots are made again only if there is credit for that. Otherwise only its
        progress changes.
        """
        writer = self.writer
        with self._harmless():
            with self._charging("looking"):
                if not self._holds_lock():
                    return
                found = writer.reader.look()
            renders = writer.is_outdated(found) and self._credit["rendering"] >= 0
            with self._charging("rendering" if renders else "looking"):
                if renders:
                    writer.render(found)
                progress = progress_of(writer.with_known_repeats(found))
                left = self._forecast.update(progress, time.monotonic())
                if renders or progress != self._shown or not self._is_ours():
                    writer.write(progress, left, followed=True)
                    if not self._shown:  # not by the log, which would write over a progress bar
                        print(f"Follow it in {writer.path}", file=sys.stderr, flush=True)
                    self._shown, self._inode = progress, writer.path.stat().st_ino

    def _holds_lock(self) -> bool:
        """Whether this process may write the page. It takes the lock if that is free."""
        if not self._lock:
            self._lock_folder.mkdir(exist_ok=True)
            try:
                held = lock_folder(self._lock_folder)
            except InputError:
                return False
            self._lock = ExitStack()
            self._lock.callback(shutil.rmtree, self._lock_folder, ignore_errors=True)
            self._lock.enter_context(held)
            page = self.writer.path
            for leftover in filter(is_partial, page.parent.iterdir()):  # of a writer that died
                if leftover.name.startswith(f".{page.name[:50]}."):
                    leftover.unlink(missing_ok=True)
        return True

    def _is_ours(self) -> bool:
        """Whether the page is the file that this process wrote last."""
        try:
            return self.writer.path.stat().st_ino == self._inode
        except OSError:
            return False

    def _keep_touching(self) -> None:
        """Renew the page's time stamp, which tells an open page that its writer lives."""
        while not self._stopping.wait(LOOK_SECONDS):
            if self._is_ours():
                with suppress(OSError):
                    os.utime(self.writer.path)

    @contextmanager
    def _charging(self, account: str) -> Iterator[None]:
        """Take the CPU time that this thread uses in the block from an account's credit."""
        started = time.thread_time()
        try:
            yield
        finally:
            self._credit[account] -= (used := time.thread_time() - started)
            self.cpu_seconds += used

    @contextmanager
    def _harmless(self) -> Iterator[None]:
        """Keep any error in the block from the jobs. The first gets a warning."""
        try:
            yield
        except Exception as error:
            self._inode = None  # so the page is no longer touched, and says that it is stale
            if not self._warned:
                log.warning("%s could not be updated: %s", self.writer.path, first_line(error))
            self._warned = True


def _clocks() -> tuple[float, float]:
    """The time in seconds, and the CPU time of this process's other threads."""
    return time.monotonic(), time.process_time() - time.thread_time()


@contextmanager
def following_run(folder: Path, views: Views) -> Iterator[None]:
    """Keep a single run's page current within the block, if it has one or the block takes long."""
    page = LivePage(folder, views)
    page.mark_incomplete()
    page.start(LOOK_SECONDS if page.writer.path.exists() else LONG_RUN_SECONDS)
    try:
        yield
    finally:
        page.close()


def watch(folder: Path, views: Views, output: Path | None, show_data: bool | None) -> None:
    """Keep the page of a folder that others fill current, and return on Ctrl-C or SIGTERM.

    A folder that is still empty is waited for. The arguments are those of `write_report`.
    """
    page = LivePage(folder, views, output, show_data)
    if folder.is_dir() and not page.writer.reader.scan().states():
        log.info("%s holds no runs yet. Its page comes with the first.", folder)
        while not page.writer.reader.scan().states():
            time.sleep(LOOK_SECONDS)
    page.writer.write_once()  # so that a folder or a page that will not do is refused
    try:
        with suppress(Interrupted):
            page.start()
            log.info("Watching %s. Ctrl-C stops.", folder)
            threading.Event().wait()
    finally:
        page.stop()
