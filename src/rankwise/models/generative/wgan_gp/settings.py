"""The `model.*` keys of WGAN."""

from dataclasses import dataclass

from rankwise.models.generative.settings import OnRawData, WithCritic
from rankwise.settings.fields import POSITIVE, at_least, one_of, setting


@dataclass
class Settings(WithCritic, OnRawData):
    """The `model.*` keys of WGAN."""

    inner_steps: int = setting(1, "Critic updates before each of the generator's.", at_least(1))
    clip: float | None = setting(
        None, "Clip the critic's weights to ± this, in place of the gradient penalty.", POSITIVE
    )
    prior: str | None = setting(
        None, "Only `normal`, since there are no codes to fit one to.", one_of("normal")
    )

    def unused(self) -> tuple[str, ...]:
        """Under weight clipping, the keys of the gradient penalty are ignored too."""
        penalty = ("model.lambda1", "model.one_sided_penalty") if self.clip else ()
        return (*super().unused(), *penalty)
