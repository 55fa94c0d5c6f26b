"""Scores of generated images in the feature space of a pretrained network."""

from rankwise.metrics.images.features import FeatureNetwork, Features, Provenance, extract
from rankwise.metrics.images.networks import load_features
from rankwise.metrics.images.scores import image_scores

__all__ = ["FeatureNetwork", "Features", "Provenance", "extract", "image_scores", "load_features"]
