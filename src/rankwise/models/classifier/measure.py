"""A classifier's final metrics: errors and gaps, the strength of the attack, and the bounds."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rankwise.attacks.base import Attack
from rankwise.attacks.masking import SAMPLES, masking_warnings
from rankwise.attacks.modules import logits_of
from rankwise.attacks.scores import lead
from rankwise.attacks.threat import Threat
from rankwise.bounds.chain import read_chain
from rankwise.bounds.generalization import chain_bounds
from rankwise.bounds.rademacher import FIT_STEPS, estimate_rademacher
from rankwise.data.splits import Split, Splits, for_statistics
from rankwise.errors import InputError
from rankwise.estimates import Estimate, share_estimate
from rankwise.metrics.risks import Outcomes, gap_metrics, outcomes
from rankwise.models.classifier.attack import attacked_samples, build_attack
from rankwise.models.classifier.bracket import bracket, certified_rows
from rankwise.models.classifier.checking import Findings, RobustnessCheck
from rankwise.models.classifier.long_work import LongWork
from rankwise.models.classifier.verdicts import Verdicts
from rankwise.record.bracket import without_bracket
from rankwise.record.units import unit_metrics
from rankwise.seeding import torch_stream
from rankwise.settings.run import RunSettings

Metrics = dict[str, Any]
Shortcut = Callable[[Split, Attack], list[Outcomes] | None]
"""A quicker way to the clean and the attacked outcomes, which may not apply."""

WEAK_ATTACK_MARGIN = 0.05
"""A warning is due when PGD's error is this far above that of the evaluated attack."""

FEW_UNDECIDED = 0.005
"""Where all but this share of the samples are broken or proved safe, no attack can be far off."""

UNEQUAL_SPREADS = 30
"""A warning is due when one column's standard deviation is this many times another's."""

CHANCE_SHARE = 0.8
"""A warning is due when the error is at least this share of always guessing the commonest class."""
TRAIN_MORE = (
    "A small gap means nothing here. Try a larger model.norm or network, a smaller attack.epsilon, "
    "or more epochs."
)
CHECK_INPUTS = "Check data.range, model.mean and model.std, and that the classes are in its order."


def measure_errors(
    model: nn.Module,
    data: Splits,
    run: RunSettings,
    work: LongWork,
    with_gaps: bool = True,
    shortcut: Shortcut | None = None,
) -> tuple[Metrics, list[str], torch.Generator, Findings]:
    """Measure a classifier's clean, attacked and certified errors, its gaps and its bracket.

    Returns the metrics, the warnings, the random stream for the measurements that follow, and what
    was found for each sample. Without `with_gaps`, the training set is not measured.
    """
    evaluation, spec, name = run.evaluation, run.measured_attack, run.evaluation.split
    attack, test = build_attack(spec, data, run), getattr(data, name)
    stream = torch_stream(run.seed, "evaluation", evaluation.seed)
    n_fresh = 0 if attack.COSTLY else getattr(evaluation, "fresh_samples", None)
    fresh = data.fresh(n_fresh, evaluation.seed) if data.fresh and n_fresh else None
    check = RobustnessCheck(model, test.x, attack.threat, evaluation, run.seed, work)

    known = shortcut(fresh, attack) if shortcut and fresh else None
    train, unmeasured = data.train if with_gaps and not attack.COSTLY else None, not known and fresh
    logits = logits_of(model, test.x)
    clean: list[Any] = [
        train and outcomes(model, train, None, stream),
        Outcomes.of(logits, test.labels, test.groups),
        outcomes(model, unmeasured, None, stream) if unmeasured else None,
    ]
    if attack.threat.epsilon > 0:
        verdicts, some = Verdicts(test), evaluation.attacked_train_samples
        if train and some and some < len(train):
            train = train[torch.randperm(len(train), generator=stream)[:some]]
        attacked: list[Any] = [
            train and check.attack("training", train, attack, stream),
            check.attack(name, test, attack, stream, verdicts),
            check.attack("fresh", unmeasured, attack, stream) if unmeasured else None,
        ]
    else:
        verdicts, attacked = Verdicts(test, clean[1].wrong.numpy()), clean
        verdicts.margins = -lead(logits, test.labels).double().numpy()
    if known:
        clean[2], attacked[2] = known
    check.settle(name, test, verdicts, stream)

    held_out, own_stream = verdicts, torch_stream(run.seed, "bracket", evaluation.seed)
    most = getattr(evaluation, "bracket_samples", None)
    if fresh and len(fresh[:most]) > len(test):
        held_out = Verdicts(fresh[:most], attacked[2].wrong[:most].numpy())
        check.settle("fresh", fresh[:most], held_out, own_stream)
    elif name != "test":  # the validation data may have chosen the network
        held_out = Verdicts(data.test)
        check.attack("test", data.test, attack, own_stream, held_out)
        check.settle("test", data.test, held_out, own_stream)
    groups = None if test.groups is None else test.groups.numpy()
    training = {
        "train_attack": run.attack["name"],
        "train_epsilon": run.attack.get("epsilon", 0.0),
        "train_samples": len(data.train),
    }
    metrics: Metrics = {
        **(training if with_gaps else {}),
        "eval_attack": spec["name"],
        "eval_epsilon": attack.threat.epsilon,
        "eval_norm": attack.threat.norm,
        **unit_metrics(data.layout),
        "split": evaluation.split,
        "test_samples": len(test),
        **({"fresh_samples": len(fresh)} if fresh else {}),
        **gap_metrics(*clean),
        **gap_metrics(*attacked, prefix="adv_", sampled=len(train or data.train) < len(data.train)),
        **share_estimate(verdicts.attacked, groups).as_metrics("pgd_test_error"),
        **bracket(held_out, data.stored),
    }
    rows = certified_rows(verdicts, data.stored)
    if check.refusal is None:
        certified = share_estimate(~verdicts.safe[rows], None if groups is None else groups[rows])
        metrics |= certified.as_metrics("certified_test_error")
    if attack.threat.epsilon > 0:
        metrics |= _verdict_metrics(verdicts, rows, check)
    if data.dependence:  # the intervals assume independent samples too
        metrics = {name: value for name, value in metrics.items() if not name.endswith("_interval")}
        metrics = without_bracket(metrics, data.dependence)
    left = test[torch.from_numpy(verdicts.unknown.nonzero()[0][:SAMPLES])]
    warnings = _warnings(metrics, test.labels, with_gaps) + _units_warnings(data, attack.threat)
    warnings += [f"Nothing is proved under attack. {check.refusal}"] * bool(check.refusal)
    if verdicts.unknown.sum() > FEW_UNDECIDED * len(test):
        warnings += masking_warnings(model, left.x, left.labels, attack.threat)
    predictions, wrong = logits.argmax(1).numpy(), clean[1].wrong.numpy()
    return metrics, warnings, stream, Findings(check, test, predictions, wrong, verdicts, rows)


