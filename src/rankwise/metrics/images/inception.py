"""torch-fidelity's Inception v3: the TensorFlow graph of 2015-12-05, which defines FID."""

import io
from typing import Any

import torch
from torch import Tensor
from torch_fidelity import FeatureExtractorInceptionV3


class Inception(FeatureExtractorInceptionV3):
    """Inception, from RGB levels (n, 3, h, w) to pool-3 features (n, 2048) and logits (n, 1008).

    The logits leave out the bias, as those of the original Inception Score do. It starts with
    random weights: torch-fidelity would unpickle a weights file, so it is handed an empty one.
    """

    def __init__(self) -> None:
        empty = io.BytesIO()
        torch.save({}, empty)
        super().__init__("inception", ["2048", "logits_unbiased"], io.BytesIO(empty.getvalue()))

    def load_state_dict(self, state: dict[str, Tensor], **options: Any) -> Any:
        """Load weights strictly, but accept the empty set that the constructor passes."""
        return super().load_state_dict(state, strict=bool(state), **options)

    def forward(self, levels: Tensor) -> tuple[Tensor, Tensor]:
        """Run Inception on RGB levels in [0, 255], and return its pool-3 features and logits."""
        return super().forward(levels.to(torch.uint8))
