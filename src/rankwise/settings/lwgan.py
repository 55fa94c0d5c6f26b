"""The `model.*` keys of LWGAN. The defaults are `lwgan`'s; conf/model/ has the published ones."""

from dataclasses import dataclass
from typing import Any

from rankwise.errors import InputError
from rankwise.settings.fields import (
    ACTIVATION,
    POSITIVE,
    SIZES,
    Rule,
    at_least,
    between,
    one_of,
    setting,
)
from rankwise.settings.model import PENALTIES, ModelSettings

BETAS = Rule(
    lambda betas: len(betas) == 2 and all(0 <= beta < 1 for beta in betas),
    "two numbers from 0 to below 1, such as [0.5,0.9]",
)


@dataclass
class LwganSettings(ModelSettings):
    name: str = "lwgan"
    family: str = "lwgan"

    latent_dim: int = setting(5, "d, the size of A and the highest possible rank.", at_least(1))
    lambda1: float = setting(5.0, "Weight of the gradient penalty J₁.", at_least(0))
    lambda2: float = setting(10.0, "Weight of the MMD J₂.", at_least(0))
    lambda3: float = setting(0.1, "Weight of the nuclear norm J₃.", at_least(0))
    inner_steps: int = setting(1, "T: critic updates, then as many of G, Q and A.", at_least(1))

    hidden: list[int] | None = setting(None, "Layer sizes of fully connected networks.", SIZES)
    width: int | None = setting(None, "Channels of the outermost convolution.", at_least(1))
    activation: str = setting(
        "silu", "Of G and f: relu, leaky_relu, elu, silu or tanh.", ACTIVATION
    )
    encoder: dict[str, Any] = setting({}, "Q: a `_target_` and its arguments.")
    generator: dict[str, Any] = setting({}, "G: a `_target_` and its arguments.")
    critic: dict[str, Any] = setting({}, "f: a `_target_` and its arguments.")

    noise_dim: int | None = setting(
        None, "Numbers in η, for Corollary 5.1.1's stochastic generator G(η, z).", at_least(1)
    )
    mmd_bandwidth: float | None = setting(None, "Of J₂'s Gaussian kernel; null is 1.", POSITIVE)
    penalties: dict[str, Any] = setting({}, PENALTIES)

    lr: float = setting(1e-3, "Adam's learning rate for Q and G.", POSITIVE)
    prior_lr: float = setting(3e-3, "Adam's learning rate for A.", POSITIVE)
    critic_lr: float = setting(2e-3, "Adam's learning rate for f.", POSITIVE)
    betas: list[float] = setting([0.8, 0.99], "Adam's betas for Q, G and A.", BETAS)
    critic_betas: list[float] = setting([0.5, 0.9], "Adam's betas for f.", BETAS)

    stop_risk: float | None = setting(None, "ε₁, the stopping rule's bound on R̂.", at_least(0))
    stop_gap: float | None = setting(None, "ε₂, its bound on the duality gap.", at_least(0))

    # The departures from Algorithm 1; docs/lwgan.md gives the reason for each.
    standardize: bool = setting(True, "Centre points and divide them by one scalar.")
    fix_scale: bool = setting(True, "Use A / ‖A‖₂ in place of A.")
    unroll_steps: int = setting(800, "Steps of the unrolled start, before step 1.", at_least(0))
    unroll_lr: float = setting(5e-3, "Adam's learning rate for the unrolled start.", POSITIVE)
    penalty_anchor: str = setting(
        "reconstructed",
        "J₁ is taken between generated points and `real` or `reconstructed` ones.",
        one_of("reconstructed", "real"),
    )
    one_sided_penalty: bool = setting(True, "J₁ counts only gradient norms above 1.")
    cosine_decay: bool = setting(True, "Learning rates fall to zero along a cosine.")
    project_after: float | None = setting(
        0.6, "After this share of the steps, G sees only the rank's coordinates.", between(0, 1)
    )

    def check(self) -> None:
        if (self.stop_risk is None) != (self.stop_gap is None):
            raise InputError(
                "The stopping rule needs both model.stop_risk and model.stop_gap. "
                "Set both, or set both to null."
            )
        if self.stop_gap is not None and self.cosine_decay:
            raise InputError(
                "model.stop_gap cannot be used with model.cosine_decay=true, because the duality "
                "gap shrinks with the learning rate. Set model.cosine_decay=false."
            )
