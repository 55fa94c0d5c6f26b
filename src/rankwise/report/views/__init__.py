"""Each family of models brings its own answer and panels. The page draws whatever they return."""

from rankwise.report.panels import View
from rankwise.report.views import classifier, lwgan

VIEWS: dict[str, View] = {"lwgan": lwgan.VIEW, "classifier": classifier.VIEW}
"""By `model.family`."""
