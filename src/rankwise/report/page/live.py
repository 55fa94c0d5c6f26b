"""Keeping a report's page current while its jobs run, within a small share of the CPU."""

import logging
import os
import re
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from rankwise.errors import InputError, Interrupted, first_line
from rankwise.record.files import atomic_write, is_partial
from rankwise.record.lock import lock_folder
from rankwise.report.page.budget import Budget
from rankwise.report.page.write import PROGRESS_END, PROGRESS_START, PageWriter, progress_html
from rankwise.report.progress import Forecast, Progress
from rankwise.report.runs import Views

log = logging.getLogger(__name__)

LOOK_SECONDS = 1.5
"""The folder is looked at this often at most, and the page's time stamp is renewed this often."""
LONG_RUN_SECONDS = 5.0
"""A single run gets a page once it has taken this long."""


class LivePage:
    """Rewrites a folder's page from a thread whenever its runs change, from `start` to `stop`.

    An open page reads its own file again every few seconds. It takes a file whose time stamp stands
    still as a sign that the writer has died, so a second thread keeps touching the file. If several
    processes follow one page, the one that holds its lock writes, and another takes over after it.

    Attributes:
        writer: What reads the runs and writes the page. It keeps what it has read.
        budget: The CPU time that following may take, and has taken.
    """

    def __init__(
        self, folder: Path, views: Views, output: Path | None = None, show_data: bool | None = None
    ) -> None:
        self.writer, self.budget = PageWriter(folder, views, output, show_data), Budget()
        self._lock_folder = self.writer.path.with_name(f".{self.writer.path.name[:50]}.writer")
        self._lock: ExitStack | None = None
        self._forecast, self._stopping = Forecast(), threading.Event()
        self._threads: list[threading.Thread] = []
        self._shown: Progress | None = None
        self._inode: int | None = None
        """That of the file which this process wrote last, while its updates succeed."""
        self._warned = False

    def mark_incomplete(self) -> None:
        """Make a page that is there already say that jobs are starting, without reading any run."""
        path, block = self.writer.path, f"(?s){PROGRESS_START}.*?{PROGRESS_END}".encode()
        with self._harmless(), suppress(FileNotFoundError):
            root, progress = self.writer.reader.root, Progress({}, under_way=True)
            starting = progress_html(root, progress, "", followed=True)
            text = starting.encode(errors="backslashreplace")
            page, found = re.subn(block, lambda _: text, path.read_bytes(), count=1)
            if not found:  # an earlier release wrote it
                path.unlink()
                return
            with atomic_write(path) as file:
                file.write(page)
            self._inode = path.stat().st_ino

    def start(self, delay: float = 0.0) -> None:
        """Begin to follow the folder. With no `delay`, the page is written before this returns."""
        self._start_thread(self._keep_touching)
        if not delay:
            self._update()
            self.budget.forgive()
        self._start_thread(partial(self._follow, delay or LOOK_SECONDS))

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

    def _start_thread(self, work: Callable[[], None]) -> None:
        """Start a thread that `stop` waits for."""
        (thread := threading.Thread(target=work, daemon=True)).start()
        self._threads.append(thread)

    def _follow(self, delay: float) -> None:
        """After `delay` seconds, update the page as often as the budget allows, until `stop`."""
        while not self._stopping.wait(delay):
            delay = LOOK_SECONDS
            with self._harmless():
                self.budget.earn()
            if self.budget.allows("looking"):
                self._update()

    def _update(self) -> None:
        """Look at the runs, and write the page if they have changed.

        Its tables and plots are made again only if there is credit for that. Otherwise only its
        progress changes.
        """
        writer = self.writer
        with self._harmless():
            with self.budget.spending("looking"):
                if not self._holds_lock():
                    return
                found = writer.reader.look()
            renders = writer.is_outdated(found) and self.budget.allows("rendering")
            with self.budget.spending("rendering" if renders else "looking"):
                if renders:
                    writer.render(found)
                progress = writer.progress(found)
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
    def _harmless(self) -> Iterator[None]:
        """Keep any error in the block from the jobs. The first gets a warning."""
        try:
            yield
        except Exception as error:
            self._inode = None  # so the page is no longer touched, and says that it is stale
            if not self._warned:
                log.warning("%s could not be updated: %s", self.writer.path, first_line(error))
            self._warned = True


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


def watch(folder: Path, views: Views, output: Path | None, show_data: bool | None) -> PageWriter:
    """Keep the page of a folder that others fill current, and return its writer on Ctrl-C.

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
    return page.writer
