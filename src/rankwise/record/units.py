"""The unit of an attack's ε. Attacks move the samples after any preparation of a user's file."""

import math
from collections.abc import Mapping
from typing import Any

OWN_UNITS = "the data's units"


def unit_metrics(layout: Mapping[str, Any] | None) -> dict[str, str]:
    """Return `{"epsilon_unit": …}`, the unit of ε in words, for a file prepared as `layout` says.

    Without a layout the dict is empty.
    """
    if layout is None:
        return {}
    if (units := layout["units"]) is None:
        return {"epsilon_unit": _pixel_unit(layout["span"], layout["range"])}
    scaled, projected = bool((units["scale"] != 1).any()), "components" in units
    return {"epsilon_unit": table_unit(layout["transform"], scaled, projected, "angles" in units)}


def unit_suffix(metrics: Mapping[str, Any]) -> str:
    """The words that follow a printed ε, such as ", in standard deviations of each column".

    They are empty if ε is in the data's own units.
    """
    unit = metrics.get("epsilon_unit", OWN_UNITS)
    return "" if unit == OWN_UNITS else f", in {unit}"


def table_unit(transform: str | None, scaled: bool, projected: bool, angles: bool) -> str:
    """Describe the unit of ε for a table that was transformed, scaled, projected or has angles."""
    after = f" after {transform}" if transform else ""
    if projected:
        return f"principal components of the {'standardised ' * scaled}columns{after}"
    if scaled:
        unit = f"standard deviations of each column{after}"
    else:
        unit = f"units of the columns{after}" if transform else OWN_UNITS
    return unit + ", with each angle as its cosine and sine" * angles


def _pixel_unit(span: list[float] | None, bounds: list[float] | None) -> str:
    """Describe the unit of ε for images.

    `span` holds the file's values for black and white, and `bounds` the network's.
    """
    unchanged = span == bounds or (span is not None and math.isinf(span[0]))
    return OWN_UNITS if unchanged else mapped_pixel_unit(*bounds or (0, 1))


def mapped_pixel_unit(low: float, high: float) -> str:
    """Describe the unit of ε for pixels that were mapped to run from `low` to `high`."""
    return f"pixel values that run from {low:g} to {high:g}"
