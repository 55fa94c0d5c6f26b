"""The `model.*` and `evaluation.*` keys of chapter 4's classifiers, and those that all share."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

from rankwise.errors import InputError
from rankwise.models.classifier.pick_settings import (
    FIRST_PICKS,
    PICK_DECAY,
    PICK_RATE,
    complete_pick,
)
from rankwise.models.classifier.quantize_settings import BIT_PRICE, complete_quantized
from rankwise.settings.data import CelebaSettings, FileSettings, SampledSettings
from rankwise.settings.fields import (
    ACTIVATION,
    POSITIVE,
    PROBABILITY,
    SIZES,
    Rule,
    at_least,
    setting,
)
from rankwise.settings.layers import for_each_layer, rank_limits
from rankwise.settings.model import PENALTIES, EvaluationSettings, ModelSettings
from rankwise.settings.run import RunSettings

RADEMACHER_DRAWS = 5

FEATURES_AND_CLASSES = {"rankwise.data.two_spirals": (2, 2), "rankwise.data.mnist": (784, 10)}
"""By `_target_`, so that the layers' sizes can be checked before any data is read."""


def _one_or_each(accepts: Any, wanted: str) -> Rule:
    """The rule for a key that takes one value that it `accepts`, or a list of them."""
    return Rule(
        lambda value: all(map(accepts, value if isinstance(value, list) else [value])),
        f"{wanted}, or a list with one for each weight matrix",
    )


NORM = _one_or_each(lambda c: type(c) in (int, float) and 0 < c < math.inf, "a number above 0")
RANK = _one_or_each(
    lambda r: r is None or (type(r) is int and r > 0), "null or a whole number of at least 1"
)
DROPOUT = Rule(lambda rate: 0 <= rate < 1, "at least 0 and below 1")


@dataclass
class AttackedEvaluation(EvaluationSettings):
    """The `evaluation.*` keys of every classifier: its checks, proofs and samples."""

    pgd_steps: int = setting(20, "Steps of the PGD that checks every attack.", at_least(1))
    pgd_restarts: int = setting(3, "Its random starts.", at_least(1))
    attacked_train_samples: int | None = setting(
        None, "Training samples that are attacked to measure the gap; null is all.", at_least(2)
    )
    tries: int | None = setting(
        None,
        "With `model.pick` or `quantize`: how many commands you chose this one from.",
        at_least(1),
    )
    effort: float | None = setting(
        None, "Work on each sample's proof; null is 1, about a second at most.", at_least(0)
    )
    verified_samples: int | None = setting(
        None, "Random test samples that get it. Null: all, or 1,200 if that is slow.", at_least(1)
    )


@dataclass
class ClassifierEvaluation(AttackedEvaluation):
    """The `evaluation.*` keys of chapter 4's classifiers, with those of their bounds."""

    fresh_samples: int = setting(100_000, "New synthetic samples for the gap.", at_least(0))
    bracket_samples: int | None = setting(
        None, "Of those, to certify. 0: the test set. Null: all, or 0 in a sweep.", at_least(0)
    )
    rademacher_draws: int | None = setting(
        None, "Sets of random signs to fit. Null: 5, or none in a sweep.", at_least(0)
    )
    rademacher_samples: int = setting(5000, "Training samples in that fit, at most.", at_least(1))
    theta: float = setting(0.05, "θ: Theorem 3.2.2 holds with probability 1 − θ.", PROBABILITY)


@dataclass
class AnyClassifier(ModelSettings):
    """The `model.*` keys of every classifier, whether it is trained here or elsewhere."""

    LABELLED: ClassVar = True
    BUDGET: ClassVar = "epochs"

    net: dict[str, Any] = setting({}, "The network: a `_target_` and its arguments.")

    def unused(self) -> tuple[str, ...]:
        """List the config keys that this model ignores: `trainer.compile`."""
        return ("trainer.compile",)

    def complete(self, run: RunSettings) -> None:
        """Refuse data with no labels or one digit, and by default leave a file unscaled."""
        data, ours = run.data, run.data._target_.startswith("rankwise.")
        if isinstance(data, SampledSettings | CelebaSettings) and ours:
            raise InputError(
                f"model={self.name} is a classifier, and data={data.name} has no labels. "
                "Choose data=two_spirals or data=mnist."
            )
        if getattr(data, "digit", None) is not None:
            raise InputError(
                f"data.digit leaves model={self.name} one class to tell apart. Remove it."
            )
        if isinstance(data, FileSettings):
            data.scale = data.scale or "none"  # an attack's ε is in the data's own units


