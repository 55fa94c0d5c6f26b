"""Saying which attack a classifier's figures were measured under."""

from collections.abc import Sequence

from rankwise.report.numbers import spelled_size
from rankwise.report.runs import RunRow
from rankwise.report.seeds import spans


def attack_name(run: RunRow) -> str:
    """Name the attack that a run was measured under, as in "PGD in ℓ∞ (10 steps, 1 start)"."""
    spec = run.config.get("evaluation_attack") or run.config["attack"]
    if spec["name"] == "none":
        return "no attack"
    ball = "ℓ∞" if spec["norm"] == "inf" else "ℓ₂"
    if not {"steps", "restarts"} <= spec.keys():
        return f"{spec['name'].upper()} in {ball}"
    starts = f"{spec['restarts']} random start{'s' * (spec['restarts'] > 1)}"
    targets = f", targets={spec['targets']}" if spec.get("targets") else ""
    return f"{spec['name'].upper()} in {ball} ({spec['steps']} steps, {starts}{targets})"


def caption(runs: Sequence[RunRow]) -> str:
    """A caption that states the runs' threat model and their numbers of samples."""
    attacks = sorted({attack_name(run) for run in runs})
    sizes: dict[str, set[float]] = {}
    for run in runs:
        unit = run.metrics.get("epsilon_unit", run.epsilon_unit)
        sizes.setdefault(unit, set()).add(run.metrics["eval_epsilon"])
    threat = "No attack."
    if attacks != ["no attack"]:
        at = "; or at ".join(
            f"ε = {', '.join(map(spelled_size, sorted(found)))} in {unit}"
            for unit, found in sizes.items()
        )
        threat = f"Threat model: white-box, untargeted {' or '.join(attacks)}, at {at}."
    counts = [
        f"{spans(found)} {name}"
        for name in ("train", "test", "fresh")
        if (found := [n for run in runs if (n := run.metrics.get(f"{name}_samples"))])
    ]
    text = f"{threat} Samples: {', '.join(counts)}."
    if any(run.metrics["split"] == "validation" for run in runs):
        text += " With evaluation.split=validation, the test figures are of that split."
    return text


def bracket_basis(runs: Sequence[RunRow]) -> str:
    """Sentences that go after a caption: what the runs' brackets rest on, and why any has none."""
    text = ""
    if counts := [run.metrics["risk_samples"] for run in runs if "risk_upper" in run.metrics]:
        groups = [run.metrics["risk_groups"] for run in runs if "risk_groups" in run.metrics]
        grouped = f" in {spans(groups)} groups" if groups else ""
        text = f" The bracket rests on {spans(counts)} held-out samples{grouped}."
    if subsets := [n for run in runs if (n := run.metrics.get("certified_samples"))]:
        text += (
            " Where verifying all would take too long, the certified error and the upper limit are "
            f"those of a random {spans(subsets)}."
        )
    reasons = (run.metrics["no_bracket"] for run in runs if "no_bracket" in run.metrics)
    return text + "".join(f" Where there is no bracket: {why}" for why in dict.fromkeys(reasons))


def limits_caption(runs: Sequence[RunRow]) -> str:
    """A table's caption: the threat model, the samples, and what its error limits mean.

    It also gives the reason for each run that has no limits on its true error.
    """
    meaning = ""
    if limited := sum("risk_upper" in run.metrics for run in runs):
        partly = " that have them" * (limited < len(runs))
        has_seeds = len({run.settings["seed"] for run in runs}) > 1
        meaning = (
            " Each run's limits on its true error, under any attack of that size, hold with 95% "
            "confidence."
        ) + f" A mean of limits over the seeds{partly} is no such limit." * has_seeds
    return caption(runs) + meaning + bracket_basis(runs)
