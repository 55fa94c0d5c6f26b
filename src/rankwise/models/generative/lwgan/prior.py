"""The latent distribution N(0, AAᵀ) of §5.1."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from rankwise.models.generative.nets import GenerativeNets
from rankwise.models.generative.rank import CUTOFF, read_rank
from rankwise.ops.penalties import singular_values
from rankwise.ops.precision import no_autocast
from rankwise.training.devices import to_device_async


class Factors(NamedTuple):
    """All that the objective needs of A = USVᵀ, as (d, d) matrices that do not depend on its scale.

    A's inner products with the first two have the values and the gradients of ‖A‖₂ and ‖A‖∗.
    """

    top: Tensor  # u₁v₁ᵀ
    polar: Tensor  # UVᵀ
    support: Tensor  # as `support_projector` gives it


def factorise(entries: Tensor) -> Factors:
    """The `Factors` of the lower triangle of `entries`, on its device, from one SVD on the CPU.

    A GPU is slower at so small an SVD, and no CUDA graph can hold one.
    """
    U, S, Vh = _finite_svd(entries.detach().cpu().tril())
    factors = torch.stack([U[:, :1] @ Vh[:1], U @ Vh, _projector(U, S)])
    return Factors(*to_device_async(factors, entries.device))


def prior_matrix(entries: Tensor, fix_scale: bool, top: Tensor | None = None) -> Tensor:
    """A: the lower triangle of the (d, d) `entries`, divided by ‖A‖₂ under `fix_scale`.

    Q and G can absorb any rescaling of A, so without that, J₂ and J₃ are lowered by scale alone.
    Given `Factors.top`, it takes no SVD.
    """
    A = entries.tril()
    if not fix_scale:
        return A
    return A / (singular_values(A)[0] if top is None else (A * top).sum())


def support_projector(A: Tensor) -> Tensor:
    """The (d, d) projector on the eigenvectors of AAᵀ that count towards its rank.

    It carries no gradient: through singular vectors at low rank that would not be finite.
    """
    with no_autocast(A):
        U, S, _ = _finite_svd(A.detach())
        return _projector(U, S)


def _finite_svd(A: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The SVD of A, with 0 in place of each entry that is not finite.

    The SVD would raise for a matrix that has diverged; the loss's own check names the term.
    """
    return torch.linalg.svd(A.nan_to_num(0, 0, 0))


def _projector(U: Tensor, S: Tensor) -> Tensor:
    """The projector on the columns of U whose singular values S count towards the rank."""
    kept = U * (S.square() >= CUTOFF * S[0].square())
    return kept @ kept.T


class LwganNets(GenerativeNets):
    """Q, G and f, with the prior N(0, AAᵀ)."""

    projecting: Tensor
    rank_errors: Tensor

    def __init__(self, *parts: Any, fix_scale: bool) -> None:
        super().__init__(*parts)
        self.fix_scale = fix_scale
        self.prior = nn.Parameter(torch.eye(self.latent_dim))
        # Stored with the weights: once G has been trained on projected codes, it needs them.
        self.register_buffer("projecting", torch.tensor(False))
        # The warm-up's reconstruction error at each rank, or zeros where it has not run.
        self.register_buffer("rank_errors", torch.zeros(self.latent_dim))

    @property
    def A(self) -> Tensor:
        """The prior's (d, d) matrix A: lower triangular, and of norm 1 under `fix_scale`."""
        return prior_matrix(self.prior, self.fix_scale)

    def within_rank(self, codes: Tensor) -> Tensor:
        """Project (n, d) codes on the eigenvectors of AAᵀ that count towards its rank."""
        with no_autocast(codes):
            return codes @ factorise(self.prior).support

    def rank(self) -> int:
        """The number of eigenvalues of AAᵀ above the cutoff."""
        return read_rank(singular_values(self.A.detach()).square().tolist()).rank