@dataclass
class TrainedHere(AnyClassifier):
    """The `model.*` keys of every classifier that rankwise trains."""

    spectral_norm: bool = setting(True, "Hold each weight matrix at its spectral norm cⱼ.")
    norm: Any = setting(1.0, "cⱼ: one number, or one for each matrix.", NORM)
    dropout: float = setting(0.0, "The rate after each hidden layer.", DROPOUT)
    activation: str = setting("elu", "elu, tanh, relu, leaky_relu or silu.", ACTIVATION)
    bias: bool = setting(True, "Layers have biases, which the bounds assume they do not.")
    penalties: dict[str, Any] = setting({}, PENALTIES)
    lr: float = setting(1e-3, "The learning rate.", POSITIVE)
    quantize: bool | None = setting(
        None, "Train a network with a short file, and [bound its error](compression.md) by that."
    )
    bit_price: float | None = setting(
        None, f"With `quantize`: the weight of the file's length. Null: {BIT_PRICE:g}.", at_least(0)
    )
    pick: bool | None = setting(
        None,
        "Train on a few picked samples, and [bound the error](compression.md) by their number.",
    )
    first_picks: int | None = setting(
        None, f"With `pick`: the random samples to start from. Null: {FIRST_PICKS}.", at_least(2)
    )
    pick_rate: float | None = setting(
        None, f"With `pick`: how often each sample is tried. Null: {PICK_RATE}.", at_least(0)
    )
    pick_decay: float | None = setting(
        None,
        f"With `pick`: the weight decay. Null: {PICK_DECAY}, halved under attack.",
        at_least(0),
    )

    def complete(self, run: RunSettings) -> None:
        """Refuse an attack, loss or norm that cannot train, and apply `quantize` and `pick`.

        It also makes the checks of every classifier's data, and stores `model.norm` as floats.
        """
        complete_pick(self, run)
        super().complete(run)
        if run.attack["name"] == "autoattack":
            raise InputError(
                "attack=autoattack only measures a finished network. Train with attack=apgd, then "
                "run `rankwise evaluate RUN attack=autoattack`."
            )
        loss = (run.loss or {}).get("name")
        if loss in ("trades", "interval") and run.attack["name"] == "none":
            raise InputError(f"loss={loss} needs an attack, such as attack=pgd.")
        if self.norm is None:
            raise InputError(
                "model.norm cannot be null. For no limit set model.spectral_norm=false."
            )
        if not self.spectral_norm and self.norm != 1:
            raise InputError("model.norm has no effect with model.spectral_norm=false. Remove one.")
        self.norm = [*map(float, self.norm)] if isinstance(self.norm, list) else float(self.norm)
        complete_quantized(self, run.evaluation)


@dataclass
class Settings(TrainedHere):
    """The `model.*` keys of the dense `nn_*` networks."""

    EVALUATION: ClassVar = ClassifierEvaluation

    hidden: list[int] = setting([5, 10, 2], "Hidden layer sizes; `[]` is a linear model.", SIZES)
    rank: Any = setting(None, "rⱼ: one limit, or one for each matrix; null is none.", RANK)

    def unused(self) -> tuple[str, ...]:
        """List the config keys that this model ignores, which are none."""
        return ()  # trainer.compile turns the C kernel on or off

    def complete(self, run: RunSettings) -> None:
        """Check the settings, with each layer's norm and rank, and fill in the evaluation's.

        By default, a sweep leaves out the Rademacher fit and the proofs on fresh samples.
        """
        super().complete(run)
        evaluation = run.evaluation  # each of these costs seconds for each run
        if evaluation.rademacher_draws is None:
            evaluation.rademacher_draws = 0 if run.sweep else RADEMACHER_DRAWS
        if evaluation.bracket_samples is None and run.sweep:
            evaluation.bracket_samples = 0
        if known := FEATURES_AND_CLASSES.get(run.data._target_):
            sizes = [known[0], *self.hidden, known[1]]
            for_each_layer("model.norm", self.norm, sizes)
            rank_limits(self.rank, sizes)
