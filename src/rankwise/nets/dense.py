"""Fully connected networks (Appendix A.1)."""

import math

from torch import nn

from rankwise.nets.layers import Shape, check_sizes, make_activation


def mlp(
    in_shape: Shape, out_shape: Shape, hidden: list[int], activation: str = "relu"
) -> nn.Sequential:
    """Build a fully connected network with a linear last layer.

    Args:
        in_shape: The shape of one input sample, which is flattened.
        out_shape: The shape of one output.
        hidden: The width of each hidden layer.
        activation: `"relu"`, `"leaky_relu"`, `"elu"`, `"silu"` or `"tanh"`.

    Returns:
        A network from (n, *in_shape) to (n, *out_shape).

    Raises:
        InputError: If a width is not a positive whole number, or the activation is unknown.

    Example:
        >>> network = mlp((3,), (2,), hidden=[8])
        >>> [tuple(weight.shape) for weight in network.parameters()]
        [(8, 3), (8,), (2, 8), (2,)]
    """
    check_sizes("hidden", hidden)
    layers: list[nn.Module] = [nn.Flatten()]
    size = math.prod(in_shape)
    for width in hidden:
        layers += [nn.Linear(size, width), make_activation(activation)]
        size = width
    layers += [nn.Linear(size, math.prod(out_shape)), nn.Unflatten(1, tuple(out_shape))]
    return nn.Sequential(*layers)
