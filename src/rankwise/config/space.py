"""What a search may choose, read from Hydra's sweep syntax as its Optuna plugin reads it."""

from collections.abc import Iterator, Sequence
from typing import Any

from hydra.core.override_parser.types import IntervalSweep, Override, RangeSweep
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from rankwise.config.grid import (
    MAX_JOBS,
    check_job_count,
    count_values,
    distinct_values,
    range_length,
)
from rankwise.errors import InputError
from rankwise.record.identity import Config
from rankwise.settings.fields import override_key


class SearchSpace:
    """A command's overrides, sorted into the fixed ones, the seeds and the ranges to search.

    Seeds are not searched: a trial is trained with each, since the luckiest means nothing.

    `interval(...)` and `range(...)` become Optuna's distributions, as do lists of values. A command
    with nothing to search is refused.
    """

    def __init__(self, overrides: Sequence[Override]) -> None:
        self.fixed: list[str] = []
        self.seeds: list[list[str]] = [[]]
        self.distributions: dict[str, BaseDistribution] = {}
        for override in overrides:
            key = override.get_key_element()
            if not override.is_sweep_override():
                self.fixed.append(str(override.input_line))
            elif key == "seed" and override.is_discrete_sweep():
                self.seeds = [[f"seed={seed}"] for seed in _choices(override)]
            elif override.is_discrete_sweep() and count_values(override) == 1:
                self.fixed.append(f"{key}={_choices(override)[0]}")
            elif override_key(key) in ("out", "seed", "optimized_metric"):
                raise InputError(f"{override.input_line} cannot be searched. Give one value.")
            else:
                self.distributions[key] = _distribution(override)
        if not self.distributions:
            raise InputError(
                "There is nothing to search. Give a key a range, such as "
                "'model.lr=tag(log,interval(1e-4,1e-2))'."
            )

    def jobs(self, values: Config) -> list[list[str]]:
        """List the overrides of each job, one for each seed, of the trial with these values."""
        chosen = [f"{key}={value}" for key, value in values.items()]
        return [[*self.fixed, *chosen, *seed] for seed in self.seeds]

    def extremes(self) -> Iterator[Config]:
        """Yield trial values that between them hold every choice, and both ends of every range."""
        ends = {key: _extreme_values(each) for key, each in self.distributions.items()}
        for index in range(max(map(len, ends.values()))):
            yield {key: values[index % len(values)] for key, values in ends.items()}

    def describe(self) -> dict[str, str]:
        """Describe each searched key's range in words, as search.json stores it."""
        return {key: _describe(each) for key, each in self.distributions.items()}


def _choices(override: Override) -> list[str]:
    """List the values of a discrete sweep, and refuse one with too many."""
    check_job_count({override.get_key_element(): count_values(override)})
    return distinct_values(override)


def _distribution(override: Override) -> BaseDistribution:
    """Turn a sweep override into the Optuna distribution that a search draws its key from."""
    sweep: Any = override.value()
    try:
        if isinstance(sweep, IntervalSweep):
            whole = isinstance(sweep.start, int) and isinstance(sweep.end, int)
            kind: Any = IntDistribution if whole else FloatDistribution
            return kind(sweep.start, sweep.end, log="log" in sweep.tags)
        if isinstance(sweep, RangeSweep) and not sweep.shuffle:
            low, high = sorted(_first_and_last(sweep, str(override.input_line)))
            if isinstance(low, int):
                return IntDistribution(low, high, step=abs(int(sweep.step)))
            return FloatDistribution(low, high, step=abs(float(sweep.step)))
        return CategoricalDistribution(_choices(override))
    except InputError:
        raise
    except (ValueError, ArithmeticError) as error:
        raise InputError(f"{override.input_line} cannot be searched: {error}") from None


def _first_and_last(sweep: RangeSweep, typed: str) -> tuple[Any, Any]:
    """Return the first and last values of a `range(...)`, which may be far too long to list."""
    length = range_length(sweep, typed)
    first = next(iter(sweep.range()))
    return first, [*sweep.range()][-1] if length <= MAX_JOBS else first + (length - 1) * sweep.step


def _extreme_values(each: Any) -> Sequence[Any]:
    """Return an Optuna distribution's choices, or the two ends of its range."""
    return each.choices if isinstance(each, CategoricalDistribution) else (each.low, each.high)


def _describe(each: Any) -> str:
    """Describe an Optuna distribution in words, as in `0.001 to 1 on a log scale`."""
    if isinstance(each, CategoricalDistribution):
        return ",".join(map(str, each.choices))
    step = f" in steps of {each.step}" if each.step else ""
    return f"{each.low} to {each.high}{' on a log scale' if each.log else step}"
