"""The one LightningModule. It steps any algorithm, on one device or under DDP.

The algorithm draws its own batches, from the seed and the step, so Lightning's are only numbers.
Under DDP every rank draws the same batch and works on its own rows, so `batch_size` keeps its
meaning.
"""

import io
import pickle
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import cached_property
from typing import Any, cast

import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import EarlyStopping, LearningRateMonitor, ModelCheckpoint
from pytorch_lightning.strategies import DDPStrategy
from torch import Tensor, nn

from rankwise.errors import InputError, TrainingFailed
from rankwise.ops.precision import no_autocast
from rankwise.record.identity import identity
from rankwise.seeding import derive_seed
from rankwise.sharing.paths import without_paths
from rankwise.training import counters, devices
from rankwise.training.algorithm import Algorithm, Tensors, Update, Watchers
from rankwise.training.best import KeepBest
from rankwise.training.digest import weights_digest
from rankwise.training.gradients import Gradients

PASSIVE_CALLBACKS = EarlyStopping, KeepBest, LearningRateMonitor, ModelCheckpoint
"""These act only between steps, and change no network."""


class Engine(pl.LightningModule):
    """The LightningModule that applies an algorithm's updates.

    A run is *watched* if it has callbacks, loggers or Trainer keys that need Lightning's hooks.
    Then Lightning's batches, epochs and validations are the algorithm's. The hooks cost as much as
    a tiny model's step, so in any other run one of Lightning's batches takes all the steps of a row
    of history, within a single epoch.
    """

    def __init__(self, algorithm: Algorithm, watchers: Watchers | None = None) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.algorithm, self.nets, self.watchers = algorithm, algorithm.nets, watchers or Watchers()
        self.watched = algorithm.run.is_watched
        self.gradients = Gradients(self.nets, self._backward)
        self.rank_digests: list[str] = []
        self.between_steps: Callable[[], None] = lambda: None
        self._accumulating = self._stop_requested = False
        self._max_norm: float | None = None
        self._rows_logged = 0

    def train_dataloader(self) -> range:
        """Numbers that stand for Lightning's batches. The algorithm draws the real ones."""
        algorithm = self.algorithm
        return range(algorithm.pace.steps_in_epoch) if self.watched else algorithm.remaining_steps()

    def val_dataloader(self) -> range:
        """One number, so that each of Lightning's validations calls `validation_step` once."""
        return range(1)

    def configure_optimizers(self) -> Any:
        """Build the algorithm's optimisers, with new schedulers."""
        self.algorithm.schedules.clear()
        return self.algorithm.optimizers()

    def on_fit_start(self) -> None:
        """Lay the networks out channels last, connect DDP's broadcast, and restore a resumed run.

        That restores the schedulers, the optimisers, the loss scaler and the callbacks. The
        optimisers exist only now, on the device that this launch uses.
        """
        algorithm, trainer = self.algorithm, self.trainer
        devices.use_channels_last(self.nets)
        algorithm.broadcast = trainer.strategy.broadcast
        if (saved := algorithm.restored) is None:
            return
        with warnings.catch_warnings(action="ignore"):  # that no optimiser has stepped yet
            for step in range(1, algorithm.step + 1) if algorithm.schedules else ():
                algorithm.advance_schedules(step)
        for optimizer, state in zip(trainer.optimizers, saved["optimizers"], strict=True):
            # Keep this launch's groups: their keys belong to the version of torch in use.
            groups = optimizer.state_dict()["param_groups"]
            optimizer.load_state_dict({"state": state["state"], "param_groups": groups})
            for parameter, moments in optimizer.state.items():  # fused Adam needs one layout
                for name in moments.keys() & {"exp_avg", "exp_avg_sq"}:
                    moments[name] = torch.empty_like(parameter).copy_(moments[name])
        if saved["loss_scaler"]:
            trainer.precision_plugin.load_state_dict(saved["loss_scaler"])
        for callback in trainer.callbacks:  # type: ignore[attr-defined]
            if state := saved.get("callbacks", {}).get(callback.state_key):
                callback.load_state_dict(state)
        self._stop_requested = saved.get("told_to_stop", False)
        algorithm.restored = None

    def setup(self, stage: str) -> None:
        """On a watched run's resume, move Lightning's counters to the algorithm's step."""
        if self.watched and (step := self.algorithm.step) > 0:
            counters.resume_counters(self.trainer, step, self.algorithm.pace.steps_in_epoch)

    def on_train_start(self) -> None:
        """Start the algorithm on its device, and give the loggers the run's settings.

        A resumed run that had been told to stop is told so again.
        """
        self.algorithm.start(self.device)
        self.trainer.should_stop = self._stop_requested
        if self.algorithm.run.trainer.enable_autolog_hparams is not False:
            for logger in self.watchers.loggers:
                logger.log_hyperparams(without_paths(identity(asdict(self.algorithm.run))))
        self._rows_logged = max(len(self.algorithm.history.rows) - 1, 0)

    def training_step(self, _: int) -> None:
        """Take one step of the algorithm, or in an unwatched run all up to the next logged one.

        `between_steps` runs before each. Afterwards it sets Lightning's counters, stops the Trainer
        if no steps remain, and in a watched run logs the new rows of history.
        """
        algorithm = self.algorithm
        while True:
            self.between_steps()
            step = algorithm.step + 1
            self._seed_global_generators(step)
            algorithm.take_step(step, self)
            step = algorithm.step  # where nothing watches, it may have taken several
            ended = not algorithm.remaining_steps()
            if ended or (step > 0 and (self.watched or algorithm.is_logged(step))):
                break
        counters.set_global_step(self.trainer, step, finished_batches=step - 1)
        if ended:
            counters.stop_after(self.trainer, step)
        if self.watched:
            self._log_rows()

    def _log_rows(self) -> None:
        """Pass each new row of history to the loggers, at its own step, and to the callbacks."""
        rows = self.algorithm.history.rows
        for row in rows[self._rows_logged :]:
            values = {name: float(value) for name, value in row.items() if name != "step"}
            self.log_dict(values, on_step=True, on_epoch=False, logger=False, batch_size=1)
            for logger in self.watchers.loggers if self.global_rank == 0 else ():
                logger.log_metrics(values, int(row["step"]))
        self._rows_logged = len(rows)

    def validation_step(self, _: int) -> None:
        """Validate and log the metrics for the callbacks, unless this step's row holds them.

        In Lightning's sanity check it starts the algorithm first.
        """
        algorithm = self.algorithm
        rows = algorithm.history.rows
        if self.trainer.sanity_checking:
            algorithm.start(self.device)
        if not rows or rows[-1]["step"] != algorithm.step:
            row = algorithm.broadcast(algorithm.validation())
            self.log_dict(row, logger=False, batch_size=1)

    def on_train_end(self) -> None:
        """Record an early stop, check that the DDP ranks agree, and end the algorithm."""
        algorithm = self.algorithm
        algorithm.converged |= bool(algorithm.remaining_steps())  # a callback has stopped it
        self._compare_ranks()
        algorithm.end()

    def snapshot(self) -> dict[str, Any]:
        """The algorithm's checkpoint, with the state of the optimisers, scaler and callbacks."""
        trainer, optimizers = self.trainer, [each.state_dict() for each in self.trainer.optimizers]
        saved = self.algorithm.snapshot(optimizers, trainer.precision_plugin.state_dict())
        states = {each.state_key: _plain_state(each) for each in trainer.callbacks}  # type: ignore[attr-defined]
        stopping = trainer.should_stop and bool(self.algorithm.remaining_steps())
        return saved | ({"callbacks": states, "told_to_stop": stopping} if self.watched else {})

    def _seed_global_generators(self, step: int) -> None:
        """Seed torch's global generators for `step`, since a user's network may draw from them."""
        seed = derive_seed(self.algorithm.run.seed, "global", step, self.global_rank)
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def minimise(self, update: Update, given: Tensors) -> Tensors:
        """Compute the update's loss on `given`, step its optimiser, and return the loss's terms."""
        algorithm = self.algorithm
        compile = algorithm.compiles and algorithm.step >= 0
        terms = self.gradients.compute(update, given, compile, self._captures)
        self._step(update)
        return terms

    def descend(self, update: Update, loss: Tensor) -> None:
        """Backpropagate a `loss` that is already computed, and step the update's optimiser."""
        self._backward(update, loss)
        self._step(update)

    @cached_property
    def _captures(self) -> bool:
        """Whether this training's passes are captured as CUDA graphs.

        A CUDA graph skips the hooks around a backward pass, which a user's callback may need, and
        cannot hold DDP's or accumulated passes. Graphs have not been run on a real GPU, so only
        `trainer.compile=true` asks for them.
        """
        algorithm, settings = self.algorithm, self.algorithm.run.trainer
        passive = all(isinstance(each, PASSIVE_CALLBACKS) for each in self.watchers.callbacks)
        observed = not passive or settings.detect_anomaly or settings.profiler
        alone = not observed and self.trainer.world_size == algorithm.pace.batches_in_step == 1
        asked = algorithm.capturable and settings.compile is True
        return self.device.type == "cuda" and alone and asked

    def _optimizer(self, update: Update) -> Any:
        """The optimiser that `update` names, in Lightning's wrapper."""
        optimizers = self.optimizers()
        return optimizers[update.optimizer] if isinstance(optimizers, list) else optimizers

    def _backward(self, update: Update, loss: Tensor) -> None:
        """Backpropagate `loss` into the parameters of the update's optimiser alone.

        Earlier gradients are cleared, unless batches are accumulating, and then the loss is
        weighted by the update's `share`. Under DDP the gradients are averaged over the ranks.
        """
        parameters = _parameters(self._optimizer(update))
        for parameter in () if self._accumulating else parameters:
            parameter.grad = None
        self._accumulating = not update.last
        # Under autocast, the backward pass of an fp32 penalty would drop to half precision.
        with self._averaging_gradients(parameters), no_autocast(loss):
            self.manual_backward(
                loss if update.share == 1 else update.share * loss, inputs=parameters
            )

    def _step(self, update: Update) -> None:
        """Set the update's learning rates, and step its optimiser unless more batches follow."""
        optimizer, self._max_norm = self._optimizer(update), update.max_norm
        if optimizer.optimizer not in self.algorithm.schedules:
            for group in optimizer.param_groups:
                group["lr"] = group["initial_lr"] * update.decay
        if update.last:
            optimizer.step()

    def on_before_optimizer_step(self, optimizer: Any) -> None:
        """Clip the gradients, as the `trainer.*` keys and the update's `max_norm` ask."""
        settings = self.algorithm.run.trainer
        if not (limit := settings.gradient_clip_val) and not self._max_norm:
            return
        scaler = getattr(self.trainer.precision_plugin, "scaler", None)
        if scaler and getattr(optimizer, "_step_supports_amp_scaling", False):
            scaler.unscale_(optimizer)  # Lightning does so only for an optimiser that is not fused
        if limit and settings.gradient_clip_algorithm == "value":
            nn.utils.clip_grad_value_(_parameters(optimizer), limit)
            limit = None
        if norms := [each for each in (limit, self._max_norm) if each]:
            nn.utils.clip_grad_norm_(_parameters(optimizer), min(norms), foreach=True)

    def own_rows(self, batch: Tensors) -> Tensors:
        """The rows of `batch` that this DDP rank works on.

        An epoch's last batch can have fewer rows than there are ranks; then all take it all.
        """
        ranks, rank = self.trainer.world_size, self.global_rank
        if ranks == 1:
            return batch
        return {
            key: rows[rank::ranks] if len(rows) >= ranks else rows for key, rows in batch.items()
        }

    def mean_over_ranks(self, terms: Tensors) -> Tensors:
        """Average each term over the DDP ranks, so that all log, stop and fail alike."""
        if self.trainer.world_size == 1:
            return terms
        return dict(zip(terms, self._mean(torch.stack([*terms.values()]).detach()), strict=True))

    def _mean(self, values: Tensor) -> Tensor:
        """Average a tensor over the DDP ranks."""
        return self.trainer.strategy.reduce(values, reduce_op="mean")

    @contextmanager
    def _averaging_gradients(self, parameters: list[nn.Parameter]) -> Iterator[None]:
        """After the block's backward pass, average the gradients of `parameters` over the ranks.

        DDP's own hooks wait for every parameter's gradient, and an update of one player yields only
        that player's, so the strategy averages just those.
        """
        if self.trainer.world_size == 1:
            yield
            return
        with cast(DDPStrategy, self.trainer.strategy).block_backward_sync():
            yield
        if self._accumulating:
            return
        gradients = [p.grad for p in parameters if p.grad is not None]
        flat = self._mean(torch.cat([g.flatten() for g in gradients]))
        for gradient, mean in zip(
            gradients, flat.split([g.numel() for g in gradients]), strict=True
        ):
            gradient.copy_(mean.view(gradient.shape))

    def _compare_ranks(self) -> None:
        """Under DDP, gather `rank_digests`, and raise `TrainingFailed` if the weights differ.

        Only rank 0's are saved.
        """
        if self.trainer.world_size > 1:
            self.rank_digests = [""] * self.trainer.world_size
            own = weights_digest(dict(self.nets.named_parameters()))
            torch.distributed.all_gather_object(self.rank_digests, own)
            if len(set(self.rank_digests)) > 1:
                raise TrainingFailed("The DDP ranks ended with different weights.")


def _parameters(optimizer: Any) -> list[nn.Parameter]:
    """The trainable parameters of an optimiser."""
    return [p for group in optimizer.param_groups for p in group["params"] if p.requires_grad]


def _plain_state(callback: pl.Callback) -> dict[str, Any]:
    """A callback's `state_dict`, which is refused unless it holds only tensors and plain values.

    Checkpoints are never unpickled, so any other object would make this one unreadable.
    """
    state, file = callback.state_dict(), io.BytesIO()
    if state and not type(callback).__module__.startswith("rankwise."):
        try:
            torch.save(state, file)
            torch.load(io.BytesIO(file.getvalue()), weights_only=True)
        except (pickle.PickleError, AttributeError, TypeError):
            raise InputError(
                f"The state_dict of {type(callback).__name__} must hold only tensors, numbers, "
                "text, lists and dicts."
            ) from None
    return state
