"""The `evaluation.*` keys: how a trained model is measured."""

from dataclasses import dataclass

from rankwise.settings.fields import POSITIVE, Rule, at_least, between, one_of, setting

PROBABILITY = Rule(lambda p: 0 < p < 1, "above 0 and below 1")


@dataclass
class EvaluationSettings:
    split: str = setting(
        "test", "The held-out data: `test` or `validation`.", one_of("test", "validation")
    )
    seed: int = setting(0, "With the run's seed, fixes the evaluation's draws.", at_least(0))


@dataclass
class GenerativeEvaluation(EvaluationSettings):
    samples: int = setting(1000, "Points on each side of a W₁ or an MMD.", between(2, 10_000))
    repeats: int = setting(5, "Disjoint blocks to average them over, at most.", at_least(1))
    features: str | None = setting(
        None, "Score images with `inception` or `dinov2`.", one_of("inception", "dinov2")
    )
    feature_weights: str | None = setting(None, "That network's weights. Null: the standard ones.")
    feature_size: int | None = setting(None, "DINOv2's input side; null is 224.", at_least(14))
    feature_samples: int | None = setting(None, "Images on each side; null is 10,000.", at_least(4))


@dataclass
class AttackedEvaluation(EvaluationSettings):
    pgd_steps: int = setting(20, "Steps of the PGD that checks every attack.", at_least(1))
    pgd_restarts: int = setting(3, "Its random starts.", at_least(1))


@dataclass
class CnnEvaluation(AttackedEvaluation):
    margin: float = setting(1.0, "The margin of the size-free bounds' loss.", POSITIVE)
    delta: float = setting(0.05, "δ: those bounds hold with probability 1 − δ.", PROBABILITY)


@dataclass
class TrainedEvaluation(CnnEvaluation):
    theta: float = setting(0.05, "θ: Theorem 3.2.2 holds with probability 1 − θ.", PROBABILITY)


@dataclass
class ClassifierEvaluation(AttackedEvaluation):
    fresh_samples: int = setting(100_000, "New synthetic samples for the gap.", at_least(0))
    rademacher_draws: int | None = setting(
        None, "Sets of random signs to fit. Null: 5, or none in a sweep.", at_least(0)
    )
    rademacher_samples: int = setting(5000, "Training samples in that fit, at most.", at_least(1))
    theta: float = setting(0.05, "θ: Theorem 3.2.2 holds with probability 1 − θ.", PROBABILITY)


EVALUATIONS: dict[str, type[EvaluationSettings]] = {
    **dict.fromkeys(("lwgan", "nested", "iwgan", "wae", "wgan"), GenerativeEvaluation),
    "cnn": CnnEvaluation,
    "trained": TrainedEvaluation,
    "classifier": ClassifierEvaluation,
}
"""By `model.family`."""
