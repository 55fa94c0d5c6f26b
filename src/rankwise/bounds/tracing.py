"""Following any forward pass with torch.fx, as a graph of the steps that the samples take."""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.overrides import TorchFunctionMode

from rankwise.errors import InputError

CASTS = ("to", "type", "type_as", "float", "double", "half", "bfloat16", "cpu", "cuda")
"""Calls that give their first argument another dtype or device. They read no other's values."""
FACTORIES = ("new_tensor", "new_ones", "new_zeros", "new_full")
"""Methods that take only the dtype and the device from their tensor."""
MAX_BRANCHES = 100


@dataclass(frozen=True)
class Step:
    """One layer or operation, with the values that it met on the example batch."""

    node: fx.Node
    layer: nn.Module | None
    sources: list[fx.Node]
    """The inputs that depend on the samples. A skip connection's addition has two."""
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    output: Any
    later: list["Step"] = field(default_factory=list, repr=False, compare=False)
    """The steps that run after this one."""

    @property
    def input(self) -> Any:
        """The step's first argument, as it was on the example batch."""
        return self.args[0] if self.args else self.kwargs.get("input")

    @property
    def call(self) -> str:
        """The name of the function or method. It is empty for a layer."""
        return _call_name(self.node).removesuffix("_")

    @property
    def is_cast(self) -> bool:
        """Whether the step only gives a tensor another device, or another floating-point dtype."""
        return self.call in CASTS and is_float(self.output)

    def __str__(self) -> str:
        if self.layer is None:
            return f"the operation `{self.call}`"
        return f"the layer `{self.node.target}` ({type(self.layer).__name__})"


class Trace(fx.Interpreter):
    """Runs the model's graph on an example batch, without its layers' hooks, and lists `steps`."""

    def __init__(self, model: nn.Module, example: Tensor) -> None:
        root = nn.Sequential(model) if isinstance(model, nn.Linear | nn.Conv2d) else model
        try:
            super().__init__(root, garbage_collect_values=False, graph=_traced(root, example))
            self.extra_traceback = False
            self._follow_changes_in_place()
            self.result = self.run(example.clone())
        except Exception as error:  # this runs the user's own forward
            cause = f": {error}" if isinstance(error, _UnfixedError) else ""
            raise InputError(
                f"The forward pass of {type(model).__name__} cannot be followed as a fixed "
                f"sequence of layers{cause}."
            ) from None
        self.first, *inner, self.last = self.graph.nodes
        self.steps: list[Step] = []
        self.constant_steps: list[Step] = []
        """Operations that no sample passes through, such as arithmetic on a buffer."""
        carrying = {self.first}
        for node in inner:
            sources = [other for other in _values_read(node) if other in carrying]
            if node.op in ("placeholder", "get_attr") or _reads_no_values(node):
                continue
            layer = root.get_submodule(node.target) if node.op == "call_module" else None
            args, kwargs = self.fetch_args_kwargs_from_env(node)
            step = Step(node, layer, sources, args, kwargs, self.env[node])
            if sources:
                carrying.add(node)
            (self.steps if sources else self.constant_steps).append(step)
        for i, step in enumerate(self.steps):
            step.later.extend(self.steps[i + 1 :])

    def _follow_changes_in_place(self) -> None:
        """Rewire the graph so that whatever reads h after `h.relu_()` reads that step's output."""
        for node in filter(self._is_in_place, self.graph.nodes):
            changed = node.all_input_nodes[0]
            for user in [user for user in changed.users if user > node]:
                user.replace_input_with(changed, node)

    def _is_in_place(self, node: fx.Node) -> bool:
        """Tell whether a node overwrites its first argument."""
        if node.op == "call_module":
            return getattr(self.module.get_submodule(str(node.target)), "inplace", False)
        name = _call_name(node)
        marked = name.endswith("_") and not name.endswith("__")
        return node.op.startswith("call") and bool(marked or node.kwargs.get("inplace"))

    def fetch_args_kwargs_from_env(self, n: fx.Node) -> Any:
        """Fetch a node's arguments, copying one that it would overwrite."""
        args, kwargs = super().fetch_args_kwargs_from_env(n)
        return ((args[0].clone(), *args[1:]) if self._is_in_place(n) else args), kwargs

    def call_module(self, target: Any, args: Any, kwargs: Any) -> Any:
        """Run a layer without its hooks."""
        return self.module.get_submodule(target).forward(*args, **kwargs)

    def rerun(self, step: Step, x: Tensor) -> Tensor:
        """Compute a step's output with x in place of its first argument."""
        return getattr(self, step.node.op)(step.node.target, (x, *step.args[1:]), step.kwargs)

    def value_at(self, node: fx.Node, x: Tensor) -> Tensor:
        """Run the forward pass on the samples x as far as `node`, and return that node's value."""
        later = {other: None for other in self.graph.nodes if other > node}
        start = fx.Interpreter(self.module, garbage_collect_values=False, graph=self.graph)
        start.run(x.to(self.env[self.first], copy=True), initial_env=later)
        return start.env[node]


