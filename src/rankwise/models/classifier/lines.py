"""The closing lines of a classifier's run."""

from rankwise.record.units import unit_suffix
from rankwise.report.numbers import (
    Metrics,
    bound_size,
    percent,
    rounded_down,
    rounded_up,
    spelled_size,
    with_interval,
)

UNKNOWN_CONSTANTS = "with unknown constants taken as 1; they compare models and certify nothing"


def closing_lines(metrics: Metrics) -> list[str]:
    """All that is printed of a classifier's metrics: its bracket, errors, gaps and bounds."""
    attacked, split = metrics["eval_epsilon"] > 0, metrics["split"].capitalize()
    size = f"ε = {_size(metrics)}"
    attack, own = metrics["eval_attack"].upper(), percent(metrics, "adv_test_error")
    if "adv_train_error" in metrics:
        own += f"; train {percent(metrics, 'adv_train_error')}"
    lines = [f"{split} error{f' under {attack} at {size}' * attacked}: {own}"]
    if metrics["pgd_test_error"] > metrics["adv_test_error"]:
        strongest = f"{split} error under the strongest attack at {size}"
        lines = [
            f"{strongest}: {percent(metrics, 'pgd_test_error')}",
            f"  Under {attack} alone: {own}",
        ]
    lines += _gap_lines(metrics) if "adv_train_error" in metrics else []
    if attacked:
        certified = metrics.get("certified_test_error")
        proved = "" if certified is None else f", under any attack at most {certified:.2%}"
        if subset := metrics.get("certified_samples"):
            proved += f" of a random {subset:,}"
        lines.append(f"  {split} error: clean {metrics['test_error']:.2%}{proved}")
        lines += _verdict_lines(metrics) if "safe_samples" in metrics else []
    if name := metrics.get("train_attack"):
        trained = f"{name.upper()} at ε = {spelled_size(metrics['train_epsilon'])}"
        lines.append(f"  Trained with {'no attack' if name == 'none' else trained}")
    lines += _bound_lines(metrics) if "bounds" in metrics else []
    lines += _size_free_lines(metrics) if "cnn_bounds" in metrics else []
    return _bracket_lines(metrics) + _compression_lines(metrics) + lines + refusal_lines(metrics)


def _size(metrics: Metrics) -> str:
    """The attack's ε, norm and unit as text, such as "0.1 (ℓ∞)"."""
    norm = metrics["eval_norm"].replace("inf", "∞")
    return f"{spelled_size(metrics['eval_epsilon'])} (ℓ{norm}{unit_suffix(metrics)})"


def _bracket_lines(metrics: Metrics) -> list[str]:
    """The line that gives the limits on the true error, or says why there are none."""
    if "no_bracket" in metrics:
        return [f"There is no bracket on the true error. {metrics['no_bracket']}"]
    under = f" under any attack of ε = {_size(metrics)}" * (metrics["eval_epsilon"] > 0)
    low, high = rounded_down(metrics["risk_lower"]), rounded_up(metrics["risk_upper"])
    counted = f"{metrics['risk_samples']:,} held-out samples"
    if groups := metrics.get("risk_groups"):
        counted += f" in {groups:,} group{'s' * (groups > 1)}"
        under = f" per sample, in new groups of your data's sizes{',' * bool(under)}{under}"
    if everything := metrics.get("risk_lower_samples"):
        counted = f"a random {counted}; all {everything:,} for the lower end"
    return [f"True error{under}: between {low:.2%} and {high:.2%}, with 95% confidence ({counted})"]


def _verdict_lines(metrics: Metrics) -> list[str]:
    """The lines that count the safe, broken and unknown samples, and say what would settle more."""

    def counts(prefix: str) -> str:
        """The numbers of safe, broken and unknown samples under this `prefix`, as text."""
        verdicts = ("safe", "broken", "unknown")
        return ", ".join(f"{metrics[f'{prefix}{name}_samples']:,} {name}" for name in verdicts)

    everything, untried = metrics["test_samples"], metrics.get("untried_samples", 0)
    lines = [f"  Samples: {counts('')}" + f" ({untried:,} of those not tried)" * (untried > 0)]
    if subset := metrics.get("certified_samples"):
        lines.append(f"  Of the random {subset:,} that were verified in full: {counts('subset_')}")
    if (effort := metrics.get("effort")) is None or not metrics["unknown_samples"]:
        return lines
    steps = []
    if untried and effort:
        steps.append(f"evaluation.verified_samples={everything} tries every sample")
    if untried < metrics["unknown_samples"] or not effort:
        steps.append(f"evaluation.effort={max(4 * effort, 1):g} works longer on each")
    return [*lines, f"  To settle more: {', and '.join(steps)}"]


