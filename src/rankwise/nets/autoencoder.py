"""A trained LWGAN as a map between the data and the coordinates of its learned rank."""

import torch
from torch import Tensor

from rankwise.data.splits import is_image
from rankwise.dimension.rank import read_rank
from rankwise.nets.lwgan import LwganNets
from rankwise.objectives.penalties import Network

CHUNK = 256


class Autoencoder:
    """Takes and returns CPU tensors, with data in its own units.

    Coordinate i is the code along the i-th eigenvector of AAᵀ, over the root of its eigenvalue,
    so the prior is N(0, I) in `rank` coordinates.
    """

    def __init__(self, nets: LwganNets) -> None:
        self.nets = nets.eval()
        self.shape = tuple(nets.scaling.centre.shape)
        U, S, _ = torch.linalg.svd(nets.A.detach().cpu().double())
        self.eigenvalues: list[float] = S.square().tolist()
        self.rank = read_rank(self.eigenvalues).rank
        # An eigenvector's sign is arbitrary, so make its largest entry positive.
        U = U * U.gather(0, U.abs().argmax(0, keepdim=True)).sign()
        self._axes, self._stds = U[:, : self.rank].float(), S[: self.rank].float()

    def encode(self, x: Tensor) -> Tensor:
        """(n, *shape) → (n, rank)"""
        codes = self._run(lambda batch: self.nets.encoder(self.nets.scaling(batch)), x)
        return codes @ self._axes / self._stds

    def latents(self, coordinates: Tensor) -> Tensor:
        """(n, rank) → (n, latent_dim), the space in which the prior is N(0, AAᵀ)."""
        return coordinates * self._stds @ self._axes.T

    def decode(self, coordinates: Tensor) -> Tensor:
        """(n, rank) → (n, *shape)"""
        x = self._run(
            lambda z: self.nets.scaling.undo(self.nets.generator(z)), self.latents(coordinates)
        )
        return x.clamp_(0, 1) if is_image(self.shape) else x

    def draw(self, n: int, stream: torch.Generator) -> Tensor:
        """Coordinates from the prior."""
        return torch.randn(n, self.rank, generator=stream)

    @torch.no_grad()
    def _run(self, network: Network, inputs: Tensor) -> Tensor:
        device = self.nets.prior.device
        return torch.cat([network(chunk.to(device)).cpu() for chunk in inputs.split(CHUNK)])
