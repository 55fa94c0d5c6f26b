"""The formulas of §4.2 and §4.3, with 1 for the constant in each O(·).

They use mpmath's numbers, whose exponent has no limit, so neither the product of a deep network's
norms nor 24ʳ overflows. Layers count from 1, as in the text.
"""

from dataclasses import dataclass, replace
from typing import Any

from mpmath import fprod, fsum, inf, log, mpf, root, sqrt

Real = Any  # an mpmath number


@dataclass(frozen=True)
class Constants:
    """The numbers of a dense network and its normalised data that chapter 4's bounds depend on."""

    norms: tuple[float, ...]
    """cⱼ, the spectral norm of each weight matrix."""
    ranks: tuple[int, ...]
    """rⱼ."""
    width: int
    """p, the largest dimension of any weight matrix."""
    radius: float
    """B, the largest ℓ2 norm of a sample."""
    kappa: float
    """κ, the smallest size of any entry of any sample's input gradient."""
    samples: int
    """m."""
    epsilon: float

    @property
    def depth(self) -> int:
        """L, the number of weight matrices."""
        return len(self.norms)

    @property
    def reach(self) -> Real:
        """B + √p·ε, which bounds the norm of an attacked sample."""
        return mpf(self.radius) + sqrt(self.width) * self.epsilon

    @property
    def delta(self) -> Real:
        """Δ = (B + √p·ε)·∏cⱼ, which bounds the norm of the logits under attack."""
        return self.reach * fprod(self.norms)

    def natural(self) -> "Constants":
        """Return the same constants without an attack, at ε = 0."""
        return replace(self, epsilon=0.0)


def gamma(k: Constants, depth: int) -> Real:
    """Return Lemma 4.2.1's Γ, for how FGSM's step depends on the first `depth` layers' weights.

    It is 0 without an attack, and otherwise infinite if κ is 0.
    """
    if k.epsilon == 0:
        return mpf(0)
    if k.kappa == 0:
        return inf
    products = [mpf(1)]
    for norm in k.norms[:depth]:
        products.append(products[-1] * norm)
    weighted = fsum(j * product for j, product in enumerate(products))
    kappa, product = mpf(k.kappa), products[-1]
    return k.epsilon / kappa * (1 + product / kappa) * product * (1 + k.radius * weighted / depth)


def log_covering_number(k: Constants, tau: Real) -> Real:
    """Bound the log covering number of the network class at the radius τ (Lemma 4.2.1).

    One ball is enough once the bound on the number falls below 1.
    """
    if k.delta == 0:
        return mpf(0)
    base = 9 * k.depth * (k.reach + gamma(k, k.depth)) * fprod(k.norms) / tau
    return (2 * k.width + 1) * sum(k.ranks) * max(log(base), 0)


def _shallow_part(k: Constants, depth: int, rate: Real) -> Real:
    """Return the factor that the first l = `depth` layers add to a Rademacher bound.

    It is √(p Σrⱼ ln(l·rate·(1 + Γ/(B + √p·ε)))).
    """
    logarithm = log(depth * rate * (1 + gamma(k, depth) / k.reach))
    return sqrt(k.width * sum(k.ranks[:depth]) * logarithm)


def whole_network(k: Constants) -> Real:
    """Bound the Rademacher complexity from all layers at once (Theorem 4.2.1, Equation 4.4)."""
    if k.delta == 0:
        return mpf(0)
    return k.delta / sqrt(k.samples) * _shallow_part(k, k.depth, sqrt(k.samples))


def split_at(k: Constants, layer: int) -> Real:
    """Bound the Rademacher complexity by splitting the network after `layer` (Lemma 4.2.3).

    Equations 4.5 to 4.7 treat the later layers as one Lipschitz function.
    """
    if k.delta == 0:
        return mpf(0)
    rank = k.ranks[layer - 1]
    rate = root(k.samples, max(rank, 2))
    if rank == 1:
        lipschitz_part = mpf(0)
    elif rank == 2:
        lipschitz_part = sqrt(log(rate) ** 3)
    else:
        lipschitz_part = sqrt(mpf(24) ** rank * log(rate)) / rank
    return k.delta / rate * (lipschitz_part + _shallow_part(k, layer, rate))


def best_split(k: Constants) -> tuple[Real, int]:
    """Return the least `split_at` bound on the Rademacher complexity, and the layer of its split.

    Only the first layer of each rank is tried (Theorem 4.2.2).
    """
    first_layers = {k.ranks.index(rank) + 1 for rank in k.ranks}
    return min((split_at(k, layer), layer) for layer in first_layers)


def tightest(k: Constants) -> Real:
    """Return the smaller Rademacher bound of `whole_network` and `best_split` (Remark 4.2.2)."""
    return min(whole_network(k), best_split(k)[0])


def attack_cost(k: Constants) -> tuple[Real, int | None]:
    """Return ∏cⱼ·ε·p·√(Σrⱼ/m), the order of what the attack adds to the bound (Remark 4.3.1).

    The sum ends at the first layer of rank at most 2, which is returned, or else at the last.
    """
    layer = next((j for j, rank in enumerate(k.ranks, 1) if rank <= 2), None)
    ranks = mpf(sum(k.ranks[:layer]))
    return fprod(k.norms) * k.epsilon * k.width * sqrt(ranks / k.samples), layer


def mixed(k: Constants, attacked: int) -> Real:
    """Bound the Rademacher complexity when only `attacked` samples are attacked (Theorem 4.3.1)."""
    parts = [replace(k.natural(), samples=k.samples - attacked), replace(k, samples=attacked)]
    return fsum(mpf(part.samples) / k.samples * tightest(part) for part in parts if part.samples)


def risk_bound(empirical_risk: float, complexity: Real, samples: int, theta: float) -> Real:
    """Bound the expected loss in [0, 1], with probability 1 − θ (Theorem 3.2.2)."""
    return empirical_risk + 2 * complexity + sqrt(log(1 / mpf(theta)) / (2 * samples))
