"""What `model.pick` does to the other keys, and those that it refuses."""

from collections.abc import Iterator
from typing import Any

from rankwise.errors import InputError
from rankwise.record.result import ADAM
from rankwise.settings.data import FileSettings
from rankwise.settings.run import RunSettings

FIRST_PICKS = 24
PICK_RATE = 1.2
PICK_DECAY = 0.2
PASSIVE_CALLBACKS = ("LearningRateMonitor", "ModelCheckpoint")
"""Those of Lightning's callbacks that cannot change the weights or end the run."""
REFUSAL = "Under model.pick=true nothing but the picked samples may shape the network."


def complete_pick(model: Any, run: RunSettings) -> None:
    """Check `model.pick` and its keys, and if it is on, fill in their defaults.

    Raises `InputError` for every setting that would break its proof, and if it is off, for a key
    that needs it.
    """
    if not model.pick:
        model.pick = None
        for key in ("first_picks", "pick_rate", "pick_decay"):
            if getattr(model, key) is not None:
                raise InputError(f"model.{key} has no effect without model.pick=true.")
        return
    if model.quantize:
        raise InputError("model.pick and model.quantize are two ways to one bound. Remove one.")
    if causes := list(_broken_by(run)):
        raise InputError("\n  ".join([REFUSAL, *causes]))
    components = getattr(run.data, "pca", None) or 0
    model.first_picks = model.first_picks or max(FIRST_PICKS, 2 * components)
    model.pick_rate = PICK_RATE if model.pick_rate is None else model.pick_rate
    if run.optimizer in (None, ADAM):
        usual = PICK_DECAY if run.attack["name"] == "none" else PICK_DECAY / 2
        model.pick_decay = usual if model.pick_decay is None else model.pick_decay
    elif model.pick_decay is not None:
        raise InputError("model.pick_decay is for plain Adam. Use optimizer.weight_decay alone.")
    if isinstance(run.data, FileSettings) and run.attack["name"] == "none":
        run.data.scale = run.data.scale or "auto"  # there is no ε to keep in the data's own units


def _broken_by(run: RunSettings) -> Iterator[str]:
    """Name each setting through which other samples could shape the network, with its remedy."""
    for name, spec in (run.callbacks or {}).items():
        package, _, kind = spec["_target_"].rpartition(".")
        if not (package.startswith("pytorch_lightning.") and kind in PASSIVE_CALLBACKS):
            yield f"callbacks.{name} can read the others. Set callbacks.{name}=null."
    if (run.scheduler or {}).get("_target_", "").endswith("ReduceLROnPlateau"):
        yield "The scheduler follows the validation error. Choose another, such as cosine."
    if run.trainer.max_time:
        yield "trainer.max_time ends it by the clock, which the others advance. Give steps."
    if run.trainer.overfit_batches:
        yield "trainer.overfit_batches takes samples by their position. Remove it."
