"""Reading a weights file that rankwise did not write. It is never unpickled as code."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from rankwise.errors import InputError
from rankwise.record.identity import flatten

USUAL_NAMES = {"state_dict", "model_state_dict", "model", "module", "net", "weights", "_orig_mod"}
"""What checkpoints call the weights that were trained, as against an average or a teacher."""


def load_into(network: nn.Module, path: Path, key: str | None) -> list[str]:
    """From anywhere within a checkpoint. Returns a warning if there was a choice, and no `key`."""
    wanted, stored = network.state_dict(), _read(path)
    prefix, warnings = _choose(list(wanted), stored, key, path)
    found = {name.removeprefix(prefix): t for name, t in stored.items() if name.startswith(prefix)}
    found = {name: t for name, t in found.items() if prefix or name in wanted or not warnings}
    for name in wanted | found:
        theirs, ours = (tuple(s[name].shape) if name in s else "absent" for s in (found, wanted))
        if theirs != ours and not name.endswith("num_batches_tracked"):
            raise InputError(
                f"The weights in {path} do not fit model.net: `{name}` is {theirs} in the file and "
                f"{ours} in the network. Give the arguments that built it, as model.net.NAME=VALUE."
            )
        if name in found and not found[name].isfinite().all():
            raise InputError(f"`{name}` in {path} is not finite. That training diverged.")
    network.load_state_dict(found, strict=False)
    return warnings


def _choose(
    names: list[str], stored: dict[str, Tensor], key: str | None, path: Path
) -> tuple[str, list[str]]:
    """The prefix under which the file holds the network."""
    first = next(iter(names), "")
    prefixes = [name.removesuffix(first) for name in stored if f".{name}".endswith(f".{first}")]
    whole = [each for each in prefixes if all(each + name in stored for name in names)]
    sets = whole or sorted(prefixes, key=len)[:1] or [""]
    listing = ", ".join(f"`{each.rstrip('.') or '.'}`" for each in sets)
    if key is not None:
        named = [each for each in sets if each.rstrip(".") == key.strip(".")]
        named = named or [each for each in sets if f".{key.strip('.')}." in f".{each}"]
        if len(named) != 1:
            raise InputError(
                f"model.weights_key={key} must name one of those in {path}: {listing}."
            )
        return named[0], []
    usual = [each for each in sets if set(each.split(".")[:-1]) <= USUAL_NAMES]
    chosen = (usual or sets)[0]
    why = "trained weights usually go by that name" if usual else "it comes first"
    warning = (
        f"{path.name} holds several sets of weights: {listing}. `{chosen.rstrip('.') or '.'}` is "
        f"used, because {why}. Choose with model.weights_key."
    )
    return chosen, [warning] * (len(sets) > 1)


def _read(path: Path) -> dict[str, Tensor]:
    if not path.is_file():
        raise InputError(f"There is no weights file {path}. Check the path.")
    try:
        content: Any = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged archive raises anything from EOFError to KeyError
        raise InputError(
            f"{path} is damaged, or holds pickled objects such as a whole model, which are never "
            f"loaded ({type(error).__name__}). Save it with torch.save(model.state_dict(), FILE)."
        ) from None
    flat = flatten(content) if isinstance(content, dict) else {}
    if not (tensors := {name: value for name, value in flat.items() if isinstance(value, Tensor)}):
        raise InputError(f"{path} holds no state dict. Save model.state_dict().")
    return tensors
