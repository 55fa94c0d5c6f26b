"""The complete search for one sample: optimised slopes, branch and bound, and attacks in turn."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from rankwise.bounds.certificates.branching import ROOT_STEPS, Tree
from rankwise.bounds.certificates.budget import WORK, Budget
from rankwise.bounds.certificates.dual import OVERHEAD, Dual
from rankwise.bounds.certificates.reduced import ReducedNetwork

FIRST_ROUND, GROWTH = 0.2 * WORK, 3
"""The work of the first round of branching, and the factor from each round to the next."""
MARGIN_STEPS = 40
"""Adam's steps for the slopes of a margin."""

Attack = Callable[[Tensor, Tensor, float], bool]
"""(inputs to start from, their wrong classes' places among the margins, work) → found one?"""


class Search:
    """Raises one sample's `margins` over the wrong classes until all are positive, or it is broken.

    `method` names the last method that was begun.
    """

    def __init__(
        self, network: ReducedNetwork, margins: Tensor, attack: Attack, budget: Budget
    ) -> None:
        self.network, self.attack, self.budget = network, attack, budget
        self.margins, self.method = margins.to(network.bias, copy=True), "slopes"

    def run(self) -> None:
        """Search until the sample is settled or the budget is spent.

        Rounds of growing size branch first on the margins, and then on each hidden neuron's own
        limits. A shallow network is settled by the first, and a deep one needs the second.
        """
        if self._optimise_margins(attack=True):
            return
        self._tighten(0)
        if self._optimise_margins():
            return
        can_branch = bool(self._dual().is_kink.any())
        self.method = "branching" if can_branch else "slopes"
        work = max(FIRST_ROUND, self.budget.spent / 2)
        while not self._branch_on_margins(work):
            work, before = min(GROWTH * work, 1e18), self.margins.min()
            self._tighten(work)
            # With nothing to split, a round only optimises further, which soon stops paying.
            if self._optimise_margins() or not (can_branch or self.margins.min() > 0.7 * before):
                return

    def _open(self) -> Tensor:
        """Return the places of the margins that are not yet proved, the worst first."""
        order = self.margins.argsort(stable=True)
        return order[self.margins[order] <= 0]

    def _dual(self) -> Dual:
        """Return the `Dual` that bounds the margins."""
        return Dual(self.network, len(self.network.layers), self.budget)

    def _tree(self, places: Tensor) -> Tree:
        """Start a tree for the margins at these places."""
        return Tree(
            self._dual(), self.network.units + places, torch.ones_like(places), MARGIN_STEPS
        )

    def _optimise_margins(self, attack: bool = False) -> bool:
        """Raise the open margins by optimising the slopes, and tell whether the search is over.

        It is if all are proved, or the budget cannot pay for this step. With `attack`, it then
        attacks from the worst points, and a counterexample ends the search too.
        """
        places = self._open()
        if self._dual().cost(len(places), MARGIN_STEPS) > self.budget.left:
            return True
        tree = self._tree(places)
        self.margins[places] = self.margins[places].maximum(tree.lowest)
        if len(self._open()) == 0:
            return True
        starts = self.network.inputs.points(tree.offsets)
        return attack and self.attack(starts, self._open().cpu(), FIRST_ROUND / 4)

    def _branch_on_margins(self, work: float) -> bool:
        """Branch on each open margin in turn, and attack the first that `work` does not prove.

        Tell whether the search is over: all are proved, the sample is broken, or the budget is
        spent.
        """
        for place in self._open().split(1):
            if self.budget.left <= 0:
                return True
            tree, began = self._tree(place), self.budget.spent
            history = [(0.0, float(tree.lowest))]
            while self.budget.left > 0 and tree.grow(tree.batch // 2):
                tree.solve_linear_leaves()
                used = self.budget.spent - began
                history.append((used, float(tree.lowest)))
                if used > work / 8 and not _on_course(history, GROWTH * work):
                    break
            self.margins[place] = self.margins[place].maximum(tree.lowest)
            if self.margins[place] <= 0:
                starts = self.network.inputs.points(tree.offsets)
                return self.budget.left <= 0 or self.attack(starts, place.cpu(), work / 8)
        return True

    def _tighten(self, work: float) -> None:
        """Tighten each hidden layer's limits in turn, branching with about this much `work`.

        What is left of the budget is shared out, since the margins gain only if all layers do.
        """
        # The first units' limits are exact already, but for a ball that a range has cut.
        first = int(self.network.inputs.limits is None)
        depths = [i for i, span in enumerate(self.network.spans) if first <= span.start < span.stop]
        for done, depth in enumerate(depths):
            network, span = self.network, self.network.spans[depth]
            spare = self.budget.left - 1.2 * self._dual().cost(len(self._open()), MARGIN_STEPS)
            one_step = sum(
                Dual(network, i, self.budget).cost(2 * len(network.layers[i].low), 0) / OVERHEAD
                for i in depths[done:]
            )
            steps = int(min(spare / one_step - OVERHEAD, ROOT_STEPS))
            if steps < 1:
                return
            rows = torch.arange(span.start, span.stop, device=network.bias.device)
            signs = torch.cat([torch.ones_like(rows), -torch.ones_like(rows)])
            spare -= (ROOT_STEPS + OVERHEAD) * one_step
            tree = Tree(Dual(network, depth, self.budget), rows.repeat(2), signs, steps)
            until = self.budget.spent + min(work / len(depths), spare / (len(depths) - done + 1))
            while span.start and self.budget.spent < until and self.budget.left > 0:
                if not tree.grow(
                    max(tree.batch // len(signs), int(1.25 ** min(tree.rounds, 30) / 2), 1)
                ):
                    break
            low, high = tree.lowest.chunk(2)
            self.network = network.tightened(depth, low, -high)


def _on_course(history: list[tuple[float, float]], work: float) -> bool:
    """Tell whether a bound may reach 0 within `work`, from its (work, bound) after each round.

    It tends to rise by the same amount whenever the work doubles.
    """
    used, bound = history[-1]
    then, earlier = next(each for each in reversed(history) if each[0] <= used / 4)
    rise = (bound - earlier) / math.log(used / max(then, used / 16))
    return used < work and bound + 1.5 * rise * math.log(work / used) > 0
