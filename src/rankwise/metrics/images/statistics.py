"""Statistics of feature vectors (n, d), in float64 and a block of rows at a time."""

import torch
from torch import Tensor, nn

BLOCK_ROWS = 1024


def frechet_distance(real: Tensor, generated: Tensor) -> float:
    """Compute the Fréchet distance between Gaussians fitted to two sets of feature vectors.

    It is ‖μ₁ − μ₂‖² + Tr(Σ₁ + Σ₂ − 2(Σ₁Σ₂)^½), Equation 5.18.
    """
    from torchmetrics.image.fid import FrechetInceptionDistance

    if len(real) + len(generated) < real.shape[1]:
        # Coordinates in the span of the samples give the same distance from smaller matrices.
        joint = torch.cat([real, generated]).double()
        coordinates = torch.linalg.qr((joint - joint.mean(0)).T, mode="r").R.T
        real, generated = coordinates[: len(real)], coordinates[len(real) :]
    metric = FrechetInceptionDistance(_IdentityFeatures(real.shape[1]), sync_on_compute=False)
    # The metric sums raw second moments, which cancel less about a common centre.
    centre = real.mean(0).double()
    for vectors, is_real in ((real, True), (generated, False)):
        for block in vectors.split(BLOCK_ROWS):
            metric.update(block.double() - centre, real=is_real)
    return max(metric.compute().item(), 0.0)


def kernel_distances(
    real: Tensor, generated: Tensor, subsets: int, size: int, stream: torch.Generator
) -> Tensor:
    """Compute KID (Bińkowski et al., 2018) on each of `subsets` random subsets of this `size`.

    It is the unbiased squared MMD under the kernel (x·y / d + 1)³.
    """
    from torchmetrics.image.kid import poly_mmd

    def subset(vectors: Tensor) -> Tensor:
        """Draw `size` of the vectors without replacement, in float64."""
        return vectors[torch.randperm(len(vectors), generator=stream)[:size]].double()

    return torch.stack([poly_mmd(subset(real), subset(generated)) for _ in range(subsets)])


def inception_scores(logits: Tensor, splits: int, stream: torch.Generator) -> Tensor:
    """Compute the Inception Score on each of `splits` random parts of the logits.

    It is exp(H(p(y)) − E H(p(y | x))), Equation 5.17.
    """
    scores = []
    for rows in torch.randperm(len(logits), generator=stream).tensor_split(splits):
        p = logits[rows].double().softmax(1)
        information = torch.special.entr(p.mean(0)).sum() - torch.special.entr(p).sum(1).mean()
        scores.append(information.exp())
    return torch.stack(scores)


def share_covered(points: Tensor, support: Tensor, k: int) -> float:
    """Return the share of `points` in a ball from a `support` point to its k-th neighbour.

    That is precision when the support is real, and recall when it is generated (Kynkäänniemi et
    al., 2019).
    """
    covered = torch.zeros(len(points), dtype=torch.bool)
    for centres in support.split(BLOCK_ROWS):
        # A centre is its own nearest neighbour, so the k-th other one comes in place k + 1.
        radii = _distances(centres, support).topk(k + 1, largest=False).values[:, -1:]
        covered |= (_distances(centres, points) <= radii).any(0)
    return covered.double().mean().item()


def _distances(few: Tensor, many: Tensor) -> Tensor:
    """Return the matrix of Euclidean distances from each of `few` points to each of `many`.

    Centred on one of the points, so that a collapsed sample is exactly 0 from itself.
    """
    origin = few[0].double()
    few = few - origin
    return torch.cat([torch.cdist(few, block - origin) for block in many.split(BLOCK_ROWS)], dim=1)


class _IdentityFeatures(nn.Identity):
    """An identity feature network, so that torchmetrics takes features already extracted."""

    def __init__(self, num_features: int) -> None:
        super().__init__()
        self.num_features = num_features
