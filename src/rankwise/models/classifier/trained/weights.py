"""Reading a weights file that rankwise did not write. It is never unpickled as code.

The state dict may lie anywhere within a checkpoint, and what wrappers add to its names, such as
`module.` and `_orig_mod.`, is ignored at any depth. Of several sets of weights the user must name
one, unless they are equal. A set of parameters alone takes its BatchNorm statistics from the file's
complete set.
"""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from rankwise.errors import InputError

Weights = dict[str, Tensor]

WRAPPERS = frozenset(
    {
        "module",  # DataParallel, DistributedDataParallel and AveragedModel
        "_orig_mod",  # torch.compile
        "_fsdp_wrapped_module",
        "_checkpoint_wrapped_module",
        "_forward_module",  # Lightning Fabric
    }
)
"""What wrappers add to the names of a module's weights. Any submodule may have been wrapped."""


class WeightsFile:
    """A state dict, or a checkpoint that holds one or more of them at any depth."""

    def __init__(self, path: Path) -> None:
        self.path, self.tensors = path, _read(path)

    def load_into(self, network: nn.Module, key: str | None, only_if_several: bool = False) -> None:
        """Load into `network` the set of weights that `key` names, or else the file's only set.

        With `only_if_several`, a file with a single set need not have it under `key`. Raises
        `InputError` if the choice is unclear, or the weights do not fit or are not finite.
        """
        wanted = network.state_dict()
        sets = self._candidate_sets(network)
        label = self._choose(sets, None if only_if_several and len(sets) == 1 else key)
        found = sets[label]
        if len(complete := [each for each in sets.values() if len(each) > len(found)]) == 1:
            # An average of the parameters alone goes with the trained network's statistics.
            buffers = dict(network.named_buffers())
            found = {name: t for name, t in complete[0].items() if name in buffers} | found
        for name in wanted | found:
            theirs, ours = (
                tuple(s[name].shape) if name in s else "absent" for s in (found, wanted)
            )
            if theirs != ours and not name.endswith("num_batches_tracked"):
                raise InputError(
                    f"The weights in {self.path} do not fit model.net: `{name}` is {theirs} in the "
                    f"file and {ours} in the network. Give the arguments that built it, as "
                    "model.net.NAME=VALUE."
                )
            if name in found and not found[name].isfinite().all():
                raise InputError(f"`{name}` in {self.path} is not finite. That training diverged.")
        network.load_state_dict(found, strict=False)

    def _candidate_sets(self, network: nn.Module) -> dict[str, Weights]:
        """The file's sets of weights that hold all the network's parameters, or the nearest.

        Each is listed by its place in the file, and has its tensors under the network's names.
        """
        wanted = network.state_dict()
        parameters = [name for name, _ in network.named_parameters()] or list(wanted)
        ignored = _ignorable_wrappers(wanted, self.tensors)
        own_names = {_unwrapped_name(name, ignored): name for name in wanted}
        first = _unwrapped_name(parameters[0], ignored) if parameters else ""
        places = {
            _prefix_in_file(name, first, ignored): _unwrapped_name(name, ignored).removesuffix(
                first
            )
            for name in self.tensors
            if f".{_unwrapped_name(name, ignored)}".endswith(f".{first}")
        } or {"": ""}
        sets: dict[str, Weights] = {}
        for place, prefix in places.items():
            sets[place] = {}
            for name, tensor in self.tensors.items():
                bare = _unwrapped_name(name, ignored)
                inner = bare.removeprefix(prefix)
                if bare.startswith(prefix) and (inner in own_names or name.startswith(place)):
                    sets[place][own_names.get(inner, inner)] = tensor

        def fitting(place: str) -> int:
            """Count the network's parameters that the set at `place` holds in the right shape."""
            found = sets[place]
            return sum(
                name in found and found[name].shape == wanted[name].shape for name in parameters
            )

        whole = [place for place in sets if fitting(place) == len(parameters)]
        whole = whole or [max(sorted(sets, key=len), key=fitting)]
        if len(whole) > 1:  # one set may lie within another, which then has more than its own
            sets = {place: {n: t for n, t in sets[place].items() if n in wanted} for place in whole}
        return {place.rstrip(".") or ".": sets[place] for place in whole}

    def _choose(self, sets: dict[str, Weights], key: str | None) -> str:
        """The name of the set of weights that `key` picks, or `InputError` if that is unclear.

        With no key, all the sets must be equal, and the first is taken.
        """
        listing = ", ".join(f"`{label}`" for label in sets)
        if key is None:
            first, *others = sets
            if all(_equal(sets[first], sets[other]) for other in others):
                return first
            raise InputError(
                f"{self.path} holds several sets of weights: {listing}. Which is the network? "
                f"Name it, as in model.weights_key={others[-1]}."
            )
        key = key.strip(".")
        for named in (
            [label for label in sets if label.strip(".") == key],
            [label for label in sets if _unwrapped_name(label, WRAPPERS).strip(".") == key],
            [label for label in sets if f".{key}." in f".{label}."],
        ):
            if len(named) == 1:
                return named[0]
        raise InputError(
            f"model.weights_key={key} must name one of those in {self.path}: {listing}."
        )


def _unwrapped_name(name: str, ignored: Collection[str]) -> str:
    """A weight's name without the parts that wrappers added."""
    return ".".join(part for part in name.split(".") if part not in ignored)


def _ignorable_wrappers(*states: Collection[str]) -> Collection[str]:
    """The `WRAPPERS` that can be dropped from weights' names without making two the same.

    `module` may be a submodule's real name.
    """
    for ignored in (WRAPPERS, WRAPPERS - {"module"}):
        if all(
            len({_unwrapped_name(name, ignored) for name in state}) == len(state)
            for state in states
        ):
            return ignored
    return ()


def _prefix_in_file(name: str, ending: str, ignored: Collection[str]) -> str:
    """The start of `name` as the file spells it, before the weight whose bare name is `ending`."""
    parts = name.split(".")
    own = [i for i, part in enumerate(parts) if part not in ignored]
    return "".join(f"{part}." for part in parts[: own[-len(ending.split("."))]])


def _equal(a: Weights, b: Weights) -> bool:
    """Whether two sets of weights have the same names and the same values."""
    return a.keys() == b.keys() and all(a[name].equal(b[name]) for name in a)


def _read(path: Path) -> Weights:
    """Read every tensor in a weights file, by its dotted name. Pickled objects are refused."""
    if not path.is_file():
        raise InputError(f"There is no weights file {path}. Check the path.")
    try:
        content: Any = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged archive raises anything from EOFError to KeyError
        raise InputError(
            f"{path} is damaged, or holds pickled objects such as a whole model, which are never "
            f"loaded ({type(error).__name__}). Save it with torch.save(model.state_dict(), FILE)."
        ) from None
    if isinstance(content, Tensor) or not (tensors := dict(_named_tensors(content, ()))):
        raise InputError(f"{path} holds no state dict. Save model.state_dict().")
    return tensors


def _named_tensors(content: Any, place: tuple[str, ...]) -> Iterator[tuple[str, Tensor]]:
    """Each tensor within nested dicts and lists, with its keys and positions joined by dots."""
    if isinstance(content, Tensor):
        yield ".".join(place), content
    elif isinstance(content, Mapping | list | tuple):
        for key, value in content.items() if isinstance(content, Mapping) else enumerate(content):
            yield from _named_tensors(value, (*place, str(key)))
