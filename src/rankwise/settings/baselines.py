"""The `model.*` keys of the models that LWGAN is compared with. They share LWGAN's."""

from dataclasses import dataclass
from typing import ClassVar

from rankwise.settings.fields import POSITIVE, at_least, setting
from rankwise.settings.lwgan import LwganSettings

LEARNED_PRIOR = ("lambda3", "prior_lr", "fix_scale", "project_after")
STOPPING_RULE = ("stop_risk", "stop_gap")
CRITIC = ("critic", "critic_lr", "critic_betas", "lambda1", "one_sided_penalty", "inner_steps")
ENCODER = ("encoder", "lambda2", "mmd_bandwidth")


@dataclass
class IwganSettings(LwganSettings):
    name: str = "iwgan"
    family: str = "iwgan"
    UNUSED: ClassVar[tuple[str, ...]] = LEARNED_PRIOR


@dataclass
class WaeSettings(LwganSettings):
    name: str = "wae"
    family: str = "wae"
    UNUSED: ClassVar[tuple[str, ...]] = (*LEARNED_PRIOR, *STOPPING_RULE, *CRITIC, "penalty_anchor")


@dataclass
class WganSettings(LwganSettings):
    name: str = "wgan_gp"
    family: str = "wgan"
    UNUSED: ClassVar[tuple[str, ...]] = (*LEARNED_PRIOR, *STOPPING_RULE, *ENCODER, "penalty_anchor")

    inner_steps: int = setting(1, "Critic updates before each of the generator's.", at_least(1))
    clip: float | None = setting(
        None, "Clip the critic's weights to ± this, in place of the gradient penalty.", POSITIVE
    )

    def unused(self) -> tuple[str, ...]:
        return self.UNUSED + (("lambda1", "one_sided_penalty") if self.clip else ())
