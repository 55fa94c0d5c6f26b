"""Which held-out samples get the verifier's slow methods, and running those on all the cores.

Each sample gets the same effort, however many there are. The plan counts work and not seconds, so
it is the same on any machine and after a resume:

1. If the samples that the quick methods left open fit into `BUDGET`, all are verified.
2. Otherwise the first `PROBE` of them are. If hardly any is settled, the work stops there.
3. Then the rest of a random subset of `SUBSET` samples are.
4. Then all the others are, if at the work seen so far they fit into `BUDGET`.

`evaluation.verified_samples` replaces all of this by a subset of its own size.
"""

import math
import pickle
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain
from typing import Any

import numpy as np
import torch

from rankwise.bounds.certificates import Certifier
from rankwise.data.splits import Split
from rankwise.models.classifier.long_work import LongWork
from rankwise.models.classifier.verdicts import Verdicts
from rankwise.record.journal import Piece
from rankwise.workers import affordable_workers, run_in_workers

SUBSET = 1200
BUDGET = 90.0
"""In units of effort, each about a second. It grows with an `evaluation.effort` above 1."""
PROBE, HOPELESS = 32, 0.1
"""The work stops if less than this share of the first samples is settled."""
CHUNK_WORK, CHUNK_SAMPLES = 2.0, (16, 4096)
"""A chunk takes about this much work, and has between so many samples."""
TYPICAL = 1e-3
"""In the plane, a sample's work has a limit at any effort. It takes about this share of that."""
ALONE_SECONDS, SHARED_SECONDS = 3.0, 20.0
"""Workers take seconds to start. They join after the first time, if the second seems to remain."""


def likely_work(certifier: Certifier, effort: float) -> float:
    """The work to plan for a sample before any is tried: all of `effort`, or less in the plane."""
    return max(min(certifier.cost(effort), certifier.cost(math.inf) * TYPICAL), 1e-12)


def chunk_size(work: float) -> int:
    """How many samples to verify in one call, if each takes about so much `work`."""
    return int(np.clip(CHUNK_WORK / max(work, 1e-12), *CHUNK_SAMPLES))


