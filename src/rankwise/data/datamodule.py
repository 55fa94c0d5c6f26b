"""The Datasets of a `LightningDataModule`, which is known by its methods.

`prepare_data` and `setup` are called, and only the loaders' datasets are used. A missing validation
or test loader is replaced by a random tenth of the training set.
"""

from typing import Any

from torch.utils import data

from rankwise.data.streamed import global_generators_kept, seed_global_generators
from rankwise.errors import InputError, first_line
from rankwise.seeding import derive_seed

STAGES = {
    "fit": {"train": "train_dataloader", "validation": "val_dataloader"},
    "test": {"test": "test_dataloader"},
}
BATCH_HOOKS = ("on_before_batch_transfer", "on_after_batch_transfer")
WHOLE_SAMPLERS = (data.SequentialSampler, data.RandomSampler, data.DistributedSampler)


def is_datamodule(given: Any) -> bool:
    """Whether an object has the methods of a `LightningDataModule`."""
    return all(hasattr(given, name) for name in ("prepare_data", "setup", "train_dataloader"))


def datasets_of(module: Any, seed: int) -> dict[str, Any]:
    """Prepare and set up a DataModule, and return the Dataset behind each loader, by split.

    A `random_split` in its `setup` follows from `seed`. A module with batch hooks, or without a
    training loader, is refused.
    """
    for hook in BATCH_HOOKS:
        if _defines(module, hook):
            raise InputError(
                f"The DataModule's {hook} would not run, since rankwise forms the batches. Move "
                "that work into the Dataset or the network."
            )
    found: dict[str, Any] = {}
    with global_generators_kept():
        _call(module, "prepare_data")
        for stage, hooks in STAGES.items():
            if defined := {name: hook for name, hook in hooks.items() if _defines(module, hook)}:
                # One seed for both stages, as a `setup` that ignores its stage splits twice.
                seed_global_generators(derive_seed(seed, "setup"))
                _call(module, "setup", stage)
                found |= {name: _dataset(_call(module, h), h) for name, h in defined.items()}
    if found.get("train") is None:
        raise InputError("The DataModule has no train_dataloader.")
    return {name: dataset for name, dataset in found.items() if dataset is not None}


def _defines(module: Any, hook: str) -> bool:
    """Whether the user's DataModule has its own `hook`, and not only Lightning's placeholder."""
    method = getattr(module, hook, None)
    return method is not None and not getattr(method, "__qualname__", "").startswith("DataHooks.")


def _call(module: Any, hook: str, *arguments: str) -> Any:
    """Calls a DataModule's hook, and turns any failure into an `InputError` that names the hook."""
    try:
        return getattr(module, hook)(*arguments)
    except Exception as error:  # it is the user's own code
        raise InputError(
            f"The DataModule's {hook} fails: {type(error).__name__}: {first_line(error)}"
        ) from None


def _dataset(loader: Any, hook: str) -> Any:
    """Return the Dataset that a DataLoader reads, or its subset under a `SubsetRandomSampler`.

    No loader gives None. Several loaders, or one with its own `collate_fn` or another sampler, are
    refused, in a message that names the `hook`.
    """
    if isinstance(loader, list | tuple) and len(loader) < 2:
        loader = loader[0] if loader else None
    if loader is None:
        return None
    if not isinstance(loader, data.DataLoader):
        raise InputError(f"{hook} must return one DataLoader, not a {type(loader).__name__}.")
    if isinstance(loader.dataset, data.IterableDataset):
        return loader.dataset
    sampler = getattr(loader.batch_sampler, "sampler", loader.batch_sampler)
    if loader.collate_fn is not data.default_collate:
        cause = "its own collate_fn, or no batch_size"
    elif isinstance(sampler, data.SubsetRandomSampler):
        return data.Subset(loader.dataset, [int(index) for index in sampler.indices])
    elif isinstance(sampler, WHOLE_SAMPLERS):
        return loader.dataset
    else:
        cause = f"a {type(sampler).__name__}"
    raise InputError(
        f"{hook} has {cause}, which would be ignored: rankwise forms the batches, from all "
        "samples alike. Do that work in the Dataset."
    )
