"""The result of verifying samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True)
class Verification:
    """What `verify` found for each of n samples. Its tensors are on the CPU.

    `verdicts` sums it up, and `found[rows]` selects samples.

    Attributes:
        margins: A proved lower limit on the true class's lead under attack, of shape (n,). It is
            above 0 exactly for the safe samples. The search stops there, so the true lead may be
            much larger.
        counterexamples: For each broken sample, a point within its ball and range that the network
            gets wrong, in the shape of the samples. The rows of the others are NaN.
        methods: What settled each sample. A proof is by `"intervals"`, `"crown"`, `"splitting"`,
            `"slopes"` or `"branching"`. A counterexample is the `"clean"` sample, or comes from an
            `"attack"`, `"splitting"` or `"branching"`. An unknown sample has `""`.
        work: The effort that each sample used, of shape (n,).

    Example:
        >>> import torch
        >>> from rankwise.bounds import verify
        >>> x, y = torch.tensor([[0.9, 0.1], [0.6, 0.4]]), torch.tensor([0, 0])
        >>> found = verify(torch.nn.Flatten(), x, y, 0.25)
        >>> found.safe.tolist(), found[found.broken].counterexamples
        ([True, False], tensor([[0.3500, 0.6500]]))
    """

    margins: Tensor
    counterexamples: Tensor
    methods: np.ndarray
    work: Tensor

    @property
    def verdicts(self) -> np.ndarray:
        """`"safe"`, `"broken"` or `"unknown"` for each sample."""
        return np.select([self.broken.numpy(), self.safe.numpy()], ["broken", "safe"], "unknown")

    @property
    def safe(self) -> Tensor:
        """A mask of the samples that no attack can break."""
        return self.margins > 0

    @property
    def broken(self) -> Tensor:
        """A mask of the samples that have a counterexample."""
        return ~self.counterexamples.flatten(1)[:, 0].isnan()

    @property
    def unknown(self) -> Tensor:
        """A mask of the samples that are neither proved safe nor broken."""
        return ~self.safe & ~self.broken

    def __len__(self) -> int:
        return len(self.margins)

    def __getitem__(self, rows: Any) -> "Verification":
        rows = torch.arange(len(self))[rows].reshape(-1)
        methods = self.methods[rows.numpy()]
        return Verification(
            self.margins[rows], self.counterexamples[rows], methods, self.work[rows]
        )

    @staticmethod
    def joined(parts: Sequence["Verification"]) -> "Verification":
        """Concatenate the results for several batches.

        Args:
            parts: The results, in order.
        """
        return Verification(
            torch.cat([each.margins for each in parts]),
            torch.cat([each.counterexamples for each in parts]),
            np.concatenate([each.methods for each in parts]),
            torch.cat([each.work for each in parts]),
        )
