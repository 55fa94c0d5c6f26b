"""Taking each sample through the methods, from the quickest on, until one settles it."""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import chain

import numpy as np
import torch
from torch import Tensor, nn

from rankwise.attacks.modules import logits_of
from rankwise.attacks.scores import is_wrong, lead
from rankwise.attacks.threat import Threat, per_sample
from rankwise.bounds.certificates import splitting
from rankwise.bounds.certificates.budget import CALL, WORK, Budget
from rankwise.bounds.certificates.counterexamples import climb, confirm, for_rows
from rankwise.bounds.certificates.lipschitz import lipschitz_matrix
from rankwise.bounds.certificates.propagation import Propagation, Region, chunks, pass_cost
from rankwise.bounds.certificates.reading import read_graph
from rankwise.bounds.certificates.reducing import reduce_network
from rankwise.bounds.certificates.search import Search
from rankwise.bounds.certificates.verification import Verification
from rankwise.ops.chunks import joined
from rankwise.ops.precision import no_autocast, no_tf32, widen
from rankwise.seeding import torch_stream

NARROW = 128
"""In ℓ∞, the norms of layers with more values than this cost more than CROWN, and help less."""
FIRST_STEPS, SEARCH_STEPS, MAX_STARTS = 8, 30, 512
"""The steps of the first attack and of those within the search, and the latter's most starts."""
LEAST_SEARCH = 0.02 * WORK
"""With less work left than this, the search would end before its first bound."""
PLANE = 2
"""With at most so many features, splitting the input leaves nothing for the search."""


class Certifier:
    """Proves samples safe, or breaks them, for one network and one threat."""

    def __init__(self, model: nn.Module, x: Tensor, threat: Threat) -> None:
        """Read `model` on samples like x. A layer that is not covered raises `InputError`."""
        self.model, self.threat, self.features = model, threat, x[0].numel()
        with torch.inference_mode(False), torch.no_grad():
            self.graph = read_graph(model, x)

    @cached_property
    def metric(self) -> Tensor | None:
        """The network's `lipschitz_matrix`, if it has one."""
        return lipschitz_matrix(self.graph, torch.empty(0, dtype=torch.float64))

    def cost(self, effort: float) -> float:
        """Return about the most effort that `verify` can use on one sample, at this `effort`."""
        if self.features <= PLANE:
            effort = min(effort, splitting.most_work(self.graph, self.features) / WORK)
        return max(effort, 4 * pass_cost(self.graph) / WORK)

    def threat_to(self, x: Tensor, epsilon: Tensor | float | None = None) -> Threat:
        """Return the threat with a tensor for ε, which has a row for each sample of x."""
        sizes = self.threat.epsilon if epsilon is None else epsilon
        sizes = torch.as_tensor(sizes, dtype=torch.float64, device="cpu").expand(len(x))
        return self.threat._replace(epsilon=per_sample(sizes, x))

    @torch.inference_mode(False)
    @torch.no_grad()
    def margins(
        self,
        x: Tensor,
        y: Tensor,
        refine: bool = False,
        layers: float = 1,
        epsilon: Tensor | float | None = None,
    ) -> Tensor:
        """Bound each sample's true-class lead under attack from below; above 0 proves it safe.

        CROWN goes back through `layers` layers, and with `refine` it also tightens the hidden
        boxes. The defaults cost a few passes of the network: intervals, and Lipschitz constants.
        """
        threat, y = self.threat_to(x, epsilon), y.cpu().long()
        found = (
            Propagation(
                self.graph,
                Region.around(x[rows].cpu().double(), for_rows(threat, rows)),
                math.inf if refine else 0,
            )
            .margins(y[rows], layers, self.metric)
            .amin(1)
            for rows in chunks(self.graph, torch.arange(len(x)), 1 if layers <= 1 else None)
        )
        return joined(found, len(x))

    @torch.inference_mode(False)
    @torch.no_grad()
    def verify(
        self,
        x: Tensor,
        y: Tensor,
        effort: float = 1.0,
        seconds: float | None = None,
        epsilon: Tensor | float | None = None,
        margins: Tensor | None = None,
        attacked: Tensor | None = None,
    ) -> Verification:
        """Try to prove each sample safe or to break it, and return the `Verification`.

        `epsilon` replaces the threat's, and may differ between the samples. `margins` may hold what
        the method of that name gave. The points `attacked` replace the first attack. Each sample
        gets at most about this `effort`, or else so many `seconds`, and may stay unknown.
        """
        threat = self.threat_to(x, epsilon)
        batch = _Batch(self, widen(x.detach().cpu()), y.cpu().long(), threat, effort, seconds)
        with no_tf32(), no_autocast(batch.like), no_autocast(batch.x):
            batch.settle(margins, attacked)
        return batch.found


