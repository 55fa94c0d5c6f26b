"""Reading any classifier's output as logits.

A last softmax or sigmoid changes no prediction. But it flattens the gradients that an attack
follows, and it moves a single output's threshold from 0 to ½. So we take what goes into it.
"""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from rankwise.attacks.base import Network
from rankwise.errors import InputError

SQUASHES = ("softmax", "sigmoid", "sigmoid_", "expit")
SCORE_KEYS = ("logits", "logit", "scores", "out", "output")
NEEDS_LOGITS = "The model must return one tensor of logits, of shape (n, classes)."
FAR = 1000.0
"""This far from the data, an output that is no probability leaves [0, 1]."""


class _HeadRecorder(TorchFunctionMode):
    """Records the input of the last softmax or sigmoid, and the output of the last dense layer."""

    squashed: Tensor | None = None
    linear: Tensor | None = None

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name = getattr(function, "__name__", "").removeprefix("special_")
        if name in SQUASHES:
            self.squashed = (args[0] if args else kwargs["input"]).clone()
        output = function(*args, **(kwargs or {}))
        if name == "linear":
            self.linear = output
        return output


def as_logits(model: Network, example: Tensor) -> Network:
    """Wrap `model` as a function to (n, classes) logits, which leaves its input alone.

    A last softmax or sigmoid is undone, and a single output becomes the logits of two classes.

    A pass on `example` shows whether the model returns logits or probabilities.
    """

    def outputs(x: Tensor) -> Tensor:
        """Run the model on a copy of x, and return a row of outputs for each sample."""
        return _columns(model(x.clone()))

    def unsquashed(x: Tensor) -> Tensor:
        """Run the model on x, and return the input of its last softmax or sigmoid as logits."""
        with _HeadRecorder() as watcher:
            shape = outputs(x).shape
        return two_or_more_logits(watcher.squashed.reshape(shape))

    def logarithms(x: Tensor) -> Tensor:
        """Run the model on x, and return the logarithms of its probabilities as logits."""
        p = outputs(x)
        p = torch.cat([1 - p, p], dim=1) if p.shape[1] == 1 else p
        return p.clamp_min(torch.finfo(p.dtype).tiny).log()

    def logits(x: Tensor) -> Tensor:
        """Run the model on x, and return its outputs as logits."""
        return two_or_more_logits(outputs(x))

    readers = {"squashed": unsquashed, "probabilities": logarithms, "logits": logits}
    return readers[_output_kind(model, example)]


def returns_logits(model: Network, example: Tensor) -> bool:
    """Tell whether `as_logits` takes the outputs of `model` as they are."""
    return _output_kind(model, example) == "logits"


def _output_kind(model: Network, example: Tensor) -> str:
    """Tell whether `model` returns `"logits"`, `"squashed"` ones, or other `"probabilities"`."""
    with _HeadRecorder() as seen:
        output = _columns(model(example.clone()))
    if (z := seen.squashed) is not None and z.numel() == output.numel():
        z = z.reshape(output.shape)
        if output.allclose(z.sigmoid()) or (output.shape[1] > 1 and output.allclose(z.softmax(1))):
            return "squashed"
    is_linear = seen.linear is not None and seen.linear.flatten().equal(output.flatten())
    if not is_linear and _are_probabilities(output):  # computed in some way that was not seen
        far = [_columns(model(sign * FAR * (example + 1))).nan_to_num(0.5) for sign in (1, -1)]
        if all(((each >= 0) & (each <= 1)).all() for each in far):
            return "probabilities"
    return "logits"


def _are_probabilities(output: Tensor) -> bool:
    """Tell whether all outputs lie in [0, 1], and each row of several adds up to 1."""
    add_up = output.shape[1] == 1 or (output.sum(1) - 1).abs().max() < 1e-4
    return bool(add_up and output.min() >= 0 and output.max() <= 1)


def class_scores(output: Any) -> Tensor:
    """Find the tensor of class scores in what a model returns, or raise `InputError`.

    It is the output itself, its `logits`, a tuple's first item, or a dict's only tensor.
    """
    if isinstance(output, Tensor):
        return output
    if hasattr(output, "logits"):
        return class_scores(output.logits)
    if isinstance(output, Mapping):
        tensors = [key for key, value in output.items() if isinstance(value, Tensor)]
        keys = [key for key in SCORE_KEYS if key in output][:1] or tensors
        if len(keys) == 1:
            return class_scores(output[keys[0]])
        raise InputError(f"The model returns a dict of {tensors}. Call the class scores `logits`.")
    if isinstance(output, tuple | list) and output:
        return class_scores(output[0])
    raise InputError(NEEDS_LOGITS)


def _columns(output: Any) -> Tensor:
    """Return a model's output as a matrix with a row for each sample, or raise `InputError`."""
    scores = class_scores(output)
    if scores.ndim not in (1, 2):
        raise InputError(NEEDS_LOGITS)
    return scores[:, None] if scores.ndim == 1 else scores


def two_or_more_logits(output: Tensor) -> Tensor:
    """Turn a single output z into the logits (0, z) of classes 0 and 1, and keep any others."""
    return nn.functional.pad(output, (1, 0)) if output.shape[1] == 1 else output
