"""Computing an update's gradients: eagerly, through `torch.compile`, or by replaying a CUDA graph.

A GPU finishes most of a step's kernels sooner than Python can launch them. A CUDA graph launches
a whole forward and backward pass at once, and compiling first fuses the smaller kernels.

A loss that fails to compile runs uncompiled. No graph is replayed with a user's own networks,
penalties or callbacks, several devices, accumulated batches or profiling.
"""

import logging
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from rankwise.errors import first_line
from rankwise.ops.precision import no_autocast
from rankwise.training.algorithm import Tensors, Update
from rankwise.training.compile_cache import drop_damaged_kernels
from rankwise.training.loss import Loss

log = logging.getLogger(__name__)

Objective = Callable[[Any, Tensors], Loss]

PASSES_BEFORE_CAPTURE = 2
"""cuDNN, cuBLAS and the loss scaler set themselves up on first use, which no graph may record."""


class Gradients:
    """The forward and backward passes of one training.

    `backward(update, total)` differentiates a loss by the parameters of the update's optimiser.
    Each kind of update is compiled or captured when it first comes.
    """

    def __init__(self, nets: nn.Module, backward: Callable[[Update, Tensor], None]) -> None:
        self.nets, self.backward = nets, backward
        self._compiled: dict[Hashable, Objective] = {}
        self._captured: dict[Hashable, CapturedPass] = {}

    def compute(self, update: Update, given: Tensors, compile: bool, capture: bool) -> Tensors:
        """Run the update's forward and backward pass on `given`, and return its loss's terms.

        The gradients are left in the parameters. With `compile` the loss goes through
        `torch.compile`, and with `capture` the pass is recorded as a CUDA graph and replayed from
        then on. Either is done once for each kind of update.
        """
        kind = update.loss, update.variant, *((name, each.shape) for name, each in given.items())
        if kind in self._captured:
            return self._captured[kind].replay(given)
        if compile and kind not in self._compiled:
            if not self._compiled:  # this process's earlier jobs count as recompilations
                torch.compiler.reset()
            self._compiled[kind] = compiled(update.loss, self.nets, given)
        objective = self._compiled.get(kind, update.loss)

        def forward_and_backward(inputs: Tensors) -> Tensors:
            """Compute the loss and its gradients, and return its detached terms."""
            loss = objective(self.nets, inputs)
            self.backward(update, loss.total)
            return {name: term.detach() for name, term in loss.terms.items()}

        if not capture:
            return forward_and_backward(given)
        self._captured[kind] = CapturedPass(forward_and_backward, self.nets, given, *self._shared)
        return self._captured[kind].replay(given)

    def release(self) -> None:
        """Free the captured CUDA graphs now, since doing so later breaks another job's capture."""
        self._captured.clear()

    @cached_property
    def _shared(self) -> tuple[torch.cuda.Stream, Any]:
        """One stream and one memory pool for all graphs, since they never run at the same time."""
        return torch.cuda.Stream(), torch.cuda.graph_pool_handle()


class CapturedPass:
    """A forward and backward pass as a CUDA graph, for inputs of the example's shapes."""

    def __init__(
        self,
        forward_and_backward: Callable[[Tensors], Tensors],
        nets: nn.Module,
        example: Tensors,
        stream: torch.cuda.Stream,
        pool: Any,
    ) -> None:
        self.inputs = {name: each.clone() for name, each in example.items()}
        self.graph = torch.cuda.CUDAGraph()
        with _rehearsal(nets):
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                for _ in range(PASSES_BEFORE_CAPTURE):
                    forward_and_backward(self.inputs)
            torch.cuda.current_stream().wait_stream(stream)
        nets.zero_grad()
        with torch.cuda.graph(self.graph, pool, stream, capture_error_mode="thread_local"):
            terms = forward_and_backward(self.inputs)
            self.names, self.terms = list(terms), torch.stack([*terms.values()])
        self.gradients = [(parameter, parameter.grad) for parameter in nets.parameters()]

    def replay(self, given: Tensors) -> Tensors:
        """Run the captured pass on `given`, set the gradients, and return copies of the terms."""
        for name, each in self.inputs.items():
            each.copy_(given[name])
        self.graph.replay()
        for parameter, gradient in self.gradients:
            parameter.grad = gradient
        return dict(zip(self.names, self.terms.clone(), strict=True))


def compiled(objective: Objective, nets: nn.Module, example: Tensors) -> Objective:
    """Return `objective` under `torch.compile`, after a trial forward and backward pass.

    If the trial on `example` fails, it logs a warning and returns `objective` as it is. Damaged
    kernels are first deleted from the compiler's cache.
    """
    drop_damaged_kernels()
    function = torch.compile(objective, dynamic=False)

    def run(nets: Any, given: Tensors) -> Loss:
        """Call the compiled objective, with the compiler's settings that the engine needs."""
        # By default the backward pass is compiled under the forward's autocast, which would halve
        # the fp32 penalties, and DDP cuts the graph for hooks that the engine does not use.
        with (
            torch._functorch.config.patch(backward_pass_autocast="off"),
            torch._dynamo.config.patch(optimize_ddp=False),
        ):
            return function(nets, given)

    try:
        with _rehearsal(nets):
            total = run(nets, example).total
            with no_autocast(total):
                trained = [parameter for parameter in nets.parameters() if parameter.requires_grad]
                torch.autograd.grad(total, trained, allow_unused=True)
    except Exception as error:
        log.warning("Running without torch.compile, which failed: %s", first_line(error))
        return objective
    return run


@contextmanager
def _rehearsal(nets: nn.Module) -> Iterator[None]:
    """Restore the running statistics and the random generators after the block's trial passes.

    A resumed run, which rehearses at another step, then stays the same run.
    """
    saved = [(buffer, buffer.clone()) for buffer in nets.buffers()]
    gpus = {parameter.device for parameter in nets.parameters() if parameter.is_cuda}
    with torch.random.fork_rng(devices=gpus):
        try:
            yield
        finally:
            for buffer, before in saved:
                buffer.copy_(before)
