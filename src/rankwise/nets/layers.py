"""Pieces that several networks share."""

from torch import nn

from rankwise.errors import InputError

Shape = tuple[int, ...]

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


def check_sizes(name: str, sizes: list[int]) -> None:
    """Raise `InputError` unless the setting `name` is a list of positive whole numbers."""
    if not isinstance(sizes, list | tuple) or not all(type(n) is int and n > 0 for n in sizes):
        raise InputError(f"{name}={sizes} must hold whole numbers of at least 1, as in [64,64].")
