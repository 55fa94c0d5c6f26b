"""The keys that generative models share, in parts that each model combines."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar

from rankwise.errors import InputError
from rankwise.settings.data import FileSettings, SampledSettings
from rankwise.settings.fields import (
    ACTIVATION,
    POSITIVE,
    SIZES,
    Rule,
    at_least,
    between,
    one_of,
    setting,
)
from rankwise.settings.model import PENALTIES, EvaluationSettings, ModelSettings
from rankwise.settings.run import RunSettings

BETAS = Rule(
    lambda betas: len(betas) == 2 and all(0 <= beta < 1 for beta in betas),
    "two numbers from 0 to below 1, such as [0.5,0.9]",
)
LEVELS = Rule(
    lambda sizes: 1 <= len(sizes) <= 8 and SIZES.accepts(sizes),
    "a list of one to eight whole numbers of at least 1, such as [3,4,6]",
)

WARM_UP_RATIO = 20
"""So that a short trial, such as steps=20, is short."""


@dataclass
class GenerativeEvaluation(EvaluationSettings):
    """The `evaluation.*` keys of every generative model."""

    samples: int = setting(1000, "Points on each side of a W₁ or an MMD.", between(2, 10_000))
    repeats: int = setting(5, "Disjoint blocks to average them over, at most.", at_least(1))
    features: str | None = setting(
        None,
        "Score images with `classifier`, `inception` or `dinov2`.",
        one_of("classifier", "inception", "dinov2"),
    )
    feature_weights: str | None = setting(None, "That network's weights. Null: the standard ones.")
    feature_size: int | None = setting(None, "DINOv2's input side; null is 224.", at_least(14))
    feature_samples: int | None = setting(None, "Images on each side; null is 10,000.", at_least(4))


@dataclass
class WithGenerator(ModelSettings):
    """The `model.*` keys of every generative model: its generator and its training."""

    EVALUATION: ClassVar = GenerativeEvaluation

    latent_dim: int = setting(5, "d, the latent size, and the highest possible rank.", at_least(1))
    hidden: list[int] | None = setting(None, "Layer sizes of fully connected networks.", SIZES)
    activation: str = setting(
        "silu", "Of G and f: relu, leaky_relu, elu, silu or tanh.", ACTIVATION
    )
    generator: dict[str, Any] = setting({}, "G: a `_target_` and its arguments.")
    penalties: dict[str, Any] = setting({}, PENALTIES)
    lr: float = setting(1e-3, "The learning rate for Q and G.", POSITIVE)
    betas: list[float] = setting([0.8, 0.99], "Adam's betas for Q, G and A.", BETAS)
    cosine_decay: bool = setting(True, "Learning rates fall to zero along a cosine.")
    unroll_steps: int = setting(800, "Steps of the unrolled start, before step 1.", at_least(0))
    unroll_lr: float = setting(5e-3, "Adam's learning rate for the unrolled start.", POSITIVE)
    keep_forms: bool | None = setting(
        None, "Samples get the form of your table's columns, or the tones of your images."
    )
    validate: bool | None = setting(
        None, "On your table, a corrected PCA replaces networks that learned its rows by heart."
    )

    def unused(self) -> tuple[str, ...]:
        """The keys that this model ignores, and so refuses: the group `loss`."""
        return ("loss",)

    def complete(self, run: RunSettings) -> None:
        """Refuse attacks, `data.range`, and image scores that cannot be taken."""
        data, attack = run.data, run.attack["name"]
        if run.evaluation.features and isinstance(data, SampledSettings):
            raise InputError(f"evaluation.features scores images, and data={data.name} has none.")
        scored = run.evaluation
        if scored.features == "classifier" and (scored.feature_weights or scored.feature_size):
            raise InputError(
                "evaluation.features=classifier trains its own network on the images as they are. "
                "Remove evaluation.feature_weights and evaluation.feature_size."
            )
        if attack != "none":
            raise InputError(
                f"attack={attack} does not apply to model={self.name}, which is no classifier. "
                "Remove it, or choose a classifier such as model=nn_5_10_2."
            )
        if isinstance(data, FileSettings) and data.range:
            raise InputError("data.range is for classifiers, whose attacks it clips. Remove it.")


@dataclass
class OnRawData(WithGenerator):
    """The keys of a model whose networks see the samples, and not their principal components."""

    width: int | None = setting(None, "Channels of the outermost convolution.", at_least(1))
    noise_dim: int | None = setting(
        None, "Numbers in η, for Corollary 5.1.1's stochastic generator G(η, z).", at_least(1)
    )
    standardize: bool = setting(True, "Centre points and divide them by one scalar.")


@dataclass
class WithEncoder(WithGenerator):
    """The keys of a model that has an encoder Q."""

    encoder: dict[str, Any] = setting({}, "Q: a `_target_` and its arguments.")
    lambda2: float = setting(10.0, "Weight of the MMD J₂.", at_least(0))
    prior: str | None = setting(
        None,
        "Where samples' codes come from: `normal`, or a mixture `fitted` to the training codes.",
        one_of("normal", "fitted"),
    )


@dataclass
class WithWarmUp(WithEncoder):
    """The keys of a model that first trains as a plain autoencoder."""

    autoencoder_steps: int | None = setting(
        None,
        f"Steps as an autoencoder, before step 1. At most {WARM_UP_RATIO} for each of `steps`.",
        at_least(0),
    )
    autoencoder_lr: float | None = setting(None, "Adam's learning rate for those.", POSITIVE)
    code_noise: float | None = setting(None, "The noise on the codes in those.", at_least(0))


@dataclass
class WithRefiner(WithWarmUp, OnRawData):
    """The keys of an autoencoder whose images a refiner can give their detail."""

    refine: bool | None = setting(None, "A denoiser adds detail to samples. On for photographs.")
    refine_widths: list[int] = setting(
        [3, 4, 6], "Its channels at each resolution, in multiples of `width`.", LEVELS
    )
    refine_blocks: int = setting(1, "Its blocks at each, down and again up.", between(1, 100))
    refine_patch: int | None = setting(
        None, "It reads squares of this side as one position. Null: by size.", between(1, 16)
    )
    refine_dropout: float = setting(0.0, "Its dropout.", between(0, 0.9))
    refine_lr: float = setting(1e-2, "Muon's learning rate for it.", POSITIVE)
    refine_updates: int = setting(5, "Its updates in each step.", between(1, 10_000))
    refine_passes: float = setting(150.0, "Its passes over the images, at most.", POSITIVE)
    refine_levels: int = setting(12, "Its noise levels in drawing a sample.", between(2, 1000))
    refine_strength: float = setting(1.3, "Above 1, it draws clearer edges.", between(0, 3))

    def unused(self) -> tuple[str, ...]:
        """Without a refiner, its keys are ignored too."""
        keys = (f"model.{item.name}" for item in fields(self) if item.name.startswith("refine_"))
        return (*super().unused(), *(() if self.refine else keys))


@dataclass
class WithCritic(WithGenerator):
    """The keys of a model that has a critic f."""

    critic: dict[str, Any] = setting({}, "f: a `_target_` and its arguments.")
    lambda1: float = setting(5.0, "Weight of the gradient penalty J₁.", at_least(0))
    one_sided_penalty: bool = setting(True, "J₁ counts only gradient norms above 1.")
    critic_lr: float = setting(2e-3, "The learning rate for f.", POSITIVE)
    critic_betas: list[float] = setting([0.5, 0.9], "Adam's betas for f.", BETAS)
