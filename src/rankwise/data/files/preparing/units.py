"""The map from a table's own units to the numbers that a model sees, and back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from rankwise.data.files.content import RawTable, blocks
from rankwise.data.files.options import Options
from rankwise.data.files.phrases import listing
from rankwise.data.files.preparing.cleaning import centres_and_spreads, evenly_spaced, extremes
from rankwise.data.single_values import sorted_without_single_values
from rankwise.errors import InputError
from rankwise.record.notes import Note, doubt, shareable

Function = Callable[[np.ndarray], np.ndarray]
TRANSFORMS: dict[str | None, tuple[Function, Function]] = {
    None: (np.asarray, np.asarray),
    "log1p": (np.log1p, np.expm1),
    "log": (np.log, np.exp),
    "sqrt": (np.sqrt, lambda x: np.maximum(x, 0) ** 2),
    "asinh": (np.arcsinh, np.sinh),
}
HUGE_RATIO = 30
MANY_COLUMNS, UNIT_JUMP, LEAST_DISPERSION = 20, 10, 0.9
LARGE_OFFSET = 100
PCA_CELLS = 40_000_000


@dataclass(frozen=True)
class Units:
    """A table's fitted scaling: fill gaps, subtract `centre`, divide by `scale`, then project."""

    fill: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    components: np.ndarray | None = None
    angles: np.ndarray | None = None
    """The columns that become their cosines. Their sines follow the last column."""

    @property
    def width(self) -> int:
        """The number of features in a prepared sample."""
        if self.components is not None:
            return len(self.components)
        return len(self.centre) + (0 if self.angles is None else len(self.angles))

    def apply(self, x: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Fills, centres, scales and projects the `rows` of x, giving a model's fp32 samples.

        Angles become a cosine and a sine. x has had any `data.transform` already. A sample that is
        too large for fp32 raises `InputError`.
        """
        result = np.empty((len(rows), self.width), np.float32)
        for block in blocks(len(rows), x.shape[1]):
            part = x[rows[block]]
            part = (np.where(np.isnan(part), self.fill, part) - self.centre) / self.scale
            if self.angles is not None:
                part = np.hstack([part, np.sin(part[:, self.angles])])
                part[:, self.angles] = np.cos(part[:, self.angles])
            with np.errstate(over="ignore"):
                result[block] = part if self.components is None else part @ self.components.T
        if not np.isfinite(result).all():
            row = rows[np.isfinite(result).all(1).argmin()] + 1
            raise InputError(f"Sample {row} is too large for 32-bit numbers. Correct or remove it.")
        return result

    def undo(self, x: np.ndarray) -> np.ndarray:
        """Maps a model's samples back to the table's columns, before any transform is undone."""
        if self.angles is not None:
            x, sines = np.hsplit(x.copy(), [len(self.centre)])
            x[:, self.angles] = np.arctan2(sines, x[:, self.angles])
        return (x if self.components is None else x @ self.components) * self.scale + self.centre


def check_and_transform(
    x: np.ndarray, table: RawTable, names: list[str], name: str | None, bounds: Any
) -> None:
    """Checks `x` against `data.range` and applies the `data.transform` of that name, in place.

    A value outside the range, or one at which the transform is undefined, raises `InputError`.
    """

    def where(row: int, column: int) -> str:
        """Names a cell for a message, by its file, row and column."""
        return f"{table.source}, {table.place(row)}, column {names[column]}"

    if bounds is not None and (outside := (x < bounds[0]) | (x > bounds[1])).any():
        row, column = divmod(int(outside.argmax()), x.shape[1])
        raise InputError(
            f"{where(row, column)}: {x[row, column]:g} is outside data.range={list(bounds)}. "
            "Widen the range, or give the data in the units that the network takes."
        )
    for block in blocks(len(x) if name else 0, x.shape[1]):
        with np.errstate(all="ignore"):
            result = TRANSFORMS[name][0](x[block])
        if (undefined := ~np.isfinite(result) & ~np.isnan(x[block])).any():
            row, column = np.argwhere(undefined)[0]
            raise InputError(
                f"{where(block.start + row, column)}: data.transform={name} is undefined at "
                f"{x[block][row, column]:g}. Correct the value, name it in data.missing, or use "
                "data.transform=asinh."
            )
        x[block] = result


def fit_units(
    x: np.ndarray,
    train: np.ndarray,
    names: Sequence[str],
    all_counts: bool,
    options: Options,
    seed: int,
) -> tuple[Units, list[Note]]:
    """Fits the medians, centres, scales and any PCA on the rows `train`, with notes on them.

    For a generative model, a column whose mean is over 100 standard deviations is centred, so that
    fp32 keeps its precision.
    """
    sample = x[evenly_spaced(train, x.shape[1])]
    spread = centres_and_spreads(sample)[1]
    median = centres_and_spreads(sorted_without_single_values(sample))[0]
    sample = np.where(np.isnan(sample), median, sample)
    mean, deviation = sample.mean(0), sample.std(0)
    low, high = extremes(x, train)
    deviation = np.where(high > low, deviation, 0.0)
    centre, scale = np.zeros_like(mean), np.ones_like(mean)
    scaled, notes = _to_standardise(sample, spread, deviation, names, all_counts, options)
    if scaled.any():
        centre = mean
        scale = np.where(scaled, deviation, max(1.0, deviation[~scaled].max(initial=0)))
    elif options.range is None and not options.needs_labels:
        if (offset := np.abs(mean) > LARGE_OFFSET * np.where(deviation, deviation, np.inf)).any():
            centre = np.where(offset, mean, 0.0)
            notes.append(
                shareable(
                    f"Centred {listing(list(compress(names, offset)))}, to keep their precision."
                )
            )
        if deviation.any() and not 1e-8 < deviation.max() < 1e8:
            scale = scale * deviation.max()
            notes.append(Note(f"Divided all values by {scale[0]:.3g}, to suit 32-bit numbers."))
    if options.pca is None:
        return Units(median, centre, scale), notes
    components, kept = _components(Units(median, mean, scale), x, train, options.pca, seed)
    notes.append(
        shareable(
            f"Kept {len(components):,} principal components of {x.shape[1]:,} columns, with "
            f"{kept:.1%} of the variance."
        )
    )
    return Units(median, mean, scale, components), notes


def with_angles(
    units: Units, train: np.ndarray, names: list[str], angles: list[str]
) -> tuple[Units, list[Note]]:
    """The units with the columns `angles` put on circles, and notes on that.

    Each angle is centred on the middle of its range, so that it comes back within that turn.
    """
    at = np.flatnonzero(np.isin(names, angles))
    low, high = np.nanmin(train[:, at], 0), np.nanmax(train[:, at], 0)
    centre, scale = units.centre.copy(), units.scale.copy()
    centre[at], scale[at] = (low + high) / 2, 1
    notes = (
        [shareable(f"Put the angles {listing([names[i] for i in at])} on circles.")]
        if len(at)
        else []
    )
    if wide := [names[i] for i in at[high - low > 4 * np.pi]]:
        notes.append(doubt(f"over two full turns in {listing(wide)}. Angles must be radians."))
    return replace(units, centre=centre, scale=scale, angles=at), notes


def _to_standardise(
    sample: np.ndarray,
    spread: np.ndarray,
    deviation: np.ndarray,
    names: Sequence[str],
    all_counts: bool,
    options: Options,
) -> tuple[np.ndarray, list[Note]]:
    """A mask of the columns to standardise, and notes that give the reason.

    Columns are standardised if one's 5% to 95% range is 30 times another's. They are left alone
    after `data.transform`, if they share one unit, or if the narrow ones look like one level of
    noise about zero. Variation by rounding is never magnified.
    """
    none = np.zeros(len(names), bool)
    if options.scale == "columns":
        return deviation > 0, [shareable("Standardised each column (data.scale=columns).")]
    if options.scale == "none" or options.transform or options.range is not None:
        return none, []
    rounding = _only_rounding(sample, deviation)
    measured = np.flatnonzero((spread > 0) & ~rounding)
    if not len(measured):
        return none, []
    widest, narrowest = measured[spread[measured].argmax()], measured[spread[measured].argmin()]
    ratio = spread[widest] / spread[narrowest]
    if ratio < HUGE_RATIO:
        return none, []
    fact = f"{names[widest]} has {ratio:,.0f} times the spread of {names[narrowest]}"
    if _share_one_unit(sample, spread[measured], all_counts):
        reason = "the columns look like counts or pixels of one kind"
    elif _noise_floor(sample[:, measured], spread[measured]):
        reason = "the narrow columns look like one level of noise"
    else:
        notes = [
            shareable(f"Standardised each column, as {fact} (data.scale=none keeps the units).")
        ]
        if rounding.any():
            quiet = listing(list(compress(names, rounding)))
            notes.append(shareable(f"Did not magnify columns that vary only by rounding: {quiet}."))
        return ~rounding & (deviation > 0), notes
    return none, [
        shareable(f"Kept the units, as {reason}, though {fact} (see data.scale=columns).")
    ]


def _share_one_unit(sample: np.ndarray, spread: np.ndarray, all_counts: bool) -> bool:
    """Whether the columns are of one kind, as the genes of a count matrix or pixels are.

    There are at least 20, and their sorted spreads never jump tenfold, as they do from years to
    dollars. All lie in [0, 1], or all are counts that vary about as much as Poisson's or more,
    which a questionnaire's ratings do not.
    """
    dispersed = np.mean(sample.var(0) >= LEAST_DISPERSION * sample.mean(0)) > 0.5
    alike = (all_counts and dispersed) or (sample.min() >= 0 and sample.max() <= 1)
    jump = np.diff(np.log(np.sort(spread))).max()
    return bool(alike and sample.shape[1] >= MANY_COLUMNS and jump < np.log(UNIT_JUMP))


def _only_rounding(sample: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """A mask of the columns that vary only by fp32 rounding, about zero or another value."""
    size = np.abs(sample).max(0)
    rounding = (deviation < 1e-6 * min(1.0, deviation.max())) & (size < 10 * deviation)
    rounding &= (sample.min(0) <= 0) & (sample.max(0) >= 0)
    for i in np.flatnonzero((deviation > 0) & (deviation < 1e-6 * size)):
        rounding[i] = len(np.unique(sample[:, i])) <= 16
    return rounding


def _noise_floor(sample: np.ndarray, spread: np.ndarray) -> bool:
    """Whether the narrow columns are what equal, slight noise makes of unused coordinates."""
    narrow = spread < spread.max() / 10
    level = spread[narrow]
    if min(narrow.sum(), (~narrow).sum()) < 2 or spread.max() > 500 * level.min():
        return False
    noise = sample[:, narrow][:, :50]
    chance = 5 / np.sqrt(len(sample))
    correlation = np.corrcoef(noise.T) - np.eye(noise.shape[1])
    return bool(
        level.max() < 1.5 * level.min()
        and (np.abs(noise.mean(0)) < chance * noise.std(0)).all()
        and np.abs(correlation).max() < chance
    )


def _components(
    units: Units, x: np.ndarray, train: np.ndarray, k: int, seed: int
) -> tuple[np.ndarray, float]:
    """The first `k` principal axes of the training rows, and their share of the variance."""
    from sklearn.utils.extmath import randomized_svd

    if k > min(len(train), x.shape[1]):
        raise InputError(
            f"data.pca={k}, but there are {x.shape[1]:,} columns and {len(train):,} training "
            "samples. Lower it."
        )
    centred = units.apply(x, train[: max(2 * k, PCA_CELLS // x.shape[1])])
    _, singular, components = randomized_svd(centred, int(k), n_iter=4, random_state=seed % 2**32)
    total = np.einsum("ij,ij->", centred, centred, dtype=np.float64)
    return components.astype(np.float64), float((singular**2).sum() / total)
