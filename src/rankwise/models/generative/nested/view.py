"""The dimension with its evidence, the classical estimates, and the nested LWGAN's fit."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from rankwise.models.generative import view as generative
from rankwise.models.generative.view import dimension_line, fit_lines
from rankwise.report import densities
from rankwise.report.numbers import Metrics
from rankwise.report.panels import Cell, Panel, Plot, Spelled, Table
from rankwise.report.plots import Axis, Series, cloud, count_axis, log_axis
from rankwise.report.runs import MALFORMED, Answer, RunRow, grouped, label
from rankwise.sharing.previews import dimension_groups

MAX_CURVES = 14
MAP_AXES = ("First principal axis", "Second principal axis")
CLASSICAL = ("MLE", "TwoNN", "PCA")
RANGE = "The range is the dimensions that the evidence leaves open, not a confidence interval."
BASES = {
    "plateau": "the data is clearly wider in {dimension} direction{s} than in any other, at "
    "scales from {scales[0]:.2g} to {scales[1]:.2g}",
    "full": "no gap is clear, and the data fills the space that its columns leave it",
    "slope": "no gap is clear, and the nearest neighbours multiply as in {dimension} dimension{s}",
    "pieces": "that is the median over the samples",
}
VIEWS = {
    "root": ", in the square roots of the values",
    "plain, leading": ", along the leading axes",
    "root, leading": ", along the leading axes of the values' square roots",
}


def headline(metrics: Metrics) -> str:
    """The first line of the answer: the dimension, its range, and its grade if it has one."""
    (low, high), grade = metrics["dimension_range"], metrics["dimension_grade"]
    answer = f"Intrinsic dimension: {metrics['intrinsic_dimension']} (range {low} to {high})"
    return f"{answer}, {grade}" if grade else answer


def lines(metrics: Metrics) -> list[str]:
    """The text that a run prints: the dimension, its evidence, and the generator's fit."""
    dimension, scales = metrics["intrinsic_dimension"], metrics["scales"]
    basis = metrics.get("dimension_reason") or BASES[metrics["dimension_basis"]].format(
        dimension=dimension, scales=metrics["dimension_scales"], s="s" * (dimension > 1)
    )
    blur = metrics["blur"] and f", in the images blurred by {metrics['blur']:.0%} of their side"
    marks = ["" if clear else "~" for clear in metrics["clear_gaps"]]
    found = [
        headline(metrics),
        f"  Because {basis}{blur or VIEWS.get(metrics['dimension_view'], '')}",
        f"  Local rank, at scales from {scales[0]:.2g} to {scales[-1]:.2g} of the widest spread: "
        + " ".join(f"{mark}{n}" for mark, n in zip(marks, metrics["local_ranks"], strict=True))
        + " (~: no clear gap, so by the growth)" * any(marks),
    ]
    if pieces := metrics.get("dimension_pieces"):
        shares = ", ".join(f"{value} for {share:.0%}" for value, share in pieces.items())
        # In place of the local rank, which would be that of whichever piece has the most probes.
        found[-1] = f"  Pieces: the dimension is {shares} of the samples (see local_dimension.csv)"
    if doubts := metrics["dimension_doubts"]:
        found.insert(2, f"  Not firm: {'; '.join(doubts)}")
    if by_class := metrics.get("dimension_by_class"):
        found.append("  By class: " + ", ".join(f"{name}: {d}" for name, d in by_class.items()))
    if fraction := metrics.get("fractional_dimension"):
        found.append(f"  Fractional estimate, which noise raises: {fraction:.2f}")
    others = ", ".join(f"{name} {value:.3g}" for name, value in metrics["classical"].items())
    return [*found, f"  Cross-check: {others}", *_generator_lines(metrics)]


def _generator_lines(metrics: Metrics) -> list[str]:
    """The printed lines on the generator's rank and fit, or none for a run without one."""
    if not (rank := metrics["latent_rank"]):
        return []
    dimension, errors = metrics["intrinsic_dimension"], metrics["rank_errors"]
    near = range(max(min(rank, dimension) - 3, 0), min(rank + 2, len(errors)))
    why = " (a closed or tightly curved shape takes more than its dimension)" * (
        rank > dimension and metrics["dimension_basis"] == "plateau" and errors[rank - 1] < 0.1
    )
    return [
        f"  Latent coordinates: {rank}{why}",
        "  Share left unexplained, by rank: "
        + ", ".join(f"{s + 1}: {errors[s]:.1%}" for s in near),
        *fit_lines(metrics),
    ]


def dimension_lines(runs: Sequence[RunRow], keys: Sequence[str]) -> list[str]:
    """A line with the dimension, the range and the grade of each setting, and what a range is."""
    found = [
        dimension_line(each, keys, ranged=True) + _grades(each) for each in grouped(runs, keys)
    ]
    return [*found, f"  {RANGE}"]


def finding(runs: Sequence[RunRow], keys: Sequence[str]) -> Answer:
    """The report's answer: the dimension of each setting."""
    return Answer(dimension_lines(runs, keys), runs=list(runs))


def _grades(runs: Sequence[RunRow]) -> str:
    """The grades that these runs have, to follow their dimension, as in ": firm"."""
    grades = sorted({grade for run in runs if (grade := run.metrics["dimension_grade"])})
    return f": {' or '.join(grades)}" if grades else ""


