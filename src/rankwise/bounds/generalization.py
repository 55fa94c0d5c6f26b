"""From a trained network and its training data to the bounds of chapter 4."""

from functools import partial

import mpmath
import torch
from torch import Tensor
from torch.nn.functional import softplus

from rankwise.attacks.ascent import Fgsm
from rankwise.attacks.base import Attack, autograd_grad
from rankwise.attacks.modules import batches
from rankwise.attacks.own import OwnAttack
from rankwise.attacks.scores import log_odds
from rankwise.bounds import formulas
from rankwise.bounds.chain import Chain
from rankwise.bounds.formulas import Constants, Real
from rankwise.bounds.results import Bound, Bounds
from rankwise.ops.chunks import joined

BIG_O = "the constant in O(·), taken as 1, and the cross-entropy's Lipschitz constant √2"
NO_KAPPA = (
    "Infinite because κ = 0: an entry of some sample's input gradient is zero, so the smallest "
    "change of the weights can flip FGSM's sign there. The corollaries do not need κ."
)
LOOSER = "The bound for the whole network is smaller here, so use that one (Remark 4.2.2)."
ADVERSARIAL = "the adversarial Rademacher complexity"
NATURAL = "the natural Rademacher complexity"
MIXED = "the mixed loss's Rademacher complexity"
ATTACK_COST = "the adversarial bound minus the natural one"


def chain_bounds(
    chain: Chain,
    x: Tensor,
    y: Tensor,
    attack: Attack,
    attacked: int,
    theta: float,
    stream: torch.Generator,
) -> Bounds:
    """Evaluate all of chapter 4's bounds for `chain` on the training set (x, y).

    `attacked` is the number of samples in Equation 4.8's Sₐ.
    """
    radius, kappa, clipped_loss = _measure(chain, x, y, attack, stream)
    k = Constants(
        norms=tuple(chain.norms()),
        ranks=tuple(chain.ranks()),
        width=max(max(weight.shape) for weight in chain.weights),
        radius=radius,
        kappa=kappa,
        samples=len(x),
        epsilon=float(attack.threat.epsilon) * chain.stretch,
    )
    natural = chain.unmet_assumptions()
    if chain.layers[-1].after:
        natural += ("an activation follows the last layer",)
    adversarial = natural + _unmet_by_attack(chain, attack)

    def bound(
        name: str,
        quantity: str,
        value: Real,
        layer: int | None = None,
        omitted: str = BIG_O,
        note: str = "",
    ) -> Bound:
        """Wrap one formula's `value` as a `Bound`, with the assumptions that are not met."""
        broken = natural if quantity == NATURAL else adversarial
        note = NO_KAPPA if mpmath.isinf(value) else note
        return Bound(
            name, quantity, float(value), float(mpmath.log10(value)), omitted, broken, note, layer
        )

    covering = formulas.log_covering_number(k, tau=k.delta / mpmath.sqrt(k.samples))
    risk = formulas.risk_bound(clipped_loss, formulas.tightest(k), k.samples, theta)

    cost, low_rank_layer = formulas.attack_cost(k)

    def best_split(name: str, quantity: str, k: Constants) -> Bound:
        """Compute the best split's `Bound`, with a note if the whole network's is smaller."""
        value, layer = formulas.best_split(k)
        note = LOOSER if value > formulas.whole_network(k) else ""
        return bound(name, quantity, value, layer, note=note)

    return Bounds(
        k,
        bound("Lemma 4.2.1", "ln of the covering number at τ = Δ/√m", covering, omitted="nothing"),
        bound("Theorem 4.2.1", ADVERSARIAL, formulas.whole_network(k)),
        tuple(
            bound("Lemma 4.2.3", ADVERSARIAL, formulas.split_at(k, layer), layer)
            for layer in range(1, k.depth + 1)
        ),
        best_split("Theorem 4.2.2", ADVERSARIAL, k),
        bound("Corollary 4.3.1", NATURAL, formulas.whole_network(k.natural())),
        best_split("Corollary 4.3.2", NATURAL, k.natural()),
        bound("Theorem 4.3.1", MIXED, formulas.mixed(k, attacked)),
        bound(
            "Theorem 3.2.2",
            f"with probability {1 - theta:g}, the expected adversarial loss capped at 1",
            risk,
            note="Vacuous: that loss is never above 1." if risk >= 1 else "",
        ),
        bound("Remark 4.3.1", ATTACK_COST, cost, low_rank_layer, f"every logarithm, {BIG_O}"),
    )


def _measure(
    chain: Chain, x: Tensor, y: Tensor, attack: Attack, stream: torch.Generator
) -> tuple[float, float, float]:
    """Return the largest sample norm B, the smallest input-gradient entry κ, and the attacked loss.

    That loss is the mean on (x, y) of the cross-entropy under `attack`, capped at 1. All are
    computed in float64.

    B and κ are those of the normalised samples z = a∘x + b. FGSM moves z by ε|a|∘sign(∇z), so each
    step of Lemma 4.2.1's proof holds with ε·max|a| for ε.
    """
    layers = partial(chain.run_layers, chain.weights, biases=True)

    def measured(points: Tensor, labels: Tensor) -> Tensor:
        """Return each sample's length, smallest gradient entry and capped adversarial loss."""
        inputs = chain.normalised(points)
        gradient, logits = autograd_grad(layers, inputs, labels)
        # The cross-entropy is softplus(log odds), so its gradient is the sigmoid times theirs.
        slope = log_odds(logits, labels).sigmoid() * gradient.flatten(1).abs().amin(1)
        radius = torch.linalg.vector_norm(inputs, dim=1)
        moved = attack.perturb(chain, points, labels, attack.noise(points, stream), autograd_grad)
        loss = softplus(log_odds(chain(moved), labels)).clamp_max(1)
        return torch.stack([radius, slope, loss], dim=1)

    parts = (measured(*batch) for batch in batches(x, y, like=chain.weights[0]))
    radii, slopes, losses = joined(parts, len(x)).T.contiguous()
    return radii.max().item(), slopes.min().item(), losses.mean().item()


def _unmet_by_attack(chain: Chain, attack: Attack) -> tuple[str, ...]:
    """List the unmet assumptions that Lemma 4.2.1 adds for an attack. At ε = 0 there are none."""
    broken = [f"{a.name} is not 1-smooth" for a in chain.activations if not a.smooth]
    if not isinstance(attack, Fgsm):
        name = "your own" if isinstance(attack, OwnAttack) else type(attack).__name__.upper()
        broken.append(f"the attack is {name}, not FGSM")
    if attack.threat.norm != "inf":
        broken.append("the attack is in ℓ2, not ℓ∞")
    if attack.threat.clip:
        broken.append("attacked points are clipped")
    return tuple(dict.fromkeys(broken)) if attack.threat.epsilon > 0 else ()
