"""`rankwise.layer_dimensions`: how the dimension of some samples changes through a network."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor, nn

from rankwise.attacks.modules import batch_size
from rankwise.data.files.facts import MEASURED_VALUES
from rankwise.dimension.dataset import content_order
from rankwise.dimension.estimate import estimate_dimension
from rankwise.dimension.grade import Grade
from rankwise.errors import InputError
from rankwise.ops.modes import evaluating
from rankwise.seeding import global_stream

SAMPLES, LEAST = 2000, 20
MASK = "attention_mask"


class LayerDimension(int):
    """A layer's dimension: an `int` that also has its range, its grade and the reasons for that."""

    range: tuple[int, int] = (0, 0)
    grade: Grade = "weak"
    warnings: tuple[str, ...] = ("too few samples differ",)


def layer_dimensions(
    network: nn.Module, x: Any, layers: Sequence[str] | None = None, seed: int = 0
) -> dict[str, LayerDimension]:
    """Estimate the intrinsic dimension of some samples, and of each layer's output for them.

    It takes at most 2,000 of the samples, runs the network in evaluation mode, and needs some
    seconds a layer. One warning lists the answers that are not firm, with their ranges.

    Tokens that an `attention_mask` hides are left out. Sequences of one length are then measured
    whole, as if they had never been padded. If lengths differ, each is the mean of its tokens.

    Args:
        network: Any module that takes a batch of `x`.
        x: A tensor or array of shape (n, ...), with at least 20 samples. Or a mapping of such, as a
            tokenizer returns, which the network gets as keyword arguments.
        layers: Names from `network.named_modules()`. By default, all that hold no other module.
        seed: For a network that draws random numbers. The estimates themselves use none.

    Returns:
        The dimension of `x` under "input", then each layer's, in the order of the forward pass.
        A mapping's input is its first entry, and is left out if that holds token IDs. Each value
        is an `int`, with the attributes `range`, `grade` and `warnings`. A layer that is used twice
        is read the first time. One whose output hardly varies gets 0.

    Example:
        >>> x = torch.randn(400, 3, generator=torch.Generator().manual_seed(0))
        >>> found = layer_dimensions(nn.Sequential(nn.Linear(3, 1), nn.Tanh()), x)
        >>> found, found["0"].range, found["0"].grade
        ({'input': 3, '0': 1, '1': 1}, (1, 1), 'firm')
    """
    modules = {name or "output": module for name, module in network.named_modules()}
    if layers is None:
        layers = [name for name, module in modules.items() if not list(module.children())]
    if unknown := [name for name in layers if name not in modules]:
        raise InputError(f"The network has no layer {unknown[0]}. It has {', '.join(modules)}.")
    inputs = _checked_inputs(x)
    main = next((name for name in inputs if name != MASK), MASK)
    visible = _visible_tokens(inputs[main].cpu().float(), inputs.get(MASK), least_axes=2)
    order = torch.from_numpy(content_order([visible.numpy()])[:SAMPLES])
    inputs = {name: values[order] for name, values in inputs.items()}
    with global_stream(seed, "layers"):
        outputs = _outputs(network, inputs, main, {name: modules[name] for name in layers})
    if not main or inputs[main].is_floating_point():
        mask = inputs.get(MASK)
        outputs = {"input": _unpadded(inputs[main].cpu().float(), mask, slice(None))} | outputs
    found = {name: _dimension(name, y) for name, y in outputs.items()}
    if doubtful := [
        f"{name}: {each} (range {each.range[0]} to {each.range[1]}), {each.grade}"
        for name, each in found.items()
        if each.grade != "firm"
    ]:
        warnings.warn(f"These dimensions are not firm. {'; '.join(doubtful)}.", stacklevel=2)
    return found


def _checked_inputs(x: Any) -> dict[str, Tensor]:
    """Convert x to a dict of tensors with a row for each sample. A lone array's key is "".

    Raises `InputError` unless it holds arrays of numbers with equally many rows, at least 20, and
    any attention mask is two-dimensional and shows a token in each row.
    """
    if not isinstance(x, Tensor | np.ndarray | Mapping):
        raise InputError(
            f"x is a {type(x).__name__}. Give all the samples as one tensor or array, or as a "
            "mapping of those."
        )
    inputs = {}
    for name, values in x.items() if isinstance(x, Mapping) else [("", x)]:
        try:
            values = values.detach() if isinstance(values, Tensor) else torch.tensor(values)
        except (TypeError, ValueError, RuntimeError):
            raise InputError(
                f"{name or 'x'} is not an array of numbers. Pad any sequences to one length."
            ) from None
        inputs[name] = torch.atleast_1d(values)
    counts = sorted({len(values) for values in inputs.values()}) or [0]
    if len(counts) > 1:
        raise InputError(f"The entries of x have {counts} rows. Give each a row for every sample.")
    if counts[0] < LEAST:
        raise InputError(f"A dimension needs at least {LEAST} samples, and x has {counts[0]}.")
    if MASK in inputs and (inputs[MASK].ndim != 2 or not inputs[MASK].any(1).all()):
        raise InputError(f"{MASK} must be (samples, tokens), with a 1 in every row.")
    return inputs


