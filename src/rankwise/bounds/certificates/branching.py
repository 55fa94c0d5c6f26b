"""Branch and bound on unstable ReLUs, for several questions about one sample at once."""

import torch
from torch import Tensor

from rankwise.bounds.certificates.budget import CALL
from rankwise.bounds.certificates.dual import Branches, Dual, Solution
from rankwise.bounds.certificates.leaves import solve_leaf

ROOT_STEPS, ROOT_RATE = 20, 0.5
STEPS, RATE = 10, 0.2
"""Adam's steps and first rate for a new question, and for a branch that starts from its parent."""
HEIGHT_SHARE = 0.3
"""The optimum is known only roughly, so a chord's greatest height counts with this weight."""
LINEAR_LEAVES = 8
"""So many of the worst leaves are solved exactly in one call, if they are fully split."""
MAX_PARAMETERS = 60_000_000
"""In all the stored leaves, to bound the memory."""
BATCH_VALUES = 600_000
"""In a batch of branches on a CPU, which then stays near the cache. A GPU takes 32 times more."""


class Tree:
    """The leaves of a search for the lowest value of each of `signs` × z[`rows`].

    A question's leaves cover all attacked inputs, so the lowest of their bounds is proved. A leaf
    is open until its bound is above 0. Stored tensors are (questions, slots, ...), and an empty
    slot has the bound ∞.
    """

    offsets: Tensor
    """The inputs δ at which the last batch's worst bounds are reached."""

    def __init__(self, dual: Dual, rows: Tensor, signs: Tensor, steps: int = ROOT_STEPS) -> None:
        """Bound each question with optimised slopes, as its first leaf."""
        self.dual, self.rows, self.signs = dual, rows, signs
        values = BATCH_VALUES * (1 if rows.is_cpu else 32)
        self.batch = max(values // (dual.network.direct.shape[1] + 4 * dual.units), 16)
        start = dual.start.expand(len(rows), -1)
        self.splits = torch.zeros_like(start, dtype=torch.int8)[:, None]
        owners = torch.arange(len(rows), device=rows.device)
        rates = torch.full_like(owners, ROOT_RATE, dtype=torch.float32)
        found = self._solve(owners, self.splits[:, 0], start, steps, rates)
        self.bounds, self.parameters, self.choices = (each[:, None] for each in found)
        self.dropped = torch.full_like(self.bounds[:, 0], torch.inf)
        """The lowest bound among the leaves that have given up their slots."""
        self.rounds = 0

    @property
    def lowest(self) -> Tensor:
        """The proved lower bound for each question."""
        return self.bounds.amin(1).minimum(self.dropped)

    def grow(self, width: int) -> bool:
        """Split up to `width` of each question's worst open leaves. Tell whether there were any."""
        price = self.dual.cost(2 * len(self.rows), STEPS) - self.dual.cost(0, STEPS)
        width = max(int(min(width, self.dual.budget.left / price)), 1)
        worst, slots = self.bounds.topk(min(width, self.bounds.shape[1]), largest=False)
        owners, ranks = ((worst <= 0) & (worst < self.dropped[:, None])).nonzero().T
        if len(owners) == 0:
            return False
        slots, before = slots[owners, ranks], worst[owners, ranks]
        units, self.rounds = self.choices[owners, slots], self.rounds + 1
        # A leaf with no ReLU left to split is only optimised further, at a rate that varies.
        (parents,) = (units >= 0).nonzero().T
        rates = torch.where(units >= 0, RATE, RATE * 4.0 ** (1 - self.rounds % 5))
        spare = self._spare_slots(int(ranks.max()) + 1, owners, slots)
        places = (
            torch.cat([owners, owners[parents]]),
            torch.cat([slots, spare[owners, ranks][parents]]),
        )
        evicted = self.bounds.new_full(self.bounds.shape[:1] + spare.shape[1:], torch.inf)
        evicted[owners[parents], ranks[parents]] = self.bounds[places][len(owners) :]
        self.dropped = self.dropped.minimum(evicted.amin(1))

        source = torch.cat([torch.arange(len(owners), device=owners.device), parents])
        splits, start = (each[owners, slots][source] for each in (self.splits, self.parameters))
        second = len(owners) + torch.arange(len(parents), device=owners.device)
        for children, side in ((parents, 1), (second, -1)):
            splits[children, units[parents]], start[children, units[parents]] = side, 0
        bounds, parameters, choices = self._solve(places[0], splits, start, STEPS, rates[source])
        worse = (bounds < before[source]) & (units[source] < 0)
        self.parameters[places] = start.where(worse[:, None], parameters)
        self.bounds[places] = bounds.maximum(before[source])
        self.splits[places], self.choices[places] = splits, choices
        self.dual.budget.spent += 60 * CALL + 500 * self.bounds.numel()
        return True

    def solve_linear_leaves(self) -> None:
        """Solve exactly the worst open leaves that have no ReLU left to split, in ℓ∞.

        The tree must have one question, with the sign 1. A leaf that stays open can never be
        proved, so it ends the tree's growth, and its optimum becomes the first of `offsets`.
        """
        dual, network = self.dual, self.dual.network
        if network.inputs.limits is not None or not dual.is_kink.all():
            return
        bounds = self.bounds[0].where(self.choices[0] < 0, torch.inf)
        worst, slots = bounds.topk(min(LINEAR_LEAVES, len(bounds)), largest=False)
        for slot in slots[worst <= 0]:
            dual.budget.spent += 1000 * CALL + 20 * dual.units * network.direct.numel()
            splits = self.splits[0, slot]
            if (found := solve_leaf(network, int(self.rows), splits)) is None:
                continue
            (bound,) = dual.bounds(
                Branches(self.rows, self.signs, splits[:, None], found[0][:, None])
            )
            self.bounds[0, slot] = self.bounds[0, slot].maximum(bound)
            if bound <= 0:
                self.dropped = self.dropped.minimum(self.bounds.amin(1))
                self.offsets = torch.cat([found[1][:, None], self.offsets], dim=1)
                return

    def _spare_slots(self, count: int, owners: Tensor, slots: Tensor) -> Tensor:
        """Return `count` slots for each question, other than `slots`: those with the best bounds.

        The store is enlarged first, while memory allows, if those would hold open leaves.
        """
        size = self.bounds.shape[1]
        crowded = int((self.bounds <= 0).sum(1).max()) + count > size
        if crowded and (size < 2 * count or 2 * self.parameters.numel() <= MAX_PARAMETERS):
            self.bounds = torch.cat([self.bounds, torch.full_like(self.bounds, torch.inf)], dim=1)
            self.splits, self.parameters, self.choices = (
                torch.cat([each, each], dim=1)
                for each in (self.splits, self.parameters, self.choices)
            )
        ranking = self.bounds.clamp_min(-1e300)
        ranking[owners, slots] = -torch.inf
        return ranking.topk(count).indices

    def _solve(
        self, owners: Tensor, splits: Tensor, start: Tensor, steps: int, rates: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Optimise new leaves, and return their bounds, their parameters and their next splits."""
        found, batches = [], -(-len(owners) // self.batch)
        for some, *rest, rate in zip(
            *(each.tensor_split(batches) for each in (owners, splits, start, rates)), strict=True
        ):
            branches = Branches(
                self.rows[some], self.signs[some], *(t.T.contiguous() for t in rest)
            )
            solution = self.dual.optimise(branches, steps, rate)
            found.append((solution.bounds, solution.parameters.T, self._choose(branches, solution)))
        self.offsets = solution.offsets[:, solution.bounds.argsort(stable=True)[:16]]
        bounds, parameters, choices = map(torch.cat, zip(*found, strict=True))
        return bounds, parameters, choices

    def _choose(self, branches: Branches, solution: Solution) -> Tensor:
        """Return the ReLU that each branch should be split on, or −1 if none is left.

        It is the one whose chord costs the bound most, where the relaxed problem has its optimum.
        """
        low, high = self.dual.low, self.dual.high
        if not len(low):
            return torch.full_like(branches.rows, -1)
        z, height = solution.values.clamp(low, high), -low * high / (high - low)
        gap = height * torch.minimum(1 - z / high, 1 - z / low)
        weights = (-solution.coefficients).clamp_min(0) + 1e-3 * solution.coefficients.abs()
        scores = (weights * gap.lerp(height, HEIGHT_SHARE)).nan_to_num(0).clamp_min(0)
        best, units = scores.where(self.dual.is_kink & (branches.splits == 0), -1).max(0)
        return units.where(best >= 0, -1)
