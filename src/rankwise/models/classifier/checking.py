"""Attacking held-out samples and proving them safe, to give each one a verdict."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from rankwise.attacks.ascent import Pgd
from rankwise.attacks.base import Attack
from rankwise.attacks.modules import logits_of, run_attack
from rankwise.attacks.scores import is_wrong
from rankwise.attacks.threat import Threat, choose
from rankwise.bounds.certificates import Certifier
from rankwise.bounds.certificates.counterexamples import confirm
from rankwise.bounds.failures import failure_reason
from rankwise.data.files.facts import Source
from rankwise.data.splits import Split, Splits
from rankwise.metrics.risks import Outcomes
from rankwise.models.classifier.bracket import random_order
from rankwise.models.classifier.long_work import LongWork
from rankwise.models.classifier.proving import SlowProofs
from rankwise.models.classifier.settings import AttackedEvaluation
from rankwise.models.classifier.verdicts import Verdicts
from rankwise.record.journal import Piece
from rankwise.seeding import numpy_stream


class RobustnessCheck:
    """Finds which samples are broken and which are safe, for one network and one threat.

    `refusal` says why the network cannot be certified, or is None if it can.
    """

    def __init__(
        self,
        model: nn.Module,
        example: torch.Tensor,
        threat: Threat,
        evaluation: AttackedEvaluation,
        seed: int = 0,
        work: LongWork | None = None,
    ) -> None:
        self.model, self.threat, self.evaluation = model, threat, evaluation
        self.seed, self.work = seed, work or LongWork()
        self.pgd: Attack = Pgd(threat, evaluation.pgd_steps, restarts=evaluation.pgd_restarts)
        self.effort = 1.0 if evaluation.effort is None else evaluation.effort
        self.certifier: Certifier | None = None
        self.refusal: str | None = None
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

    def order(self, data: Split) -> np.ndarray:
        """The seeded random order in which the samples get their slow proofs."""
        groups = None if data.groups is None else data.groups.numpy()
        stream = numpy_stream(self.seed, "subset", self.evaluation.seed)
        return random_order(len(data), groups, stream)

    def attack(
        self,
        name: str,
        data: Split,
        attack: Attack,
        stream: torch.Generator,
        verdicts: Verdicts | None = None,
    ) -> Outcomes:
        """Attack the samples `data`, and return the network's outcomes on the attacked points.

        Any `verdicts` get the samples that it breaks, and their counterexamples. `name` is the
        split's, for the progress bar and the journal.
        """
        logits = []

        def compute(batch: Split, rows: slice) -> Piece:
            """Attack one batch, and return its logits and, for `verdicts`, what was broken."""
            points = run_attack(attack, self.model, batch.x, batch.labels, stream)
            found = logits_of(self.model, points)
            piece = {"logits": found.numpy()}
            if verdicts is not None:
                wrong = is_wrong(found, batch.labels)
                piece |= verdicts.attack_piece(rows.start, *self._inside(batch, points, wrong))
            return piece

        def keep(piece: Piece) -> None:
            """Collect one batch's logits, and add what was broken to any `verdicts`."""
            logits.append(torch.from_numpy(piece["logits"]))
            if verdicts is not None:
                verdicts.add_attack(piece)

        self.work.in_batches(f"attacking the {name} samples", data, stream, compute, keep)
        return Outcomes.of(torch.cat(logits), data.labels, data.groups)

    def _inside(
        self, batch: Split, points: torch.Tensor, wrong: torch.Tensor
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the mask of the broken samples, and a counterexample strictly within ε for each.

        Rounding can leave an attack's point just outside the ball. So the `points` that are `wrong`
        are moved into it, and one that is then right breaks its sample only if that is wrong as is.
        """
        broken = wrong.clone()
        if len(points := points[wrong]):
            size = torch.tensor(float(self.threat.epsilon), dtype=torch.float64)
            x, y, threat = batch.x[wrong], batch.labels[wrong], self.threat._replace(epsilon=size)
            inside, stays_wrong = confirm(self.model, x, y, threat, points)
            stays_wrong |= (inside == points).flatten(1).all(1)
            broken[wrong] = stays_wrong
            if not stays_wrong.all():
                broken[wrong] |= is_wrong(logits_of(self.model, x), y)
            points = choose(stays_wrong, inside, x).to(points.dtype)[broken[wrong]]
        return broken.numpy(), points.numpy()

    def settle(self, name: str, data: Split, verdicts: Verdicts, stream: torch.Generator) -> None:
        """Complete the `verdicts` on the samples `data`, by quick proofs, PGD and slow proofs.

        They are changed in place, and some samples may stay unknown. At ε = 0, every sample that is
        not broken is safe. `name` is the split's, for the progress bar and the journal.
        """
        if self.threat.epsilon == 0:
            # A correct sample is safe, even with no lead: the first of two tied classes wins.
            least = np.where(verdicts.broken, -np.inf, np.finfo(float).tiny)
            verdicts.margins, verdicts.methods[:] = np.fmax(verdicts.margins, least), "clean"
            return

        def compute(batch: Split, rows: slice) -> Piece:
            """Give one batch the quick proofs, and attack the samples that they leave open."""
            x, y, margins = batch.x, batch.labels, torch.full((len(batch),), -torch.inf)
            if self.certifier:
                with self._proving():
                    margins = self.certifier.margins(x, y)
            unbroken = torch.from_numpy(~verdicts.broken[rows])
            points = run_attack(self.pgd, self.model, x, y, stream, only=(margins <= 0) & unbroken)
            wrong = unbroken & is_wrong(logits_of(self.model, points), y)
            piece = verdicts.attack_piece(rows.start, *self._inside(batch, points, wrong))
            return piece | {"rows": np.arange(rows.start, rows.stop), "margins": margins.numpy()}

        def keep(piece: Piece) -> None:
            """Add one batch's broken samples and proved margins to the `verdicts`."""
            verdicts.add_attack(piece)
            verdicts.margins[piece["rows"]] = piece["margins"]

        self.work.in_batches(f"checking the {name} samples", data, stream, compute, keep)
        verdicts.methods[verdicts.safe] = "intervals"
        if self.certifier and self.effort > 0:
            with self._proving():
                proofs = SlowProofs(self.certifier, name, data, verdicts, self.effort, self.work)
                proofs.run(self.order(data), self.evaluation.verified_samples)


@dataclass(frozen=True)
class Findings:
    """What a run's measurement has found for each of its held-out `samples`."""

    check: RobustnessCheck
    samples: Split
    predictions: np.ndarray
    wrong: np.ndarray
    """The mask of the samples that are misclassified as they are."""
    verdicts: Verdicts
    certified: np.ndarray
    """The positions of the samples on which the certified error is measured."""

    def source(self, data: Splits) -> tuple[np.ndarray, np.ndarray | None]:
        """Each sample's row in the user's file, or else in its split, and any IDs."""
        count = len(self.samples)
        source = data.sources.get(self.check.evaluation.split) or Source(np.arange(count))
        return source.rows[:count], None if source.ids is None else source.ids[:count]
