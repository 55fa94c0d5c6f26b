"""The three penalties of Equation 5.8, each computed in fp32 whatever the precision."""

from collections.abc import Callable

import torch
from torch import Tensor

from rankwise.ops.precision import no_autocast, widen
from rankwise.ops.recurrent import differentiable_rnns

Network = Callable[[Tensor], Tensor]


def gradient_penalty(f: Network, x: Tensor, one_sided: bool = False) -> Tensor:
    """Compute the gradient penalty J₁ = mean (‖∇f(x)‖₂ − 1)², over x of shape (m, ...).

    With `one_sided`, only norms above 1 count. `f` must score each sample on its own.
    """
    with no_autocast(x):
        excess = torch.linalg.vector_norm(_input_gradient(f, widen(x)).flatten(1), dim=1) - 1
        return (excess.relu() if one_sided else excess).square().mean()


def _input_gradient(f: Network, x: Tensor) -> Tensor:
    """Return the gradient of f at each sample of x, in a form that can be differentiated again.

    It uses `torch.func.grad` where a transform needs it. Autograd is quicker, and takes any
    network.
    """
    if torch.compiler.is_compiling() or torch._C._are_functorch_transforms_active():
        return torch.func.grad(lambda points: f(points).sum())(x)
    with torch.enable_grad(), differentiable_rnns(f):
        points = x if x.requires_grad else x.detach().requires_grad_()
        return torch.autograd.grad(f(points).sum(), points, create_graph=True)[0]


def gaussian_kernel(a: Tensor, b: Tensor) -> Tensor:
    """Return the (m, n) matrix κ(aᵢ, bⱼ) = exp(−‖aᵢ − bⱼ‖² / 2), for (m, d) and (n, d) points."""
    half_norms = a.square().sum(1, keepdim=True) / 2 + b.square().sum(1) / 2
    return (a @ b.T - half_norms).exp()


def mmd(a: Tensor, b: Tensor, bandwidth: float = 1.0) -> Tensor:
    """Estimate the squared maximum mean discrepancy between two samples, without bias.

    This is J₂, Equation 5.20, with a Gaussian kernel. It can be slightly negative.
    """
    with no_autocast(a):
        a, b = widen(a) / bandwidth, widen(b) / bandwidth
        # κ depends on differences alone, and centring limits cancellation in the kernel.
        centre = a.detach().mean(0)
        a, b = a - centre, b - centre
        return _mean_within(a) + _mean_within(b) - 2 * gaussian_kernel(a, b).mean()


def _mean_within(a: Tensor) -> Tensor:
    """Return the mean of the Gaussian kernel κ(aᵢ, aⱼ) over all pairs of different points."""
    kernel = gaussian_kernel(a, a)
    return (kernel.sum() - kernel.diagonal().sum()) / (len(a) * (len(a) - 1))


def singular_values(A: Tensor) -> Tensor:
    """Return A's singular values in descending order, or NaNs if A is not finite."""
    with no_autocast(A):
        finite = A.isfinite().all()
        values = torch.linalg.svdvals(torch.where(finite, widen(A), 0))
        return torch.where(finite, values, torch.nan)


def nuclear_norm(A: Tensor) -> Tensor:
    """Compute J₃ = ‖A‖∗, the sum of A's singular values."""
    return singular_values(A).sum()
