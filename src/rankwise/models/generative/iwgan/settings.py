"""The `model.*` keys of iWGAN."""

from dataclasses import dataclass

from rankwise.errors import InputError
from rankwise.models.generative.settings import WithCritic, WithRefiner
from rankwise.settings.fields import POSITIVE, at_least, one_of, setting
from rankwise.settings.run import RunSettings


@dataclass
class Settings(WithCritic, WithRefiner):
    """The `model.*` keys of iWGAN, which LWGAN has too."""

    inner_steps: int = setting(1, "T: critic updates, then as many of G, Q and A.", at_least(1))
    mmd_bandwidth: float | None = setting(None, "Of J₂'s Gaussian kernel; null is 1.", POSITIVE)
    penalty_anchor: str = setting(
        "reconstructed",
        "J₁ is taken between generated points and `real` or `reconstructed` ones.",
        one_of("reconstructed", "real"),
    )
    stop_risk: float | None = setting(None, "ε₁, the stopping rule's bound on R̂.", at_least(0))
    stop_gap: float | None = setting(None, "ε₂, its bound on the duality gap.", at_least(0))

    def complete(self, run: RunSettings) -> None:
        """Refuse half a stopping rule, and a stopping rule under a falling learning rate."""
        super().complete(run)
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
