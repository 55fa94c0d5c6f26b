"""One run's panels on its verdicts: errors by class, errors against ε, and counterexamples."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from rankwise.models.classifier.boundary import boundary_panels
from rankwise.record.units import unit_suffix
from rankwise.report.numbers import spelled_size
from rankwise.report.panels import Cell, Panel, Picture, Plot, Sheet, Spelled, Table
from rankwise.report.plots import Axis, Band, Mark, Series, named_axis
from rankwise.report.runs import RunRow

MOST_CLASSES = 30
BROKEN, UNPROVED = "Broken by an attack", "Not proved safe"
CURVES = {"broken": BROKEN, "unproved": UNPROVED, "fgsm": "Broken by FGSM"}
TRUE_ERROR = "95% limits on the true error under any attack"
ERROR = Axis("Error", percent=True, from_zero=True)


def sample_panels(run: RunRow, preview: Mapping[str, Any]) -> list[Panel]:
    """Make a run's panels of errors by class, errors against ε, and counterexamples.

    A panel is left out if the run's `preview` has no data for it.
    """
    makers = {"by_class": _by_class, "curve": _against_epsilon, "counterexamples": _examples}
    return [make(run, preview[key]) for key, make in makers.items() if preview.get(key)]


def attacked_images(preview: Mapping[str, Any]) -> list[Picture]:
    """The pictures of clean and attacked images, if the run's `preview` has them."""
    return [
        Picture(title, png, preview.get("attack", "") * (title == "Attacked"))
        for title, png in preview.get("images", {}).items()
    ]


def figures(run: RunRow, preview: Mapping[str, Any]) -> dict[str, Sheet]:
    """A classifier's PNG figures: error against ε, and attacked images or Figure 4.1."""
    curve = _against_epsilon(run, preview["curve"])
    title = f"{preview['curve']['samples']:,} held-out samples"
    found: dict[str, Sheet] = {"error_against_epsilon": [[replace(curve, title=title)]]}
    pair: list[Plot | Picture] = [*attacked_images(preview), *boundary_panels(preview)]
    if pair:
        name = "attacked" if "images" in preview else "decision_boundary"
        found[name] = [[replace(pair[0], title="Clean"), replace(pair[1], title=preview["attack"])]]
    return found


def _by_class(run: RunRow, counts: Mapping[str, list[Any]]) -> Plot:
    """Plot each class's clean, attacked and certified error as bars."""
    classes = [dict(zip(counts, row, strict=True)) for row in zip(*counts.values(), strict=True)]
    notes = ["Each class's share of errors, with its number of samples in brackets."]
    if len(classes) > MOST_CLASSES:
        notes.append(f"These are the {MOST_CLASSES} worst of {len(classes):,} classes.")
        classes = sorted(classes, key=lambda each: -each["broken"] / each["samples"])[:MOST_CLASSES]
    bars = {"Clean error": ("wrong", "samples")}
    if run.metrics["eval_epsilon"] > 0:
        bars[BROKEN] = "broken", "samples"
        if "certified_test_error" in run.metrics:
            bars[UNPROVED] = "unproved", "verified"
    if subset := run.metrics.get("certified_samples"):
        notes.append(f"The last bar is of a random {subset:,} samples, verified in full.")
    if run.withholds_records:
        notes.append("Classes with few samples are pooled or left out.")
    marks = []
    for number, (name, (part, whole)) in enumerate(bars.items()):
        shares = [each[part] / each[whole] if each[whole] else None for each in classes]
        marks.append(Series(name, number, range(len(classes)), shares, "bars"))
    x = named_axis("Class", [f"{each['names']} ({each['samples']:,})" for each in classes])
    return Plot("Errors by class", marks, x, ERROR, " ".join(notes))


def _against_epsilon(run: RunRow, curve: Mapping[str, Any]) -> Plot:
    """Plot the shares that are broken and that are not proved safe, in their bracket."""
    sizes, own = curve["sizes"], run.metrics["eval_epsilon"]
    marks: list[Mark] = [
        Series(name, number, sizes, curve[key])
        for number, (key, name) in enumerate(CURVES.items(), 1)
        if key in curve
    ]
    text = f"Of {curve['samples']:,} held-out samples. Their error under the best attack lies "
    text += "between those broken by an attack and those not proved safe."
    if "risk_upper" in curve and "risk_upper" in run.metrics:
        marks.append(Band(TRUE_ERROR, 0, sizes, curve["risk_lower"], curve["risk_upper"]))
        text += " At each ε, the band holds the true error with 95% confidence."
    if own > 0 and len(sizes) > 2:
        text += f" Only the run's own ε, {spelled_size(own)}, had the full effort of a proof."
        marks.append(Series("The run's own ε", 0, [own, own], [0, max(curve["unproved"])], "level"))
    ticks = {size: spelled_size(size) for size in sizes[:: 2 if len(sizes) > 2 else 1]}
    ball = "ℓ∞" if run.config["attack"].get("norm", "inf") == "inf" else "ℓ₂"
    x = Axis(f"ε ({ball}{unit_suffix(run.metrics)})", ticks=ticks)
    return Plot("Proved and attacked error against ε", marks, x, ERROR, text)


def _examples(run: RunRow, shown: Mapping[str, Any]) -> Panel:
    """A few counterexamples beside their originals: a picture of images, or else a table."""
    samples = list(zip(*(shown[key] for key in ("ids", "classes", "before", "after")), strict=True))
    if "png" in shown:
        each = "; ".join(f"{name}: {label} → {after}" for name, label, _, after in samples)
        text = "Originals, their counterexamples, and the differences stretched to full contrast."
        return Picture("Counterexamples", shown["png"], f"{text} ID, class and prediction: {each}.")
    features = shown["features"]
    rows: list[list[Cell]] = [
        [name, point, label, predicted, *(Spelled(f[key][i], f"{f[key][i]:.5g}") for f in features)]
        for i, (name, label, before, after) in enumerate(samples)
        for point, key, predicted in (
            ("original", "original", before),
            ("counterexample", "moved", after),
        )
    ]
    text = "Held-out samples, each with a point within ε that the network gets wrong."
    if len(features) < shown["all_features"]:
        text += f" These are the {len(features)} most moved of {shown['all_features']:,} features."
    columns = ["ID", "Point", "Class", "Prediction", *(each["name"] for each in features)]
    return Table("Counterexamples", columns, rows, text, holds_records=True)
