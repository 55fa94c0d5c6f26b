"""The `model.*` keys of the nested LWGAN."""

from dataclasses import dataclass
from typing import ClassVar

from rankwise.settings.baselines import LEARNED_PRIOR, STOPPING_RULE
from rankwise.settings.fields import POSITIVE, at_least, setting
from rankwise.settings.lwgan import LwganSettings


@dataclass
class NestedSettings(LwganSettings):
    name: str = "lwgan_nested"
    family: str = "nested"
    UNUSED: ClassVar[tuple[str, ...]] = (
        *LEARNED_PRIOR,
        *STOPPING_RULE,
        *("width", "standardize", "noise_dim", "mmd_bandwidth", "inner_steps", "penalty_anchor"),
    )

    latent_dim: int | None = setting(  # type: ignore[assignment]
        None, "The highest rank. Null: about twice a nearest-neighbour estimate.", at_least(1)
    )
    components: int = setting(256, "Principal components that it works in, at most.", at_least(1))
    denoiser_steps: int = setting(3, "Updates of the denoiser in each step.", at_least(1))
    denoiser_lr: float = setting(4e-3, "Adam's learning rate for the denoiser.", POSITIVE)
