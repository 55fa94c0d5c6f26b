"""What the files in conf/ name and Hydra cannot find there: typed configs, recipes, resolvers."""

from abc import abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import product
from textwrap import fill
from typing import Any

from hydra.core.object_type import ObjectType
from hydra.plugins.config_source import ConfigResult, ConfigSource
from omegaconf import OmegaConf

from rankwise.config.schema import (
    DATA_SCHEMAS,
    DOMAINS,
    SIZES,
    choice_names,
    inline_choices,
    model_schema,
    read_recipe,
)
from rankwise.errors import InputError
from rankwise.models import FAMILIES
from rankwise.settings.attack import parse_size
from rankwise.settings.run import RunSettings
from rankwise.settings.search import SearchSettings

HIDDEN_CHOICES = ("image_file", "trained")
"""`data=file` and `rankwise evaluate` choose these, so the help does not offer them."""


@dataclass
class _SearchConfig(SearchSettings):
    """The config `hydra/sweeper=optuna`, which chooses a sampler."""

    defaults: list[Any] = field(default_factory=lambda: ["_self_", {"sampler": "tpe"}])


@cache
def generated_configs() -> dict[str, Callable[[], Any]]:
    """Map the path of each config that has no file of its own to a function that builds it."""
    # If train.yaml made these choices itself, an experiment file could not override them.
    plugins = [{f"override /hydra/{kind}": "rankwise"} for kind in ("sweeper", "launcher")]
    configs: dict[str, Callable[[], Any]] = {
        "run_schema": RunSettings,
        "own_plugins": partial(dict, defaults=plugins),
        "hydra/sweeper/rankwise": partial(dict, params={}),
        "hydra/sweeper/optuna": _SearchConfig,
    }
    for name, sampler in {"tpe": "TPESampler", "random": "RandomSampler"}.items():
        node = {"_target_": f"optuna.samplers.{sampler}", "seed": 0}
        configs[f"hydra/sweeper/sampler/{name}"] = node.copy
    configs |= {f"data/{name}_schema": schema for name, schema in DATA_SCHEMAS.items()}
    configs |= {f"model/{name}_schema": partial(model_schema, name) for name in FAMILIES}
    configs |= {f"domain/{domain}": dict for domain in DOMAINS}
    for group, choices in inline_choices().items():
        configs |= {f"{group}/{name}": {group: node}.copy for name, node in choices.items()}
    for chosen in product(choice_names("recipe"), DOMAINS, SIZES):
        configs[f"recipe/{'_'.join(chosen)}"] = partial(read_recipe, *chosen)
    return configs


class ListedConfigs(ConfigSource):
    """A source of Hydra's configs that has a list of their paths in place of a folder."""

    @abstractmethod
    def config_paths(self) -> Collection[str]:
        """List the path of each config, without a suffix."""

    def available(self) -> bool:
        """Whether this source can be read, which it always can."""
        return True

    def is_config(self, config_path: str) -> bool:
        """Whether there is a config at this path."""
        return config_path.removesuffix(".yaml") in self.config_paths()

    def is_group(self, config_path: str) -> bool:
        """Whether any config lies in the group at this path."""
        return bool(self.list(config_path, None))

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        """List the names of the configs and subgroups directly within the group `config_path`.

        `results_filter` keeps only the configs or only the groups.
        """
        prefix = f"{config_path.rstrip('/')}/".lstrip("/")
        within = [path[len(prefix) :] for path in self.config_paths() if path.startswith(prefix)]
        kinds = {path: ObjectType.GROUP if "/" in path else ObjectType.CONFIG for path in within}
        wanted = (path for path, kind in kinds.items() if results_filter in (None, kind))
        return sorted({path.partition("/")[0] for path in wanted})


