"""The `model.*` keys of LWGAN: those of iWGAN, and those of the learned prior."""

from dataclasses import dataclass

from rankwise.models.generative.iwgan import settings as iwgan
from rankwise.settings.fields import POSITIVE, at_least, between, setting


@dataclass
class Settings(iwgan.Settings):
    """The `model.*` keys of LWGAN."""

    lambda3: float = setting(0.1, "Weight of the nuclear norm J₃.", at_least(0))
    prior_lr: float = setting(3e-3, "The learning rate for A.", POSITIVE)
    fix_scale: bool = setting(True, "Use A / ‖A‖₂ in place of A.")
    search_share: float | None = setting(
        None, "The share of `autoencoder_steps` that compares ranks. Null: all.", between(0.01, 1)
    )
    project_after: float | None = setting(
        0.6, "After this share of the steps, G sees only the rank's coordinates.", between(0, 1)
    )
