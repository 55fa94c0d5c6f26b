"""The latent distribution N(0, AAᵀ) of §5.1."""

from typing import Any

import torch
from torch import Tensor, nn

from rankwise.models.generative.nets import GenerativeNets
from rankwise.models.generative.rank import CUTOFF, read_rank
from rankwise.ops.penalties import singular_values
from rankwise.ops.precision import no_autocast


def prior_matrix(entries: Tensor, fix_scale: bool) -> Tensor:
    """A: the lower triangle of the (d, d) `entries`, divided by ‖A‖₂ under `fix_scale`.

    Q and G can absorb any rescaling of A, so without that, J₂ and J₃ are lowered by scale alone.
    """
    A = entries.tril()
    return A / singular_values(A)[0] if fix_scale else A


def support_projector(A: Tensor) -> Tensor:
    """The (d, d) projector on the eigenvectors of AAᵀ that count towards its rank.

    It carries no gradient: through singular vectors at low rank that would not be finite.
    """
    with no_autocast(A):
        U, S, _ = torch.linalg.svd(A.detach().nan_to_num(0, 0, 0))
        kept = U * (S.square() >= CUTOFF * S[0].square())
        return kept @ kept.T


class LwganNets(GenerativeNets):
    """Q, G and f, with the prior N(0, AAᵀ)."""

    projecting: Tensor
    rank_errors: Tensor

    def __init__(self, *parts: Any, fix_scale: bool, searches: bool = False) -> None:
        super().__init__(*parts)
        self.fix_scale = fix_scale
        self.prior = nn.Parameter(torch.eye(self.latent_dim))
        # Stored with the weights: once G has been trained on projected codes, it needs them.
        self.register_buffer("projecting", torch.tensor(False))
        # The warm-up's reconstruction error at each rank, or zeros where it has not run.
        self.register_buffer("rank_errors", torch.zeros(self.latent_dim), persistent=searches)

    @property
    def A(self) -> Tensor:
        return prior_matrix(self.prior, self.fix_scale)

    def rank(self) -> int:
        return read_rank(singular_values(self.A.detach()).square().tolist()).rank
