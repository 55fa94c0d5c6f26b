"""Scores of generated images in the feature space of a network.

`load_features` gives a pretrained network, `extract` passes images through it, and `image_scores`
compares real and generated features. Both kinds of image are treated alike: clamped to [0, 1],
rounded to 256 levels, and repeated over three channels if grey.

The networks run in fp32, whatever the training precision. Images pass through them 32 at a time,
and only their features are kept. The statistics are in float64, and take distances 1,024 rows at a
time, so no array grows with the square of the sample. torchmetrics computes the Fréchet distance
and KID.
"""

from rankwise.metrics.images.features import FeatureNetwork, Features, Provenance, extract
from rankwise.metrics.images.networks import load_features
from rankwise.metrics.images.scores import image_scores

__all__ = ["FeatureNetwork", "Features", "Provenance", "extract", "image_scores", "load_features"]
