"""The encoder and decoder that stand in for networks which have learned a table by heart.

On a few hundred rows, networks rebuild their training rows far better than new ones. That gives
away who was in the data, and leaves new rows worse off than under PCA. So validation rows decide
between the networks and PCA with a learned correction, which starts at zero and is stopped early.
The networks also stay if their error is under half of that model's. Under 50 validation rows, only
a quarter of PCA's error counts as beating it.
"""

from collections.abc import Callable
from copy import deepcopy
from typing import Any, Self

import torch
from torch import Tensor, nn

from rankwise.metrics.latent import LatentModel
from rankwise.metrics.membership import membership_auc
from rankwise.metrics.reconstruction import reconstruction_errors
from rankwise.ops.axes import principal_axes
from rankwise.seeding import global_stream

COMPONENTS, WIDTH = 256, 128
MOST_STEPS, BATCH, LEARNING_RATE, CHECK_EVERY, PATIENCE = 1500, 64, 2e-3, 25, 8
CHECKED_ROWS = 2000
EXCESS_AUC = 0.03
"""How far a model's `membership_auc` may lie above PCA's, on the same rows."""
FAR_BETTER = 0.5
"""Networks with at most this share of the other's error follow a curved manifold, and stay."""
FEWEST_JUDGES = 50
"""Fewer validation rows leave `membership_auc` with a standard error of over 0.04."""


class CorrectedPca(nn.Module, LatentModel):
    """PCA at any rank, with a learned correction to its codes and its rows at one rank."""

    centre: Tensor
    axes: Tensor
    stds: Tensor

    def __init__(self, centre: Tensor, axes: Tensor, stds: Tensor, rank: int) -> None:
        super().__init__()
        self.rank, self.shape, self.device = rank, tuple(centre.shape), torch.device("cpu")
        self.corrected_rank = rank
        for name, value in {"centre": centre, "axes": axes, "stds": stds}.items():
            self.register_buffer(name, value)
        with torch.random.fork_rng(devices=[]):
            self.encoder, self.decoder = _correction(len(stds), rank), _correction(rank, len(stds))

    @classmethod
    def from_plain(cls, plain: dict[str, Any], rank: int) -> Self:
        """The model that `to_plain` stored, at `rank`."""
        weights = plain["weights"]
        model = cls(weights["centre"], weights["axes"], weights["stds"], plain["rank"])
        model.load_state_dict(weights)
        model.rank = rank
        return model

    def to_plain(self) -> dict[str, Any]:
        """The model as tensors and numbers, which a checkpoint can hold."""
        return {"weights": dict(deepcopy(self.state_dict())), "rank": self.corrected_rank}

    def forward(self, x: Tensor) -> Tensor:
        """Reconstruct (n, features) rows, with gradients."""
        return self._rows(self._codes(x))

    @torch.no_grad()
    def encode(self, x: Tensor) -> Tensor:
        """Map (n, features) rows to (n, rank) coordinates, each with a variance near 1."""
        return self._codes(x)

    @torch.no_grad()
    def decode(self, coordinates: Tensor, stream: torch.Generator | None = None) -> Tensor:
        """Map (n, rank) coordinates to rows."""
        return self._rows(coordinates)

    def _codes(self, x: Tensor) -> Tensor:
        """Encode rows into whitened PCA scores, plus the correction if it is for this rank."""
        scores = (x - self.centre) @ self.axes
        codes = nn.functional.pad(scores / self.stds, (0, self.rank - len(self.stds)))
        corrected = self.rank == self.corrected_rank
        return codes + self.encoder(scores / self.stds[0]) if corrected else codes

    def _rows(self, codes: Tensor) -> Tensor:
        """Decode `codes` into rows by PCA, plus the correction if it is for this rank."""
        scores = nn.functional.pad(codes, (0, len(self.stds) - self.rank)) * self.stds
        if self.rank == self.corrected_rank:
            scores = scores + self.decoder(codes) * self.stds[0]
        return scores @ self.axes.T + self.centre


def replacement_for(
    networks: LatentModel, train: Tensor, validation: Tensor, steps: int | None, seed: int
) -> CorrectedPca | None:
    """Train and return a `CorrectedPca` to replace the `networks`, or None if they should stay.

    They stay if they clearly beat PCA on the `validation` rows, and tell those from the `train`
    rows hardly better than PCA does. The correction trains for at most `steps`, and is kept as it
    was when it best met the same two conditions. Networks with under half of its error stay too.

    Few validation rows cannot show that a model is discreet. It then has to beat PCA by a factor
    of four, as only a curved manifold allows.
    """
    rows = train[:CHECKED_ROWS], validation[:CHECKED_ROWS]
    allowed_share = 1.0 if len(validation) >= FEWEST_JUDGES else FAR_BETTER**2

    def errors(model: LatentModel) -> list[Tensor]:
        """Return the model's reconstruction error on each training row, and each validation row."""
        return [reconstruction_errors(x, model.decode(model.encode(x))) for x in rows]

    def safe_error(model: LatentModel) -> float:
        """Return the model's mean error on the validation rows, if it is fit to use.

        It is infinity if the model does not clearly beat PCA, or gives training rows away.
        """
        own, held_out = errors(model)
        gains = allowed_share * plain[1] - held_out
        better = gains.mean() > 2 * gains.std() / len(gains) ** 0.5
        discreet = membership_auc(own, held_out).value <= plain_auc + EXCESS_AUC
        return held_out.mean().item() if better and discreet else torch.inf

    with global_stream(seed, "corrected PCA"):
        centre, axes, stds = principal_axes(train, max(COMPONENTS, networks.rank))
        model = CorrectedPca(centre, axes, stds.clamp_min(1e-6 * stds[0]), networks.rank)
        plain = errors(model)
        plain_auc = membership_auc(*plain).value
        if safe_error(networks) < torch.inf:
            return None
        _train_correction(model, train, min(steps or MOST_STEPS, MOST_STEPS), safe_error)
    limit = min(FAR_BETTER * errors(model)[1].mean(), allowed_share * plain[1].mean())
    return None if errors(networks)[1].mean() < limit else model


def _correction(inputs: int, outputs: int) -> nn.Sequential:
    """A small network whose output starts at zero."""
    last = nn.Linear(WIDTH, outputs)
    for parameter in last.parameters():
        nn.init.zeros_(parameter)
    return nn.Sequential(
        nn.Linear(inputs, WIDTH), nn.SiLU(), nn.Linear(WIDTH, WIDTH), nn.SiLU(), last
    )


@torch.enable_grad()
def _train_correction(
    model: CorrectedPca, x: Tensor, steps: int, score: Callable[[LatentModel], float]
) -> None:
    """Train `model` in place to reconstruct `x`, and keep the weights with the lowest `score`.

    It takes at most `steps`, and stops early when the score no longer falls.
    """
    optimizer = torch.optim.Adam(model.parameters(), LEARNING_RATE, fused=True)
    best, best_step, weights = torch.inf, 0, deepcopy(model.state_dict())
    for step in range(1, steps + 1):
        batch = x[torch.randint(len(x), (BATCH,))]
        optimizer.zero_grad()
        (reconstruction_errors(batch, model(batch)).mean() / model.stds[0]).backward()
        optimizer.step()
        if step % CHECK_EVERY == 0 and (found := score(model)) < best:
            best, best_step, weights = found, step, deepcopy(model.state_dict())
        if step >= best_step + PATIENCE * CHECK_EVERY:
            break
    model.load_state_dict(weights)
