"""Recording what a forward pass computes, as the calls that reach torch's dispatcher.

These are the ATen calls that `torch.export` sees. They are the same however the network is written:
as modules, functions, hooks or TorchScript. Here they are recorded during one real pass, which
takes milliseconds and needs none of torch's compiler.

One pass shows one path through the code. So whatever could choose another path is refused: a
sample's value that reaches Python, and a comparison of the size of the batch. A pass that may have
seen that size in any other way is marked, so that it can be recorded at other sizes too.
"""

import operator
import pickle
import random
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules import module as modules
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.weak import WeakIdKeyDictionary

from rankwise.attacks.heads import class_scores
from rankwise.bounds.certificates.operations import Shape
from rankwise.bounds.certificates.origins import Operand, Origins
from rankwise.errors import InputError, first_line

COPIES = ("clone", "_to_copy", "lift_fresh_copy")
MOVES = {
    **dict.fromkeys(("index", "index_select", "gather", "repeat", "flip", "roll"), ("self",)),
    **dict.fromkeys(("pixel_shuffle", "pixel_unshuffle", "channel_shuffle", "zero"), ("self",)),
    **{f"{kind}_pad{n}d": ("self",) for kind in ("reflection", "replication") for n in (1, 2, 3)},
    **dict.fromkeys(("constant_pad_nd", "fill", "masked_fill"), ("self", "value")),
    **dict.fromkeys(("cat", "stack"), ("tensors",)),
    "where": ("self", "other"),
    "copy": ("self", "src"),
    "index_copy": ("self", "source"),
}
"""Calls that only move entries, with the arguments that those come from."""
FACTORIES = (
    *("empty_like", "zeros_like", "ones_like", "full_like"),
    *("new_empty", "new_empty_strided", "new_zeros", "new_ones", "new_full"),
)
"""Calls that take only the shape, the dtype and the device from their tensor."""
ESCAPES = (
    *("tolist", "numpy", "__array__", "__dlpack__", "data_ptr", "untyped_storage", "storage"),
    *("apply_", "map_", "map2_", "__float__", "__int__", "__index__", "__bool__"),
)
"""Methods that hand a tensor's entries to Python, where the dispatcher may not see it.

`torch.Tensor([x])`, for one, hides its conversion of x to a number.
"""
INDEXING = ("__getitem__", "__setitem__")
FROM_LISTS = ("tensor", "as_tensor", "asarray", "new_tensor", "new", *INDEXING)
"""Calls that turn a list of tensors into one tensor without the dispatcher."""
SAME_FOR_ANY_BATCH = (
    *("dim", "ndim", "ndimension", "dtype", "device", "is_cuda", "is_nested"),
    *("is_floating_point", "requires_grad"),
)
"""What a pass may ask of a tensor without learning anything of the size of the batch."""
ON_DATA = "it branches on its data, or takes it out of torch"
COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd


@dataclass(frozen=True)
class Constant:
    """A tensor that no sample affects. `read` gives it, from the weights of that moment if live."""

    read: Callable[[], Tensor]


@dataclass(frozen=True)
class Call:
    """One ATen call that computes a value from the samples."""

    name: str
    """ATen's, without the underscore of a call in place. Empty for a later result of a call."""
    function: Any
    arguments: dict[str, Any]
    """By ATen's names, with defaults. Each tensor is an `Operand` or a `Constant`."""
    operands: list[Operand]
    shape: Shape | None
    """Of one sample's result, or None if that has no row for each sample."""
    dtype: torch.dtype
    place: str
    """The function that the user's code called, and the layer that did, in words."""


