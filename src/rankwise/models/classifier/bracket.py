"""The true error under attack: at least what attacks break, and at most what is not proved safe."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from rankwise.attacks.ascent import Pgd
from rankwise.attacks.base import Attack
from rankwise.attacks.modules import batch_size, logits_of, run_attack
from rankwise.attacks.scores import is_wrong
from rankwise.attacks.threat import Threat
from rankwise.bounds.certificates import Certifier
from rankwise.bounds.failures import failure_reason
from rankwise.data.splits import Split
from rankwise.estimates import risk_limits, sample_risk_limits
from rankwise.models.classifier.settings import AttackedEvaluation
from rankwise.record.bracket import BRACKET
from rankwise.record.split import StoredSplit


class RobustnessCheck:
    """Attacks samples and tries to certify them, to find which are broken and which are safe.

    `refusal` says why the network cannot be certified, or is None if it can.
    """

    def __init__(
        self, model: nn.Module, example: Tensor, threat: Threat, evaluation: AttackedEvaluation
    ) -> None:
        self.model, self.threat = model, threat
        self.pgd: Attack = Pgd(threat, evaluation.pgd_steps, restarts=evaluation.pgd_restarts)
        self.certifier: Certifier | None = None
        self.refusal: str | None = None
        self.effort = 1.0 if evaluation.effort is None else evaluation.effort
        if threat.epsilon > 0:
            with self._proving():
                self.certifier = Certifier(model, example, threat)

    @contextmanager
    def _proving(self) -> Iterator[None]:
        """A context in which any error drops the certifier, and is kept as `refusal`.

        The attacks' results are worth more than a proof.
        """
        try:
            yield
        except Exception as error:
            self.certifier, self.refusal = None, failure_reason(error)

    def __call__(self, data: Split, wrong: Tensor, stream: torch.Generator) -> "Verdicts":
        """The verdicts on all of `data`. `wrong` marks samples known to be broken already."""
        if self.threat.epsilon == 0:
            return Verdicts(wrong, wrong, wrong, data.groups)
        judged: list[Verdicts] = []
        for part in data.parts(batch_size(data.x)):
            known = wrong[sum(len(each.broken) for each in judged) :][: len(part)]
            judged.append(
                self._check_batch(part.x, part.labels, known, stream, len(part) / len(data))
            )
        checked, broken, unproved = map(torch.cat, zip(*(each[:3] for each in judged), strict=True))
        return Verdicts(checked, broken, unproved, data.groups)

    def _check_batch(
        self, x: Tensor, y: Tensor, wrong: Tensor, stream: torch.Generator, share: float
    ) -> "Verdicts":
        """The verdicts on one batch, which gets `share` of the effort on slow proofs."""
        # What is proved quickly needs no attack, and what an attack breaks needs no slow proof.
        margins = -torch.ones(len(x))
        if self.certifier:
            with self._proving():
                margins = self.certifier.margins(x, y)
        attacked = run_attack(self.pgd, self.model, x, y, stream, only=(margins <= 0) & ~wrong)
        checked = wrong | is_wrong(logits_of(self.model, attacked), y)
        safe, broken = torch.zeros_like(checked), checked
        if self.certifier:
            with self._proving():
                left = max(int(((margins <= 0) & ~checked).sum()), 1)
                effort = self.effort * min(30 * share / left, 1)
                found = self.certifier.verify(x, y, effort, margins=margins, attacked=attacked)
                safe, broken = found.safe & ~checked, found.broken | checked
        return Verdicts(checked, broken, ~safe)


class Verdicts(NamedTuple):
    """Masks over the samples: which were broken by an attack, and which were not proved safe."""

    checked: Tensor
    """Broken by the run's attack or by the PGD that checks it."""
    broken: Tensor
    """Those, and any that the search for a proof has broken."""
    unproved: Tensor
    groups: Tensor | None = None

    def bracket(self, split: StoredSplit | None = None) -> dict[str, Any]:
        """The 95% limits on the true error under attack, as metrics.

        It is the error per sample, as the test error is. Where samples belong together, it is that
        in new groups, with the sizes that they have in `split`.
        """
        samples = len(self.broken)
        if self.groups is not None:
            assert split is not None
            groups, sizes = self.groups.numpy(), split.group_sizes * samples / len(split.test)
            if (count := len(self.groups.unique())) < samples or sizes.max() > 1:
                limits = sample_risk_limits(
                    self.broken.numpy(), self.unproved.numpy(), groups, sizes
                )
                return dict(zip(BRACKET, (*limits, samples, count), strict=True))
        limits = risk_limits(int(self.broken.sum()), int(self.unproved.sum()), samples)
        return dict(zip(BRACKET, (*limits, samples), strict=False))