def _traced(root: nn.Module, example: Tensor) -> fx.Graph:
    """Trace `root` into an fx graph, following the branches that `example` takes.

    fx stops at a branch, as in `if x.dtype != torch.float32`. Each is decided, and the tracing
    starts again.
    """
    decisions: list[bool] = []
    while len(decisions) <= MAX_BRANCHES:
        tracer = _Tracer(decisions)
        try:
            with _attributes_kept(root), _CopiesAsCasts():
                return tracer.trace(root)
        except _BranchError as branch:
            decisions.append(_decide(root, tracer.graph, branch.condition, example))
    raise _UnfixedError(f"it has over {MAX_BRANCHES} branches")


@contextmanager
def _attributes_kept(root: nn.Module) -> Iterator[None]:
    """Undo what a traced forward pass stores, as in `self.mean = self.mean.to(x.device)`."""
    before = [(vars(module), dict(vars(module))) for module in root.modules()]
    try:
        yield
    finally:
        for attributes, earlier in before:
            for name in [name for name, value in attributes.items() if isinstance(value, fx.Proxy)]:
                del attributes[name]
            attributes.update(earlier)


class _UnfixedError(Exception):
    """Says in plain words why a forward pass has no fixed sequence of steps."""


class _BranchError(Exception):
    """Raised where tracing meets an `if` whose `condition` has not been decided yet."""

    def __init__(self, condition: fx.Node) -> None:
        self.condition = condition


def _decide(root: nn.Module, graph: fx.Graph, condition: fx.Node, example: Tensor) -> bool:
    """Evaluate a branch's condition, raising `_UnfixedError` if batches could differ in it.

    It may depend only on dtypes, devices and a sample's shape.
    """
    pending, facts = [condition], []
    while pending:
        node = pending.pop()
        if _reads_no_values(node):
            facts.append(node)
        elif node.op == "placeholder":
            raise _UnfixedError("it branches on its data")
        else:
            pending += node.all_input_nodes
    graph.output((condition, facts))
    interpreter = fx.Interpreter(root, graph=graph)
    (decision, found), (_, again) = (
        interpreter.run(batch) for batch in (example.clone(), torch.cat([example, example]))
    )
    if found != again:
        raise _UnfixedError("it branches on the size of the batch")
    return bool(decision)


class _CopiesAsCasts(TorchFunctionMode):
    """Traces `torch.as_tensor(x)` and `torch.tensor(x)`, which fx cannot follow, as `x.to`."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function in (torch.as_tensor, torch.tensor) and args and isinstance(args[0], fx.Proxy):
            return args[0].to(*args[1:], **kwargs, copy=function is torch.tensor)
        return function(*args, **kwargs)


class _Tracer(fx.Tracer):
    """An fx tracer that takes given outcomes at branches, and keeps weighted layers whole."""

    def __init__(self, decisions: list[bool]) -> None:
        """Take the outcomes of the first branches from `decisions`, in the order they are met."""
        super().__init__()
        self.decisions = iter(decisions)

    def to_bool(self, obj: fx.Proxy) -> bool:
        """Return the next branch's outcome, or raise `_BranchError` if it is not known yet."""
        if (decision := next(self.decisions, None)) is None:
            raise _BranchError(obj.node)
        return decision

    def create_arg(self, a: Any) -> Any:
        """Convert an argument for the fx graph, and a tensor type to its name."""
        is_tensor_type = isinstance(a, type(torch.FloatTensor))  # as in x.type(torch.FloatTensor)
        return super().create_arg(f"{a.__module__}.{a.__name__}" if is_tensor_type else a)

    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        """Tell whether a module is one step: torch's own, a dense layer or a convolution."""
        return has_weights(module) or super().is_leaf_module(module, name)


def has_weights(module: nn.Module | None) -> bool:
    """Tell whether a module is a dense layer or a convolution, with torch's own forward pass."""
    kinds = (nn.Linear, nn.Conv1d, nn.Conv2d)
    return getattr(type(module), "forward", None) in [kind.forward for kind in kinds]


def is_float(value: Any) -> bool:
    """Tell whether `value` is a floating-point tensor."""
    return isinstance(value, Tensor) and value.is_floating_point()


def _call_name(node: fx.Node) -> str:
    """Return the name of the function or method that a node calls, or an empty string."""
    is_call = node.op in ("call_function", "call_method")
    return getattr(node.target, "__name__", str(node.target)) if is_call else ""


def _values_read(node: fx.Node) -> list[fx.Node]:
    """List the inputs whose values a node reads. In `mean.type_as(x)`, x is not one."""
    if _call_name(node) in CASTS:
        return node.all_input_nodes[:1]
    if _call_name(node) in FACTORIES:
        read: list[fx.Node] = []
        fx.node.map_arg((node.args[1:], node.kwargs), read.append)
        return read
    return node.all_input_nodes


def _reads_no_values(node: fx.Node) -> bool:
    """Tell whether a node reads only a tensor's shape, dtype or device, as `x.size(0)` does."""
    if node.target is getattr:
        return node.args[1] in ("shape", "ndim", "dtype", "device", "is_cuda")
    if node.target is operator.getitem:
        return all(map(_reads_no_values, node.all_input_nodes))
    return _call_name(node) in ("size", "dim", "is_floating_point")
