"""What `rankwise train` is asked to do, as a value that Python code can build."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from rankwise.config.paths import PATH_KEYS, named_path, with_paths_quoted
from rankwise.config.quoting import quoted
from rankwise.config.stored_files import StoredFiles
from rankwise.settings.fields import override_key


@dataclass(frozen=True)
class Command:
    """A request to train one run or a sweep.

    Attributes:
        overrides: The settings, each as KEY=VALUE in Hydra's grammar.
        multirun: Whether a key with several values makes a sweep, as under `-m`.
        config_dir: A folder with the user's own config files.
        config_name: A primary config to use in place of `conf/train.yaml`.
        trust_code: Whether a stored command that this one repeats may run the user's own code.
        stored_files: A stored command's copies of its config files, which hide `config_dir`'s.
    """

    overrides: Sequence[str] = ()
    multirun: bool = False
    config_dir: str | None = None
    config_name: str | None = None
    trust_code: bool = False
    stored_files: StoredFiles | None = None

    @property
    def keys(self) -> set[str]:
        """The keys that the overrides set."""
        return set(map(override_key, self.overrides))

    @property
    def out(self) -> str | None:
        """The folder that `out=` names; None if there is none, or it depends on other settings."""
        return named_path(with_paths_quoted(self.overrides, self.multirun), "out")

    def with_defaults(self, defaults: Mapping[str, str]) -> "Command":
        """Return this command with a value for each key of `defaults` that it does not set.

        A file name is taken literally, and any other value is in Hydra's grammar.
        """
        overrides = {
            key: f"{key}={quoted(value) if key in PATH_KEYS else value}"
            for key, value in defaults.items()
        }
        overrides |= {override_key(text): text for text in self.overrides}
        return replace(self, overrides=list(overrides.values()))
