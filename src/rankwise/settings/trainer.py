"""The `trainer.*` keys: every argument of Lightning's Trainer. Null leaves one at its default."""

from dataclasses import dataclass
from typing import Any

from rankwise.settings.fields import Rule, at_least, one_of, setting

SHARE_OR_COUNT = Rule(
    lambda n: (type(n) is int and n >= 0) or (type(n) is float and 0 <= n <= 1),
    "a number of batches, or a share such as 0.25",
)
SOME = Rule(lambda n: SHARE_OR_COUNT.accepts(n) and n > 0, f"{SHARE_OR_COUNT.wanted}, above 0")

PASSED = (
    *("min_epochs", "min_steps", "max_time", "num_sanity_val_steps", "enable_checkpointing"),
    *("enable_model_summary", "benchmark", "profiler", "detect_anomaly", "sync_batchnorm"),
    *("inference_mode", "enable_autolog_hparams"),
)
"""These go to the Trainer as they are. `training/pace.py` and the engine act on the others."""

RENAMED = {"max_epochs": "epochs", "max_steps": "steps", "log_every_n_steps": "log_every"}

REFUSED = {
    "logger": "loggers are a group of their own. Use logger=tensorboard, or logger.NAME._target_",
    "callbacks": "callbacks are a group of their own. Use callbacks.NAME._target_",
    "default_root_dir": "all files go into the run's folder. Use out",
    "model_registry": "the run's folder is its record. Use out, or a logger",
    "limit_test_batches": "the final metrics are not taken in batches. Use data.n_test",
    "limit_predict_batches": "there is no predict loop. Use rankwise.load(run).predict",
    "use_distributed_sampler": "the devices always share each batch. Use batch_size",
    "reload_dataloaders_every_n_epochs": "batches follow from the seed and the step, so that a "
    "run resumes exactly. Use data.augment",
    "plugins": "rankwise handles the precision, Slurm's signals and the checkpoint. Use "
    "trainer.precision, and hydra/launcher",
    "barebones": "resuming needs checkpoints. Use logger=none trainer.enable_progress_bar=false",
}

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
    """The `trainer.*` keys that choose the devices, which an evaluation has too."""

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
        """The indices of this machine's devices that the run uses."""
        if isinstance(self.devices, list):
            return self.devices
        return list(range(1 if self.devices == "auto" else self.devices))

    @property
    def devices_per_node(self) -> int:
        """The number of devices that the run uses on each machine."""
        return len(self.indices)


@dataclass
class TrainerSettings(DeviceSettings):
    """All the `trainer.*` keys of a run."""

    precision: str = setting(
        "auto",
        "`32-true`, `bf16-mixed` or `16-mixed`. `auto` is mixed on CUDA and fp32 elsewhere.",
        one_of("auto", "32", "32-true", "bf16-mixed", "16-mixed"),
    )
    num_nodes: int | None = setting(
        None, "Machines that train one run, each with `devices`. Null is 1.", at_least(1)
    )
    strategy: str = setting(
        "auto", "`auto` or `ddp`; both are DDP on several devices.", one_of("auto", "ddp")
    )
    deterministic: Any = setting(
        False,
        "Use only deterministic GPU kernels.",
        Rule(lambda d: d in (True, False, "warn"), "true, false or warn"),
    )
    compile: bool | None = setting(
        None,
        "Compile a generative model's losses, or a tiny classifier's whole step. Null: where it "
        "pays. `true` also replays CUDA graphs.",
    )
    enable_progress_bar: bool = setting(True, "Show progress on standard error.")

    max_epochs: int | None = setting(None, "Another name for `epochs`.", at_least(-1))
    max_steps: int | None = setting(None, "Another name for `steps`.", at_least(-1))
    log_every_n_steps: int | None = setting(None, "Another name for `log_every`.", at_least(1))
    accumulate_grad_batches: int | None = setting(None, "Batches in each step.", at_least(1))
    gradient_clip_val: float | None = setting(None, "Clip each update's gradient.", at_least(0))
    gradient_clip_algorithm: str | None = setting(
        None, "By its `norm` (the default) or each `value`.", one_of("norm", "value")
    )
    limit_train_batches: Any = setting(None, "Batches in an epoch, at most.", SOME)
    limit_val_batches: Any = setting(None, "Batches in a validation, at most.", SHARE_OR_COUNT)
    overfit_batches: Any = setting(None, "Train on only these, unshuffled.", SHARE_OR_COUNT)
    val_check_interval: Any = setting(None, "Batches between validations.", SOME)
    check_val_every_n_epoch: int | None = setting(None, "Epochs between them.", at_least(1))
    fast_dev_run: Any = setting(
        None,
        "Try the run on one batch, or this many. The next command in its folder replaces it.",
        Rule(lambda n: isinstance(n, int) and n >= 0, "true, or a number of batches"),
    )
    min_epochs: int | None = setting(None, "No callback stops the run before this.", at_least(0))
    min_steps: int | None = setting(None, "The same, in steps.", at_least(0))
    max_time: Any = setting(None, "End training after this long, as in `00:12:00:00`.")
    num_sanity_val_steps: int | None = setting(None, "Validate once before training.", at_least(-1))
    enable_checkpointing: bool | None = setting(None, "Also write Lightning's own `.ckpt` files.")
    enable_model_summary: bool | None = setting(None, "Print the networks' sizes.")
    profiler: str | None = setting(
        None, "`simple`, `advanced` or `pytorch`.", one_of("simple", "advanced", "pytorch")
    )
    benchmark: bool | None = setting(None, "Let cuDNN search for its fastest kernels.")
    detect_anomaly: bool | None = setting(None, "Find the operation that first gives a NaN.")
    sync_batchnorm: bool | None = setting(None, "Share BatchNorm's statistics between GPUs.")
    inference_mode: bool | None = setting(None, "As in Lightning, training does not use it.")
    enable_autolog_hparams: bool | None = setting(None, "Give the config to Lightning's loggers.")

    # Listed only so that each is refused with its reason.
    logger: Any = None
    callbacks: Any = None
    default_root_dir: Any = None
    model_registry: Any = None
    limit_test_batches: Any = None
    limit_predict_batches: Any = None
    use_distributed_sampler: Any = None
    reload_dataloaders_every_n_epochs: Any = None
    plugins: Any = None
    barebones: Any = None

    @property
    def nodes(self) -> int:
        """The number of machines that train the run."""
        return self.num_nodes or 1

    @property
    def ranks(self) -> int:
        """The number of processes that share each batch."""
        return self.nodes * self.devices_per_node

    @property
    def passed(self) -> dict[str, Any]:
        """The `trainer.*` settings that are set and go unchanged to Lightning's Trainer."""
        return {key: value for key in PASSED if (value := getattr(self, key)) is not None}
