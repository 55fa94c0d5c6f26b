"""Pick-to-Learn's training (Paccagnan, Campi and Garatti, 2023), which is `model.pick`.

The network trains on the picked samples alone. After each round, a few of the others that it gets
wrong are picked too. docs/compression.md has the bound that follows.

The proof needs one property: on any set that holds the picked samples, training gives the same
network. So the calendar does not depend on the number of samples, `Pool` orders them by their
content, and only a throwaway copy of the network meets one that is not picked.
"""

import math
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rankwise.attacks.base import Attack
from rankwise.data.splits import Split, Splits, is_image
from rankwise.errors import InputError
from rankwise.models.classifier.algorithm import ClassifierTraining, error_rate, standard_layers
from rankwise.models.classifier.attack import build_attack
from rankwise.models.classifier.pick_bound import (
    PickRecord,
    error_limit,
    member_sizes,
    pool_digest,
    pool_of,
)
from rankwise.models.classifier.pick_scores import Scorer
from rankwise.ops.precision import no_autocast
from rankwise.record.folder import Row
from rankwise.seeding import numpy_stream
from rankwise.settings.run import RunSettings
from rankwise.training.algorithm import Update, adam
from rankwise.training.muon import classifier_muon
from rankwise.training.pace import Pace

ROUND_STEPS, ROUNDS = 200, 50
"""An epoch is a round of `ROUND_STEPS`. A budget of `steps` is divided into `ROUNDS`."""
PASSES, FEWEST_STEPS = 16, 50
"""A round skips the steps that would pass over the picked samples more often than this."""
PICKING, DECAYING = 0.85, 0.5
"""Rounds pick for the first of these shares of the training. The rate falls over the last."""
GROWTH, FEWEST_PICKS = 1000, 8
"""Picks that are made early are mostly wasted on a poor network. So each round may enlarge the
picked set by only a fixed share, which over all rounds comes to this factor.
"""
FEWEST_ROUNDS = 17
"""A run with fewer rounds that pick goes no faster, or its first network would choose them all."""
AVERAGED_STEPS, AVERAGE_EVERY = 50, 4
"""Picks follow a running mean of the weights, whose errors are fewer and more lasting."""
NOISY = 0.2
"""A network that gets more than this share of its picked samples wrong is learning from noise, and
more wrong samples would make it worse. Such a round picks blindly, and far fewer: over the run,
about n^⅔ of n samples, which balances their number against an error that falls as its root.
"""
SCREENED = 256
"""Members that are scored at once."""


