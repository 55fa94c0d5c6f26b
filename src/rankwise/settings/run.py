"""The keys that every run has."""

from dataclasses import dataclass, field
from typing import Any

from rankwise.settings.fields import at_least, one_of, setting
from rankwise.settings.trainer import TrainerSettings


@dataclass
class WandbSettings:
    """The `logger.*` keys of `logger=wandb`."""

    project: str = setting(
        "${oc.env:WANDB_PROJECT,rankwise}",
        "The project. Default: `$WANDB_PROJECT`, else `rankwise`.",
    )
    entity: str | None = setting(None, "The W&B user or team.")
    tags: list[str] = setting([], "Tags for the W&B run.")
    mode: str = setting(
        "${oc.env:WANDB_MODE,auto}",
        "`online`, `offline` or `disabled`. Default: `$WANDB_MODE`, else online if logged in.",
        one_of("auto", "online", "offline", "dryrun", "disabled"),
    )


@dataclass
class RunSettings:
    """All the settings of one run. Its folder stores them as config.yaml."""

    data: Any = "???"
    model: Any = "???"
    attack: Any = "???"
    loss: Any = setting(
        None, "A classifier's: `cross_entropy`, `trades`, `interval`, or a `_target_`."
    )
    optimizer: Any = setting(None, "`adam`, `adamw`, `sgd`, or a `_target_`.")
    scheduler: Any = setting(
        None, "`constant`, `cosine`, `step`, `one_cycle`, or a `_target_`. Null: the model's own."
    )
    callbacks: Any = setting(None, "`early_stopping`, `best`, a list, or a `_target_` by any name.")
    size: str = "small"
    seed: int = setting(0, "Fixes synthetic data, initial weights and every batch.", at_least(0))
    steps: int | None = setting(None, "Iterations of the algorithm.", at_least(1))
    epochs: int | None = setting(None, "Passes over the data, in place of `steps`.", at_least(1))
    batch_size: int = setting(256, "Samples in a batch.", at_least(2))
    log_every: int = setting(25, "Steps in a row of `metrics.csv`.", at_least(1))
    evaluation: Any = "???"
    init_from: str | None = setting(None, "Start a new run from this run's weights.")
    repeat: str | None = setting(None, "Start a new run with this run's settings.")
    out: str = setting(
        "runs/${oc.env:RANKWISE_LAUNCH,run}",
        "The run's or sweep's folder. Default: a new one under `runs/`.",
    )
    sweep: str | None = setting(None, "The W&B group. `-m` sets it to the sweep's name.")
    optimized_metric: str | None = setting(
        None, "What `hydra/sweeper=optuna` optimises: a final metric or a column of `metrics.csv`."
    )
    checkpoint_seconds: float = setting(10.0, "Time between checkpoints.", at_least(0))
    threads: int | None = setting(None, "CPU threads; null leaves them to torch.", at_least(1))
    figures: bool | None = setting(None, "Draw the run's figures. Null: yes, except in a sweep.")
    show_data: bool = setting(False, "Let your own rows and images into the report and W&B.")
    trainer: TrainerSettings = field(default_factory=TrainerSettings)
    logger: Any = field(default_factory=dict)
    command: list[str] | None = None
    """Filled in by rankwise: the command that repeats the run."""
    file_keys: list[str] | None = None
    """Filled in by rankwise: the keys that the user's own config files set."""
    config_files: dict[str, str] | None = None
    """Filled in by rankwise: the text of those files, by name."""
    source: dict[str, str] | None = None
    """Filled in by rankwise: a digest of each of the user's own modules and files."""
    source_folders: list[str] | None = None
    """Filled in by rankwise: where those modules are looked for."""

    @property
    def measured_attack(self) -> dict[str, Any]:
        """The `attack.*` keys that the final metrics are measured under."""
        return self.attack

    @property
    def loggers(self) -> dict[str, Any]:
        """The configs of the run's Lightning loggers, by name. W&B is not among them."""
        return {name: node for name, node in self.logger.items() if isinstance(node, dict)}

    @property
    def is_watched(self) -> bool:
        """Whether the run needs Lightning's hooks at each step, validation and epoch.

        It does if it has callbacks, Lightning loggers, or keys that are passed to the Trainer.
        """
        return bool(self.callbacks or self.loggers or self.trainer.passed)


@dataclass
class ReattackedSettings(RunSettings):
    """A finished run under the attack of `rankwise evaluate`. `attack` stays the training one."""

    evaluation_attack: dict[str, Any] = field(default_factory=dict)

    @property
    def measured_attack(self) -> dict[str, Any]:
        """The keys of the attack that `rankwise evaluate` measures under."""
        return self.evaluation_attack
