"""The exact optimum of a branch in which every ReLU is split, by a linear programme.

Gradient steps approach it too slowly where the margin is nearly 0. The solver's answer proves
nothing by itself: its multipliers are only parameters for `Dual`, which computes the bound.
"""

import numpy as np
import torch
from scipy.optimize import linprog
from torch import Tensor

from rankwise.bounds.certificates.reduced import ReducedNetwork

PENALTY = 1e4
"""The price of breaking a split, relative to the objective. An empty branch has to pay it."""


def solve_leaf(network: ReducedNetwork, row: int, splits: Tensor) -> tuple[Tensor, Tensor] | None:
    """Minimise z[`row`] over the cube where each ReLU is on (1) or off (−1), as in `splits`.

    Returns the multiplier β of each split and the input δ, or None if the solver fails.
    """
    count, signs = network.units, splits.cpu().double()
    rows = [*range(count), row]
    links = network.links[rows].cpu() * (signs > 0)
    own = torch.cat([network.direct[rows], network.bias[rows, None]], dim=1).cpu()
    z = torch.linalg.solve_triangular(torch.eye(count) - links[:-1], own[:-1], upper=False)
    objective, sides = (own[-1] + links[-1] @ z)[:-1].numpy(), (signs[:, None] * z).numpy()
    # Each constraint, and the objective, is scaled to a range of 1.
    sizes, size = abs(sides).sum(1) + 1e-300, abs(objective).sum() + 1e-300
    found = linprog(
        np.append(objective / size, PENALTY),
        A_ub=-np.column_stack([sides[:, :-1] / sizes[:, None], np.ones(count)]),
        b_ub=sides[:, -1] / sizes,
        bounds=[(-1, 1)] * len(objective) + [(0, None)],
    )
    if not found.success:
        return None
    multipliers = torch.tensor(-found.ineqlin.marginals * size / sizes).clamp_min(0)
    return multipliers.to(network.single.bias), torch.tensor(found.x[:-1]).to(network.single.bias)
