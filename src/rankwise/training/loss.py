"""What an objective returns."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor

Penalties = Callable[..., "Loss"] | None
"""A user's penalties, as one function of the tensors that an objective has computed."""


class Loss(NamedTuple):
    """The value that an update minimises, with the named terms that are logged."""

    total: Tensor
    terms: dict[str, Tensor]
    """What is logged: the parts of the total, before their weights."""

    def logged_as(self, name: str) -> "Loss":
        """This loss, with its total added to the logged terms under `name`."""
        return Loss(self.total, {**self.terms, name: self.total})

    def plus(self, extra: Penalties, **inputs: Tensor) -> "Loss":
        """This loss plus the user's penalties, if there are any, computed from `inputs`."""
        if extra is None:
            return self
        more = extra(**inputs)
        return Loss(self.total + more.total, self.terms | more.terms)
