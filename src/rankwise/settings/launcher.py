"""The `hydra.launcher.*` keys of the default launcher."""

from dataclasses import dataclass

from rankwise.settings.fields import at_least, setting


@dataclass
class LauncherSettings:
    """The keys of `hydra/launcher=rankwise`, which runs a sweep on this machine."""

    workers: int | None = setting(
        None, "Processes. Null: one for each GPU, or else each core.", at_least(1)
    )
    max_stack: int | None = setting(
        None, "Jobs in a stack, at most; 1 turns stacking off.", at_least(1)
    )
    compile: bool | None = setting(None, "Compile stacks of classifiers. Null: where it pays.")
