"""How far a network's weights are from their initial values."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from rankwise.bounds.cnn_reading import Initial, TracedCnn, read_pair
from rankwise.errors import InputError
from rankwise.ops.convolution import Geometry, tap_gain
from rankwise.ops.convolution_norm import TOLERANCE, operator_norm


@dataclass(frozen=True)
class LayerDistance:
    name: str
    convolutional: bool
    operator: float
    """‖op(K) − op(K₀)‖₂, or ‖V − V₀‖₂."""
    l1: float
    """‖vec(K) − vec(K₀)‖₁."""
    l1_bound: float
    """At least `operator`. It is `l1`, unless the padding makes a tap read a pixel twice."""


@dataclass(frozen=True)
class Distance:
    layers: tuple[LayerDistance, ...]

    @property
    def total(self) -> float:
        """‖Θ − Θ₀‖N, over all layers."""
        return sum(layer.operator for layer in self.layers)

    @property
    def sigma(self) -> float:
        """‖K − K₀‖σ, over the convolutions."""
        return sum((layer.operator for layer in self.layers if layer.convolutional), 0.0)

    @property
    def l1(self) -> float:
        return sum(layer.l1 for layer in self.layers)

    @property
    def l1_bound(self) -> float:
        return sum(layer.l1_bound for layer in self.layers)


@torch.inference_mode(False)
@torch.no_grad()
def distance_from_init(
    model: nn.Module, initial: Initial, example: Tensor, *, tolerance: float = TOLERANCE
) -> Distance:
    """The distance of each layer from `initial`, a copy of the model or of its state dict.

    `example` is a batch, of which only the shape matters. A relative `tolerance` of 0.01 is
    several times faster than the default.
    """
    if not 0 < tolerance < 1:
        raise InputError(f"tolerance={tolerance} must lie between 0 and 1, as 0.01 does.")
    return distance_between(*read_pair(model, initial, example), tolerance)


def distance_between(now: TracedCnn, start: TracedCnn, tolerance: float = TOLERANCE) -> Distance:
    layers = []
    for layer, first in zip(now.layers, start.layers, strict=True):
        change, geometry = layer.weight - first.weight, layer.geometry
        norm, l1 = spectral_norm(change, geometry, tolerance), change.abs().sum().item()
        gain = tap_gain(geometry) if geometry else 1
        name = str(layer.step.node.target)
        layers.append(LayerDistance(name, geometry is not None, norm, l1, gain * l1))
    return Distance(tuple(layers))


def spectral_norm(weight: Tensor, geometry: Geometry | None, tolerance: float = TOLERANCE) -> float:
    if geometry is None:
        return torch.linalg.matrix_norm(weight, 2).item()
    return operator_norm(weight, geometry, tolerance)
