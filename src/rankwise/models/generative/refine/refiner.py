"""The refiner: a diffusion model of what an image has beyond its guide, the generator's output.

Together with G it is Corollary 5.1.1's stochastic generator. The *detail*, image minus guide, is
written in the cosine basis of its channels, rows and columns, where its coefficients are almost
uncorrelated. Karras et al.'s (2022) preconditioning is applied to each coefficient with its own
standard deviation s. Under noise of standard deviation σ, the noisy detail y is whitened to
u = y / √(s² + σ²), and with the angle θ = atan(σ / s) and the network's output F,

    the denoised detail is s (u cos θ + F sin θ),   and sampling follows du = −F dθ.

So F = 0 is the best linear denoiser, and draws Gaussian detail of the right spectrum exactly. The
network learns only what is not Gaussian, such as edges, and sampling in few steps loses no
contrast. A network that has trained briefly corrects too little, so sampling multiplies F by a
`strength` above 1. That is Karras et al.'s (2024) autoguidance, by the linear denoiser.
"""

import math
from copy import deepcopy

import torch
from torch import Tensor, nn

from rankwise.data.splits import is_image
from rankwise.errors import InputError
from rankwise.models.generative.settings import WithRefiner
from rankwise.nets.layers import Shape
from rankwise.nets.sizes import weights_within_memory
from rankwise.nets.unet import UNet
from rankwise.ops.precision import no_autocast, widen

LEAST_VARIANCE = 1e-6
POSITIONS, USUAL_WIDTH = 16, 16
HIGHEST_SIGMA, LOWEST_SIGMA, RHO = 4.0, 0.015, 7


def cosine_basis(size: int) -> Tensor:
    """The orthonormal (size, size) matrix of the discrete cosine transform, a wave in each row."""
    index = torch.arange(size, dtype=torch.float64)
    waves = torch.cos(math.pi * index[:, None] * (index + 0.5) / size)
    return (waves / waves.norm(dim=1, keepdim=True)).float()


def noise_levels(count: int) -> list[float]:
    """The `count` falling values of σ at which sampling calls the network, after Karras et al."""
    ends = HIGHEST_SIGMA ** (1 / RHO), LOWEST_SIGMA ** (1 / RHO)
    return (torch.linspace(*ends, count) ** RHO).tolist()


class Refiner(nn.Module):
    """A denoiser of detail, for images of one `shape` with pixels in [−1, 1].

    `network` is trained, and `average`, the running mean of its weights, draws the samples in
    `levels` steps. `variances` holds s² for each coefficient, and `code_noise` the noise on the
    codes of the guides in training.
    """

    variances: Tensor
    code_noise: Tensor
    channel_waves: Tensor
    row_waves: Tensor
    column_waves: Tensor

    def __init__(self, network: nn.Module, shape: Shape, levels: int, strength: float = 1) -> None:
        super().__init__()
        self.network, self.average = network, deepcopy(network).requires_grad_(False)
        self.levels, self.strength = levels, strength
        self.register_buffer("variances", torch.zeros(shape))
        self.register_buffer("code_noise", torch.tensor(0.0))
        for axis, size in zip(("channel", "row", "column"), shape, strict=True):
            self.register_buffer(f"{axis}_waves", cosine_basis(size), persistent=False)

    @property
    def spread(self) -> Tensor:
        """The standard deviation s of each of the detail's coefficients."""
        return (self.variances + LEAST_VARIANCE).sqrt()

    def coefficients(self, images: Tensor) -> Tensor:
        """Write (n, channels, rows, columns) images in the cosine basis."""
        return _transformed(images, self.channel_waves, self.row_waves, self.column_waves)

    def pixels(self, coefficients: Tensor) -> Tensor:
        """Turn coefficients of the cosine basis back into images."""
        waves = self.channel_waves.T, self.row_waves.T, self.column_waves.T
        return _transformed(coefficients, *waves)

    def correction(self, network: nn.Module, u: Tensor, sigma: Tensor, guides: Tensor) -> Tensor:
        """F: what `network` adds to the linear denoiser, at the (n, 1, 1, 1) noise levels `sigma`.

        The network sees the whitened detail, the linear denoiser's picture, and the guide.
        """
        s = self.spread
        linear = guides + self.pixels(u * s.square() / torch.hypot(s, sigma))
        seen = torch.cat([self.pixels(u), 2 * linear, 2 * guides], dim=1)
        return self.coefficients(widen(network(seen, sigma.flatten().log())))

    def loss(self, detail: Tensor, guides: Tensor, sigma: Tensor, noise: Tensor) -> Tensor:
        """The mean squared error of denoising, as a share of the linear denoiser's at each σ.

        `detail` is in the cosine basis, `sigma` is (n,), and `noise` is standard normal.
        """
        s, sigma = self.spread, sigma[:, None, None, None]
        total = torch.hypot(s, sigma)
        u, linear_error = (detail + sigma * noise) / total, s * sigma / total
        F = self.correction(self.network, u, sigma, guides)
        errors = (u * s.square() / total + linear_error * F - detail).square().mean((1, 2, 3))
        return (errors / linear_error.square().mean((1, 2, 3))).mean()

    @torch.no_grad()
    def forward(self, guides: Tensor, noise: Tensor) -> Tensor:
        """Draw an image for each of the `guides`, as a function of standard normal `noise`.

        The steps are Adams and Bashforth's, of second order with one call of the network each.
        """
        s, u, before = self.spread, noise, None
        sigmas = noise_levels(self.levels)
        for sigma, lower in zip(sigmas, [*sigmas[1:], 0.0], strict=True):
            each = u.new_full((len(u), 1, 1, 1), sigma)
            F = self.strength * self.correction(self.average, u, each, guides)
            slope = F if before is None or not lower else 1.5 * F - 0.5 * before
            u, before = u + slope * (torch.atan(sigma / s) - torch.atan(lower / s)), F
        return guides + self.pixels(s * u)


def build_refiner(settings: WithRefiner, shape: Shape) -> Refiner:
    """Build the refiner that the `model.refine_*` keys describe, for images of this `shape`.

    By default the patches are of 1, 2 or 4 pixels, whichever leaves about 16 along the longer side.
    """
    if not is_image(shape):
        raise InputError(
            f"model.refine adds detail to images, and these samples have shape {shape}, not "
            "(channels, rows, columns). Set model.refine=false."
        )
    s, halvings = settings, round(math.log2(max(shape[1:]) / POSITIONS))
    patch = s.refine_patch or 2 ** min(max(halvings, 0), 2)
    widths = [each * (s.width or USUAL_WIDTH) for each in s.refine_widths]
    with weights_within_memory():
        network = UNet(3 * shape[0], shape[0], widths, s.refine_blocks, patch, s.refine_dropout)
    return Refiner(network, shape, s.refine_levels, s.refine_strength)


def _transformed(x: Tensor, channels: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Apply a matrix along each of the three axes of the images `x`, in full precision."""
    with no_autocast(x):
        return (channels @ (rows @ (x @ columns.T)).flatten(2)).reshape(x.shape)