def _outputs(
    network: nn.Module, inputs: dict[str, Tensor], main: str, layers: dict[str, nn.Module]
) -> dict[str, Tensor]:
    """Run the network on `inputs`, and return each of the `layers`' outputs by its name.

    They are unpadded, on the CPU, and of as many samples as fit `MEASURED_VALUES`.
    """
    like = next(network.parameters(), inputs[main])
    kept: dict[str, list[Tensor]] = {}
    batch: dict[str, Tensor] = {}

    def keep(name: str, _module: nn.Module, _inputs: Any, output: Any) -> None:
        """Keep a copy of a layer's first output, since the next layer may work in place."""
        if isinstance(output, tuple | Mapping):
            output = next(iter(output.values() if isinstance(output, Mapping) else output), None)
        if isinstance(output, Tensor) and name not in batch:
            batch[name] = output.to("cpu", torch.float32, copy=True)

    with evaluating(network), torch.no_grad(), ExitStack() as undo:
        # The fast path of torch's transformers passes ragged tensors from layer to layer.
        mha = torch.backends.mha
        undo.callback(mha.set_fastpath_enabled, mha.get_fastpath_enabled())
        mha.set_fastpath_enabled(False)
        for name, layer in layers.items():
            undo.enter_context(layer.register_forward_hook(partial(keep, name)))
        for rows in torch.arange(len(inputs[main])).split(batch_size(inputs[main])):
            part = {
                name: values[rows].to(
                    like.device, like.dtype if values.is_floating_point() else None
                )
                for name, values in inputs.items()
            }
            _ = network(**part) if main else network(part[main])
            for name, y in batch.items():
                room = sum(map(Tensor.numel, kept.get(name, ()))) < MEASURED_VALUES
                if room and y.shape[:1] == rows.shape:
                    kept.setdefault(name, []).append(_unpadded(y, inputs.get(MASK), rows))
            batch.clear()
    return {name: torch.cat(kept.pop(name)) for name in list(kept)}


def _visible_tokens(y: Tensor, mask: Tensor | None, least_axes: int) -> Tensor:
    """(n, longest, ...): the tokens of `y` that the (n, tokens) `mask` shows, and then zeros.

    The tokens lie along the first axis after the samples' that is as long as the mask. Without a
    mask, such an axis, or `least_axes` axes in all, the result is `y` itself.
    """
    if mask is None or y.ndim < least_axes or mask.shape[1] not in y.shape[1:]:
        return y
    shown, y = mask.cpu() != 0, y.movedim(y.shape.index(mask.shape[1], 1), 1)
    return nn.utils.rnn.pad_sequence(y[shown].split(shown.sum(1).tolist()), batch_first=True)


def _unpadded(y: Tensor, mask: Tensor | None, rows: Tensor | slice) -> Tensor:
    """The output `y` for these `rows` of the whole `mask`, without the tokens that it hides.

    A sample is all its other tokens, or their mean if the mask's sequences differ in length.
    """
    # An (n, width) output is no sequence, even if it is as wide as one.
    tokens = _visible_tokens(y, None if mask is None else mask[rows], least_axes=3)
    if mask is None or tokens is y:
        return y
    lengths, tokens = mask.cpu().count_nonzero(1), tokens.flatten(2)
    if (lengths == lengths[0]).all():
        return tokens
    # In single precision, the mean of equal tokens would vary with their number.
    return (tokens.sum(1, dtype=torch.float64) / lengths[rows, None]).float()


def _dimension(name: str, y: Tensor) -> LayerDimension:
    """The dimension of the output `y` of the layer `name`, or 0 if it hardly varies.

    Values that are not finite raise `InputError`.
    """
    if not y.isfinite().all():
        raise InputError(f"The values at {name} are not all finite. Check x and the weights.")
    try:
        with threadpool_limits(1):
            found, _ = estimate_dimension((y if y.ndim == 4 else y.reshape(len(y), -1)).numpy())
    except InputError:
        return LayerDimension(0)
    dimension = LayerDimension(found.dimension)
    dimension.range, dimension.grade = (found.low, found.high), found.grade
    dimension.warnings = found.doubts
    return dimension
