"""The keys that every run has."""

from dataclasses import dataclass, field
from typing import Any

from rankwise.settings.fields import Rule, at_least, one_of, setting

DEVICES = Rule(
    lambda devices: (
        devices == "auto"
        or (type(devices) is int and devices > 0)
        or (
            isinstance(devices, list)
            and devices != []
            and all(type(i) is int and i >= 0 for i in devices)
        )
    ),
    "a count such as 2, or a list of GPU indices such as [0,2]",
)


@dataclass
class DeviceSettings:
    accelerator: str = setting(
        "auto",
        "`cpu`, `cuda` or `gpu`. `auto` is CUDA where there is one, else the CPU.",
        one_of("auto", "cpu", "cuda", "gpu"),
    )
    devices: Any = setting(
        1, "A count, or GPU indices as in `[0,2]`. More than one is DDP.", DEVICES
    )

    @property
    def indices(self) -> list[int]:
        if isinstance(self.devices, list):
            return self.devices
        return list(range(1 if self.devices == "auto" else self.devices))

    @property
    def ranks(self) -> int:
        return len(self.indices)


@dataclass
class TrainerSettings(DeviceSettings):
    precision: str = setting(
        "auto",
        "`32-true`, `bf16-mixed` or `16-mixed`. `auto` is mixed on CUDA and fp32 elsewhere.",
        one_of("auto", "32", "32-true", "bf16-mixed", "16-mixed"),
    )
    strategy: str = setting(
        "auto", "`auto` or `ddp`; both are DDP on several devices.", one_of("auto", "ddp")
    )
    deterministic: bool = setting(False, "Use only deterministic GPU kernels.")
    compile: bool | None = setting(
        None, "Compile a generative model's Q and G. Null: for long runs on images on a GPU."
    )
    enable_progress_bar: bool = setting(True, "Show progress on standard error.")


@dataclass
class LoggerSettings:
    name: str = "none"


@dataclass
class WandbSettings(LoggerSettings):
    name: str = "wandb"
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
    data: Any = "???"
    model: Any = "???"
    attack: Any = "???"
    size: str = "small"
    seed: int = setting(0, "Fixes synthetic data, initial weights and every batch.", at_least(0))
    steps: int | None = setting(None, "Iterations of the algorithm.", at_least(1))
    epochs: int | None = setting(None, "Passes over the data, in place of `steps`.", at_least(1))
    batch_size: int = setting(256, "Samples in a batch.", at_least(2))
    log_every: int = setting(25, "Steps in a row of `metrics.csv`.", at_least(1))
    evaluation: Any = "???"
    init_from: str | None = setting(None, "Start a new run from this run's weights.")
    out: str = setting(
        "runs/${oc.env:RANKWISE_LAUNCH,run}",
        "The run's or sweep's folder. Default: a new one under `runs/`.",
    )
    sweep: str | None = setting(None, "The W&B group. `-m` sets it to the sweep's name.")
    checkpoint_seconds: float = setting(10.0, "Time between checkpoints.", at_least(0))
    threads: int | None = setting(None, "CPU threads; null leaves them to torch.", at_least(1))
    figures: bool | None = setting(None, "Draw the run's figures. Null: yes, except in a sweep.")
    trainer: TrainerSettings = field(default_factory=TrainerSettings)
    logger: Any = "???"
    command: list[str] | None = None
    """Filled in by rankwise: the command that repeats the run."""
    source: dict[str, str] | None = None
    """Filled in by rankwise: a digest of each of the user's own modules and files."""
    source_folders: list[str] | None = None
    """Filled in by rankwise: where those modules are looked for."""
