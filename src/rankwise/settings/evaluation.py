"""The `evaluation.*` keys: how a trained model is measured."""

from dataclasses import dataclass

from rankwise.settings.fields import Rule, at_least, between, one_of, setting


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


@dataclass
class ClassifierEvaluation(EvaluationSettings):
    fresh_samples: int = setting(100_000, "New synthetic samples for the gap.", at_least(0))
    pgd_steps: int = setting(20, "Steps of the PGD that checks every attack.", at_least(1))
    pgd_restarts: int = setting(3, "Its random starts.", at_least(1))
    rademacher_draws: int | None = setting(
        None, "Sets of random signs to fit. Null: 5, or none in a sweep.", at_least(0)
    )
    rademacher_samples: int = setting(5000, "Training samples in that fit, at most.", at_least(1))
    theta: float = setting(
        0.05,
        "θ: Theorem 3.2.2 holds with probability 1 − θ.",
        Rule(lambda theta: 0 < theta < 1, "above 0 and below 1"),
    )


EVALUATIONS: dict[str, type[EvaluationSettings]] = {
    "lwgan": GenerativeEvaluation,
    "classifier": ClassifierEvaluation,
}
"""By `model.family`."""
