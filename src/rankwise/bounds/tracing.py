"""Following any forward pass with torch.fx, as a graph of the steps that the samples take."""

import operator
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor, fx, nn

from rankwise.errors import InputError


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
        return self.args[0] if self.args else self.kwargs.get("input")

    @property
    def call(self) -> str:
        """The name of the function or method. It is empty for a layer."""
        target = self.node.target
        name = "" if self.layer is not None else getattr(target, "__name__", str(target))
        return name.removesuffix("_")

    def __str__(self) -> str:
        if self.layer is None:
            return f"the operation `{self.call}`"
        return f"the layer `{self.node.target}` ({type(self.layer).__name__})"


class Trace(fx.Interpreter):
    """Runs the model's graph on an example batch, without its layers' hooks, and lists `steps`."""

    def __init__(self, model: nn.Module, example: Tensor) -> None:
        root = nn.Sequential(model) if isinstance(model, nn.Linear | nn.Conv2d) else model
        try:
            super().__init__(root, garbage_collect_values=False, graph=_Tracer().trace(root))
            self.extra_traceback = False
            self._follow_changes_in_place()
            self.result = self.run(example.clone())
        except Exception as error:  # this runs the user's own forward
            raise InputError(
                f"The forward pass of {type(model).__name__} cannot be followed ({error}). "
                "The bounds need a fixed sequence of layers, such as an nn.Sequential."
            ) from None
        self.first, *inner, self.last = self.graph.nodes
        self.steps: list[Step] = []
        self.aside: list[Step] = []
        """Operations that no sample passes through, such as arithmetic on a buffer."""
        carrying = {self.first}
        for node in inner:
            sources = [other for other in node.all_input_nodes if other in carrying]
            if node.op in ("placeholder", "get_attr") or _is_about_shape(node):
                continue
            layer = root.get_submodule(node.target) if node.op == "call_module" else None
            args, kwargs = self.fetch_args_kwargs_from_env(node)
            step = Step(node, layer, sources, args, kwargs, self.env[node])
            if sources:
                carrying.add(node)
            (self.steps if sources else self.aside).append(step)
        for i, step in enumerate(self.steps):
            step.later.extend(self.steps[i + 1 :])

    def _follow_changes_in_place(self) -> None:
        """After `h.relu_()`, whatever reads h reads that step's output."""
        for node in filter(self._is_in_place, self.graph.nodes):
            changed = node.all_input_nodes[0]
            for user in [user for user in changed.users if user > node]:
                user.replace_input_with(changed, node)

    def _is_in_place(self, node: fx.Node) -> bool:
        if node.op == "call_module":
            return getattr(self.module.get_submodule(str(node.target)), "inplace", False)
        name = getattr(node.target, "__name__", str(node.target))
        marked = name.endswith("_") and not name.endswith("__")
        return node.op.startswith("call") and bool(marked or node.kwargs.get("inplace"))

    def fetch_args_kwargs_from_env(self, n: fx.Node) -> Any:
        args, kwargs = super().fetch_args_kwargs_from_env(n)
        return ((args[0].clone(), *args[1:]) if self._is_in_place(n) else args), kwargs

    def call_module(self, target: Any, args: Any, kwargs: Any) -> Any:
        return self.module.get_submodule(target).forward(*args, **kwargs)

    def repeat(self, step: Step, x: Tensor) -> Tensor:
        """The step's output for another input."""
        return getattr(self, step.node.op)(step.node.target, (x, *step.args[1:]), step.kwargs)

    def value_at(self, node: fx.Node, x: Tensor) -> Tensor:
        """The forward pass on other samples, as far as `node`."""
        later = {other: None for other in self.graph.nodes if other > node}
        start = fx.Interpreter(self.module, garbage_collect_values=False, graph=self.graph)
        start.run(x.to(self.env[self.first], copy=True), initial_env=later)
        return start.env[node]


class _Tracer(fx.Tracer):
    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        return has_weights(module) or super().is_leaf_module(module, name)


def has_weights(module: nn.Module | None) -> bool:
    """A dense layer or a convolution, or a subclass that computes the same."""
    kinds = (nn.Linear, nn.Conv1d, nn.Conv2d)
    return getattr(type(module), "forward", None) in [kind.forward for kind in kinds]


def _is_about_shape(node: fx.Node) -> bool:
    """As in x.view(x.size(0), -1) or x.shape[0]."""
    if node.target == "size" or (node.target is getattr and node.args[1] == "shape"):
        return node.op != "call_module"
    return node.target is operator.getitem and all(map(_is_about_shape, node.all_input_nodes))
