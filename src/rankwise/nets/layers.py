"""Pieces that several networks share."""

from torch import Tensor, nn

from rankwise.errors import InputError

Shape = tuple[int, ...]
Layer = tuple[Tensor, Tensor | None]
"""A weight matrix or a kernel, and any bias."""

ACTIVATIONS: dict[str, type[nn.Module]] = {
    "relu": nn.ReLU,
    "leaky_relu": nn.LeakyReLU,
    "elu": nn.ELU,
    "silu": nn.SiLU,
    "tanh": nn.Tanh,
}


def make_activation(name: str) -> nn.Module:
    """Build the activation with this config name, or raise `InputError`."""
    if name not in ACTIVATIONS:
        raise InputError(f"activation={name} is unknown. Choose from {', '.join(ACTIVATIONS)}.")
    return ACTIVATIONS[name]()


def standard_layer(
    weight: Tensor, bias: Tensor | None, stride: int = 1, padding: int = 0
) -> nn.Module:
    """Build an `nn.Linear`, or for a kernel an `nn.Conv2d`, from copies of these parameters."""
    outputs, inputs, taps = len(weight), weight.shape[1], weight.shape[-1]
    layer: nn.Linear | nn.Conv2d
    if weight.ndim == 2:
        layer = nn.Linear(inputs, outputs, device="meta")
    else:
        layer = nn.Conv2d(inputs, outputs, taps, stride, padding, device="meta")
    layer.weight = nn.Parameter(weight.clone())
    layer.bias = None if bias is None else nn.Parameter(bias.clone())
    return layer


def check_sizes(name: str, sizes: list[int]) -> None:
    """Raise `InputError` unless the setting `name` is a list of positive whole numbers."""
    if not isinstance(sizes, list | tuple) or not all(type(n) is int and n > 0 for n in sizes):
        raise InputError(f"{name}={sizes} must hold whole numbers of at least 1, as in [64,64].")
