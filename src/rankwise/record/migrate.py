"""Reading the records of older formats as today's. Nothing is rewritten on disk.

Format 1 left out settings that could not yet be chosen.

Formats 1 and 2 stored no split. It followed from the seed, by the rule that `Past.by_row` asks
for: with `data.clean`, even a classifier's repeated, far and incomplete rows were removed; the
rest were shuffled one by one, whatever belonged together; and a test file kept its order.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from rankwise.record import units
from rankwise.record.bracket import Dependence, chooses_by_test_data, without_bracket
from rankwise.record.identity import Config, is_user_data
from rankwise.record.result import ADAM, CROSS_ENTROPY

SPLIT_BY_ROW = "by row"
"""`Result.split` for a run that stored none."""

REMOVED_ROWS = re.compile(r"Removed [\d,]+ (duplicate|far outlier|incomplete row)")

NOT_MEASURED = "The release that trained this run did not measure one. Use rankwise evaluate RUN."
FORMAT_1_POLISH = (0.1, 0.05, 0.025)
FORMAT_1_REASONS = {
    "plateau": "the local rank is {dimension} at scales from {scales[0]:.2g} to {scales[1]:.2g}",
    "full": "no direction is constrained, so the data fills the space that it spans",
    "elbow": "the reconstruction error stops falling at that rank",
    "slope": "that is the local rank at scale {scales[0]:.2g}, and there is no plateau",
}
"""Why the dimension is what it is, for each `dimension_basis` of format 1's rule."""


def migrated_result(content: dict[str, Any]) -> dict[str, Any]:
    """Convert the content of a `result.json` of any format to today's format."""
    config, content = migrated_config(content["config"]), _with_shared_forms(content)
    if content.get("format", 1) > 2:
        return content
    users_data = is_user_data(config["data"])
    content = content | ({"split": SPLIT_BY_ROW} if users_data else {})
    if "pgd_steps" in config["evaluation"] and (cause := _dependence(content, users_data)):
        metrics = content.get("metrics") and without_bracket(content["metrics"], cause)
        content |= {"dependence": cause, "metrics": metrics or {}}
    return content


def completed_metrics(metrics: Mapping[str, Any]) -> dict[str, Any]:
    """A stored run's metrics, with those added that its format only implied.

    They are for the code that shows or samples the run. `Result.metrics` stays as it was measured.
    """
    implied: dict[str, Any] = {}
    if "eval_epsilon" in metrics and "risk_upper" not in metrics:
        implied["no_bracket"] = NOT_MEASURED
    if "dimension_basis" in metrics:  # formats 1 and 2 had warnings in place of a grade
        implied |= {"dimension_grade": None, "dimension_doubts": []}
    if (basis := metrics.get("dimension_basis")) and "clear_gaps" not in metrics:
        dimension, scales = metrics["intrinsic_dimension"], metrics["dimension_scales"]
        polished = FORMAT_1_POLISH if basis == "plateau" and not metrics["blur"] else ()
        implied |= {
            "dimension_reason": FORMAT_1_REASONS[basis].format(dimension=dimension, scales=scales),
            "dimension_view": "plain",
            "clear_gaps": [True] * len(metrics["scales"]),
            "polish": [scale for scale in polished if scales[0] <= scale <= scales[1]],
        }
    completed = {**metrics, **{key: implied[key] for key in implied if key not in metrics}}
    if constants := metrics.get("cnn_constants"):  # the loss's cap could not be chosen
        completed["cnn_constants"] = {"M": 1.0} | constants
    return completed


def migrated_preview(content: dict[str, Any], metrics: Mapping[str, Any]) -> dict[str, Any]:
    """Return a `preview.json`'s content, completed with the samples that `rankwise.sharing` uses.

    Formats 1 and 2 kept only held-out rows, and compared no generated sample with the real ones.
    Their images count as screened only if the run's `metrics` found no near-copy at all.
    """
    implied: dict[str, Any] = {}
    if images := content.get("images"):
        trusted = metrics.get("near_copies") == 0 and "Generated" in images
        implied["screened_images"] = {"Generated": images["Generated"]} if trusted else {}
    if clouds := content.get("points"):
        made = clouds["Generated"]
        implied["population"] = clouds["Real"]
        implied["screened_points"] = {"points": made, "copies": [False] * len(made)}
    if boundary := content.get("boundary"):
        content = content | {"boundary": {"population": boundary} | boundary}
    return implied | content


def loading_warnings(facts: Mapping[str, Any]) -> list[str]:
    """Return the warnings in a format 2 run's `facts`, on which of a user's weights it loaded."""
    return list(facts.get("warnings", ()))


