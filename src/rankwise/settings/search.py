"""The keys of `hydra/sweeper=optuna`. They are those of Hydra's own Optuna plugin.

An experiment file chooses the search with `override /hydra/sweeper: optuna`, and gives `params`.
"""

from dataclasses import dataclass
from typing import Any

from rankwise.settings.fields import at_least, between, one_of, setting


@dataclass
class SearchSettings:
    """The `hydra.sweeper.*` keys of a search."""

    params: dict[str, Any] = setting({}, "From a key to its range, as on the command line.")
    direction: str = setting("minimize", "Or `maximize`.", one_of("minimize", "maximize"))
    n_trials: int = setting(20, "Trials in all, with those of earlier commands.", at_least(1))
    n_jobs: int = setting(1, "Trials that are chosen and trained together.", at_least(1))
    sampler: dict[str, Any] = setting({}, "An Optuna sampler's `_target_`, `seed` and other keys.")
    max_failure_rate: float = setting(
        1.0, "Stop once more than this share of `n_trials` has failed.", between(0, 1)
    )
    storage: str | None = setting(None, "An Optuna database URL that gets a copy of the trials.")
    study_name: str | None = setting(None, "The study's name there. Default: the sweep's.")
