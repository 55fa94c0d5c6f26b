"""What an objective returns."""

from typing import NamedTuple

from torch import Tensor


class Loss(NamedTuple):
    total: Tensor
    terms: dict[str, Tensor]
    """What is logged: the parts of the total, before their weights."""

    def logged_as(self, name: str) -> "Loss":
        """With the total among the terms."""
        return Loss(self.total, {**self.terms, name: self.total})