def _verdict_metrics(verdicts: Verdicts, certified: np.ndarray, check: RobustnessCheck) -> Metrics:
    """How many samples have each verdict, among all and among a `certified` subset.

    If the network can be certified, the metrics also give the effort and the untried samples.
    """
    metrics: Metrics = {f"{name}_samples": count for name, count in verdicts.counts().items()}
    if check.refusal is None:
        untried = int((verdicts.unknown & ~verdicts.tried).sum())
        metrics |= {"untried_samples": untried, "effort": check.effort}
        if len(certified) < len(verdicts):
            counts = verdicts.counts(certified)
            metrics["certified_samples"] = len(certified)
            metrics |= {f"subset_{name}_samples": count for name, count in counts.items()}
    return metrics


def chain_metrics(
    model: nn.Module, data: Splits, run: RunSettings, stream: torch.Generator
) -> Metrics:
    """Chapter 4's bounds, their constants and any Rademacher estimate, as metrics.

    Raises `InputError` if they do not apply to the network.
    """
    attack = build_attack(run.measured_attack, data, run)
    if attack.COSTLY:
        raise InputError("They need the training set attacked, and this attack is too slow for it.")
    chain, train, evaluation = read_chain(model, data.train.x), data.train, run.evaluation
    attacked = int(attacked_samples(run.seed, run.attack, len(train)).sum())
    bounds = chain_bounds(chain, train.x, train.labels, attack, attacked, evaluation.theta, stream)
    k, named = bounds.constants, bounds.named()
    metrics: Metrics = {
        "spectral_norms": list(k.norms),
        "ranks": list(k.ranks),
        "data_radius": k.radius,
        "kappa": k.kappa,
        **{f"bound_{name}": bound.value for name, bound in named.items()},
        "bound_layer": bounds.theorem_4_2_2.layer,
        "bounds": {
            **{name: asdict(bound) for name, bound in named.items()},
            **{f"lemma_4_2_3_layer_{bound.layer}": asdict(bound) for bound in bounds.lemma_4_2_3},
        },
    }
    if draws := getattr(evaluation, "rademacher_draws", None):
        part = train[: evaluation.rademacher_samples].in_memory()
        fit = estimate_rademacher(
            chain, part.x, part.labels, attack.threat, draws, FIT_STEPS, stream
        )
        metrics |= Estimate(fit.value, fit.interval).as_metrics("rademacher_estimate")
        metrics["rademacher_samples"] = fit.samples
    return metrics


def _warnings(metrics: Metrics, labels: Tensor, trained_here: bool = True) -> list[str]:
    """List warnings for a network hardly better than guessing, or an attack far weaker than PGD.

    `trained_here` chooses the advice: to train more, or else to check the inputs.
    """
    warnings = []
    chance = 1 - labels.bincount().max().item() / len(labels)
    if chance > 0 and metrics["test_error"] >= CHANCE_SHARE * chance:
        warnings.append(
            f"The model has learned little: its error is {metrics['test_error']:.1%}, and always "
            f"guessing one class gives {chance:.1%}. {TRAIN_MORE if trained_here else CHECK_INPUTS}"
        )
    if metrics["pgd_test_error"] > metrics["adv_test_error"] + WEAK_ATTACK_MARGIN:
        warnings.append(
            f"The attack overstates robustness: it gives {metrics['adv_test_error']:.1%} error, "
            f"and a stronger PGD gives {metrics['pgd_test_error']:.1%}. The gaps are of the first."
        )
    return warnings


def _units_warnings(data: Splits, threat: Threat) -> list[str]:
    """List a warning if the features' spreads differ so much that one ε means little.

    Features that share a range, as pixels do, have the same units.
    """
    if threat.epsilon == 0 or threat.clip:
        return []
    x = for_statistics(data.train.x)
    if x.min() >= 0 and x.max() <= 1:
        return []
    spreads = x.flatten(1).std(0)
    low, high = spreads.where(spreads > 0, torch.inf).min().item(), spreads.max().item()
    text = (
        f"One ε means little across these units: the columns' spreads run from {low:.2g} to "
        f"{high:.2g}, so ε = {threat.epsilon:.3g} is {threat.epsilon / low:.2g} standard "
        f"deviations of one and {threat.epsilon / (high or 1):.2g} of another. Give the columns "
        "one scale, as data.scale=columns does for a file."
    )
    return [text] * (high >= UNEQUAL_SPREADS * low)
