"""Which settings make a run what it is, and how two configs differ in them."""

import hashlib
import json
from functools import cache
from typing import Any

Config = dict[str, Any]

PATHS = ("data.path", "data.test_path", "model.weights", "model.initial")
"""A user's files. `source` holds the digest of each, so they may move but not change."""
HUB = "hf:"
"""What `model.weights` starts with where it names a model of Hugging Face's."""

EXTRAS = ("rademacher_draws", "bracket_samples")
"""Counts of measurements that a sweep sets to 0, and that a finished run can be given later."""

FILLED_IN = ("command", "file_keys", "config_files", "source", "source_folders")
"""Where a run's settings came from. rankwise records these keys, and nobody sets them."""

# Where and how a run executes. These may change when it resumes; all else may not.
INCIDENTAL = (
    "out",
    "sweep",
    "optimized_metric",
    "command",
    "repeat",
    "file_keys",
    "config_files",
    "source_folders",
    "logger",
    "threads",
    "figures",
    "show_data",
    *(f"evaluation.{key}" for key in EXTRAS),
    *(f"evaluation.feature{key}" for key in ("s", "_weights", "_size", "_samples")),  # extras too
    "checkpoint_seconds",
    "init_from",  # the record holds the digest of those weights
    "data.root",  # the record holds the digest of the data
    "data.cache",
    *PATHS,
    "trainer.compile",
    "trainer.accelerator",
    "trainer.devices",
    "trainer.strategy",
    "trainer.enable_progress_bar",
    *(f"trainer.{key}" for key in ("deterministic", "num_nodes", "benchmark", "inference_mode")),
    *(f"trainer.{key}" for key in ("profiler", "detect_anomaly", "num_sanity_val_steps")),
    *(f"trainer.enable_{key}" for key in ("checkpointing", "model_summary", "autolog_hparams")),
)


def flatten(config: Config, prefix: str = "") -> Config:
    """Flatten a config to dotted keys: {"model": {"lambda3": 0.1}} → {"model.lambda3": 0.1}."""
    flat: Config = {}
    for key, value in config.items():
        if isinstance(value, dict):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def identity(config: Config) -> Config:
    """The settings that affect the result, by dotted key. An absent key equals a null one."""
    return {
        key: value
        for key, value in flatten(config).items()
        if value is not None and not is_incidental(key)
    }


def fingerprint(config: Config) -> str:
    """A hash of the settings that affect the result, which is equal for two configs of one job."""
    settings = {**identity(config), "init_from": config.get("init_from")}
    # Through parse_int, 1 and 1.0 become the same setting.
    canonical = json.loads(
        json.dumps(settings), parse_int=lambda text: float(text) if len(text) < 16 else int(text)
    )
    return hashlib.sha256(json.dumps(canonical, sort_keys=True).encode()).hexdigest()


@cache
def is_incidental(key: str) -> bool:
    """Whether a dotted key only says where or how a run executes, and so may change on a resume."""
    return any(key == name or key.startswith(f"{name}.") for name in INCIDENTAL)


def differences(stored: Config, given: Config) -> list[str]:
    """List, as "key: old → new", the settings that affect the result and differ between configs.

    If any `.name` differs, such as the data set's or the model's, only those are listed.
    """
    old, new = identity(stored), identity(given)
    changed = [key for key in {**old, **new} if old.get(key) != new.get(key)]
    # Another data set or model changes many keys, and its name says it all.
    names = [key for key in changed if key.endswith(".name")]
    return [
        f"{key}: {old.get(key)} → {new.get(key)}"
        + " (its content has changed)" * key.startswith("source.")
        for key in names or changed
    ]


def is_published(weights: str | None) -> bool:
    """Whether `model.weights` names a whole network: an ONNX file, or a Hugging Face model."""
    return weights is not None and (weights.startswith(HUB) or weights.lower().endswith(".onnx"))


def is_user_data(data: Config) -> bool:
    """Whether these `data.*` keys name a user's file or function, and not a built-in set."""
    return "path" in data or "arguments" in data
