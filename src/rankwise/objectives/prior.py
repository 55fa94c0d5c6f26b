"""The latent distribution N(0, AAᵀ) of §5.1."""

import torch
from torch import Tensor

from rankwise.dimension.rank import CUTOFF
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
