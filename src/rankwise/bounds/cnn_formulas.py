"""The CNN paper's bounds on the gap, with C = 1 and a loss in [0, M], in mpmath's numbers.

Theorem 2.1 is stated for M = 1. Lemma 2.3, from which it follows, says where M goes.
"""

from dataclasses import dataclass, replace

from mpmath import exp, fprod, fsum, log, mpf, sqrt

from rankwise.bounds.formulas import Real


@dataclass(frozen=True)
class CnnConstants:
    """The numbers of a CNN and its data that the size-free bounds depend on."""

    parameters: int
    """W."""
    beta: float
    """β, the distance from the initial weights."""
    nu: float
    """ν, by which the largest initial norm exceeds 1."""
    chi: float
    """χ, the largest ℓ2 norm of an input to the first layer."""
    lipschitz: float
    """λ, the loss's Lipschitz constant in the outputs."""
    samples: int
    """n."""
    delta: float
    norms: tuple[float, ...]
    """‖op(K)‖₂ of each layer."""
    changes: tuple[float, ...]
    """‖op(K)ᵀ − op(K₀)ᵀ‖₂,₁ of each layer."""
    width: int
    """d²c, the most values in any layer's input or output."""
    loss_range: float = 1.0
    """M, the most that the loss can be."""

    @property
    def depth(self) -> int:
        """L, the number of layers."""
        return len(self.norms)

    @property
    def confidence(self) -> Real:
        """ln(1/δ), the bounds' term for the probability of failure."""
        return -log(self.delta)

    @property
    def deviation(self) -> Real:
        """M√ln(1/δ), the term for the probability of failure in the linear forms."""
        return self.loss_range * sqrt(self.confidence)

    @property
    def basic_lipschitz(self) -> Real:
        """The loss's Lipschitz constant λ as Theorem 2.1 takes it: times any χ > 1, and at least 1.

        Inputs longer than 1 multiply it, by the proof of Lemma 2.5.
        """
        return max(mpf(self.lipschitz) * max(self.chi, 1), mpf(1))

    @property
    def reach(self) -> Real:
        """The product χλβ of the input's length, the loss's Lipschitz constant and the distance."""
        return mpf(self.chi) * self.lipschitz * self.beta


def basic_relative(k: CnnConstants) -> Real:
    """Evaluate Theorem 2.1's relative bound on the gap: M(W(β + ln(λn)) + ln(1/δ)) / n."""
    entropy = k.parameters * (k.beta + log(k.basic_lipschitz * k.samples))
    return k.loss_range * (entropy + k.confidence) / k.samples


def basic_root(k: CnnConstants) -> Real:
    """Evaluate Theorem 2.1's bound for β ≥ 5, and Equation 1: M√((W(β + ln λ) + ln(1/δ)) / n)."""
    entropy = k.parameters * (k.beta + log(k.basic_lipschitz))
    return k.loss_range * sqrt((entropy + k.confidence) / k.samples)


def basic_linear(k: CnnConstants) -> Real:
    """Evaluate Theorem 2.1's bound on the gap for β < 5: βλ√(W/n) + M√(ln(1/δ)/n)."""
    return (k.beta * k.basic_lipschitz * sqrt(k.parameters) + k.deviation) / sqrt(k.samples)


def union(k: CnnConstants) -> CnnConstants:
    """Return the constants for Appendix B's union bound, with β rounded up and δ reduced.

    They are βⱼ = 5·2ʲ and δⱼ = δ/(2j²), for the least j ≥ 1 with β ≤ βⱼ.

    The δⱼ add up to less than δ, so Theorem 2.1 holds for all j at once, and β may follow the data.
    """
    j = 1
    while k.beta > 5 * 2**j:
        j += 1
    return replace(k, beta=5.0 * 2**j, delta=k.delta / (2 * j**2))


def _entropy(k: CnnConstants, resolution: int) -> Real:
    """Return Theorem 3.1's log covering number, W(β + νL + ln(χλβ·resolution)), at least 0."""
    return k.parameters * max(k.beta + k.nu * k.depth + log(k.reach * resolution), 0)


def general_relative(k: CnnConstants) -> Real:
    """Evaluate Theorem 3.1's relative bound: M(W(β + νL + ln(χλβn)) + ln(1/δ)) / n."""
    return k.loss_range * (_entropy(k, k.samples) + k.confidence) / k.samples


def general_root(k: CnnConstants) -> Real:
    """Evaluate Theorem 3.1's bound for χλβe^β ≥ 5: M√((W(β + νL + ln(χλβ)) + ln(1/δ)) / n)."""
    return k.loss_range * sqrt((_entropy(k, 1) + k.confidence) / k.samples)


def general_root_holds(k: CnnConstants) -> bool:
    """Tell whether χλβe^β ≥ 5, which the root form of Theorem 3.1 needs."""
    return bool(k.reach * exp(k.beta) >= 5)


def general_linear(k: CnnConstants) -> Real:
    """Evaluate Theorem 3.1's linear bound: χλβ(1 + ν + β/L)ᴸ·√(W/n) + M√(ln(1/δ)/n)."""
    growth = mpf(1 + k.nu + k.beta / k.depth) ** k.depth
    return (k.reach * growth * sqrt(k.parameters) + k.deviation) / sqrt(k.samples)


def bartlett(k: CnnConstants) -> Real:
    """Evaluate Bartlett et al.'s bound on the gap, from the layers' norms and changes.

    Equation 2: (λ·∏sᵢ·(Σ(bᵢ/sᵢ)^⅔)^(3/2)·ln(d⁴c²L) + M√ln(1/δ)) / √n.

    s are the norms and b the changes. The product is taken inside the sum, so that a layer of
    norm 0 divides nothing.
    """
    terms = [b * fprod(k.norms[:i] + k.norms[i + 1 :]) for i, b in enumerate(k.changes)]
    complexity = fsum(term ** (mpf(2) / 3) for term in terms) ** 1.5
    scale = k.lipschitz * max(k.chi, 1) * log(k.width**2 * k.depth)
    return (scale * complexity + k.deviation) / sqrt(k.samples)
