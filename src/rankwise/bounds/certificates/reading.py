"""From a user's module to a `OperationGraph` that is checked to compute the same logits."""

import copy

import torch
from torch import Tensor, nn

from rankwise.attacks.heads import two_or_more_logits
from rankwise.attacks.modules import batch_size, logits_of
from rankwise.bounds.certificates.graph import OperationGraph
from rankwise.bounds.failures import failure_reason
from rankwise.errors import InputError
from rankwise.ops.precision import no_autocast, no_tf32

CHECKED = 16
"""The samples on which a graph is compared with its model."""


def read_graph(model: nn.Module, x: Tensor) -> OperationGraph:
    """Read `model` as a frozen `OperationGraph`, or raise `InputError` with the reason."""
    try:
        return _checked_graph(model, x)
    except Exception as error:  # this copies and runs the user's own code
        raise InputError(failure_reason(error)) from error


def _checked_graph(model: nn.Module, x: Tensor) -> OperationGraph:
    """Record `model` on three samples, and check that the graph gives its logits on others too."""
    twin = _working_copy(model)
    inputs = _first(x, 3).to(next(twin.parameters(), x[:0].float()))
    with no_autocast(inputs), no_tf32():
        graph = OperationGraph(twin, inputs, frozen=True)
    sizes = [CHECKED, *([1, batch_size(x)] if graph.counts_samples else [])]
    if not all(_agrees(graph, model, _first(x, size)) for size in sizes):
        raise InputError(
            f"{type(model).__name__} does not compute the same on every batch, or its outputs are "
            "not finite. Check for steps that mix samples, or depend on the size of the batch."
        )
    return graph


def _first(x: Tensor, n: int) -> Tensor:
    """Return the first n samples, which repeat if there are fewer."""
    return x[torch.arange(n) % len(x)]


def _agrees(graph: OperationGraph, model: nn.Module, samples: Tensor) -> bool:
    """Tell whether `graph` gives the model's logits on these samples, or their sigmoids."""
    expected = logits_of(model, samples).cpu().double()
    found = two_or_more_logits(graph(samples.cpu().double()))
    forms = [found.log_softmax(1) - expected.log_softmax(1), found - expected.sigmoid()]
    return any(form.abs().max() <= 1e-3 * (1 + expected.abs().max()) for form in forms)


def _working_copy(model: nn.Module) -> nn.Module:
    """Copy `model` as attacks see it: in evaluation mode, and in fp32 or better."""
    plain = [each for m in model.modules() for each in vars(m).values() if isinstance(each, Tensor)]
    # deepcopy refuses a tensor that autograd has computed, such as `self.scale = 2 * parameter`.
    twin = copy.deepcopy(model, {id(each): each.detach().clone() for each in plain})
    tensors = (*twin.parameters(), *twin.buffers())
    if any(each.dtype in (torch.float16, torch.bfloat16) for each in tensors):
        twin.float()
    return _unwrapped(twin).eval()


def _unwrapped(module: nn.Module) -> nn.Module:
    """Strip the wrappers of `torch.compile` and DataParallel, which hide the calls within them."""
    for name, child in module.named_children():
        if (inner := _unwrapped(child)) is not child:
            setattr(module, name, inner)
    if module._forward_pre_hooks or module._forward_hooks:
        return module
    if type(module) is nn.DataParallel:
        return module.module
    return dict(module.named_children()).get("_orig_mod", module)
