"""The scores of generated images, each beside that of training images."""

from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from rankwise.data.classes import training_classes
from rankwise.data.splits import Splits, is_image
from rankwise.errors import InputError
from rankwise.models.generative.sampling import Sampler
from rankwise.models.generative.settings import GenerativeEvaluation
from rankwise.models.model import Metrics

if TYPE_CHECKING:
    from rankwise.metrics.images import FeatureNetwork

FEATURE_SAMPLES, FEATURE_BATCH = 10_000, 256
CLASSIFIER_VALUES = 200_000_000
"""The classifier trains on the first images that hold so many values."""


def scores_of_images(
    model: Sampler, data: Splits, evaluation: GenerativeEvaluation, stream: torch.Generator
) -> tuple[Metrics, list[str]]:
    """Score generated against held-out images in a network's features, with any warnings.

    The scores that end in `_real` are of training against held-out images, as in Table 5.1's first
    row. Those that end in `_unrefined` are what the run would score with `model.refine=false`.
    """
    from rankwise.metrics.images import extract, image_scores, load_features

    name, x = str(evaluation.features), getattr(data, evaluation.split).x
    n = min(evaluation.feature_samples or FEATURE_SAMPLES, len(x), len(data.train))
    if name == "classifier":
        network = _classifier(data, model.device)
        # It would notice that the two halves of MNIST's test set come from different writers.
        rows = torch.randperm(len(x), generator=stream)[:n]
    else:
        weights, size = evaluation.feature_weights, evaluation.feature_size
        network, rows = load_features(name, weights, size, model.device), torch.arange(n)

    def features(images: Any, rows: torch.Tensor) -> Any:
        """Return the scoring network's features of the `images` at these `rows`, batch by batch."""
        return extract(network, (images[part] for part in rows.split(FEATURE_BATCH)))

    real, other = features(x, rows), features(data.train.x, torch.arange(n))
    after_rows = stream.get_state()

    def scored(sampler: Sampler) -> tuple[Metrics, Metrics]:
        """Return the scores of the sampler's images, and those of training images."""
        stream.set_state(after_rows)
        sizes = map(len, rows.split(FEATURE_BATCH))
        generated = extract(network, (sampler.sample(size, stream) for size in sizes))
        floors = image_scores(real, other, stream)
        return image_scores(real, generated, stream), floors

    scores, floors = scored(model)
    scores |= _twins(floors, "real")
    if model.refines:
        scores |= _twins(scored(model.without_refiner())[0], "unrefined")
    return scores, list(network.provenance.warnings)


def _twins(scores: Metrics, ending: str) -> Metrics:
    """The scores under names with this `ending`, without the text and counts of their record."""
    return {f"{key}_{ending}": value for key, value in scores.items() if isinstance(value, float)}


def _classifier(data: Splits, device: torch.device) -> "FeatureNetwork":
    """Train a classifier on the labelled training images, to score images in its features.

    Data that is not images of 2 to 100 classes is refused.
    """
    from rankwise.metrics.images.classifier import trained_classifier

    names = training_classes(data) if is_image(data.shape) else None
    if names is None or len(set(names) - {""}) < 2:
        raise InputError(
            "evaluation.features=classifier needs images of 2 to 100 labelled classes. "
            "Use dinov2 or inception."
        )
    rows = np.flatnonzero(names != "")[: CLASSIFIER_VALUES // data.train.x[0].numel()]
    labels = torch.from_numpy(np.unique(names[rows], return_inverse=True)[1])
    return trained_classifier(data.train.x[torch.from_numpy(rows)], labels, device)
