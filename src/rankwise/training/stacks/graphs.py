"""A pure function as a flat graph of operations, compiled if that is asked for and possible."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils import _pytree as pytree

from rankwise.errors import first_line
from rankwise.ops.precision import no_autocast
from rankwise.training.compile_cache import drop_damaged_kernels

log = logging.getLogger(__name__)

TINY = 16
"""A matrix product is tiny when two of its three sizes are at most this."""


GPU_OPTIONS: dict[str, Any] = {"triton.cudagraphs": True}
CPU_OPTIONS: dict[str, Any] = {
    "compile_threads": 1,  # the other cores have their own stacks
    "cpp_cache_precompile_headers": False,  # that pays only for many kernels, and here are two
    "cpp.vec_isa_ok": True,  # skips slow trial builds; a failing real one means eager
    "size_asserts": False,
}


class TracedFunction:
    """A pure function, traced once into a flat graph of operations and then called as that.

    Tracing spends the time of `vmap`, `grad` and the networks' Python once, not at each step.

    The graph is for arguments of the example's shapes, and keeps the autocast it was traced under.
    """

    def __init__(
        self, function: Callable[..., Any], example: tuple[Any, ...], compile: bool
    ) -> None:
        leaves, structure = pytree.tree_flatten(example)

        def flat(*tensors: Tensor) -> list[Tensor]:
            """Call the function with a flat list of tensors, and flatten its outputs."""
            outputs, self._outputs = pytree.tree_flatten(
                function(*pytree.tree_unflatten(tensors, structure))
            )
            return outputs

        def trace(**options: Any) -> Callable[..., list[Tensor]]:
            """Record the function's operations as an FX graph, without the unused ones."""
            # On copies, because tracing runs the function, which may update its buffers.
            copies = _copies(leaves)
            graph = make_fx(flat, **options)(*copies)
            graph.graph.eliminate_dead_code()
            graph.recompile()
            return graph

        compiled = _compiled(trace, leaves) if compile else None
        self._run = trace() if compiled is None else compiled

    def __call__(self, *arguments: Any) -> Any:
        leaves = pytree.tree_leaves(arguments)
        with no_autocast(leaves[0]):
            return pytree.tree_unflatten(self._run(*leaves), self._outputs)


def _compiled(
    trace: Callable[..., Any], leaves: list[Tensor]
) -> Callable[..., list[Tensor]] | None:
    """Compile the traced graph, or return None if that fails, as it does without a C++ compiler."""
    on_gpu = leaves[0].is_cuda
    options = GPU_OPTIONS if on_gpu else CPU_OPTIONS
    drop_damaged_kernels()
    try:
        torch.compiler.reset()  # every graph is a new function to compile, and there is a limit
        graph = torch.compile(
            trace(decomposition_table={torch.ops.aten.bmm.default: _bmm}),
            dynamic=False,
            fullgraph=True,
            options=options,
        )
        copies = _copies(leaves)
        with no_autocast(leaves[0]):
            graph(*copies)[0].sum().backward()  # the backward pass is compiled on first use
    except Exception as error:
        log.warning("Running without torch.compile, which failed: %s", first_line(error))
        return None

    def replay(*tensors: Tensor) -> list[Tensor]:
        """Run the CUDA graph and copy its outputs, whose memory the next call reuses."""
        torch.compiler.cudagraph_mark_step_begin()
        return [output.clone() for output in graph(*tensors)]

    return replay if on_gpu else graph


def _bmm(a: Tensor, b: Tensor) -> Any:
    """Compute a tiny batched matrix product as a broadcast sum, or return `NotImplemented`.

    Such a sum fuses with its neighbours where BLAS cannot. A larger product is left to torch.
    """
    if sorted((*a.shape[1:], b.shape[2]))[1] > TINY:
        return NotImplemented
    return (a[:, :, :, None] * b[:, None, :, :]).sum(2)


def _copies(leaves: Sequence[Tensor]) -> list[Tensor]:
    """Detached copies of tensors, which need gradients where the originals do."""
    return [leaf.detach().clone().requires_grad_(leaf.requires_grad) for leaf in leaves]
