"""Training an `IntegerNetwork`: rounding comes in gradually, and the file's length has a slope."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from rankwise.nets.integer import IntegerNetwork, Plan, channels_last, step_codes, step_sizes
from rankwise.nets.layers import Layer, Shape, check_sizes, make_activation
from rankwise.ops.precision import no_autocast
from rankwise.settings.layers import for_each_layer

SPREAD = 1.0
"""The numbers' standard deviation at the start."""
PACE, STEP_PACE = 100.0, 10.0
"""The numbers and the steps' logarithms are these multiples of the parameters, so that the usual
learning rates suit them.
"""


class Quantized(nn.Module):
    """A classifier whose weights are whole numbers times one step for each layer.

    `model.quantize=true` trains it. It maps (n, *in_shape) to (n, classes) logits. In evaluation
    mode its weights are exactly those of its file, `network.bin`.

    Args:
        in_shape: The shape of one input sample.
        out_shape: `(classes,)`.
        hidden: The width of each hidden dense layer.
        channels: The channels of each 3 × 3 convolution before those. A 2 × 2 maximum follows the
            first and the last.
        pool: The side of the squares of pixels that are averaged first.
        contrast: The c of a fixed first step tanh(c·(x − ½)), or 0 for none.
        spectral_norm: Whether a dense layer's step is the largest that keeps it within `norm`.
        norm: One spectral norm, or one for each layer.
        rank: One limit on the rank, or one for each layer. None is no limit.
        last_rank: The last layer's limit, where `rank` gives it none.
        activation: `"relu"`, `"leaky_relu"`, `"elu"`, `"silu"` or `"tanh"`.
        bias: Whether the layers have biases.

    Raises:
        InputError: If the samples are too small for the convolutions, or a list has the wrong
            length.

    Example:
        At rank 1, a 10 × 100 matrix takes 10 + 100 whole numbers:

        >>> network = Quantized((100,), (10,), hidden=[], last_rank=1, bias=False)
        >>> [len(numbers) for numbers in network.integers().numbers]
        [110]
    """

    norms: Tensor

    def __init__(
        self,
        in_shape: Shape,
        out_shape: Shape,
        hidden: list[int],
        channels: Sequence[int] = (),
        pool: int = 1,
        contrast: int = 0,
        spectral_norm: bool = False,
        norm: float | list[float] = 1.0,
        rank: int | list[int | None] | None = None,
        last_rank: int | None = None,
        activation: str = "relu",
        bias: bool = True,
    ) -> None:
        super().__init__()
        check_sizes("hidden", hidden)
        check_sizes("channels", list(channels))
        sizes, widths = [0, *channels, *hidden, 0], (*hidden, out_shape[0])
        *earlier, last = for_each_layer("model.rank", rank, sizes)
        ranks = tuple(r or 0 for r in (*earlier, last or last_rank))
        self.plan = Plan(
            tuple(in_shape), tuple(channels), widths, ranks, activation, bias, pool, contrast
        )
        self.planned, self.spectral_norm = self.plan.layers(), spectral_norm
        self.front, self.activation = self.plan.front(), make_activation(activation)
        self.sizes = [layer.size for layer in self.planned]
        starts = [SPREAD * torch.randn(size) for size in self.sizes]
        scales = []
        for layer, start in zip(self.planned, starts, strict=True):
            start[len(start) - bias * layer.shape[0] :] = 0
            scales.append(layer.unpacked(start)[0].norm() / math.sqrt(layer.shape[0]))
        self.unrounded = nn.Parameter(torch.cat(starts) / PACE)
        self.log_steps = None
        if not spectral_norm:
            self.log_steps = nn.Parameter(-torch.stack(scales).log() / STEP_PACE)
        self.softness = 0.0
        """In training, the share of the way between two whole numbers that a weight may stand."""
        norms = torch.tensor(for_each_layer("model.norm", norm, sizes)).float()
        self.register_buffer("norms", norms, persistent=False)

    def rounded(self, softness: float) -> Tensor:
        """Return all the weights, as one vector in units of their steps, rounded to whole numbers.

        With `softness` > 0 they are rounded only part of the way.

        Gradients pass through as if there were no rounding.
        """
        unrounded = PACE * self.unrounded
        numbers = unrounded.detach()
        if softness:
            floor = numbers.floor()
            values = floor + ((numbers - floor - 0.5) / softness + 0.5).clamp(0, 1)
        else:
            values = numbers.round()
        return values + (unrounded - numbers)

    @torch.no_grad()
    def freeze(self, share: float) -> None:
        """Round this `share` of the stored weights to their nearest whole numbers, in place.

        A larger share holds a smaller one, and the golden ratio spreads each evenly over the
        layers.
        """
        places = torch.arange(len(self.unrounded), dtype=torch.float64) * (math.sqrt(5) - 1) / 2
        frozen = (places.frac() < share).to(self.unrounded.device)
        self.unrounded.copy_(torch.where(frozen, self.rounded(0) / PACE, self.unrounded))

    def _in_steps(self, softness: float) -> tuple[list[Layer], Tensor]:
        """Return each layer's weight and bias as numbers of steps, and the layers' step sizes."""
        parts = self.rounded(softness).split(self.sizes)
        layers = [layer.unpacked(part) for layer, part in zip(self.planned, parts, strict=True)]
        if self.log_steps is not None:
            return layers, (STEP_PACE * self.log_steps).exp()
        found = torch.stack([torch.linalg.svdvals(W)[0] for W, _ in layers])
        return layers, self.norms / found.clamp_min(1)

    def layers(self) -> list[Layer]:
        """Return each layer's weight and bias in use: its rounded numbers times its step."""
        with no_autocast(self.norms):
            layers, steps = self._in_steps(self.softness * self.training)
            steps = step_sizes(step_codes(steps)) + (steps - steps.detach())
            return [
                (channels_last(W * step), None if bias is None else bias * step)
                for (W, bias), step in zip(layers, steps.unbind(), strict=True)
            ]

    def length(self) -> Tensor:
        """Estimate the file's length in nats, differentiably, for the loss.

        Each layer costs the entropy of a fitted Laplace distribution. Prices taken from the counts
        themselves leave gaps that no weight can cross.
        """
        parts = (PACE * self.unrounded.abs()).split(self.sizes)
        return torch.stack([len(part) * (5 * part.mean()).log1p() for part in parts]).sum()

    def draw_masks(self, like: Tensor, stream: torch.Generator | None = None) -> None:
        """Return no dropout masks, since this network has no dropout."""

    def run(self, layers: Sequence[Layer], masks: Tensor | None, x: Tensor) -> Tensor:
        """Compute the logits of x from these `layers`, in fp32, which does not round them again."""
        with no_autocast(x):
            x = self.front(x)
            for j, (plan, (W, bias)) in enumerate(zip(self.planned, layers, strict=True)):
                x = self.activation(x) if j else x
                if W.ndim == 4:
                    x = functional.conv2d(x, W, bias)
                    x = functional.max_pool2d(x, 2) if plan.pooled else x
                else:
                    x = functional.linear(x.flatten(1), W, bias)
        return x

    def forward(self, x: Tensor) -> Tensor:
        """Compute the (n, classes) logits of x with the rounded weights."""
        return self.run(self.layers(), None, x)

    @torch.no_grad()
    def integers(self) -> IntegerNetwork:
        """Return the network as the whole numbers and step codes that its file stores."""
        with no_autocast(self.norms):
            steps = step_codes(self._in_steps(0)[1]).tolist()
        numbers = [part.long().tolist() for part in self.rounded(0).split(self.sizes)]
        return IntegerNetwork(self.plan, steps, numbers)

    def plain(self) -> nn.Sequential:
        """Return a copy in standard layers: the one that its file decodes to."""
        return self.integers().build().to(self.norms.device)
