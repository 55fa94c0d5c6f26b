"""What an objective returns."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor

Penalties = Callable[..., "Loss"] | None
"""A user's penalties, as one function of the tensors that an objective has at hand."""


class Loss(NamedTuple):
    total: Tensor
    terms: dict[str, Tensor]
    """What is logged: the parts of the total, before their weights."""

    def logged_as(self, name: str) -> "Loss":
        """With the total among the terms."""
        return Loss(self.total, {**self.terms, name: self.total})

    def plus(self, extra: Penalties, **inputs: Tensor) -> "Loss":
        if extra is None:
            return self
        more = extra(**inputs)
        return Loss(self.total + more.total, self.terms | more.terms)
