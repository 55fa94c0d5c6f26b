"""The size of a sweep, counted and refused before any of its values is listed."""

import math
from collections.abc import Sequence
from itertools import islice, product

from hydra.core.override_parser.types import Override, RangeSweep
from hydra.errors import HydraException

from rankwise.config.overrides import normalise_overrides, parse_overrides
from rankwise.errors import InputError

MAX_JOBS = 10_000
"""Of one command. Each job has a folder, a line in the plan and a row in the report."""


def expand_grid(overrides: Sequence[Override]) -> list[list[str]]:
    """List the overrides of each combination of the swept values. A key's last override counts.

    A grid of more than `MAX_JOBS` combinations is refused.
    """
    last = {override.get_key_element(): override for override in overrides}
    check_job_count({key: count_values(override) for key, override in last.items()})
    axes = [[f"{key}={value}" for value in distinct_values(each)] for key, each in last.items()]
    return list(map(list, product(*axes)))


def count_jobs(texts: Sequence[str]) -> int:
    """Count the jobs of a grid from its KEY=VALUE texts alone, or return 0 if those cannot tell."""
    try:
        return len(expand_grid(parse_overrides(normalise_overrides(texts, multirun=True))))
    except (InputError, HydraException):  # as for a glob, or what the command itself will refuse
        return 0


def check_job_count(counts: dict[str, int]) -> None:
    """Refuse a sweep with too many jobs. `counts` are the factors of their number, by key."""
    if (jobs := math.prod(counts.values())) > MAX_JOBS:
        factors = " × ".join(f"{count:,} ({key})" for key, count in counts.items() if count > 1)
        raise InputError(
            f"This sweep has {jobs:,} jobs, from {factors}, and the limit is {MAX_JOBS:,}. Give "
            "fewer values, or share them between several commands."
        )


def count_values(override: Override) -> int:
    """Count the values that an override gives its key, without listing those of a range."""
    sweep = override.value()
    if isinstance(sweep, RangeSweep):
        return range_length(sweep, str(override.input_line))
    return len(distinct_values(override))


def distinct_values(override: Override) -> list[str]:
    """List the values that an override gives its key, each once and in Hydra's grammar.

    An `interval(...)` has no list of values, and is refused.
    """
    if override.is_interval_sweep():
        raise InputError(
            f"{override.input_line} has no list of values. Give a range(START,STOP,STEP), or "
            "search it with hydra/sweeper=optuna."
        )
    if override.is_sweep_override():
        return list(dict.fromkeys(override.sweep_string_iterator()))
    return [override.get_value_element_as_str()]


def range_length(sweep: RangeSweep, typed: str) -> int:
    """Count the values of a `range(...)`, and refuse one that is empty or has no end.

    `typed` is its override, for the message.
    """
    assert sweep.start is not None
    assert sweep.stop is not None
    try:
        length = int(-((sweep.start - sweep.stop) // sweep.step))
    except (ArithmeticError, ValueError):
        raise InputError(
            f"{typed} has no end. Give finite numbers, and a step other than 0."
        ) from None
    if length <= MAX_JOBS:  # with fractions, Hydra's own rounding decides on the last value
        length = sum(1 for _ in islice(iter(sweep.range()), MAX_JOBS + 1))
    if not length:
        raise InputError(f"{typed} has no values. Check the order of its ends, and its step.")
    return length
