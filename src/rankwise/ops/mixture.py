"""A mixture of Gaussians, fitted by EM.

scikit-learn's loops over the components, which is ten times slower for hundreds of them, and has no
shrinkage, without which a component of a few points would only repeat those points.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

ITERATIONS = 20
BLOCK_VALUES = 4_000_000
RIDGE = 1e-6
"""Added to each covariance, as a share of the points' mean variance."""
FEWEST_POINTS = 2.5
"""Of a component. The mean of a single point would be that point."""


class Mixture(NamedTuple):
    """A mixture of k Gaussians in d dimensions, with full covariances."""

    weights: Tensor  # (k,)
    means: Tensor  # (k, d)
    roots: Tensor  # (k, d, d), the Cholesky factors of the covariances

    def draw(self, n: int, stream: torch.Generator) -> Tensor:
        """Draw (n, d) points from the mixture."""
        chosen = torch.multinomial(self.weights, n, replacement=True, generator=stream)
        points = torch.randn(n, self.means.shape[1], generator=stream)
        for k in chosen.unique().tolist():
            points[chosen == k] = points[chosen == k] @ self.roots[k].T + self.means[k]
        return points

    def log_density(self, points: Tensor) -> Tensor:
        """Return the logarithm of the mixture's density at each of the (n, d) points."""
        natural = self._natural()
        return torch.cat(
            [(_moments(block) @ natural).logsumexp(1) for block in _blocks(points, self)]
        )

    def _natural(self) -> Tensor:
        """Return the components' natural parameters, one column each.

        Column j gives log(weightⱼ · densityⱼ) as a linear function of `_moments`.
        """
        roots, d = self.roots.double(), self.means.shape[1]
        precisions = torch.cholesky_inverse(roots)
        pulled = (precisions @ self.means.double()[:, :, None])[:, :, 0]
        constant = (
            self.weights.double().log()
            - roots.diagonal(dim1=1, dim2=2).log().sum(1)
            - ((pulled * self.means).sum(1) + d * math.log(2 * math.pi)) / 2
        )
        i, j = torch.triu_indices(d, d)
        quadratic = -precisions[:, i, j] * torch.where(i == j, 0.5, 1.0)
        return torch.cat([constant[:, None], pulled, quadratic], dim=1).T


def fit_mixture(
    points: Tensor, k: int, stream: torch.Generator, scatter: Tensor | float = 0.0
) -> Mixture:
    """Fit a mixture of at most `k` Gaussians to (n, d) points by EM, starting from k-means++.

    `scatter`, a (d, d) matrix, is added to the points' own, for when they are very few.
    """
    from sklearn.cluster import kmeans_plusplus

    seed = int(torch.randint(2**31, (), generator=stream))
    some = points[torch.randperm(len(points), generator=stream)[: 20 * k + 1000]]
    centres = torch.from_numpy(kmeans_plusplus(some.numpy(), k, random_state=seed)[0])
    ridge = RIDGE * (points.var(0, correction=0).mean().item() or 1.0)
    d = points.shape[1]
    mixture = Mixture(torch.ones(k), centres, torch.eye(d).expand(k, d, d) * ridge**0.5)
    for _ in range(ITERATIONS if k > 1 else 1):
        natural, sums = mixture._natural(), torch.zeros((), dtype=torch.float64)
        for block in _blocks(points, mixture):
            moments = _moments(block)
            logits = moments @ natural
            shares = logits.sub_(logits.amax(1, keepdim=True)).clamp_(min=-50).float().softmax(1)
            sums = sums + shares.double().T @ moments
        kept = sums[:, 0] >= min(FEWEST_POINTS, sums[:, 0].max().item())
        mixture = _from_moments(sums[kept], d, ridge, scatter)
    return mixture


def _from_moments(sums: Tensor, d: int, ridge: float, added: Tensor | float) -> Mixture:
    """Build a mixture from each component's sums of `_moments`, which is EM's M step.

    Each covariance is shrunk toward the pooled one, as by d more points drawn from that.
    """
    counts, means = sums[:, 0], sums[:, 1 : d + 1] / sums[:, :1]
    i, j = torch.triu_indices(d, d)
    scatter = sums.new_zeros(len(sums), d, d)
    scatter[:, i, j] = scatter[:, j, i] = sums[:, d + 1 :]
    scatter -= counts[:, None, None] * means[:, :, None] * means[:, None, :]
    pooled = (scatter.sum(0) + added) / counts.sum()
    covariances = (scatter + d * pooled) / (counts[:, None, None] + d) + ridge * torch.eye(d)
    roots = torch.linalg.cholesky(covariances)
    return Mixture((counts / counts.sum()).float(), means.float(), roots.float())


def _moments(points: Tensor) -> Tensor:
    """Return each point's sufficient statistics: 1, each coordinate, and each product of two."""
    points = points.double()
    i, j = torch.triu_indices(points.shape[1], points.shape[1])
    return torch.cat([points.new_ones(len(points), 1), points, points[:, i] * points[:, j]], dim=1)


def _blocks(points: Tensor, mixture: Mixture) -> tuple[Tensor, ...]:
    """Split `points` into blocks whose moments and responsibilities fit in memory."""
    return points.split(max(BLOCK_VALUES // (points.shape[1] ** 2 + len(mixture.weights)), 1))
