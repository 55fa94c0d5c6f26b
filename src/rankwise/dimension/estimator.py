"""`rankwise.IntrinsicDimension`: the answer of `rankwise dimension`, from Python."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted

from rankwise.data.files import PreparedData, prepare_array
from rankwise.dimension.dataset import DatasetEstimate, estimate_dataset
from rankwise.dimension.estimate import MAX_AXES
from rankwise.errors import InputError, first_line
from rankwise.record.notes import Note, doubts_among
from rankwise.settings.data import FileSettings
from rankwise.settings.fields import assign, at_least, setting, walk_settings
from rankwise.settings.hints import hint

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NOT_FOR_ARRAYS = ("name", "_target_", "root", "path", "test_path", "augment")
"""The `data.*` keys that do not apply to data in memory."""


class DimensionAttributesMixin:
    """The fitted attributes that `IntrinsicDimension` and `LWGAN` have in common."""

    def _record(
        self,
        X: Any,
        found: DatasetEstimate,
        notes: Sequence[Note],
        outcome: tuple[dict[str, Any], list[str]],
    ) -> None:
        """Set the attributes of a fit to `X`, and raise its doubts as warnings.

        `outcome` is the fit's metrics and warnings, which include those of `found`.
        """
        self.dimension_, self.dimension_pw_ = found.whole.dimension, found.by_row
        self.dimension_range_ = found.whole.low, found.whole.high
        self.dimension_grade_, self.dimension_by_class_ = found.whole.grade, found.by_class
        self.metrics_, self.notes_ = outcome[0], list(notes)
        self.warnings_ = list(dict.fromkeys([*doubts_among(notes), *outcome[1]]))
        self.n_features_in_ = int(np.prod(np.shape(X)[1:]))
        self.__dict__.pop("feature_names_in_", None)
        if hasattr(X, "columns") and all(isinstance(name, str) for name in X.columns):
            self.feature_names_in_ = np.array(X.columns, dtype=object)
        for text in self.warnings_:
            warnings.warn(text, stacklevel=3)


class IntrinsicDimension(DimensionAttributesMixin, BaseEstimator):
    """Estimates how many numbers it takes to place a sample among data like it.

    It looks for a gap between the wide and the thin directions of neighbourhoods of every size.
    Without one, it measures how fast neighbours multiply with distance. Nothing is trained, torch
    is not imported, and no file is written. The data is prepared as `rankwise dimension` prepares
    a file, and the answer is that command's. It depends on no seed.

    Args:
        random_state: Only draws the rows, if `data.n_train` or its like asks for fewer than all.
        settings: Config keys, as in `{"data.transform": "log1p"}`. It takes the `data.*` keys that
            prepare a file, `model.components` and `threads`.

    Attributes:
        dimension_ (int): The estimate.
        dimension_range_ (tuple[int, int]): The lowest and highest dimension that the evidence
            leaves open. It is not a confidence interval.
        dimension_grade_ (str): "firm", "depends on scale" or "weak". A firm estimate can be quoted.
            For another, `metrics_["dimension_doubts"]` gives the reasons.
        dimension_pw_ (numpy.ndarray): (n,): the dimension around each row, or NaN for a row that
            was removed.
        dimension_by_class_ (dict[str, int]): The dimension of each class, by its name.
        estimate_ (DimensionEstimate): The estimate with its evidence, as a frozen dataclass.
        metrics_ (dict): The estimate and its evidence, as in `result.json`.
        warnings_ (list[str]): Any limit that cut the estimate off, and classes that got none.
        notes_ (list[str]): What was set aside or changed in preparing the data.

    Example:
        >>> import rankwise
        >>> x = np.random.default_rng(0).normal(size=(300, 3))
        >>> sphere = x / np.linalg.norm(x, axis=1, keepdims=True)
        >>> model = rankwise.IntrinsicDimension().fit(sphere)
        >>> model.dimension_, model.dimension_range_, model.dimension_grade_
        (2, (2, 2), 'firm')
    """

    def __init__(
        self, *, random_state: int | None = 0, settings: Mapping[str, Any] | None = None
    ) -> None:
        self.random_state = random_state
        self.settings = settings

    def fit(self, X: Any, y: Any = None) -> Self:
        """Estimate the dimension of `X`. Doubts about how it was read are raised as warnings.

        Args:
            X: At least 20 samples: an (n, features) array, sparse matrix or DataFrame, or an
                array of images. Gaps, IDs and text columns are treated as in a file. With
                `data.delay`, it may be one series of shape (n,).
            y: Any (n,) classes. They give `dimension_by_class_`, and change nothing else.

        Returns:
            This estimator.

        Raises:
            InputError: If the data or a setting cannot be used. It is a `ValueError`.
        """
        seed, chosen = checked_seed(self.random_state), _checked_settings(self.settings or {})
        if isinstance(X, np.ndarray) and not (chosen.data.delay or X.dtype.names):
            _check_array(X)
        data = prepare_with_settings(X, y, seed, chosen.data)
        found = estimate_dataset(data, chosen.model.components, chosen.threads)
        self.estimate_, self._plane = found.whole, (found.plane, found.plane_dimensions)
        self._record(X, found, data.notes, (found.metrics(), found.warnings()))
        return self

    def plot(self) -> "Figure":
        """Draw the evidence against scale, and a map of the dimension from place to place.

        Returns:
            A matplotlib figure with those two plots. The map shows up to 5,000 samples along
            their first two principal axes.

        Example:
            >>> x = np.random.default_rng(0).normal(size=(200, 2))
            >>> IntrinsicDimension().fit(x).plot().axes[0].get_title()
            'Intrinsic dimension: 2 (range 2 to 2), firm'
        """
        from rankwise.dimension.plot import plot_estimate

        check_is_fitted(self)
        return plot_estimate(self.estimate_, *self._plane)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        tags.input_tags.three_d_array = True
        return tags


def checked_seed(random_state: Any) -> int:
    """The seed that an estimator's `random_state` stands for: itself, or a new one for None."""
    if random_state is None:
        return int(np.random.default_rng().integers(2**31))
    if not isinstance(random_state, Integral):
        raise InputError(f"random_state={random_state} must be a whole number, or None.")
    return int(random_state)


