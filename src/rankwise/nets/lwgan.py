"""Everything that LWGAN learns, in one module."""

import torch
from torch import Tensor, nn

from rankwise.dimension.rank import read_rank
from rankwise.nets.scaling import Scaling
from rankwise.objectives.lwgan import Players
from rankwise.objectives.penalties import singular_values
from rankwise.objectives.prior import prior_matrix, support_projector


class LwganNets(nn.Module):
    """Q, G, f and A. The networks work in the units that `scaling` maps the data to."""

    projecting: Tensor

    def __init__(
        self,
        encoder: nn.Module,
        generator: nn.Module,
        critic: nn.Module,
        scaling: Scaling,
        latent_dim: int,
        fix_scale: bool,
    ) -> None:
        super().__init__()
        self.encoder, self.generator, self.critic = encoder, generator, critic
        self.scaling, self.fix_scale = scaling, fix_scale
        self.prior = nn.Parameter(torch.eye(latent_dim))
        # Stored with the weights: once G has been trained on projected codes, it needs them.
        self.register_buffer("projecting", torch.tensor(False))

    @property
    def A(self) -> Tensor:
        return prior_matrix(self.prior, self.fix_scale)

    def rank(self) -> int:
        return read_rank(singular_values(self.A.detach()).square().tolist()).rank

    def players(self, project: bool) -> Players:
        A = self.A
        projector = support_projector(A) if project else None
        return Players(self.encoder, self.generator, self.critic, A, projector)