class Recording(TorchDispatchMode):
    """The calls of one forward pass of a model.

    Attributes:
        calls: Each call, by the number of the value that it gives. Value 0 is the input.
        result: The model's class scores.
        counts_samples: Whether the pass may have seen the size of the batch.
    """

    def __init__(self, model: nn.Module, example: Tensor, whole: Collection[str], frozen: bool):
        """Run `model` on `example`, or raise `InputError` if the pass cannot be followed.

        A call that torch composes of others is recorded as those, unless it is named in `whole`.
        If `frozen`, constants are float64 copies on the CPU. Otherwise they follow the weights.
        """
        super().__init__()
        self.calls: dict[int, Call] = {}
        self.origins, self.counts_samples = Origins(len(example)), False
        self.function, self.refusal, self.is_busy = "", "", False
        self._whole, self._frozen, self._layers = whole, frozen, [""]
        self._live: WeakIdKeyDictionary = WeakIdKeyDictionary()
        for weight in () if frozen else (*model.parameters(), *model.buffers()):
            self._live[weight] = Constant(lambda weight=weight: weight)  # type: ignore[misc]
        states = _random_states(model)
        try:
            # Without autograd, calls such as `linear` arrive whole.
            with torch.inference_mode(), self._naming_layers(model):
                self.origins.add_value(x := example.clone())
                with torch.jit.optimized_execution(False), _PythonWatch(self), self:
                    output = model(x)
                result = self.origins.operand(class_scores(output))
        except Exception as error:  # this runs the user's own forward
            self.refusal = self.refusal or first_line(error).rstrip(".")
        if _random_states(model) != states:
            self.refusal = self.refusal or "it draws numbers from `random` or `numpy.random`"
        if self.refusal or result is None:
            raise InputError(
                f"The forward pass of {type(model).__name__} cannot be followed: "
                f"{self.refusal or 'its output does not come from its input'}."
            )
        self.result = result

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Keep torch from importing its compiler for this class, which takes seconds."""
        return False

    @contextmanager
    def _naming_layers(self, model: nn.Module) -> Iterator[None]:
        """Keep track of the layer that is running, for the messages."""
        names = {id(layer): name for name, layer in model.named_modules()}

        def enter(layer: nn.Module, *_: Any) -> None:
            """Note the name of a layer that starts to run, as a hook before its forward pass."""
            name, kind = names.get(id(layer)), type(layer).__name__
            self._layers.append(f" in the layer `{name}` ({kind})" if name else f" in {kind}")

        def leave(*_: Any) -> None:
            """Forget the layer that has just finished, as a hook after its forward pass."""
            self._layers.pop()

        with (
            modules.register_module_forward_pre_hook(enter),
            modules.register_module_forward_hook(leave),
        ):
            yield

    def refuse(self, reason: str) -> None:
        """Note why the pass cannot be followed. An exception could be caught by the user's code."""
        self.refusal = self.refusal or f"{reason}{self._layers[-1]}"

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, func.overloadpacket.__name__.removesuffix("_")
        was_busy, self.is_busy = self.is_busy, True
        try:
            varies = any(map(self.origins.follows, tree_leaves((args, kwargs))))
            self.counts_samples |= varies and not self.function  # TorchScript cannot be watched
            is_composite = torch._C._dispatch_has_kernel_for_dispatch_key(func.name(), COMPOSITE)
            if func.namespace != "aten":
                name = func.name()
            elif is_composite and not (varies and name in self._whole):
                with self:
                    return func._op_dk(COMPOSITE, *args, **kwargs)
            if name in FACTORIES or (torch.Tag.inplace_view in func.tags and name != "set"):
                return func(*args, **kwargs)
            if varies or torch.Tag.nondeterministic_seeded in func.tags:
                return self._run_on_samples(name, func, args, kwargs)
            return self._run_on_constants(func, args, kwargs)
        except InputError as error:
            self.refuse(str(error))
            raise
        finally:
            self.is_busy = was_busy

    def _run_on_constants(self, func: Any, args: Any, kwargs: Any) -> Any:
        """Run a call that no sample affects. One on live weights runs again at each reading."""
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, Tensor)]
        if not any(each in self._live for each in tensors):
            return func(*args, **kwargs)
        given = tree_map_only(Tensor, self._constant, (args, kwargs))

        def again(i: int) -> Tensor:
            """Compute the call's result number i from today's weights, which it leaves alone."""
            args, kwargs = tree_map_only(Constant, lambda each: each.read().clone(), given)
            return tree_leaves(func(*args, **kwargs))[i]

        output = func(*args, **kwargs)
        for i, each in enumerate(tree_leaves(output)):
            if isinstance(each, Tensor) and each.is_inference():  # and so not a weight itself
                self._live[each] = Constant(lambda i=i: again(i))  # type: ignore[misc]
        return output

    def _constant(self, x: Tensor) -> Constant:
        """Wrap a tensor that no sample affects as a `Constant`: a live weight, or else a copy."""
        if x in self._live and not self.origins.follows(x):
            return self._live[x]
        with torch.inference_mode(False):
            x, is_widened = x.detach(), self._frozen and x.is_floating_point()
            copy = x.to("cpu", torch.float64, copy=True) if is_widened else x.clone()
        return Constant(lambda: copy)

    def _run_on_samples(self, name: str, func: Any, args: Any, kwargs: Any) -> Any:
        """Run a call that involves the samples, and record what it does with them.

        It refuses the pass if the call hands their values to Python, or its shape depends on them.
        """
        if func.is_view or name == "_unsafe_view":
            return func(*args, **kwargs)
        formals = func._schema.arguments
        given = {each.name: each.default_value for each in formals}
        given |= dict(zip(given, args, strict=False)) | kwargs
        written = [given[f.name] for f in formals if f.alias_info and f.alias_info.is_write]
        if self._only_moves(name, given):
            numbers = self._moved(name, func, given, len(args), kwargs)
            self.origins.assign(output := func(*args, **kwargs), numbers)
            return output
        given = {f.name: given[f.name] for f in formals if not f.is_out}
        arguments = tree_map_only(
            Tensor, lambda x: self.origins.operand(x) or self._constant(x), given
        )
        leaves = tree_leaves(arguments, is_leaf=lambda each: isinstance(each, Operand))
        operands = [each for each in leaves if isinstance(each, Operand)]
        output = func(*args, **kwargs)
        if not operands and torch.Tag.nondeterministic_seeded not in func.tags:
            for each in tree_leaves(written):  # it has met only the constants beside the samples
                self.origins.assign(each, torch.zeros(()))
            return output
        results = [each for each in tree_leaves((output, written)) if each is not None]
        leaks = not all(isinstance(each, Tensor) for each in results) or name == "set"
        if leaks or torch.Tag.dynamic_output_shape in func.tags:
            self.refuse(f"{ON_DATA}, at `{self.function or name}`")
            return output
        place = f"the operation `{self.function or name}`{self._layers[-1]}"
        for i, each in enumerate({id(each): each for each in results}.values()):
            shape = self.origins.sample_shape(each)
            call = Call("" if i else name, func, arguments, operands, shape, each.dtype, place)
            self.calls[self.origins.add_value(each)] = call
        return output

    def _only_moves(self, name: str, given: dict[str, Any]) -> bool:
        """Tell whether a call moves entries unchanged, to places that no sample affects."""
        if (name not in MOVES and name not in COPIES) or given.get("out") is not None:
            return False
        carriers = MOVES.get(name, ("self",))
        others = [value for key, value in given.items() if key not in carriers]
        if any(map(self.origins.follows, tree_leaves(others))):
            return False
        tensors = [
            x for x in tree_leaves([given[key] for key in carriers]) if isinstance(x, Tensor)
        ]
        dtype = given.get("dtype") or tensors[0].dtype
        return dtype.is_floating_point and all(
            torch.promote_types(x.dtype, dtype) == dtype for x in tensors if self.origins.follows(x)
        )

    def _moved(
        self, name: str, func: Any, given: dict[str, Any], by_position: int, kwargs: Any
    ) -> Tensor:
        """Return the serial numbers of a call's output, for a call that only moves entries.

        It runs the call on its inputs' serial numbers in place of their values.
        """
        if name in COPIES:
            return self.origins.numbers(given["self"])
        numbers = tree_map_only(
            Tensor, Tensor.cpu, {k: given[k] for k in given.keys() - MOVES[name]}
        )
        for key in MOVES[name]:
            carried = tree_map_only(int | float, lambda _: 0, given[key])
            numbers[key] = tree_map_only(Tensor, lambda x: self.origins.numbers(x).clone(), carried)
        positional = [numbers[key] for key in list(given)[:by_position]]
        return func(*positional, **{key: numbers[key] for key in kwargs})