def _compression_lines(metrics: Metrics) -> list[str]:
    """The line that gives the bound from the training set alone, if the run has one."""
    if "risk_upper_train" not in metrics:
        return []
    high = rounded_up(metrics["risk_upper_train"])
    attacked, groups = metrics["eval_epsilon"] > 0, metrics.get("train_groups")
    where = " per sample, in new groups of the training groups' sizes" * bool(groups)
    if "bits" in metrics:
        kind = "certified training" if attacked else "training"
        basis = f"{metrics['bits']:,} bits, {kind} error {metrics['certified_train_error']:.2%}"
    else:
        others = metrics["compression_size"] - metrics["picked"]
        among = f"{groups:,} groups" if groups else f"{metrics['train_samples']:,} samples"
        kind = "not certified" if attacked else "wrong"
        basis = f"of {among}, {metrics['picked']:,} picked and {others:,} more {kind}"
        where += " under the Dataset's random transforms" * ("train_transformed" in metrics)
    # Without a bracket, no line above says which error is meant.
    subject = "  From"
    if "no_bracket" in metrics:
        subject = f"True error{f' under any attack of ε = {_size(metrics)}' * attacked}, from"
    limit = f"at most {high:.2%}{where}, with 95% confidence"
    return [f"{subject} the training set alone: {limit} ({basis})"]


def refusal_lines(metrics: Metrics) -> list[str]:
    """A line for each kind of bound that does not apply to the network, with the reason."""
    return [
        f"  {kind} do not apply. {why}" for kind, why in metrics.get("bounds_refused", {}).items()
    ]


def _gap_lines(metrics: Metrics) -> list[str]:
    """The lines that give the generalization gap, on the test set and on any fresh samples."""
    samples = {"": "Gap"}
    if "fresh_samples" in metrics:
        samples["fresh_"] = f"Gap on {metrics['fresh_samples']:,} fresh samples"
    return [
        f"  {title}: {percent(metrics, f'adv_{kind}gap', '+')} in error, "
        f"{with_interval(metrics, f'adv_{kind}loss_gap')} in loss"
        for kind, title in samples.items()
    ]


def _bound_lines(metrics: Metrics) -> list[str]:
    """The lines that give chapter 4's bounds on the Rademacher complexity and the risk."""
    bounds = metrics["bounds"]

    def shown(name: str) -> str:
        """The bound `name` as text: its size, its title and any layer."""
        bound = bounds[name]
        where = f", layer {layer}" if (layer := bound["layer"]) else ""
        return f"{bound_size(bound)} ({bound['name']}{where})"

    lines = [
        f"Bounds, {UNKNOWN_CONSTANTS}",
        f"  Rademacher complexity: {shown('theorem_4_2_1')}, {shown('theorem_4_2_2')}",
        f"  The same without an attack: {shown('corollary_4_3_1')}, {shown('corollary_4_3_2')}",
    ]
    if "remark_4_3_1" in bounds and metrics["eval_epsilon"] > 0:
        lines.append(f"  Added by the attack, without logarithms: {shown('remark_4_3_1')}")
    if "rademacher_estimate" in metrics:
        lines.append(
            f"  Reached by fitting random signs on {metrics['rademacher_samples']:,} samples: "
            + with_interval(metrics, "rademacher_estimate")
        )
    risk = bounds["theorem_3_2_2"]
    lines.append(f"  Risk: {shown('theorem_3_2_2')}. {risk['note']}".rstrip())
    if risk["broken"]:
        lines.append(f"  Assumptions not met: {'; '.join(risk['broken'])}")
    return lines


def _size_free_lines(metrics: Metrics) -> list[str]:
    """The lines that give a CNN's distance from initialisation and its size-free bounds."""
    bounds = metrics["cnn_bounds"]
    form = "theorem_3_1_root" if bounds["theorem_3_1_root"]["applies"] else "theorem_3_1_linear"
    shown = [bounds[name] for name in (form, "bartlett")]
    vacuous = f" (vacuous: that loss is never above {metrics['cnn_constants']['M']:g})"
    lines = [
        f"Distance from initialisation: {metrics['distance_from_init']:.3g} in operator norm, with "
        f"{metrics['parameters']:,} parameters",
        f"  By layer: {' '.join(f'{each:.2g}' for each in metrics['distance_by_layer'])}",
        f"Bounds on the gap in the clean margin loss, {UNKNOWN_CONSTANTS}",
        *(f"  {b['name']}: {bound_size(b)}{vacuous * b['vacuous']}" for b in shown),
    ]
    if shown[0]["broken"]:
        lines.append(f"  Assumptions of Theorem 3.1 not met: {'; '.join(shown[0]['broken'])}")
    return lines
