"""Checking the groups whose keys are free, and bringing equal settings to one spelling."""

from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rankwise.config.quoting import escaped_values
from rankwise.config.schema import shipped_choices
from rankwise.errors import InputError, first_line
from rankwise.record.identity import Config
from rankwise.settings.attack import AttackSettings
from rankwise.settings.fields import check_rules
from rankwise.settings.run import RunSettings, WandbSettings
from rankwise.settings.trainer import REFUSED, RENAMED


def check_groups(settings: RunSettings, typed: set[str]) -> None:
    """Check the attack, loss, optimiser, scheduler, callback, logger and trainer keys.

    Equal settings are brought to one spelling, in place. `typed` are the command line's keys.
    """
    if settings.attack.get("name") == "none" and "_target_" in settings.attack:
        settings.attack = shipped_choices("attack")["fgsm"] | settings.attack | {"name": "fgsm"}
    for group in ("attack", "loss", "optimizer", "scheduler"):
        if node := getattr(settings, group):
            _name_by_target(group, node)
    settings.attack = checked_attack(settings.attack)
    settings.logger = _checked_logger(settings.logger or {})
    settings.callbacks = _checked_parts("callbacks", settings.callbacks or {}) or None
    if "lr" in (settings.optimizer or {}):
        raise InputError("There is no setting optimizer.lr. The learning rate is model.lr.")
    if settings.scheduler:
        if settings.scheduler.setdefault("interval", "epoch") not in ("step", "epoch"):
            raise InputError("scheduler.interval must be step or epoch.")
        for key in typed & {"model.lr_decay", "model.cosine_decay"}:
            raise InputError(f"{key} has no effect beside a scheduler. Remove one of them.")
    _check_trainer(settings, typed)


def _name_by_target(group: str, node: Any) -> None:
    """Set `node["name"]` to the last part of its `_target_`, if the user replaced that target.

    A node without a name gets one too. One without a `_target_` is refused, unless it is an
    attack's.
    """
    if not isinstance(node, dict) or not (target := node.get("_target_")):
        if group == "attack" and isinstance(node, dict):
            return
        names = ", ".join(shipped_choices(group))
        raise InputError(f"Choose a {group} from {names}, or give {group}._target_.")
    ours = shipped_choices(group).get(node.get("name", ""))
    if "name" not in node or (ours and ours.get("_target_") != target):
        node["name"] = str(target).rpartition(".")[2]


def _checked_parts(group: str, nodes: Any) -> Config:
    """Return a group's callbacks or loggers without the null ones. Each needs a `_target_`."""
    if not isinstance(nodes, dict):
        raise InputError(f"{group} must be chosen by name, or given as {group}.NAME._target_.")
    for name, node in nodes.items():
        if node is not None and not (isinstance(node, dict) and node.get("_target_")):
            raise InputError(
                f"{group}.{name} has no _target_. Choose it with {group}={name}, or give "
                f"{group}.NAME._target_."
            )
    return {name: node for name, node in nodes.items() if node}


def _checked_logger(spec: Config) -> Config:
    """Check the `logger.*` keys, and return them with W&B's defaults filled in.

    W&B's keys stand at the top, and are refused under another logger. Each of Lightning's loggers
    stands under its own name, and needs a `_target_`.
    """
    own = {key: spec[key] for key in vars(WandbSettings()) if key in spec}
    others = {key: node for key, node in spec.items() if key not in (*own, "name")}
    if spec.get("name") != "wandb":
        for key in own:
            raise InputError(f"logger.{key} is W&B's, and does not apply to this logger.")
        return {"name": "none", **_checked_parts("logger", others)}
    own = asdict(with_changes(WandbSettings(), escaped_values(own), "logger."))
    return {"name": "wandb", **own, **_checked_parts("logger", others)}


def _check_trainer(settings: RunSettings, typed: set[str]) -> None:
    """Check the `trainer.*` keys, and bring them to one spelling in `settings`.

    Keys that rankwise cannot honour are refused. `max_steps`, `max_epochs` and `log_every_n_steps`
    move to our own keys, and exactly one of `steps` and `epochs` is left set; the `typed` keys win.
    `fast_dev_run` replaces that budget, and turns off figures and loggers.
    """
    trainer = settings.trainer
    for key, reason in REFUSED.items():
        if getattr(trainer, key) is not None:
            raise InputError(f"trainer.{key} cannot be set, because {reason}.")
    given = typed & {"steps", "epochs"}
    if len(given) == 2 and settings.steps and settings.epochs:
        raise InputError("Both steps and epochs are set. Give one, or set the other to null.")
    for theirs, ours in RENAMED.items():
        value = getattr(trainer, theirs)
        # The command line wins over a config file, whichever name each of them uses.
        rivals = {"steps", "epochs"} if ours in ("steps", "epochs") else {ours}
        if value not in (None, -1) and (f"trainer.{theirs}" in typed or not rivals & typed):
            if value == 0 or (ours in typed and value != getattr(settings, ours)):
                raise InputError(f"trainer.{theirs} means {ours}. Give one of them, of at least 1.")
            setattr(settings, ours, value)
            given |= {ours} & {"steps", "epochs"}
        setattr(trainer, theirs, None)
    if settings.steps and settings.epochs and len(given) < 2:  # the other one is the recipe's
        replaced = {"steps", "epochs"} - given if given else {settings.model.BUDGET}
        setattr(settings, replaced.pop(), None)
    if settings.steps is None and settings.epochs is None:
        raise InputError("Neither steps nor epochs is set. Give one of them.")
    for key in ("gradient_clip_val", "overfit_batches", "fast_dev_run"):
        setattr(trainer, key, getattr(trainer, key) or None)
    if trainer.accumulate_grad_batches == 1:
        trainer.accumulate_grad_batches = None
    if trainer.fast_dev_run:
        settings.steps, settings.epochs, settings.figures = int(trainer.fast_dev_run), None, False
        settings.logger = {"name": "none"}


def checked_attack(spec: Config) -> Config:
    """Check an attack's keys, and return them with ε, the norm and the step in one spelling."""
    shared = {item.name: spec[item.name] for item in fields(AttackSettings) if item.name in spec}
    settings = with_changes(AttackSettings(), escaped_values(shared), "attack.")
    settings.normalise()
    if spec.get("name") == "none" and len(spec) > 1:
        raise InputError("attack=none has no keys. Choose another attack, or remove them.")
    return spec | {key: getattr(settings, key) for key in shared}


def with_changes(settings: Any, changes: Mapping[str, Any], prefix: str = "") -> Any:
    """Return a checked copy of a tree of dataclasses, with new values for these dotted keys."""
    config = apply_changes(OmegaConf.structured(settings), changes, prefix)
    check_rules(settings := OmegaConf.to_object(config), prefix)
    return settings


def apply_changes(config: DictConfig, changes: Mapping[str, Any], prefix: str = "") -> DictConfig:
    """Set dotted keys in a config and return it. A value of the wrong type is an `InputError`."""
    for key, value in changes.items():
        try:
            OmegaConf.update(config, key, value)
        except OmegaConfBaseException as error:
            raise InputError(
                f"{prefix}{key}={value} is not allowed: {first_line(error)}."
            ) from None
    return config
