"""The `model.*` keys of the nested LWGAN."""

from dataclasses import dataclass
from typing import ClassVar

from rankwise.models.generative.settings import WithCritic, WithEncoder
from rankwise.settings.fields import (
    POSITIVE,
    at_least,
    setting,
)


@dataclass
class Settings(WithCritic, WithEncoder):
    """The `model.*` keys of the nested LWGAN."""

    STACKS: ClassVar = False
    SIZED: ClassVar = False

    latent_dim: int | None = setting(  # type: ignore[assignment]
        None, "The highest rank. Null: about twice the dimension.", at_least(1)
    )
    generate: bool = setting(True, "Also train a generator. The dimension does not need one.")
    components: int = setting(256, "Principal components that it works in, at most.", at_least(1))
    denoiser_steps: int = setting(3, "Updates of the denoiser in each step.", at_least(1))
    denoiser_lr: float = setting(4e-3, "Adam's learning rate for the denoiser.", POSITIVE)

    @property
    def dimension_only(self) -> bool:
        """Whether the run only estimates the dimension, as under `model.generate=false`."""
        return not self.generate

    def unused(self) -> tuple[str, ...]:
        """The keys that this model ignores: the group `loss`, and `trainer.compile`."""
        return (*super().unused(), "trainer.compile")  # these networks are too small to gain
