"""The one LightningModule. It steps any algorithm, on one device or under DDP.

Lightning's `global_step` counts optimiser updates and its checkpoints forget the position in the
data, so the algorithm keeps the count and the state, and Lightning's "batches" are only ticks.
Under DDP every rank draws the same batch and works on its own rows, so `batch_size` keeps its
meaning.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, cast

import pytorch_lightning as pl
import torch
from pytorch_lightning.strategies import DDPStrategy
from torch import Tensor, nn

from rankwise.errors import RunFailed
from rankwise.ops.precision import no_autocast
from rankwise.seeding import derive_seed
from rankwise.training import devices
from rankwise.training.algorithm import Algorithm, Tensors, Update
from rankwise.training.digest import weights_digest


class Engine(pl.LightningModule):
    def __init__(self, algorithm: Algorithm) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.algorithm, self.nets = algorithm, algorithm.nets
        self.rank_digests: list[str] = []
        self.pause: Callable[[], bool] = lambda: True

    def configure_optimizers(self) -> Any:
        return self.algorithm.optimizers()

    def on_fit_start(self) -> None:
        """The optimisers exist only now, on the device that this launch uses."""
        if self.device.type == "cuda":
            devices.use_channels_last(self.nets)
        if (saved := self.algorithm.restored) is None:
            return
        for optimizer, state in zip(self.trainer.optimizers, saved["optimizers"], strict=True):
            # Keep this launch's groups: their keys belong to the version of torch in use.
            groups = optimizer.state_dict()["param_groups"]
            optimizer.load_state_dict({"state": state["state"], "param_groups": groups})
            for parameter, moments in optimizer.state.items():  # fused Adam needs one layout
                for name in ("exp_avg", "exp_avg_sq"):
                    moments[name] = torch.empty_like(parameter).copy_(moments[name])
        if saved["loss_scaler"]:
            self.trainer.precision_plugin.load_state_dict(saved["loss_scaler"])
        self.algorithm.restored = None

    def on_train_start(self) -> None:
        self.algorithm.start(self.device)

    def training_step(self, _: int) -> None:
        """Take steps until `pause` asks for Lightning's hooks, which cost as much as a tiny model.

        Under DDP the ranks must reach the hooks together, so they do after every step.
        """
        algorithm = self.algorithm
        while True:
            self._seed_dropout(algorithm.step + 1)
            algorithm.take_step(algorithm.step + 1, self)
            if not algorithm.remaining_steps():
                self._compare_ranks()
                self.trainer.should_stop = True
                return
            if algorithm.is_logged(algorithm.step) or self.trainer.world_size > 1 or self.pause():
                return

    def on_train_end(self) -> None:
        self.algorithm.end()

    def snapshot(self) -> dict[str, Any]:
        optimizers = [each.state_dict() for each in self.trainer.optimizers]
        return self.algorithm.snapshot(optimizers, self.trainer.precision_plugin.state_dict())

    def _seed_dropout(self, step: int) -> None:
        """A user's network may draw from torch's global generators."""
        seed = derive_seed(self.algorithm.run.seed, "global", step, self.global_rank)
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def descend(self, update: Update, loss: Tensor) -> None:
        """Step one optimiser. Gradients are taken for its parameters alone."""
        optimizers: Any = self.optimizers()
        optimizer = optimizers[update.optimizer] if isinstance(optimizers, list) else optimizers
        parameters = []
        for group in optimizer.param_groups:
            group["lr"] = group["initial_lr"] * update.decay
            parameters += [p for p in group["params"] if p.requires_grad]
        for parameter in parameters:
            parameter.grad = None
        # Under autocast, the backward pass of an fp32 penalty would drop to half precision.
        with self._averaging_gradients(parameters), no_autocast(loss):
            self.manual_backward(loss, inputs=parameters)
        if update.max_norm and not self.trainer.precision_plugin.state_dict():  # no loss scaling
            nn.utils.clip_grad_norm_(parameters, update.max_norm, foreach=True)
        optimizer.step()

    def own_rows(self, batch: Tensors) -> Tensors:
        """An epoch's last batch can have fewer rows than there are ranks; then all take it all."""
        ranks, rank = self.trainer.world_size, self.global_rank
        if ranks == 1:
            return batch
        return {
            key: rows[rank::ranks] if len(rows) >= ranks else rows for key, rows in batch.items()
        }

    def mean_over_ranks(self, terms: Tensors) -> Tensors:
        """So that all ranks log the same history, and stop or fail at the same step."""
        if self.trainer.world_size == 1:
            return terms
        return dict(zip(terms, self._mean(torch.stack([*terms.values()]).detach()), strict=True))

    def _mean(self, values: Tensor) -> Tensor:
        return self.trainer.strategy.reduce(values, reduce_op="mean")

    @contextmanager
    def _averaging_gradients(self, parameters: list[nn.Parameter]) -> Iterator[None]:
        """DDP's own hooks wait for every parameter's gradient, and an update of one player yields
        only that player's, so the strategy averages just those.
        """
        if self.trainer.world_size == 1:
            yield
            return
        with cast(DDPStrategy, self.trainer.strategy).block_backward_sync():
            yield
        gradients = [p.grad for p in parameters if p.grad is not None]
        flat = self._mean(torch.cat([g.flatten() for g in gradients]))
        for gradient, mean in zip(
            gradients, flat.split([g.numel() for g in gradients]), strict=True
        ):
            gradient.copy_(mean.view(gradient.shape))

    def _compare_ranks(self) -> None:
        """Their parameters must be equal, since only rank 0's are saved."""
        if self.trainer.world_size > 1:
            self.rank_digests = [""] * self.trainer.world_size
            own = weights_digest(dict(self.nets.named_parameters()))
            torch.distributed.all_gather_object(self.rank_digests, own)
            if len(set(self.rank_digests)) > 1:
                raise RunFailed("The DDP ranks ended with different weights.")
