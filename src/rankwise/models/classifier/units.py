"""The unit of an attack's ε. Attacks move the samples after any preparation of a user's file."""

import math
from collections.abc import Mapping
from typing import Any

from rankwise.record.identity import Config

OWN_UNITS = "the data's units"


def unit_metrics(layout: Mapping[str, Any] | None) -> dict[str, str]:
    """The metric `epsilon_unit`, for a run on a file that was prepared as `layout` says."""
    if layout is None:
        return {}
    if (units := layout["units"]) is None:
        return {"epsilon_unit": _pixel_unit(layout["span"], layout["range"])}
    scaled, projected = bool((units["scale"] != 1).any()), "components" in units
    return {"epsilon_unit": _table_unit(layout["transform"], scaled, projected, "angles" in units)}


def epsilon_unit(metrics: Mapping[str, Any], config: Config, notes: tuple[str, ...]) -> str:
    """The unit of a stored run's ε. Formats 1 and 2 hold it only in their settings and notes."""
    if "epsilon_unit" in metrics:
        return metrics["epsilon_unit"]
    data = config.get("data", {})
    if data.get("_target_") != "rankwise.data.file":
        return OWN_UNITS
    if any("for black and" in note or note.startswith("Mapped the pixels") for note in notes):
        return _mapped_pixels(*data.get("range") or (0, 1))
    scaled = any(note.startswith("Standardised each column") for note in notes)
    projected, angles = bool(data.get("pca")), bool(data.get("periodic"))
    return _table_unit(data.get("transform"), scaled, projected, angles)


def unit_suffix(metrics: Mapping[str, Any]) -> str:
    """What follows a printed ε, such as ", in standard deviations of each column"."""
    unit = metrics.get("epsilon_unit", OWN_UNITS)
    return "" if unit == OWN_UNITS else f", in {unit}"


def _table_unit(transform: str | None, scaled: bool, projected: bool, angles: bool) -> str:
    after = f" after {transform}" if transform else ""
    if projected:
        return f"principal components of the {'standardised ' * scaled}columns{after}"
    if scaled:
        unit = f"standard deviations of each column{after}"
    else:
        unit = f"units of the columns{after}" if transform else OWN_UNITS
    return unit + ", with each angle as its cosine and sine" * angles


def _pixel_unit(span: list[float] | None, bounds: list[float] | None) -> str:
    """`span` holds the file's values for black and white, and `bounds` the network's."""
    unchanged = span == bounds or (span is not None and math.isinf(span[0]))
    return OWN_UNITS if unchanged else _mapped_pixels(*bounds or (0, 1))


def _mapped_pixels(low: float, high: float) -> str:
    return f"pixel values that run from {low:g} to {high:g}"
