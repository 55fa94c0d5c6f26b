"""Fully connected networks (Appendix A.1)."""

import math

from torch import nn

from rankwise.nets.layers import Shape, check_sizes, make_activation


def mlp(
    in_shape: Shape, out_shape: Shape, hidden: list[int], activation: str = "relu"
) -> nn.Sequential:
    """(n, *in_shape) → (n, *out_shape), with a linear last layer."""
    check_sizes("hidden", hidden)
    layers: list[nn.Module] = [nn.Flatten()]
    size = math.prod(in_shape)
    for width in hidden:
        layers += [nn.Linear(size, width), make_activation(activation)]
        size = width
    layers += [nn.Linear(size, math.prod(out_shape)), nn.Unflatten(1, tuple(out_shape))]
    return nn.Sequential(*layers)
