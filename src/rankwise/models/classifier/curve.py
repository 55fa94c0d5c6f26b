"""One network's attacked and proved error against ε, on as many samples as are quick to judge."""

from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from rankwise.attacks.ascent import Fgsm, Pgd
from rankwise.attacks.modules import logits_of, run_attack
from rankwise.attacks.scores import is_wrong
from rankwise.data.splits import Split, Splits
from rankwise.metrics.risks import outcomes
from rankwise.models.classifier.bracket import limits
from rankwise.models.classifier.checking import Findings, RobustnessCheck
from rankwise.models.classifier.proving import SUBSET, likely_work
from rankwise.models.classifier.verdicts import Verdicts
from rankwise.seeding import torch_stream

SIZES = 9
"""The values of ε, from 0 to twice the run's own."""
SAMPLES, FEW_SAMPLES = 1000, 50
"""The most samples, and the fewest that are worth attacking again."""
OPERATIONS = 4e11
"""The floating-point operations of all the attacks: about ten seconds on one core."""
EFFORT, WORK, PROVED_SAMPLES = 0.03, 6.0, 200
"""A sample's effort, which reaches CROWN; that of all at one ε; and the fewest that this allows."""


def error_curve(found: Findings, data: Splits) -> dict[str, Any]:
    """Measure the error against ε, by attacking and verifying a random subset at several sizes.

    The run's own verdicts count: a sample is broken at any larger ε, and safe at any smaller one. A
    network that is too slow to attack again gets only 0 and the run's own ε. The result has the
    `sizes`, and at each the shares that are `broken` and `unproved`. Where they can be had, it also
    has FGSM's error and the limits on the true error.
    """
    check, evaluation = found.check, found.check.evaluation
    own, order = float(check.threat.epsilon), check.order(found.samples)
    order = order[: evaluation.verified_samples or SUBSET]
    if own == 0:  # a naturally trained network is shown under a tenth of the data's spread
        spread = found.samples[:SAMPLES].in_memory().x.std().item()
        threat = check.threat._replace(epsilon=float(f"{spread / 10:.1g}"))
        check = RobustnessCheck(check.model, found.samples.x, threat, evaluation, check.seed)
    middle, effort = float(check.threat.epsilon), min(check.effort, EFFORT)
    passes = 3 * SIZES * evaluation.pgd_steps
    count = min(int(OPERATIONS / (passes * _operations(check.model, found.samples))), SAMPLES)
    if check.certifier:
        count = min(count, max(int(WORK / likely_work(check.certifier, effort)), PROVED_SAMPLES))
    sizes, is_slow = sorted({0.0, own}), count < min(FEW_SAMPLES, len(order))
    if not is_slow:
        sizes, order = [2 * middle * (k / (SIZES - 1)) for k in range(SIZES)], order[:count]
    samples, stream = found.samples[torch.from_numpy(order)], torch_stream(check.seed, "curve")

    judged: list[Verdicts] = []
    with found.check.work.progress("varying ε", len(sizes)) as advance:
        for size in sizes:
            before = judged[-1].broken if judged else found.wrong[order]
            verdicts = Verdicts(samples, before | found.verdicts.broken[order] & (size >= own))
            verdicts.margins[found.verdicts.safe[order] & (size <= own) | (size == 0)] = 1
            if size not in (0, own):
                _judge(check, samples.in_memory(), size, verdicts, judged[-1].safe, effort, stream)
            judged.append(verdicts)
            advance(1)
    for smaller, larger in zip(judged[-2::-1], judged[:0:-1], strict=True):
        smaller.margins[larger.safe] = 1
    curve: dict[str, Any] = {
        "samples": len(order),
        "sizes": sizes,
        "broken": [float(each.broken.mean()) for each in judged],
        "unproved": [float(1 - each.safe.mean()) for each in judged],
    }
    if not is_slow:
        steps = (Fgsm(check.threat._replace(epsilon=size)) for size in sizes)
        wrong = (outcomes(check.model, samples, step, stream).wrong for step in steps)
        curve["fgsm"] = [each.double().mean().item() for each in wrong]
    # Samples that may have trained or chosen the network support no claim of confidence.
    if evaluation.split == "test" and not data.dependence:
        ends = [limits(each, np.arange(len(order)), data.stored) for each in judged]
        curve |= {end: [each[end] for each in ends] for end in ("risk_lower", "risk_upper")}
    return curve


def _operations(model: nn.Module, data: Split) -> int:
    """The floating-point operations that `model` takes for one sample, roughly."""
    with FlopCounterMode(display=False) as counter:
        logits_of(model, data.x[:1])  # it makes two passes
    return counter.get_total_flops() // 2 + data.x[:1].numel()


def _judge(
    check: RobustnessCheck,
    samples: Split,
    size: float,
    verdicts: Verdicts,
    hopeful: np.ndarray,
    effort: float,
    stream: torch.Generator,
) -> None:
    """At ε = `size`, attack the unknown samples, and try to prove those that are `hopeful`.

    The results go into `verdicts`, in place.
    """
    x, y, threat = samples.x, samples.labels, check.threat._replace(epsilon=size)
    for attack in (Fgsm(threat), Pgd(threat, check.evaluation.pgd_steps)):
        unknown = torch.from_numpy(verdicts.unknown)
        points = run_attack(attack, check.model, x, y, stream, only=unknown)
        verdicts.broken |= is_wrong(logits_of(check.model, points), y).numpy()
    rows = np.flatnonzero(verdicts.unknown & hopeful)
    if check.certifier and len(rows):
        proved = check.certifier.verify(x[rows], y[rows], effort, epsilon=size, attacked=x[rows])
        verdicts.margins[rows], verdicts.broken[rows] = proved.margins, proved.broken
