"""From a user's module to a `OperationGraph` that is checked to compute the same logits."""

import copy
from contextlib import suppress

import torch
from torch import Tensor, nn

from rankwise.attacks.heads import returns_logits, two_or_more_logits
from rankwise.attacks.modules import PROBES, batch_size, logits_of
from rankwise.bounds.certificates.batch_sizes import require_same_calls
from rankwise.bounds.certificates.graph import OperationGraph
from rankwise.bounds.failures import failure_reason
from rankwise.errors import InputError
from rankwise.ops.precision import no_autocast, no_tf32

RECORDED, CHECKED = 3, 16
"""The samples on which a model is recorded, and the most on which its graph is compared with it."""


def read_graph(model: nn.Module, x: Tensor) -> OperationGraph:
    """Read `model` as a frozen `OperationGraph`, or raise `InputError` with the reason."""
    try:
        return _checked_graph(model, x)
    except Exception as error:  # this copies and runs the user's own code
        raise InputError(failure_reason(error)) from error


def _checked_graph(model: nn.Module, x: Tensor) -> OperationGraph:
    """Record `model` on a few samples, and check that the graph gives its logits on others too.

    Returns the frozen graph, or raises `InputError` if they differ. A pass that may have seen the
    size of the batch must also make the same calls on 1 and 2 samples, and on the most that an
    attack uses. A path that it takes only at another size is missed. So is a rare draw from a
    generator that is neither global nor an attribute of a layer.
    """
    most = max(batch_size(x), RECORDED + 1)
    samples = _first(x, min(CHECKED, most))
    expected = logits_of(model, samples)  # this also fills any cache that a first pass builds
    twin = _working_copy(model)
    inputs = samples[:RECORDED].to(next(twin.parameters(), x[:0].float()))
    with no_autocast(inputs), no_tf32():
        graph = OperationGraph(twin, inputs, frozen=True)
        # A probability would always seem to lie above a logit's threshold of 0.
        is_raw = graph.outputs == 1 and not graph.skips_head
        if is_raw and not returns_logits(twin, samples[:PROBES].to(inputs)):
            raise InputError(
                f"The single output of {type(model).__name__} is a probability that is computed by "
                "hand. For a certificate, return its logit, or end in a sigmoid."
            )
        pairs = [(samples, expected)]
        if graph.counts_samples:
            sizes = (RECORDED, 1, 2, most) if _runs_on(twin, inputs[:1]) else (RECORDED, 2, most)
            require_same_calls(twin, [_first(x, n).to(inputs) for n in sizes])
            with suppress(RuntimeError, IndexError, ValueError):  # as after `squeeze()`
                pairs.append((x[:1], logits_of(model, x[:1])))
    if not all(_agrees(graph, *pair) for pair in pairs):
        raise InputError(
            f"{type(model).__name__} does not compute the same each time, or its outputs are not "
            "finite. Check for steps that mix samples or depend on the size of the batch, and for "
            "a probability that is computed by hand."
        )
    return graph


def _runs_on(model: nn.Module, x: Tensor) -> bool:
    """Tell whether `model` gives any output for x. After `squeeze()`, some fail on one sample."""
    with suppress(RuntimeError, IndexError, ValueError):
        model(x.clone())
        return True
    return False


def _first(x: Tensor, n: int) -> Tensor:
    """Return the first n samples, which repeat if there are fewer."""
    return x[torch.arange(n) % len(x)]


def _agrees(graph: OperationGraph, samples: Tensor, logits: Tensor) -> bool:
    """Tell whether `graph` gives these logits on these samples, or their sigmoids."""
    expected = logits.cpu().double()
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