def evidence(runs: Sequence[RunRow], keys: Sequence[str]) -> list[Panel]:
    """The report's plots and table that compare the evidence of these runs, or map a lone one."""
    named = [*keys, *["seed"] * (len({run.settings["seed"] for run in runs}) > 1)]
    trained = [run for run in runs if run.metrics["latent_rank"]]
    maps: list[Panel] = []
    with suppress(OSError, *MALFORMED):  # the run's own row says so
        maps = _maps(runs[0].preview()) if len(runs) == 1 else []
    return [
        _against_scale(runs[:MAX_CURVES], named),
        *maps,
        *([_against_rank(trained[:MAX_CURVES], named)] if trained else []),
        _cross_check(runs, named),
    ]


def _against_scale(runs: Sequence[RunRow], named: Sequence[str]) -> Plot:
    """The plot of each run's local rank against scale."""
    marks = []
    for number, run in enumerate(runs):
        name, m = label(run, named) or "local rank", run.metrics
        marks.append(Series(name, number, m["scales"], m["local_ranks"]))
    if len(runs) == 1:
        ends = [m["scales"][0], m["scales"][-1]]
        marks += [Series("growth", 1, m["scales"], m["growths"])] if "growths" in m else []
        marks.append(Series("estimate", 2, ends, [m["intrinsic_dimension"]] * 2, "level"))
    return Plot(
        "Local rank against scale",
        marks,
        log_axis("Scale, over the widest spread", (x for each in marks for x in each.x)),
        Axis("Dimension", from_zero=True),
        "Noise raises the count at fine scales, and thin directions drop out at coarse ones.",
    )


def _against_rank(runs: Sequence[RunRow], named: Sequence[str]) -> Plot:
    """The plot of each run's reconstruction error against rank."""
    marks = [
        Series(label(run, named), number, range(1, len(errors) + 1), errors)
        for number, run in enumerate(runs)
        for errors in [run.metrics["rank_errors"]]
    ]
    return Plot(
        "Reconstruction error against rank",
        marks,
        count_axis("Rank", max(len(each.x) for each in marks)),
        Axis("Share of the spread", percent=True, from_zero=True),
        "On validation data. The model keeps the lowest rank that does about as well as any.",
    )


def _cross_check(runs: Sequence[RunRow], named: Sequence[str]) -> Table:
    """The table of each run's dimension beside the classical estimates."""
    rows: list[list[Cell]] = [
        [
            label(run, named) or run.name,
            run.metrics["intrinsic_dimension"],
            "{} to {}".format(*run.metrics["dimension_range"]),
            run.metrics["dimension_grade"],
            run.metrics["latent_rank"],
            *(
                Spelled(v, f"{v:.3g}") if (v := run.metrics["classical"].get(name)) else None
                for name in CLASSICAL
            ),
        ]
        for run in runs
    ]
    return Table(
        "Cross-check",
        ["Run", "Dimension", "Range", "Grade", "Latent coordinates", *CLASSICAL],
        rows,
        f"{RANGE} MLE and TwoNN read low above about 10 dimensions and high on noise. PCA counts "
        "the axes with over 5% of the first's variance, and so reads high on curved data.",
    )


def run_panels(run: RunRow, preview: Mapping[str, Any]) -> list[Panel]:
    """One run's panels: its map of the dimension, its classes, and any samples."""
    found = _maps(preview)
    if by_class := run.metrics.get("dimension_by_class"):
        found.append(Table("By class", ["Class", "Dimension"], list(map(list, by_class.items()))))
    return found + (generative.run_panels(run, preview) if run.metrics["latent_rank"] else [])


def _maps(preview: Mapping[str, Any]) -> list[Panel]:
    """A list with a preview's map of the dimension, as points or as a density, if it has one."""
    if "local_dimension" in preview:
        return [_map(preview["local_dimension"])]
    if counted := preview.get("dimension_densities"):
        text = "local_dimension.csv has each row's."
        if len(counted.counts) == 1:  # so there is no legend
            text = f"All of {next(iter(counted.counts))}."
        return [densities.plot("Local dimension", counted, MAP_AXES, text)]
    return []


def _map(mapped: Mapping[str, Any]) -> Plot:
    """The scatter plot of a preview's `mapped` points, coloured by the dimension around each.

    Each point has a note with its ID and its class, where those are known.
    """
    points, marks = mapped["points"], []
    ids, classes = (mapped.get(key, [""] * len(points)) for key in ("ids", "classes"))
    notes = [
        ", ".join(filter(None, [row, name and f"class {name}"]))
        for row, name in zip(ids, classes, strict=True)
    ]
    for number, (name, at) in enumerate(dimension_groups(mapped).items()):
        own = [notes[i] for i in at] if any(notes) else None
        marks.append(cloud(name, number, (points[i] for i in at), own))
    x, y = map(Axis, MAP_AXES)
    hint = " Point at one to see which it is." * any(notes)
    text = f"{len(points):,} samples.{hint} local_dimension.csv has them all."
    return Plot("Local dimension", marks, x, y, text)


VIEW = replace(
    generative.VIEW,
    lines=lines,
    finding=finding,
    evidence=evidence,
    run_panels=run_panels,
    conclude=dimension_lines,
    subject="dimension",
    legend=RANGE,
    optional=("latent_dim", "latent_rank", "next_latent_dim", "dimension_gap", "dimension_scales"),
)