class SlowProofs:
    """Verifies the open samples of the split `name`, and records what it finds in `verdicts`."""

    def __init__(
        self,
        certifier: Certifier,
        name: str,
        data: Split,
        verdicts: Verdicts,
        effort: float,
        work: LongWork,
    ) -> None:
        self.certifier, self.name, self.data = certifier, name, data
        self.verdicts, self.effort, self.work = verdicts, effort, work
        self.budget, self.spent = BUDGET * max(effort, 1), 0.0

    def run(self, order: np.ndarray, size: int | None) -> None:
        """Give open samples the full proof, in `order`, and record the results in `verdicts`.

        With a `size`, only that many of the first samples are taken. Without one, all are if they
        fit the budget, and otherwise a subset. It stops early if the first few are hardly ever
        settled.
        """
        verdicts, subset = self.verdicts, order[: size or SUBSET]
        all_fit = size is None and len(order) * self._work_each() <= self.budget
        verdicts.may_use_subset = len(subset) < len(order) and not all_fit
        if size is None and not self._fits(order):
            self._verify(probe := self._open(order)[:PROBE])
            if (~verdicts.unknown[probe]).mean() < HOPELESS and not self._fits(order):
                return
            self._verify(self._open(subset))
        if size or not self._fits(order):
            self._verify(self._open(subset))
            verdicts.subset = subset if len(self._open(order)) else None
        else:
            self._verify(self._open(order))

    def _open(self, rows: np.ndarray) -> np.ndarray:
        """Those of `rows` that are unknown, and have not been tried."""
        return rows[(self.verdicts.unknown & ~self.verdicts.tried)[rows]]

    def _fits(self, rows: np.ndarray) -> bool:
        """Whether the open samples among `rows` fit into the budget, at the work seen so far."""
        return len(self._open(rows)) * self._work_each() <= self.budget

    def _work_each(self) -> float:
        """The mean work of the samples so far, or else the `likely_work`."""
        tried = int(self.verdicts.tried.sum())
        return self.spent / tried if tried else likely_work(self.certifier, self.effort)

    def _verify(self, rows: np.ndarray) -> None:
        """Give the samples at `rows` the full proof, and record the verdicts and the work.

        It goes in chunks. Each is saved in the journal, and one that is there already is reused.
        """
        size = chunk_size(self._work_each())
        journal, spent, queue = self.work.journal, [], deque[np.ndarray]()
        with self.work.progress(f"verifying the {self.name} samples", len(rows)) as advance:

            def keep(chunk: np.ndarray, piece: Piece) -> None:
                """Record one chunk's verdicts and work, and advance the progress bar."""
                self.verdicts.add_proofs(chunk, piece)
                spent.append(piece["work"].sum())
                advance(len(chunk))

            for chunk in (rows[start : start + size] for start in range(0, len(rows), size)):
                if piece := journal.take(self._piece_name(chunk)):
                    keep(chunk, piece)
                else:
                    queue.append(chunk)
            with closing(self._pieces(queue)) as pieces:  # type: ignore[type-var]
                for chunk, piece in pieces:
                    journal.add(self._piece_name(chunk), piece)
                    keep(chunk, piece)
        self.spent += math.fsum(spent)  # which no order of the chunks changes

    def _piece_name(self, chunk: np.ndarray) -> str:
        """A chunk's name in the journal."""
        return f"verifying {self.name} {chunk[0]} {chunk[-1]} {len(chunk)}"

    def _pieces(self, queue: deque[np.ndarray]) -> Iterator[tuple[np.ndarray, Piece]]:
        """Verify the chunks in `queue`, and yield each with its result.

        It starts in this process, and moves to worker processes if much work remains.
        """
        started, done, may_share = time.monotonic(), 0, True
        while queue:
            seconds = time.monotonic() - started
            much = seconds >= ALONE_SECONDS and seconds * len(queue) >= SHARED_SECONDS * done
            if may_share and much:
                may_share = False
                yield from self._in_workers(queue)
            else:
                chunk, done = queue.popleft(), done + 1
                yield chunk, _verified(self.certifier, self.effort, *self._arrays(chunk))

    def _arrays(self, chunk: np.ndarray) -> tuple[np.ndarray, ...]:
        """The samples at the rows `chunk`, their labels, and their margins so far."""
        batch = self.data[torch.from_numpy(chunk)].in_memory()
        return batch.x.numpy(), batch.labels.numpy(), self.verdicts.margins[chunk]

    def _in_workers(self, queue: deque[np.ndarray]) -> Iterator[tuple[np.ndarray, Piece]]:
        """Verify the chunks in `queue` in worker processes, and yield each with its result.

        There is a worker for each of torch's threads. Finished chunks leave `queue`. The others
        stay there, as all do for a network that is on a GPU, or that a worker cannot get or run.
        """
        model = self.certifier.model
        workers = affordable_workers(min(torch.get_num_threads(), len(queue)))
        if workers == 1 or not all(t.is_cpu for t in chain(model.parameters(), model.buffers())):
            return
        try:
            problem = pickle.dumps((model, self.data.x[:16].clone(), self.certifier.threat))
        except Exception:  # a user's network may hold a lambda
            return
        left = {chunk[0]: chunk for chunk in queue}
        tasks = deque(_Task(problem, self.effort, chunk, self._arrays) for chunk in queue)
        with closing(run_in_workers(tasks, workers)) as results:  # type: ignore[type-var]
            for task, piece in results:
                if not isinstance(piece, dict):
                    break
                yield left.pop(task.chunk[0]), piece
        queue.clear()
        queue.extend(left.values())


def _verified(certifier: Certifier, effort: float, *arrays: np.ndarray) -> Piece:
    """Verify samples that have survived PGD, given with their labels and quick margins.

    Returns the arrays of which are broken, their margins, methods, counterexamples and work.
    """
    x, y, margins = map(torch.from_numpy, arrays)
    found = certifier.verify(x, y, effort, margins=margins, attacked=x)
    return {
        "broken": found.broken.numpy(),
        "margins": found.margins.numpy(),
        "methods": np.asarray(found.methods, str),
        "points": found.counterexamples[found.broken].numpy(),
        "work": found.work.numpy(),
    }


@dataclass(frozen=True, eq=False)
class _Task:
    """A chunk of samples for a worker to verify. They are read only when it is sent."""

    problem: bytes
    effort: float
    chunk: np.ndarray
    read: Callable[[np.ndarray], tuple[np.ndarray, ...]]

    def _ready(self) -> partial[Piece | None]:
        """The call that verifies the chunk, given a worker's number."""
        return partial(_verified_in_worker, self.problem, self.effort, self.read(self.chunk))

    def __call__(self, worker: int) -> Piece | None:
        return self._ready()(worker)

    def __reduce__(self) -> Any:
        return self._ready().__reduce__()


def _verified_in_worker(
    problem: bytes, effort: float, arrays: tuple[np.ndarray, ...], worker: int
) -> Piece | None:
    """Verify a chunk in a worker. None means that it failed, which the parent then reports."""
    with suppress(Exception):
        return _verified(_worker_certifier(problem), effort, *arrays)
    return None


@lru_cache(maxsize=1)
def _worker_certifier(problem: bytes) -> Certifier:
    """Build a worker's certifier, from the network, samples and threat that its parent sent."""
    torch.set_num_threads(1)
    return Certifier(*pickle.loads(problem))
