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
    """How far one layer's weights are from their initial values.

    Attributes:
        name: The layer's name in the model.
        convolutional: Whether it is a convolution K, or else a fully connected layer V.
        operator: ‖op(K) − op(K₀)‖₂, or ‖V − V₀‖₂.
        l1: ‖vec(K) − vec(K₀)‖₁.
        l1_bound: An upper bound on `operator`. It is `l1`, unless the padding repeats pixels.
    """

    name: str
    convolutional: bool
    operator: float
    l1: float
    l1_bound: float


@dataclass(frozen=True)
class Distance:
    """The result of `distance_from_init`: how far a network's weights have moved.

    Attributes:
        layers: For each layer, its `name`, whether it is `convolutional`, the `operator` norm of
            its change, the change's `l1` norm, and the `l1_bound` on the first from the second.

    Example:
        >>> import copy, torch
        >>> from rankwise.bounds import distance_from_init
        >>> model = torch.nn.Linear(2, 2, bias=False)
        >>> initial = copy.deepcopy(model)
        >>> model.weight.data += torch.tensor([[3.0, 0.0], [0.0, 4.0]])
        >>> distance = distance_from_init(model, initial, torch.zeros(1, 2))
        >>> round(distance.total, 3), round(distance.l1, 3), distance.sigma  # no convolution
        (4.0, 7.0, 0.0)
    """

    layers: tuple[LayerDistance, ...]

    @property
    def total(self) -> float:
        """The paper's ‖Θ − Θ₀‖N: `sigma`, plus ‖V − V₀‖₂ for each fully connected layer V."""
        return sum(layer.operator for layer in self.layers)

    @property
    def sigma(self) -> float:
        """‖K − K₀‖σ = Σ ‖op(K) − op(K₀)‖₂, over the convolutions."""
        return sum((layer.operator for layer in self.layers if layer.convolutional), 0.0)

    @property
    def l1(self) -> float:
        """The ℓ1 distance between the weights and the initial ones."""
        return sum(layer.l1 for layer in self.layers)

    @property
    def l1_bound(self) -> float:
        """The ℓ1 corollary's upper bound on `total`: `l1`, unless padding repeats pixels."""
        return sum(layer.l1_bound for layer in self.layers)


@torch.inference_mode(False)
@torch.no_grad()
def distance_from_init(
    model: nn.Module, initial: Initial, example: Tensor, *, tolerance: float = TOLERANCE
) -> Distance:
    """Measure how far each layer of a CNN is from its initial weights, in operator norm.

    A convolution's distance is ‖op(K) − op(K₀)‖₂, where op(K) is its matrix on inputs of the
    example's size. A fully connected layer's is ‖V − V₀‖₂. Biases play no part.

    Args:
        model: The trained network, of the kind that `cnn_bounds` takes.
        initial: A copy of the model, or of its state dict, from before training.
        example: A batch of shape (n, channels, rows, columns). Only its shape matters.
        tolerance: The relative error allowed in each norm. On large feature maps, 0.01 is several
            times faster than the default.

    Returns:
        Each layer's distance, and their sums.

    Raises:
        InputError: If the model is not covered, `initial` or `example` does not fit it, or
            `tolerance` is not between 0 and 1.

    Example:
        Adding 0.1 to each of nine taps adds 0.9 to a constant image of ones:

        >>> import copy, torch
        >>> from rankwise.bounds import distance_from_init
        >>> conv = torch.nn.Conv2d(1, 1, 3, padding=1, padding_mode="circular", bias=False)
        >>> _ = torch.nn.init.dirac_(conv.weight)  # the identity
        >>> model = torch.nn.Sequential(conv, torch.nn.Flatten())
        >>> initial = copy.deepcopy(model)
        >>> conv.weight.data += 0.1  # in place of training
        >>> x = torch.full((1, 1, 4, 4), 0.25)
        >>> round(distance_from_init(model, initial, x).sigma, 3)
        0.9
    """
    if not 0 < tolerance < 1:
        raise InputError(f"tolerance={tolerance} must lie between 0 and 1, as 0.01 does.")
    return distance_between(*read_pair(model, initial, example), tolerance)


def distance_between(now: TracedCnn, start: TracedCnn, tolerance: float = TOLERANCE) -> Distance:
    """Measure each layer's distance between two traced networks with the same layers."""
    layers = []
    for layer, first in zip(now.layers, start.layers, strict=True):
        change, geometry = layer.weight - first.weight, layer.geometry
        norm, l1 = spectral_norm(change, geometry, tolerance), change.abs().sum().item()
        gain = tap_gain(geometry) if geometry else 1
        name = str(layer.step.node.target)
        layers.append(LayerDistance(name, geometry is not None, norm, l1, gain * l1))
    return Distance(tuple(layers))


def spectral_norm(weight: Tensor, geometry: Geometry | None, tolerance: float = TOLERANCE) -> float:
    """Return a layer's operator norm: a convolution's, or a matrix's if `geometry` is None."""
    if geometry is None:
        return torch.linalg.matrix_norm(weight, 2).item()
    return operator_norm(weight, geometry, tolerance)
