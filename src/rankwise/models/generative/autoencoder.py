"""A trained generative model as a map between the data and its latent coordinates."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from rankwise.data.splits import as_floats, is_image
from rankwise.metrics.latent import LatentModel
from rankwise.models.generative.nets import GenerativeNets
from rankwise.models.generative.rank import read_rank
from rankwise.ops.chunks import joined
from rankwise.seeding import torch_stream

CHUNK = 256
REFINED_PIXELS = {"cpu": 2**16, "other": 2**20}
"""How many pixels are refined at once. A CPU is fastest on what fits in its cache."""


@torch.no_grad()
def in_chunks(network: Callable[..., Tensor], device: torch.device, *inputs: Tensor) -> Tensor:
    """Apply a network to CPU tensors, a bounded chunk at a time on `device`, without gradients."""
    chunks = zip(*(each.split(CHUNK) for each in inputs), strict=True)
    outputs = (network(*(part.to(device) for part in chunk)).cpu() for chunk in chunks)
    return joined(outputs, len(inputs[0]))


class Autoencoder(LatentModel):
    """Trained networks as an encoder and a decoder, in coordinates where the prior is N(0, I).

    Coordinate i is the code along the i-th eigenvector of AAᵀ, over the root of its eigenvalue.
    There are `rank` of them.
    """

    def __init__(self, nets: GenerativeNets) -> None:
        self.nets, self.device = nets.eval(), nets.scaling.scale.device
        self.shape, self.has_encoder = tuple(nets.scaling.centre.shape), nets.has_encoder
        self.refines = nets.refiner is not None
        U, S, _ = torch.linalg.svd(nets.A.detach().cpu().double())
        self.eigenvalues: list[float] = S.square().tolist()
        self.rank = read_rank(self.eigenvalues).rank
        # An eigenvector's sign is arbitrary, so make its largest entry positive.
        U = U * U.gather(0, U.abs().argmax(0, keepdim=True)).sign()
        self._axes, self._stds = U[:, : self.rank].float(), S[: self.rank].float()

    def encode(self, x: Tensor) -> Tensor:
        """Map (n, ...) samples to their (n, rank) coordinates."""
        nets = self.nets
        codes = in_chunks(
            lambda batch: nets.encoder(nets.scaling(as_floats(batch))), self.device, x
        )
        return codes @ self._axes / self._stds

    def latents(self, coordinates: Tensor) -> Tensor:
        """Map (n, rank) coordinates to (n, latent_dim) codes, whose prior is N(0, AAᵀ)."""
        return coordinates * self._stds @ self._axes.T

    def decode(self, coordinates: Tensor, stream: torch.Generator | None = None) -> Tensor:
        """Map (n, rank) coordinates to samples. `stream` draws a stochastic generator's η."""
        nets, z = self.nets, self.latents(coordinates)
        if nets.noise_dim:
            eta = torch.randn(len(z), nets.noise_dim, generator=stream or torch_stream(0, "eta"))
            z = torch.cat([z, eta], dim=1)
        x = in_chunks(lambda batch: nets.scaling.undo(nets.generator(batch)), self.device, z)
        return x.clamp_(0, 1) if is_image(self.shape) else x

    def refined(self, x: Tensor, stream: torch.Generator, same_noise: bool = False) -> Tensor:
        """Add the refiner's detail to the decoded images `x`, if there is a refiner."""
        scaling, refiner = self.nets.scaling, self.nets.refiner
        if refiner is None:
            return x
        noise = torch.randn(1 if same_noise else len(x), *self.shape, generator=stream).expand_as(x)
        pixels = REFINED_PIXELS["cpu" if self.device.type == "cpu" else "other"]
        size = max(pixels // math.prod(self.shape[1:]), 1)
        chunks = (
            scaling.undo(refiner(scaling(guides.to(self.device)), drawn.to(self.device))).cpu()
            for guides, drawn in zip(x.split(size), noise.split(size), strict=True)
        )
        return joined(chunks, len(x)).clamp_(0, 1)
