"""Algorithm 1, on networks that have no A to learn."""

from rankwise.models.generative.lwgan.model import Lwgan
from rankwise.models.generative.model import GenerativeModel


class Model(GenerativeModel):
    """iWGAN: LWGAN's training, with the fixed prior N(0, I)."""

    ALGORITHM = Lwgan
