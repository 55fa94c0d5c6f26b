"""What the `model.*` and `evaluation.*` keys of every family have in common."""

from dataclasses import dataclass
from typing import ClassVar

from rankwise.settings.fields import at_least, one_of, setting
from rankwise.settings.run import RunSettings

LAMBDAS = ("lambda1", "lambda2", "lambda3")
"""The weights of Equation 5.8's terms."""

PENALTIES = "Your own terms of the loss: for each name a `_target_`, a `weight` and its arguments."


@dataclass
class EvaluationSettings:
    """The `evaluation.*` keys that every family of models has."""

    split: str = setting(
        "test", "The held-out data: `test` or `validation`.", one_of("test", "validation")
    )
    seed: int = setting(0, "With the run's seed, fixes the evaluation's draws.", at_least(0))


@dataclass
class ModelSettings:
    """The base of each family's `model.*` keys, with what a run must know of that family."""

    name: str = "???"
    family: str = "???"

    EVALUATION: ClassVar[type[EvaluationSettings]] = EvaluationSettings
    LABELLED: ClassVar[bool] = False
    """It needs labels, and takes attacks."""
    STACKS: ClassVar[bool] = True
    """Its updates are pure functions, so several of its jobs can train as one."""
    BUDGET: ClassVar[str] = "steps"
    """Which of `steps` and `epochs` its recipe gives."""
    SIZED: ClassVar[bool] = True
    """It has a published size."""

    @property
    def dimension_only(self) -> bool:
        """Whether the run estimates the data's dimension and has no network."""
        return False

    def unused(self) -> tuple[str, ...]:
        """The keys of a run that this model, as it is set, would ignore. They are refused."""
        return ()

    def complete(self, run: RunSettings) -> None:
        """Check a run's settings against each other, and fill in those that follow from others.

        This is a hook for each family. Here it does nothing.
        """