class PickTraining(ClassifierTraining):
    """Trains a classifier by Pick-to-Learn. Its `samples` are the picked ones, in their order."""

    shown = ("loss", "picked", "estimated_bound")

    def __init__(
        self,
        nets: nn.Module,
        network: nn.Module,
        data: Splits,
        run: RunSettings,
        attack: Attack | None,
        facts: dict[str, Any],
        tries: int,
        curves: Callable[[Tensor], Row],
    ) -> None:
        """Make the first picks, or take up those in a stored run's `facts`, where they are kept.

        `curves` gives further entries for the history every `log_every` steps, from two samples.
        """
        super().__init__(nets, replace(data, validation=data.validation[:0]), run, attack)
        length = ROUND_STEPS if run.epochs else math.ceil((run.steps or 0) / ROUNDS)
        self.pace = Pace(run, length * self.pace.batches_in_step * run.batch_size)
        self.steps, self._network, self.tries = self.pace.steps, network, tries
        self.picking_rounds = int(PICKING * self.pace.epochs)
        self.train, self.pool = data.train, pool_of(data.train, run.seed)
        self.sizes, self.curves = member_sizes(data), curves
        if "pick" not in facts:
            facts["pick"] = self._first_record(data)
        self.record: PickRecord = facts["pick"]
        if self.record["steps"] != self.steps:
            raise InputError(
                "model.pick=true spreads its picks over all the steps, so a run cannot be trained "
                "longer. Choose another out=."
            )
        self.augment = tuple(self.record["augment"])
        self.threat = build_attack(run.attack, data, run).threat
        self.average = deepcopy(network).requires_grad_(False)
        self._estimate: Row = {}
        self._take_picked()
        self._check_network()

    def _first_record(self, data: Splits) -> PickRecord:
        """Start the record of a new run, with its first picks and its augmentation."""
        rows = data.first_picks
        if rows is None:
            rows = self.pool.first_picks(self.train.labels.numpy(), self.run.model.first_picks)
        return PickRecord(
            rows=rows.tolist(),
            rounds=[0] * len(rows),
            pool=pool_digest(self.pool),
            steps=self.steps,
            augment=list(self._augmentations(data, rows)),
        )

    def _augmentations(self, data: Splits, first: np.ndarray) -> tuple[str, ...]:
        """The user's `data.augment`, or if they have no augmentation, one that suits the images."""
        keys = getattr(self.run.data, "arguments", vars(self.run.data))
        own = keys.get("augment") is not None or self.train.varies(torch.from_numpy(first))
        if own or not is_image(data.shape):
            return data.augment
        if data.shape[0] > 1:
            return "crop", "flip"
        return ("warp",) if self.attack else ("strong_warp",)  # an attack leaves less to spare

    def _check_network(self) -> None:
        """Refuse, before anything is written, a network that cannot be scored."""
        try:
            scorer = self._scorer()
        except InputError as error:
            raise InputError(
                f"Under attack={self.run.attack['name']}, model.pick=true must certify the "
                f"network. {error}"
            ) from None
        with torch.random.fork_rng(devices=[]):
            scorer.wrong(*self._read(np.array(self.record["rows"][:SCREENED]), 0))

    def network(self, nets: Any) -> nn.Module:
        """The module within `nets` that classifies and is trained."""
        return self._network

    def optimizers(self) -> list[torch.optim.Optimizer]:
        """The run's optimiser. Muon and plain Adam get `model.pick_decay`: few samples need it."""
        model = self.run.model
        if muon_lr := getattr(model, "muon_lr", None):
            muon = classifier_muon(self._network, model.lr, muon_lr, model.pick_decay)
            return [self.with_scheduler(muon)]
        if model.pick_decay:
            self.build_optimizer = partial(adam, weight_decay=model.pick_decay)
        return super().optimizers()

    def start(self, device: torch.device) -> None:
        """Move the picked samples and the mean of the weights to the device. The others stay."""
        super().start(device)
        self.average.to(device)

    def _take_picked(self) -> None:
        """Make the record's rows the `samples`, and draw which of them are attacked."""
        rows = torch.tensor(self.record["rows"])
        self.samples = self.train.only(rows).to(self.device)
        draws = torch.from_numpy(numpy_stream(self.run.seed, "attacked").random(len(rows)))
        self.attacked = (draws < self.run.attack.get("fraction", 0.0)).to(self.device)

    def updates(self, step: int, stream: torch.Generator) -> Iterator[Update]:
        """The update of one step, on batches that are drawn from the picked samples."""
        size, count = self.run.batch_size, self.pace.batches_in_step
        needed = max(PASSES * len(self.samples) / (size * count), FEWEST_STEPS)
        if (done := (step - 1) % self.pace.steps_in_epoch) >= needed:
            return
        batches = torch.randint(len(self.samples), (count, size), generator=stream).to(self.device)
        yield from self.accumulating(
            Update(0, self.batch(rows, stream), self.numbers, self.loss, self.decay(step))
            for rows in batches
        )
        if done % AVERAGE_EVERY == 0:
            self._follow_weights()

    def decay(self, step: int) -> float:
        """The learning rate's factor at `step`, which stays at 1 and then falls to 0 in a line."""
        return min((1 - (step - 1) / self.steps) / DECAYING, 1.0)

    @torch.no_grad()
    def _follow_weights(self) -> None:
        """Move the running mean towards the network. It spans a third of a round at most."""
        span = min(AVERAGED_STEPS, self.pace.steps_in_epoch / 3)
        share, average, network = min(AVERAGE_EVERY / span, 1.0), self.average, self._network
        for weight, newest in zip(average.parameters(), network.parameters(), strict=True):
            weight.lerp_(newest, share)
        for mean, now in zip(average.buffers(), network.buffers(), strict=True):
            moved = mean.lerp(now, share) if mean.is_floating_point() else now
            mean.copy_(moved.where(moved.isfinite(), now))  # a mask may hold −∞

    def take_step(self, step: int, engine: Any) -> None:
        """Take one step with denormal numbers flushed to zero, as they slow a CPU down."""
        torch.set_flush_denormal(True)
        try:
            super().take_step(step, engine)
        finally:
            torch.set_flush_denormal(False)

    def is_logged(self, step: int) -> bool:
        """Whether a row of history ends at `step`, as one does after each round."""
        return step % self.pace.steps_in_epoch == 0 or super().is_logged(step)

    def complete(self, step: int) -> None:
        """Count `step` as done, and if it ends a round, make that round's picks."""
        number, within = divmod(step, self.pace.steps_in_epoch)
        with no_autocast(self.attacked):
            self._estimate = {} if within else self._end_round(number)
            if super().is_logged(step):
                self._estimate |= self.curves(self.samples.x[:2])
        super().complete(step)

    def summarise(self, means: Row) -> Row:
        """Return a logged row, with any round that it ends and that round's estimate."""
        return means | self._estimate

    def _end_round(self, number: int) -> Row:
        """Pick what round `number` adds, and estimate the bound that stopping now would give."""
        pool, record = self.pool, self.record
        picked = pool.members_of(np.array(record["rows"]))
        rest = np.setdiff1d(np.arange(len(pool)), picked)
        rounds = max(self.picking_rounds, FEWEST_ROUNDS)
        most = max(int(len(picked) * (GROWTH ** (1 / rounds) - 1)), FEWEST_PICKS)
        share, (order, draws) = self.run.model.pick_rate / rounds, pool.shuffled(number, rest)
        unfitted = self._unfitted(number)
        if blind := unfitted > NOISY:
            share /= math.sqrt(len(picked))
        wrong = self._scan(number, order, int((draws < share).sum()), most)
        if number <= self.picking_rounds:
            chosen = np.flatnonzero((wrong | blind) & (draws[: len(wrong)] < share))[:most]
            rows: Any = pool.rows_of(order[chosen]).tolist()
            rows = self.broadcast({"rows": rows})["rows"]  # each rank has its own BatchNorm
            record["rows"] += rows
            record["rounds"] += [number] * len(rows)
            self._take_picked()
        outside = np.full(len(pool), 1 - wrong.sum() / max(len(wrong), 1))
        outside[picked] = 0
        estimate = {
            "picked_error": unfitted,
            "estimated_bound": error_limit(outside, self.sizes, self.tries),
        }
        return {"round": number, "picked": len(picked), **estimate}

    def _unfitted(self, number: int) -> float:
        """The clean error of the mean weights on some of the picked samples."""
        rows = numpy_stream(self.run.seed, "fit", number).permutation(self.record["rows"])
        x, y = self._read(rows[:SCREENED], number)
        return error_rate(deepcopy(self.average), Split(x, y))

    def _scan(self, number: int, order: np.ndarray, eligible: int, most: int) -> np.ndarray:
        """A mask of the wrong members, from the start of round `number`'s `order`.

        It ends soon after the `eligible` members, or once it has the `most` that can be picked. A
        group is wrong if any of its rows is.
        """
        scorer, wrong = self._scorer(), np.zeros(0, bool)
        while len(members := order[len(wrong) :][:SCREENED]):
            rows = self.pool.rows_of(members)
            found = self.pool.member_of[rows[scorer.wrong(*self._read(rows, number))]]
            wrong = np.concatenate([wrong, np.isin(members, found)])
            if wrong.sum() >= most or len(wrong) >= eligible:
                break
        return wrong

    def _read(self, rows: np.ndarray, number: int) -> tuple[Tensor, Tensor]:
        """The training samples and labels at `rows`, as round `number` scores them."""
        at = torch.from_numpy(rows)
        return self.train.read_alike(at, number), self.train.labels[at]

    def _scorer(self) -> Scorer:
        """A scorer for a new copy of the mean weights, so that scoring can leave no trace."""
        example, _ = self._read(np.resize(self.record["rows"], 4), 0)
        with torch.random.fork_rng(devices=[]):
            return Scorer(standard_layers(deepcopy(self.average).eval()), example, self.threat)

    def snapshot(self, optimizers: list[Any], loss_scaler: Any = None) -> dict[str, Any]:
        """A checkpoint that also holds the mean weights, for as long as steps remain."""
        average = self.average.state_dict() if self.remaining_steps() else {}
        return super().snapshot(optimizers, loss_scaler) | {"average": deepcopy(average)}

    def restore(self, snapshot: dict[str, Any]) -> None:
        """Load a `snapshot`, with its mean weights. The picks are in the run's facts."""
        super().restore(snapshot)
        if self.remaining_steps():
            self.average.load_state_dict(snapshot["average"])
