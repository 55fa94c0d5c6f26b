"""From a user's module to a `OperationGraph` that is checked to compute the same logits."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from rankwise.attacks.heads import two_or_more_logits
from rankwise.attacks.modules import logits_of
from rankwise.bounds.certificates.graph import OperationGraph
from rankwise.bounds.failures import failure_reason
from rankwise.errors import InputError
from rankwise.ops.precision import no_autocast, no_tf32


def read_graph(model: nn.Module, x: Tensor) -> OperationGraph:
    """Read `model` as a frozen `OperationGraph`, or raise `InputError` with the reason."""
    try:
        return _checked_graph(model, x[torch.arange(16) % len(x)])
    except Exception as error:  # this copies and runs the user's own code
        raise InputError(failure_reason(error)) from error


def _checked_graph(model: nn.Module, samples: Tensor) -> OperationGraph:
    """Trace `model` on three samples, and check that the graph gives its logits on all."""
    name = type(model).__name__
    expected = logits_of(model, samples).cpu().double()
    twin = _working_copy(model)
    for module in twin.modules():
        for hooks in (module._forward_pre_hooks, module._forward_hooks):
            hooks.update({key: _refusing_changes(hook, name) for key, hook in hooks.items()})
    inputs = samples.to(next(twin.parameters(), samples.float()), copy=True)
    with no_autocast(inputs), no_tf32():
        twin(inputs.clone())  # tries the hooks, and refreshes the weights that they compute
        graph = OperationGraph(twin, inputs[:3], frozen=True)
    try:
        found = two_or_more_logits(graph(samples.cpu().double()))
        forms = [found.log_softmax(1) - expected.log_softmax(1), found - expected.sigmoid()]
        agrees = any(form.abs().max() <= 1e-3 * (1 + expected.abs().max()) for form in forms)
    except RuntimeError:
        agrees = False
    if not agrees:
        raise InputError(
            f"{name} does not compute what its layers do, or its outputs are not finite. Check for "
            "steps that mix samples, and for a probability that is computed by hand."
        )
    return graph


def _working_copy(model: nn.Module) -> nn.Module:
    """Copy `model` as attacks see it: in evaluation mode, and in fp32 or better."""
    plain = [each for m in model.modules() for each in vars(m).values() if isinstance(each, Tensor)]
    # deepcopy refuses a tensor that autograd has computed, such as `self.scale = 2 * parameter`.
    twin = copy.deepcopy(model, {id(each): each.detach().clone() for each in plain})
    tensors = (*twin.parameters(), *twin.buffers())
    if any(each.dtype in (torch.float16, torch.bfloat16) for each in tensors):
        twin.float()
    return _unwrapped(twin).eval().requires_grad_(False)


def _unwrapped(module: nn.Module) -> nn.Module:
    """Strip the wrappers of `torch.compile` and DataParallel, which fx cannot follow."""
    for name, child in module._modules.items():
        module._modules[name] = None if child is None else _unwrapped(child)
    if module._forward_pre_hooks or module._forward_hooks:
        return module
    if type(module) is nn.DataParallel:
        return module.module
    return module._modules.get("_orig_mod") or module


def _refusing_changes(hook: Any, name: str) -> Any:
    """Wrap a forward hook so that it raises `InputError` if it replaces a value."""

    def watched(*arguments: Any) -> None:
        """Call the hook, and raise `InputError` if it returns a replacement."""
        if hook(*arguments) is not None:
            raise InputError(
                f"{name} has a hook that changes values, which no certificate follows."
            )

    return watched