def prepare_with_settings(X: Any, y: Any, seed: int, settings: FileSettings) -> PreparedData:
    """An estimator's samples `X` and any classes `y`, prepared under the `data.*` settings."""
    options = {key: value for key, value in vars(settings).items() if key not in NOT_FOR_ARRAYS}
    options |= {"scale": settings.scale or "auto", "clean": settings.clean is not False}
    data = prepare_array(X, seed, **options)
    return data if y is None else data.with_classes(y)


def _check_array(X: np.ndarray) -> None:
    """Refuse an array that is flat, empty or complex, in the words of scikit-learn."""
    if X.ndim == 1:
        raise InputError(
            "X has one axis. Reshape it to (samples, features), or for a time series, give "
            'settings={"data.delay": LENGTH}.'
        )
    try:
        check_array(X, dtype=None, ensure_all_finite=False, allow_nd=True, ensure_min_samples=2)
    except ValueError as error:
        raise InputError(first_line(error)) from None


@dataclass
class _ModelKeys:
    """The `model.*` key that `IntrinsicDimension` takes: the most principal components."""

    components: int = setting(MAX_AXES, "Principal components, at most.", at_least(1))


@dataclass
class _Settings:
    """The part of a run's config that bears on the dimension."""

    data: FileSettings = field(default_factory=FileSettings)
    model: _ModelKeys = field(default_factory=_ModelKeys)
    threads: int | None = setting(1, "Threads for linear algebra.", at_least(1))


def _checked_settings(changes: Mapping[str, Any]) -> _Settings:
    """The default settings with these `changes`. An unknown key or a bad value is refused."""
    settings = _Settings()
    known = {key for key, *_ in walk_settings(settings)} - {f"data.{key}" for key in NOT_FOR_ARRAYS}
    for key in changes:
        if key not in known:
            remedy = hint(str(key), known) or f"It takes {', '.join(sorted(known))}."
            raise InputError(f"IntrinsicDimension has no setting {key}. {remedy}")
    assign(settings, changes)
    return settings
