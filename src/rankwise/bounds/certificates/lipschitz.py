"""A Lipschitz constant below the product of the layers' norms (Xu and Sivaranjani, 2024).

It is for one chain of layers whose activations have slopes from 0 to 1.
"""

import torch
from torch import Tensor

from rankwise.bounds.certificates.graph import OperationGraph
from rankwise.bounds.certificates.operations import UNIT, Affine
from rankwise.bounds.certificates.relaxations import RelaxedActivation

MAX_WIDTH = 1024
"""The work grows with the cube of a layer's width."""


def lipschitz_matrix(graph: OperationGraph, like: Tensor) -> Tensor | None:
    """Return a matrix S such that any c·(the logits) has the Lipschitz constant √(cᵀSc).

    The result is None for a network that is too wide, or is not such a chain.

    ECLipsE-Fast: from M = I, each hidden layer gives S = W M⁻¹ Wᵀ, λ = 2 / λmax(S) and
    M ← λI − λ²S/4. Here `root` is a matrix whose Gram matrix is M⁻¹, or after W, is S.
    """
    if graph.widest > MAX_WIDTH:
        return None
    root = torch.eye(torch.Size(graph.in_shape).numel()).to(like).unflatten(1, graph.in_shape)
    for i, operation in enumerate(graph.operations):
        if operation.sources != [i]:
            return None
        if isinstance(operation, Affine):
            root = operation(root) - operation.offset()
        elif (
            isinstance(operation, RelaxedActivation)
            and 0 <= operation.curve.slopes[0] <= operation.lipschitz <= 1
        ):
            if not root.abs().max() < 1e100:  # no use, and its square would overflow
                return None
            values, axes = torch.linalg.eigh(root.flatten(1).T @ root.flatten(1))
            top = values[-1].clamp_min(1e-300) * (1 + UNIT)
            root = (axes * (top / (2 - values / top)).sqrt()).T.unflatten(1, operation.shape)
        else:
            return None
    return root.T @ root * (1 + UNIT)