class GeneratedConfigs(ListedConfigs):
    """The source through which Hydra reads `generated_configs`, each only when it is chosen.

    In Hydra's `ConfigStore` they would all be built at every start, and copied whenever a config is
    composed or a group is listed: ten seconds for `--help`.
    """

    @staticmethod
    def scheme() -> str:
        """The prefix of this source's entry in Hydra's search path."""
        return "generated"

    def config_paths(self) -> Collection[str]:
        """List the paths of `generated_configs`."""
        return generated_configs().keys()

    def load_config(self, config_path: str) -> ConfigResult:
        """Build the config at this path. Those that set keys outside their group are global."""
        path = config_path.removesuffix(".yaml")
        is_global = path.partition("/")[0] in ("model", "recipe", *inline_choices())
        config = OmegaConf.structured(generated_configs()[path]())
        header = {"package": "_global_" if is_global else None}
        return ConfigResult(self.provider, self.full_path(), config, header)


def register_resolvers() -> None:
    """Tell OmegaConf the functions that the files in conf/ call as `${NAME:...}`."""
    for resolver in (
        rankwise_choices,
        if_quantized,
        if_picked,
        if_attacked,
        if_contrast,
        if_mixed,
        default_mix,
    ):
        OmegaConf.register_new_resolver(resolver.__name__, resolver, replace=True)


def rankwise_choices() -> str:
    """Return the text of `--help` that lists each config group with its choices.

    Hydra's own list would show the schemas and recipes too.
    """
    lines = []
    for group in ("data", "model", "attack", "loss", *inline_choices(), "logger"):
        names = ", ".join(name for name in choice_names(group) if name not in HIDDEN_CHOICES)
        lines.append(fill(names, 90, initial_indent=f"  {group:11}", subsequent_indent=" " * 13))
    return "\n".join(lines)


def if_quantized(value: Any, *otherwise: Any, _root_: Any, _parent_: Any, _node_: Any) -> Any:
    """Return `value` if `model.quantize` is set, and `otherwise` if not.

    This is the resolver `${if_quantized:...}`. Without `otherwise`, that is the key's default in
    its schema.
    """
    if not _root_.model.quantize:
        schema: Any = OmegaConf.get_type(_parent_)
        value = otherwise[0] if otherwise else getattr(schema(), _node_._key())
    return OmegaConf.create(value) if isinstance(value, list) else value


def if_picked(value: Any, otherwise: Any, *, _root_: Any) -> Any:
    """Choose `value` if `model.pick` is set, and `otherwise` if not."""
    chosen = value if _root_.model.get("pick") else otherwise
    return OmegaConf.create(chosen) if isinstance(chosen, list) else chosen


def if_attacked(value: Any, otherwise: Any, *, _root_: Any) -> Any:
    """Choose `value` if the run trains with an attack, and `otherwise` if not."""
    return otherwise if _root_.attack.name == "none" else value


def default_mix(mix: float, up_to: float, beyond: float, *, _root_: Any) -> float | None:
    """For a plain `SmallCnn`, return `mix` if ε is at most `up_to`, and `beyond` if not."""
    if not _is_plain_small_cnn(_root_):
        return None
    try:
        epsilon = parse_size("attack.epsilon", OmegaConf.select(_root_, "attack.epsilon"))
    except InputError:  # the checks of the attack report it
        return None
    return mix if epsilon <= up_to else beyond


def if_mixed(value: Any, otherwise: Any, *, _root_: Any) -> Any:
    """Choose `value` if a plain `SmallCnn` trains with a `loss.mix`, and `otherwise` if not."""
    name, mix = (OmegaConf.select(_root_, f"loss.{key}") for key in ("name", "mix"))
    applies = name == "interval" and mix is not None and _is_plain_small_cnn(_root_)
    chosen = value if applies else otherwise
    return OmegaConf.create(chosen) if isinstance(chosen, list) else chosen


def _is_plain_small_cnn(config: Any) -> bool:
    """Whether the network is a `SmallCnn`, and neither picked nor quantized."""
    keys = "model.net._target_", "model.pick", "model.quantize"
    network, *others = (OmegaConf.select(config, key) for key in keys)
    return network == "rankwise.nets.SmallCnn" and not any(others)


def if_contrast(value: Any, otherwise: Any, *, _root_: Any) -> Any:
    """Choose `value` if the network has a contrast step, and `otherwise` if not.

    A quantized network counts as having none, since it has no room for more than its task.
    """
    model = _root_.model
    return value if "contrast" in model and model.contrast and not model.quantize else otherwise
