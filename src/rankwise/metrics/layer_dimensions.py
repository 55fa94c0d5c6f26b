"""`rankwise.layer_dimensions`: how the dimension of some samples changes through a network."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor, nn

from rankwise.attacks.modules import batch_size
from rankwise.data.files.facts import MEASURED_VALUES
from rankwise.dimension.estimate import estimate_dimension
from rankwise.errors import InputError
from rankwise.ops.modes import evaluating
from rankwise.seeding import torch_stream

SAMPLES, LEAST = 2000, 20


def layer_dimensions(
    network: nn.Module, x: Any, layers: Sequence[str] | None = None, seed: int = 0
) -> dict[str, int]:
    """Estimate the intrinsic dimension of some samples, and of each layer's output for them.

    It takes at most 2,000 of the samples, runs the network in evaluation mode, and needs some
    seconds a layer. For a range and warnings, give a layer's output to `IntrinsicDimension`.

    Args:
        network: Any module that takes a batch of `x`.
        x: A tensor or array of shape (n, ...), with at least 20 samples.
        layers: Names from `network.named_modules()`. By default, all that hold no other module.
        seed: Draws the samples and the probes.

    Returns:
        The dimension of `x` under "input", then each layer's, in the order of the forward pass.
        A layer that is used twice is read the first time. One whose output hardly varies gets 0.

    Example:
        >>> x = torch.randn(200, 3, generator=torch.Generator().manual_seed(0))
        >>> layer_dimensions(nn.Sequential(nn.Linear(3, 1), nn.Tanh()), x)
        {'input': 3, '0': 1, '1': 1}
    """
    modules = {name or "output": module for name, module in network.named_modules()}
    if layers is None:
        layers = [name for name, module in modules.items() if not list(module.children())]
    if unknown := [name for name in layers if name not in modules]:
        raise InputError(f"The network has no layer {unknown[0]}. It has {', '.join(modules)}.")
    if not isinstance(x, Tensor | np.ndarray):
        raise InputError(f"x is a {type(x).__name__}. Give one tensor or array of all the samples.")
    x = x.detach() if isinstance(x, Tensor) else torch.tensor(x)
    if len(x) < LEAST:
        raise InputError(f"A dimension needs at least {LEAST} samples, and x has {len(x)}.")
    x = x[torch.randperm(len(x), generator=torch_stream(seed, "layers"))[:SAMPLES]]
    outputs = _outputs(network, x, {name: modules[name] for name in layers})
    return {name: _dimension(name, y, seed) for name, y in {"input": x.cpu(), **outputs}.items()}


def _outputs(network: nn.Module, x: Tensor, layers: dict[str, nn.Module]) -> dict[str, Tensor]:
    """Each layer's output for `x`, on the CPU, for as many samples as fit `MEASURED_VALUES`."""
    like = next(network.parameters(), x)
    kept: dict[str, list[Tensor]] = {}
    batch: dict[str, Tensor] = {}

    def keep(name: str, _module: nn.Module, _inputs: Any, output: Any) -> None:
        """Keep a copy of a layer's first output, since the next layer may work in place."""
        output = output[0] if isinstance(output, tuple) else output
        if isinstance(output, Tensor) and name not in batch:
            batch[name] = output.to("cpu", torch.float32, copy=True)

    hooks = [layer.register_forward_hook(partial(keep, name)) for name, layer in layers.items()]
    try:
        with evaluating(network), torch.no_grad():
            for part in x.split(batch_size(x)):
                kind = like.dtype if part.is_floating_point() else part.dtype
                network(part.to(like.device, kind, copy=True))
                for name, y in batch.items():
                    room = sum(map(Tensor.numel, kept.get(name, ()))) < MEASURED_VALUES
                    if room and y.shape[:1] == part.shape[:1]:
                        kept.setdefault(name, []).append(y)
                batch.clear()
    finally:
        for hook in hooks:
            hook.remove()
    return {name: torch.cat(kept.pop(name)) for name in list(kept)}


def _dimension(name: str, y: Tensor, seed: int) -> int:
    """The dimension of the output `y` of the layer `name`, or 0 if it hardly varies."""
    if not y.isfinite().all():
        raise InputError(f"The values at {name} are not all finite. Check x and the weights.")
    try:
        samples = y.float() if y.ndim == 4 else y.float().reshape(len(y), -1)
        with threadpool_limits(1):
            return estimate_dimension(samples.numpy())[0].dimension
    except InputError:
        return 0
