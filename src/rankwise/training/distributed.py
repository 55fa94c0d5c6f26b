"""One run on several devices, under Lightning's DDP strategy. On one device these do nothing.

Every rank draws the same batch and works on its own rows, so `batch_size` keeps its meaning.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

import pytorch_lightning as pl
import torch
from pytorch_lightning.strategies import DDPStrategy
from torch import Tensor, nn

from rankwise.errors import RunFailed
from rankwise.nets.digest import weights_digest


def own_rows(trainer: pl.Trainer, batch: dict[str, Tensor]) -> dict[str, Tensor]:
    """An epoch's last batch can have fewer rows than there are ranks; then all take all of it."""
    ranks, rank = trainer.world_size, trainer.global_rank
    if ranks == 1:
        return batch
    return {name: rows[rank::ranks] if len(rows) >= ranks else rows for name, rows in batch.items()}


def mean_over_ranks(trainer: pl.Trainer, terms: dict[str, Tensor]) -> dict[str, Tensor]:
    """So that all ranks log the same history, and stop or fail at the same step."""
    if trainer.world_size == 1:
        return terms
    means = trainer.strategy.reduce(torch.stack([*terms.values()]).detach(), reduce_op="mean")
    return dict(zip(terms, means, strict=True))


def rank_digests(trainer: pl.Trainer, nets: nn.Module) -> list[str]:
    """A digest of each rank's parameters. They must be equal, since only rank 0's are saved."""
    if trainer.world_size == 1:
        return []
    digests = [""] * trainer.world_size
    torch.distributed.all_gather_object(digests, weights_digest(dict(nets.named_parameters())))
    if len(set(digests)) > 1:
        raise RunFailed("The DDP ranks ended with different weights.")
    return digests


@contextmanager
def averaging_gradients(trainer: pl.Trainer, parameters: list[nn.Parameter]) -> Iterator[None]:
    """Around a backward pass. DDP's own hooks wait for every parameter's gradient, and an update
    of one player yields only that player's, so the strategy averages just those.
    """
    if trainer.world_size == 1:
        yield
        return
    with cast(DDPStrategy, trainer.strategy).block_backward_sync():
        yield
    gradients = [p.grad for p in parameters if p.grad is not None]
    flat = trainer.strategy.reduce(torch.cat([g.flatten() for g in gradients]), reduce_op="mean")
    for gradient, mean in zip(gradients, flat.split([g.numel() for g in gradients]), strict=True):
        gradient.copy_(mean.view(gradient.shape))
