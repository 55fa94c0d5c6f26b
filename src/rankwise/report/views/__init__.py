"""Each family of models brings its own answer and panels. The page draws whatever they return."""

from rankwise.report.panels import View
from rankwise.report.views import classifier, cnn, generative, robustness

VIEWS: dict[str, View] = {
    **dict.fromkeys(("lwgan", "nested", "iwgan", "wae", "wgan"), generative.VIEW),
    "classifier": classifier.VIEW,
    "cnn": cnn.VIEW,
    "trained": robustness.VIEW,
}
"""By `model.family`. Families that share a view are reviewed together."""
