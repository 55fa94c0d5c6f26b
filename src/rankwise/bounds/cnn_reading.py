"""Reading a user's network as the CNN of §3.1, or saying why it is not one."""

import copy
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from rankwise.bounds import pooling
from rankwise.bounds.network import ARITHMETIC, LayerSequence
from rankwise.bounds.tracing import Step, Trace
from rankwise.errors import InputError
from rankwise.ops.modes import evaluating
from rankwise.ops.precision import no_autocast

PROBES = 2
"""The made-up samples on which the forward pass is followed."""
Initial = nn.Module | Mapping[str, Tensor]


class TracedCnn(LayerSequence):
    """A traced network of convolutions, dense layers and pooling, as the CNN bounds need it.

    Before its first layer, it may shift and scale the samples by fixed amounts.
    """

    NEEDS = (
        "nn.Conv2d and nn.Linear layers, with only element-wise activations, pooling, flattening "
        "and dropout between them"
    )
    pools = False

    def __init__(self, trace: Trace) -> None:
        for node, value in trace.env.items():
            if node.op == "get_attr" and isinstance(value, nn.Parameter) and value.requires_grad:
                raise self.refusal(
                    f"the parameter `{node.target}`, used outside an nn.Conv2d or nn.Linear"
                )
        super().__init__(trace)

    def accept(self, step: Step) -> bool:
        """Record a step and return True if the CNN theorems cover it, or else return False.

        Pooling that can lengthen its input raises `InputError`.
        """
        if not isinstance(step.output, Tensor) or step.output.shape[:1] != (PROBES,):
            return False
        if pooling.kind_of(step):
            if not pooling.is_nonexpansive(step, self.trace):
                raise InputError(
                    f"The bounds do not cover {step}: its windows overlap or are scaled up, so "
                    "this pooling can lengthen its input. Use windows that lie apart, with a "
                    "stride of at least their size."
                )
            self.pools = True
            return True
        return super().accept(step) or (step.call in ARITHMETIC and not self.layers)


def read_pair(model: nn.Module, initial: Initial, x: Tensor) -> tuple[TracedCnn, TracedCnn]:
    """Trace the trained `model` and its `initial` version, and return both as `TracedCnn`s.

    `initial` is a module or a state dict. Only the shape of a sample of `x` matters. Raises
    `InputError` if an argument is invalid, the bounds do not cover a network, or the layers differ.
    """
    if not isinstance(model, nn.Module):
        raise InputError("The model must be an nn.Module. For a loaded run, pass its `.network`.")
    if not isinstance(x, Tensor) or not x.is_floating_point() or x.ndim < 2 or x.numel() == 0:
        raise InputError("The input must be a tensor of floats that holds a batch of samples.")
    if isinstance(initial, Mapping):
        state, initial = initial, _working_copy(model, x)
        try:
            initial.load_state_dict(state)
        except RuntimeError as error:
            raise InputError(
                f"The initial weights do not fit the model. {' '.join(str(error).split())} "
                "Pass a copy of this model's state dict from before training."
            ) from None
    elif not isinstance(initial, nn.Module):
        raise InputError("`initial` must be the model before training, or its state dict.")
    now, start = _checked_trace(model, x), _checked_trace(initial, x)
    plans = [[(layer.weight.shape, layer.geometry) for layer in net.layers] for net in (now, start)]
    if plans[0] != plans[1]:
        raise InputError(
            "The initial model has other layers than the model. Pass a copy from before training."
        )
    return now, start


def _probe(x: Tensor, like: Tensor) -> Tensor:
    """Make up a small batch of samples shaped like those of x, in the dtype of `like`."""
    return torch.linspace(-1, 1, PROBES * x[0].numel()).view(PROBES, *x.shape[1:]).to(like)


def _working_copy(model: nn.Module, x: Tensor) -> nn.Module:
    """Copy `model` to the CPU, in evaluation mode and in fp32 or better.

    It first runs the model once, and raises `InputError` if it fails on samples shaped like x.
    """
    like = next(model.parameters(), x)
    with evaluating(model), no_autocast(like), torch.no_grad():
        try:  # This pass also refreshes the weights of hooks such as torch's old spectral_norm.
            model(_probe(x, like))
        except (RuntimeError, ValueError, IndexError) as error:
            raise InputError(
                f"The model fails on samples of shape {tuple(x.shape[1:])}: {error}. Pass a batch, "
                "of shape (n, channels, rows, columns) for images."
            ) from None
        return copy.deepcopy(model).to("cpu", torch.promote_types(like.dtype, torch.float32))


def _checked_trace(model: nn.Module, x: Tensor) -> TracedCnn:
    """Trace a copy of `model` as a `TracedCnn`, or raise `InputError` if it cannot be bounded.

    It needs at least one layer, inputs with the axes that each layer expects, finite weights, and a
    trace that computes what the model does.
    """
    model, name = _working_copy(model, x), type(model).__name__
    probe = _probe(x, next(model.parameters(), x))
    with no_autocast(probe):
        expected, cnn = model(probe.clone()), TracedCnn(Trace(model, probe))
    if not cnn.layers:
        raise InputError(f"{name} has no nn.Conv2d or nn.Linear layer to bound.")
    for layer in cnn.layers:
        step = layer.step
        if step.input.ndim != layer.weight.ndim:
            raise cnn.refusal(f"{step} on samples of shape {tuple(step.input.shape[1:])}")
        if not layer.weight.isfinite().all():
            raise InputError(
                f"The layer `{step.node.target}` has weights that are not finite. Use a checkpoint "
                "from before training diverged."
            )
    found = cnn.trace.result
    if not isinstance(expected, Tensor) or not torch.allclose(found, expected, 1e-4, 0, True):
        raise InputError(
            f"{name} does not compute the chain of its layers. Remove hooks that change values, "
            "and dropout that stays on in evaluation mode."
        )
    return cnn
