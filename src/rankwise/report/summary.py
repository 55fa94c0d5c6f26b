"""The plain lines that end a run."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rankwise.report.lines import classifier, generative
from rankwise.report.lines.numbers import Metrics

LINES: dict[str, Callable[[Metrics], list[str]]] = {
    "lwgan": generative.lwgan_lines,
    "nested": generative.nested_lines,
    **dict.fromkeys(("iwgan", "wae", "wgan"), generative.baseline_lines),
    **dict.fromkeys(("classifier", "cnn", "trained"), classifier.classifier_lines),
}
"""By `model.family`. The first line is the answer, and the rest is the evidence."""


def summary_lines(
    config: Mapping[str, Any], metrics: Metrics, warnings: Sequence[str]
) -> list[str]:
    return LINES[config["model"]["family"]](metrics) + [f"Warning: {text}" for text in warnings]
