"""Building data, networks and attacks from their `_target_`."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import torch
from torch import nn

import rankwise.data
import rankwise.nets
from rankwise.config.targets import bind_target
from rankwise.data.own import as_splits
from rankwise.data.splits import Splits, is_image
from rankwise.errors import InputError, first_line
from rankwise.nets.layers import Shape
from rankwise.nets.published import framing
from rankwise.nets.sizes import weights_within_memory
from rankwise.processes import make_importable
from rankwise.record.identity import Config, is_published
from rankwise.record.notes import shareable
from rankwise.record.split import Past
from rankwise.settings.data import AUGMENT, augmentations
from rankwise.settings.fields import override_key
from rankwise.settings.hints import hint
from rankwise.settings.run import RunSettings

OWN_TARGETS = frozenset(
    f"{package.__name__}.{name}"
    for package in (rankwise.data, rankwise.nets)
    for name in package.__all__
)

LEFTOVER_KEYS = frozenset(
    key
    for name in rankwise.nets.__all__
    for key in inspect.signature(getattr(rankwise.nets, name)).parameters
) | {"root", "n_train", "n_validation", "n_test", "weight_decay", "momentum", "nesterov", "beta"}
LEFTOVER_KEYS |= {"steps", "step_size", "restarts"}
"""A choice or a recipe leaves these beside a `_target_` that the user has replaced."""


def resolve(key: str, spec: Config, run: RunSettings) -> "partial[Any]":
    """Import the `_target_` of the config node `spec`, and return it as an uncalled `partial`.

    The node's other keys are bound to it. For a user's target, the run's source folders are first
    made importable. `key` is the node's place in the config, for messages.
    """
    if not spec.get("_target_"):
        raise InputError(f"{key} has no _target_. Name the function or class that builds it.")
    if not spec["_target_"].startswith("rankwise."):  # so an untrusted run cannot add to the path
        make_importable(run.source_folders or ())
    return bind_target(key, spec)


def parameter_names(function: Callable[..., Any]) -> tuple[set[str], bool]:
    """The names that a function takes, and whether it takes any other keyword too."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return set(), True
    named = {p.name for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
    return named, any(p.kind == p.VAR_KEYWORD for p in parameters)


def build(
    key: str, spec: Config, run: RunSettings, named_only: bool = False, **offered: Any
) -> Any:
    """Call the `_target_` of the config node `spec` with its keys, and return what it builds.

    It also gets those `offered` arguments that it takes; with `named_only`, `**kwargs` does not
    count as taking them. Keys left over from a recipe are dropped if it does not take them, or
    refused if the user typed them. A failure of the user's code is an `InputError` that names
    `key`.
    """
    bound = resolve(key, spec, run)
    named, takes_any = parameter_names(bound.func)
    optional = {*offered} if named_only or not takes_any else set()
    optional |= set() if takes_any or (named_only and key == "model.net") else LEFTOVER_KEYS
    left_out = optional - named
    _refuse_typed(key, spec, run, left_out & bound.keywords.keys(), named)
    arguments = {k: v for k, v in (bound.keywords | offered).items() if k not in left_out}
    try:
        return bound.func(*bound.args, **arguments)
    except InputError as error:
        raise InputError(f"{key}: {error}" if key != "data" else str(error)) from None
    except Exception as error:
        if spec["_target_"] in OWN_TARGETS and not isinstance(error, TypeError):
            raise
        hints = [_hint(f"{key}.{name}", named) for name in arguments if name not in named]
        remedy = (not takes_any and max(hints, default="")) or "Check its _target_ and keys."
        raise InputError(
            f"{key} cannot be built: {type(error).__name__}: {first_line(error)}. {remedy}"
        ) from None


def by_names(key: str, spec: Config, run: RunSettings, offered: Collection[str]) -> nn.Module:
    """Wrap a user's function so that it can be called with all the `offered` keywords.

    It receives only those that its signature names. A class is first built with its keys, and the
    instance is then the function.
    """
    function: Any = resolve(key, spec, run)
    if inspect.isclass(function.func):
        function = build(key, spec, run)
        named, takes_any = parameter_names(getattr(function, "forward", function))
    else:
        named, takes_any = parameter_names(function.func)
        unknown = set() if takes_any else function.keywords.keys() - named
        _refuse_typed(key, spec, run, unknown, named)
        for name in sorted(unknown - LEFTOVER_KEYS):
            raise _no_such_argument(f"{key}.{name}", spec, named)
        given = {name: value for name, value in function.keywords.items() if name not in unknown}
        function, offered = partial(function.func, **given), {*offered} - given.keys()
    return _ByNames(function, [name for name in offered if takes_any or name in named])


class _ByNames(nn.Module):
    """Calls a function with the keywords in `names`, and drops the others.

    It is a module so that a user's own module, and the tensors that it holds, can move to a device.
    """

    def __init__(self, function: Callable[..., Any], names: list[str]) -> None:
        super().__init__()
        self.function, self.names = function, names

    def forward(self, **inputs: Any) -> Any:
        """Call the function with only those `inputs` that are in `names`, and return its result."""
        return self.function(**{name: inputs[name] for name in self.names})

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> Any:
        """Move the function's bound arguments and attributes along with the module.

        `Module.to` comes here. Torch passes over such tensors unless they are a module's buffers.
        """
        function = self.function
        if isinstance(function, nn.Module):
            holders = [vars(module) for module in function.modules()]
        elif isinstance(function, partial):
            holders = [function.keywords]
        else:
            holders = [getattr(function, "__dict__", {})]
        for held in holders:
            for name, value in held.items():
                if isinstance(value, torch.Tensor):
                    held[name] = fn(value)
                elif isinstance(value, nn.Module):
                    value._apply(fn)
        return super()._apply(fn, recurse)


def _refuse_typed(
    key: str, spec: Config, run: RunSettings, left_out: Collection[str], named: set[str]
) -> None:
    """Refuse any key that the user typed and that is `left_out` of the call to its `_target_`."""
    typed = set(map(override_key, run.command or ()))
    prefixes = (key, "model") if key == "model.net" else (key,)
    for name in sorted(typed & {f"{prefix}.{name}" for prefix in prefixes for name in left_out}):
        if name != "data.root":
            raise _no_such_argument(name, spec, named)


def _no_such_argument(key: str, spec: Config, named: set[str]) -> InputError:
    """The error for a key that its `_target_` does not take, with the closest that it does."""
    message = f"{key} has no effect: {spec['_target_']} has no such argument."
    return InputError(f"{message} {_hint(key, named)}".strip())


def _hint(key: str, named: set[str]) -> str:
    """Suggest which of the arguments `named` was meant by `key`, or "" if none is close."""
    keys = (f"{key.rpartition('.')[0]}.{name}" for name in named)
    return hint(key, ("model.lr" if each == "optimizer.lr" else each for each in keys))


def build_data(
    run: RunSettings, facts: dict[str, Any] | None = None, past: Past | None = None
) -> Splits:
    """Build the training, validation and test splits that the `data.*` keys describe.

    `facts` are those of a stored run, whose file is read as it was then.

    `past` is what the network has met. The user's own data keeps the split that it records.

    The splits are marked with any `data.augment`. Without `data.n_train`, validation samples move
    into training: most under `model.quantize`, and all under `model.pick`.
    """
    past = past or Past()
    data = _augmented_data(run, facts, past)
    data = replace(data, dependence=past.dependence or data.dependence)
    # Their bounds need no validation data, and fall with every training sample.
    if getattr(run.model, "pick", None) and getattr(run.data, "n_train", None) is None:
        if run.evaluation.split == "validation":
            raise InputError(
                "model.pick=true trains on the validation samples too. Set data.n_train to keep "
                "them, or remove evaluation.split=validation."
            )
        return data.with_little_validation(0)
    takes_all = getattr(run.model, "quantize", None) and getattr(run.data, "n_train", 0) is None
    in_memory = isinstance(data.train.x, torch.Tensor)
    return data.with_little_validation() if takes_all and in_memory else data


def _augmented_data(run: RunSettings, facts: dict[str, Any] | None, past: Past) -> Splits:
    """Build the splits and mark them with `data.augment`, unless the source applies it itself.

    No sample is changed here. An unknown augmentation, or any on data that is not images, is
    refused.
    """
    spec = {key: value for key, value in asdict(run.data).items() if key != "name"}
    spec |= (arguments := spec.pop("arguments", {}))
    if "augment" in arguments:
        named, takes_any = parameter_names(resolve("data", spec, run).func)
        if takes_any or "augment" in named:
            data = _read_data(spec, run, facts, past)
            note = f"{spec['_target_']} takes data.augment itself, so rankwise adds none."
            return replace(data, notes=(*data.notes, shareable(note)))
    given = spec.pop("augment", None)
    if not AUGMENT.accepts(given):
        raise InputError(f"data.augment={given} is not allowed: it must be {AUGMENT.wanted}.")
    data = _read_data(spec, run, facts, past)
    if given and not is_image(data.shape):
        raise InputError(
            f"data.augment is for images, and these samples have shape {data.shape}, not "
            "(channels, rows, columns). Remove it."
        )
    return replace(data, augment=augmentations(given)) if given else data


def _read_data(spec: Config, run: RunSettings, facts: dict[str, Any] | None, past: Past) -> Splits:
    """Call the data's `_target_`, and return its `Splits`.

    It is a user's function, a built-in set, or the reader of files. The user's own data keeps the
    split in `past`, and a file is read as a stored run's `facts` say.
    """
    labelled = run.model.LABELLED
    seed = past.split.seed if past.split else run.seed
    if spec["_target_"] not in OWN_TARGETS:
        return as_splits(build("data", spec, run, seed=seed), seed, labelled, past)
    if "test_path" not in spec:  # built-in data has one split, or is drawn afresh
        return build("data", spec, run, seed=run.seed)
    stored = (facts or {}).get("layout")
    elsewhere, weights = hasattr(run.model, "weights"), getattr(run.model, "weights", "")
    pretrained = stored["reading"].get("pretrained") if stored else elsewhere
    offered: Config = {"needs_labels": labelled, "stored": stored, "pretrained": bool(pretrained)}
    offered["first_picks"] = getattr(run.model, "first_picks", None)
    if is_published(weights):
        offered["framing"] = stored["reading"].get("framing") if stored else framing(weights)
    return build("data", spec, run, seed=seed, past=replace(past, elsewhere=elsewhere), **offered)


def build_network(role: str, run: RunSettings, in_shape: Shape, out_shape: Shape) -> nn.Module:
    """Build and return the network `model.ROLE`, such as the encoder, in fp32 and training mode.

    It is tried on a batch of `in_shape`, and refused if it fails, does not give `out_shape`, or
    does not fit in memory.
    """
    key, spec = f"model.{role}", getattr(run.model, role)
    with weights_within_memory():
        network = build(key, spec, run, in_shape=in_shape, out_shape=out_shape)
    if (found := output_shape(key, network, in_shape)) != out_shape:
        raise InputError(f"{key} returns samples of shape {found}, and must return {out_shape}.")
    return network.float().train()


def output_shape(
    key: str, network: Any, in_shape: Shape, part: Callable[[Any], Any] = lambda output: output
) -> Shape:
    """The shape of a network's output for one sample, or of that `part` of it, found on zeros.

    The network is left in eval mode. One that is no module, fails, or does not return one row for
    each sample is refused, in a message that names `key`.
    """
    if not isinstance(network, nn.Module):
        raise InputError(f"{key} must build an nn.Module, and built a {type(network).__name__}.")
    try:
        with torch.no_grad():
            like = next(network.parameters(), torch.empty(0))
            output = part(network.eval()(like.new_zeros(2, *in_shape)))
    except Exception as error:  # it is the user's own forward pass
        raise InputError(f"{key} fails on samples of shape {in_shape}: {error}") from None
    if not isinstance(output, torch.Tensor) or output.shape[:1] != (2,):
        raise InputError(f"{key} must return one tensor, with a row for each sample.")
    return tuple(output.shape[1:])
