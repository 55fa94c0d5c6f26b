"""Reading a weights file that rankwise did not write. It is never unpickled as code."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from rankwise.errors import InputError

WRAPPERS = ("state_dict", "model_state_dict", "model", "net", "weights")


def load_into(network: nn.Module, path: Path) -> None:
    """Also from within a checkpoint, and past a prefix such as DataParallel's `module.`."""
    wanted, stored = network.state_dict(), _read(path)
    first = next(iter(wanted), "")
    prefixes = [name.removesuffix(first) for name in stored if f".{name}".endswith(f".{first}")]
    prefix = min(prefixes, key=len, default="")
    found = {name.removeprefix(prefix): t for name, t in stored.items() if name.startswith(prefix)}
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
    while isinstance(content, dict) and (
        inner := [content[name] for name in WRAPPERS if isinstance(content.get(name), dict)]
    ):
        content = inner[0]
    items = content.items() if isinstance(content, dict) else ()
    if not (tensors := {str(name): t for name, t in items if isinstance(t, Tensor)}):
        raise InputError(f"{path} holds no state dict. Save model.state_dict().")
    return tensors