class _Batch:
    """Samples on their way through the methods, and what has been `found` for them so far."""

    def __init__(
        self,
        certifier: Certifier,
        x: Tensor,
        y: Tensor,
        threat: Threat,
        effort: float,
        seconds: float | None,
    ) -> None:
        self.certifier, self.model, self.graph = certifier, certifier.model, certifier.graph
        self.x, self.y, self.threat, self.seconds = x, y, threat, seconds
        self.epsilon = torch.as_tensor(threat.epsilon).flatten()
        self.allowed = WORK * (effort if seconds is None else seconds)
        self.like = next(chain(self.model.parameters(), self.model.buffers()), x)
        self.pass_cost = pass_cost(self.graph)
        self.found = Verification(
            margins=torch.full((len(x),), -torch.inf, dtype=torch.float64),
            counterexamples=torch.full_like(x, torch.nan),
            methods=np.full(len(x), "", dtype="U9"),
            work=torch.zeros(len(x), dtype=torch.float64),
        )

    def settle(self, margins: Tensor | None, attacked: Tensor | None) -> None:
        """Run the methods in turn, each on the samples that are still unknown."""
        x, y, certifier = self.x, self.y, self.certifier
        logits = logits_of(self.model, x)
        wrong = is_wrong(logits, y)
        self._break(wrong.nonzero()[:, 0], x[wrong], "clean")
        # Without an attack, the network's own answer is the verdict, however narrow its lead.
        (still,) = (~wrong & (self.epsilon == 0)).nonzero().T
        self._raise(still, -lead(logits, y)[still].double().clamp_max(-1e-300), "intervals")
        crown = (4 + self.graph.outputs) * self.pass_cost
        splits = certifier.features <= splitting.MAX_FEATURES
        # The norms wait until CROWN has failed, if it is sure to be tried in full.
        neurons = sum(math.prod(each.shape) for each in self.graph.operations)
        wide = self.threat.norm == "inf" and self.graph.widest > NARROW and not splits
        norms = not wide or 3 * crown + (FIRST_STEPS + neurons) * self.pass_cost > self.allowed
        if margins is not None:
            rows = self._paid(0, always=True)
            self._raise(rows, margins.cpu().double()[rows], "intervals")
        elif norms:
            self._intervals(self._paid(4 * self.pass_cost, always=True))
        if attacked is not None:
            rows = self._paid(0, always=True)
            self._try(rows, attacked.detach().cpu()[rows], "attack")
        for some in () if splits else chunks(self.graph, self._paid(crown)):
            by_class = Propagation(self.graph, self._region(some), 0, norms).margins(y[some])
            self._raise(some, by_class.amin(1), "crown")
        if attacked is None and len(rows := self._paid(FIRST_STEPS * self.pass_cost)):
            threat = for_rows(self.threat, rows)
            points = climb(self.model, x[rows], y[rows], threat, x[rows], FIRST_STEPS)
            self._try(rows, points, "attack")
        rows = self._split(self._paid(crown)) if splits else self._paid(crown)
        for row, regions, by_class in self._refined(rows, norms):
            if margins is None and not norms:
                self._intervals(row)
            if self.found.margins[row] <= 0:
                self._search(row, regions, by_class)

    def _region(self, rows: Tensor) -> Region:
        """Return the attacked inputs of some samples."""
        return Region.around(self.x[rows].double(), for_rows(self.threat, rows))

    def _intervals(self, rows: Tensor) -> None:
        """Try intervals and Lipschitz constants on some unknown samples."""
        if len(rows):
            found = self.certifier.margins(self.x[rows], self.y[rows], epsilon=self.epsilon[rows])
            self._raise(rows, found, "intervals")

    def _paid(self, work: float, always: bool = False) -> Tensor:
        """Charge `work` to the unknown samples that can afford it, and return their rows.

        With `always`, every unknown sample is charged and returned, whatever it has left.
        """
        affordable = self.found.work * WORK + work <= self.allowed
        (rows,) = (self.found.unknown & (affordable | always)).nonzero().T
        self.found.work[rows] += work / WORK
        return rows

    def _raise(self, rows: Tensor, margins: Tensor, method: str) -> None:
        """Raise the samples' proved margins to `margins`, and credit `method` with any above 0."""
        self.found.margins[rows] = self.found.margins[rows].fmax(margins)
        self.found.methods[rows[margins > 0].numpy()] = method

    def _break(self, rows: Tensor, points: Tensor, method: str) -> None:
        """Record `points` as the confirmed counterexamples of the samples `rows`, by `method`."""
        self.found.counterexamples[rows], self.found.methods[rows.numpy()] = points, method

    def _try(self, rows: Tensor, points: Tensor, method: str) -> None:
        """Record those of `points` that turn out to be counterexamples to the samples `rows`."""
        if len(rows):
            threat = for_rows(self.threat, rows)
            points, wrong = confirm(self.model, self.x[rows], self.y[rows], threat, points)
            self._break(rows[wrong], points[wrong], method)

    def _split(self, rows: Tensor) -> Tensor:
        """Try to settle these samples by splitting their input sets, and record what that finds.

        Returns the rows that had too many open pieces, and so go on to the complete search. In the
        plane, none does.
        """
        crowded = [rows[:0]]
        for some in rows.split(1024) if len(rows) else ():
            problem = self.x[some], self.y[some], for_rows(self.threat, some), self.allowed
            split = splitting.split_inputs(self.model, self.graph, *problem)
            broken = ~split.counterexamples.flatten(1)[:, 0].isnan()
            self._raise(some, split.margins, "splitting")
            self._break(some[broken], split.counterexamples[broken], "splitting")
            self.found.work[some] += split.work / WORK
            crowded.append(some[split.crowded & (self.certifier.features > PLANE)])
        return torch.cat(crowded)

    def _refined(self, rows: Tensor, norms: bool) -> Iterator[tuple[Tensor, list[Region], Tensor]]:
        """Run CROWN with tightened hidden boxes, and yield each sample that it leaves unknown.

        With its row come the regions of its values, and its margin over each wrong class.
        """
        for some in chunks(self.graph, rows, self.graph.widest // 4):
            left = self.allowed - self.found.work[some] * WORK
            regions = Propagation(self.graph, self._region(some), left, norms)
            margins = regions.margins(self.y[some])
            self.found.work[some] += regions.work / WORK
            self._raise(some, margins.amin(1), "crown")
            for i in (margins.amin(1) <= 0).nonzero():
                yield some[i], [each[i] for each in regions.regions], margins[i][0]

    def _search(self, row: Tensor, regions: list[Region], margins: Tensor) -> None:
        """Try to prove or break one sample by the complete search, and record what that finds.

        It gets the rest of the sample's budget, and is skipped if that is too little. A network
        that is too large for the search is only attacked.
        """
        left = self.allowed - float(self.found.work[row]) * WORK
        budget = Budget(work=left) if self.seconds is None else Budget(seconds=left / WORK)
        if left < LEAST_SEARCH:
            return
        # Apple's GPUs have no double precision.
        device = torch.device("cpu") if self.like.is_mps else self.like.device
        network = reduce_network(self.graph, regions, self.y[row], self.threat.norm, device, budget)
        stream = torch_stream(0, "counterexamples")

        def attack(starts: Tensor, places: Tensor, work: float) -> bool:
            """Attack from `starts` and from random points, aiming at the margins at `places`.

            It uses about this much `work`, records any counterexample, and tells whether it found
            one.
            """
            each = SEARCH_STEPS * self.pass_cost
            count = min(math.ceil(work / each), int(budget.left / each), MAX_STARTS)
            if count <= 0:
                return False
            rows, threat = row.expand(count), for_rows(self.threat, row.expand(count))
            x, y = self.x[rows], self.y[rows]
            noise = threat.unit_noise(x[:1], count, stream)[:, 0]
            starts = torch.cat([starts[: (count + 1) // 2], x + threat.epsilon * noise])[:count]
            targets = (y + 1 + places[torch.arange(count) % len(places)]) % (len(margins) + 1)
            points = climb(self.model, x, y, threat, starts, SEARCH_STEPS, targets)
            best = lead(logits_of(self.model, points), y).argmax(0, keepdim=True)
            self._try(
                row,
                points[best],
                "branching" if search and search.method == "branching" else "attack",
            )
            budget.spent += count * each + SEARCH_STEPS * 100 * CALL
            return bool(self.found.methods[int(row)])

        search = None if network is None else Search(network, margins, attack, budget)
        if search is None:  # the network is too large for the search, but not for an attack
            attack(self.x[row], margins.argsort(stable=True), min(left, WORK) / 4)
        else:
            search.run()
            self._raise(row, search.margins.amin(0, keepdim=True).cpu(), search.method)
        self.found.work[row] += budget.spent / WORK