def _random_states(model: nn.Module) -> bytes:
    """Return the states of Python's and NumPy's generators, which no dispatcher sees.

    They are the global ones, and any that a layer of `model` holds as an attribute.
    """
    kinds = random.Random, np.random.Generator, np.random.RandomState
    held = [each for m in model.modules() for each in vars(m).values() if type(each) in kinds]
    return pickle.dumps((random.getstate(), np.random.get_state(), held))


class _PythonWatch(TorchFunctionMode):
    """Watches what a recorded pass asks of its tensors in Python, which no dispatcher sees."""

    def __init__(self, recording: Recording) -> None:
        super().__init__()
        self.recording = recording

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        recording, kwargs = self.recording, kwargs or {}
        if recording.is_busy:
            return func(*args, **kwargs)
        name, follows = getattr(func, "__name__", ""), recording.origins.follows
        name = func.__self__.__name__ if name == "__get__" else name
        own = bool(args) and follows(args[0])
        given = args[1] if name in INDEXING and isinstance(args[1], tuple) else args
        lists = [each for each in (*given, *kwargs.values()) if isinstance(each, list | tuple)]
        if (own and name in ESCAPES) or (
            name in FROM_LISTS and any(map(follows, tree_leaves(lists)))
        ):
            recording.refuse(f"{ON_DATA}, at `{name.strip('_')}`")
        recording.function = name.strip("_")
        try:
            output = func(*args, **kwargs)
        finally:
            recording.function = ""
        if name in SAME_FOR_ANY_BATCH or not any(map(follows, tree_leaves((args, kwargs)))):
            return output
        has_rows = own and self._has_rows(args[0])
        if has_rows and name in ("shape", "size"):
            if isinstance(output, torch.Size):
                output = torch.Size([_BatchSize(output[0], recording), *output[1:]])
            elif (*args[1:], *kwargs.values())[0] % args[0].ndim:
                return output
            else:
                output = _BatchSize(output, recording)
        # Any other answer may show the size: a number, a tuple of rows, or `ones_like(x)`.
        recording.counts_samples |= not self._has_rows(output)
        return output

    def _has_rows(self, x: Any) -> bool:
        """Tell whether x is a tensor that depends on the samples, with a row for each."""
        origins = self.recording.origins
        return origins.follows(x) and x.shape[:1] == (origins.samples,)


def _watched(comparison: Callable[[Any, Any], bool]) -> Any:
    """Return a method of `_BatchSize` that compares, and refuses if batches could differ in it."""

    def compare(size: "_BatchSize", other: Any) -> bool:
        """Compare the batch size with `other`, and refuse the pass if another size could differ."""
        if isinstance(other, _BatchSize):
            other = int(other)
        elif isinstance(other, int | float):
            outcomes = {comparison(n, other) for n in (1, max(other, 1), max(other, 1) + 1)}
            if len(outcomes) > 1:
                size.recording.refuse("it branches on the size of the batch")
        return comparison(int(size), other)

    return compare


class _BatchSize(int):
    """The number of samples in a recorded pass. It may give shapes, but not decide a branch."""

    recording: Recording

    def __new__(cls, size: int, recording: Recording) -> "_BatchSize":
        self = super().__new__(cls, size)
        self.recording = recording
        return self

    __eq__, __ne__ = _watched(operator.eq), _watched(operator.ne)
    __lt__, __le__ = _watched(operator.lt), _watched(operator.le)
    __gt__, __ge__ = _watched(operator.gt), _watched(operator.ge)
    __hash__ = int.__hash__