def migrated_evaluation(content: dict[str, Any], cause: Dependence | None) -> dict[str, Any]:
    """Convert the content of a file in `evaluations/` to today's format.

    An older classifier's bracket is withdrawn if its run has the dependence `cause`, or if the
    evaluation took a test file's first rows or changed data files.
    """
    content = _with_shared_forms(content)
    if content.get("format", 1) > 2 or "eval_epsilon" not in content["metrics"]:
        return content
    data = content["config"]["data"]
    if data.get("test_path") and data.get("n_test"):
        cause = cause or Dependence.FIRST_ROWS
    if any(text.startswith("The data files are not the ones") for text in content["warnings"]):
        cause = cause or Dependence.UNKNOWN_PAST
    return content | {"metrics": without_bracket(content["metrics"], cause)} if cause else content


def _with_shared_forms(content: dict[str, Any]) -> dict[str, Any]:
    """Return a record with `shared`, which says what a report may show of its texts.

    A record that has the key keeps it. An older one shares no note or error, and its warning that
    some classes get no dimension is shared without their labels.
    """
    named = (re.match("(.* get no dimension): ", text) for text in content.get("warnings", ()))
    return {"shared": {found.string: f"{found[1]}." for found in named if found}} | content


def _dependence(content: dict[str, Any], users_data: bool) -> Dependence | None:
    """Why the bracket of a classifier without a stored split does not hold, if its record tells."""
    config, data = content["config"], content["config"]["data"]
    removed = any(REMOVED_ROWS.match(note) for note in content.get("notes", ()))
    causes = {
        Dependence.UNKNOWN_PAST: users_data and content.get("parent"),
        Dependence.SERIES: data.get("delay"),
        Dependence.CLEANED: removed and not data.get("test_path"),
        Dependence.FIRST_ROWS: data.get("test_path") and data.get("n_test"),
        Dependence.CHOSEN: chooses_by_test_data(config, config.get("optimized_metric")),
    }
    return next((cause for cause, holds in causes.items() if holds), None)


def migrated_checkpoint(content: dict[str, Any]) -> dict[str, Any]:
    """Convert a `checkpoint.pt`'s content to today's format, in place, and return it.

    Format 1's LWGAN, which compared no ranks in its warm-up, gets `rank_errors` of zero. Format 2's
    fitted `columns` become a `table`.
    """
    for weights in (content.get("weights", {}), content.get("last_weights", {})):
        if "prior" in weights and "projecting" in weights:
            weights.setdefault("rank_errors", weights["prior"].new_zeros(len(weights["prior"])))
    if "columns" in (fitted := content.get("facts", {}).get("fitted", {})):
        fitted["table"] = _table_without_rules(fitted.pop("columns"), fitted["limits"])
    return content


def _table_without_rules(columns: dict[str, Any], tensor: Any) -> dict[str, Any]:
    """Convert format 2's fitted `columns` of a table's generator to today's `table`.

    That format had no gaps and no rules, and kept each row's own error. `tensor` gives the new
    tensors their dtype and device.
    """
    names, forms = list(columns["forms"]), list(columns["forms"].values())
    for form in forms:
        if "levels" in form:
            form["kept"] = tensor.new_ones(len(form["levels"]))
        else:
            form["spreads"] = tensor.new_zeros(len(form["errors"]))
    return columns | {
        "names": names,
        "forms": forms + [{"levels": [False, True]} for _ in names],
        "order": list(range(len(names))),
        "features": [names.index(name) for name in columns["features"]],
        "rules": [tensor.new_zeros(0, 3).long(), [], []],
        "rules_in_words": [],
    }


def migrated_config(config: Config) -> Config:
    """Convert a stored config to today's format, in place, and return it.

    It fills in what older runs took for granted, such as the optimiser and the loss, and drops
    `model.edition`.
    """
    config.get("model", {}).pop("edition", None)  # format 2 numbered its defaults
    attack, family = config.get("attack") or {}, config.get("model", {}).get("family")
    if attack.get("name") in ("fgsm", "pgd"):
        attack.setdefault("_target_", f"rankwise.attacks.{attack['name'].capitalize()}")
    if family != "trained":
        config.setdefault("optimizer", dict(ADAM))
    if family == "nested":
        config["model"].setdefault("generate", True)
    if family in ("classifier", "cnn"):
        config.setdefault("loss", dict(CROSS_ENTROPY))
    return config


def epsilon_unit(metrics: Mapping[str, Any], config: Config, notes: Sequence[str]) -> str:
    """The unit of a stored run's ε. Formats 1 and 2 hold it only in their settings and notes.

    It is not added to their metrics, which stay as those runs measured them.
    """
    data = config.get("data", {})
    if "epsilon_unit" in metrics or data.get("_target_") != "rankwise.data.file":
        return metrics.get("epsilon_unit", units.OWN_UNITS)
    if any("for black and" in note or note.startswith("Mapped the pixels") for note in notes):
        return units.mapped_pixel_unit(*data.get("range") or (0, 1))
    scaled = any(note.startswith("Standardised each column") for note in notes)
    projected, angles = bool(data.get("pca")), bool(data.get("periodic"))
    return units.table_unit(data.get("transform"), scaled, projected, angles)
