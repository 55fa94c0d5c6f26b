"""`rankwise.LWGAN`: what `rankwise dimension` does, as a scikit-learn estimator."""

import warnings
from dataclasses import asdict, replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from rankwise.errors import InputError
from rankwise.record.result import Result

NOT_OPTIONS = ("name", "_target_", "root", "path", "test_path", "augment")


class LWGAN(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """The intrinsic dimension of some data, with an encoder and a generator for it.

    `rank` is the number of coordinates that `transform` gives, by default `latent_rank_`.
    `settings` holds any other config keys, as in {"data.transform": "log1p"}. Fitting writes no
    files, and with `random_state` as the seed it gives the answer of `rankwise dimension`.
    With `generate=False` it finds only the dimension, in seconds.
    """

    def __init__(
        self,
        *,
        rank: int | None = None,
        latent_dim: int | None = None,
        steps: int | None = None,
        random_state: int | None = 0,
        settings: dict[str, Any] | None = None,
        generate: bool = True,
    ) -> None:
        self.rank = rank
        self.latent_dim = latent_dim
        self.steps = steps
        self.random_state = random_state
        self.settings = settings
        self.generate = generate

    def fit(self, X: Any, y: Any = None) -> "LWGAN":
        """`X` is an array or a DataFrame with one sample a row, or an array of images.

        Classes `y` give `dimension_by_class_`, and change nothing else.
        """
        seed = self.random_state
        if seed is not None and not isinstance(seed, Integral):
            raise InputError(f"random_state={seed} must be a whole number, or None.")
        changes = {
            "seed": int(np.random.default_rng().integers(2**31) if seed is None else seed),
            **({} if self.steps is None else {"steps": int(self.steps)}),
            **({} if self.latent_dim is None else {"model.latent_dim": int(self.latent_dim)}),
            "model.generate": bool(self.generate),
            **(self.settings or {}),
        }
        result, self._run, self.dimension_pw_ = _fit(X, y, changes, least_rank=self.rank or 1)
        self.metrics_, self.warnings_, self.notes_ = result.metrics, result.warnings, result.notes
        self.dimension_: int = result.metrics["intrinsic_dimension"]
        self.dimension_range_ = tuple(result.metrics["dimension_range"])
        self.latent_rank_: int = result.metrics["latent_rank"]
        self.dimension_by_class_: dict[str, int] = result.metrics.get("dimension_by_class", {})
        self._n_features_out = self.latent_rank_ and self._run._at(self.rank).rank
        self.n_features_in_ = int(np.prod(np.shape(X)[1:]))
        self.__dict__.pop("feature_names_in_", None)
        if hasattr(X, "columns") and all(isinstance(name, str) for name in X.columns):
            self.feature_names_in_ = np.array(X.columns, dtype=object)
        doubts = [n.removeprefix("Warning: ") for n in result.notes if n.startswith("Warning: ")]
        for text in doubts + result.warnings:
            warnings.warn(text, stacklevel=2)
        return self

    def transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self._run.encode(X, rank=self._n_features_out)

    def inverse_transform(self, X: Any) -> np.ndarray:
        """The samples at these coordinates, in the units and numeric columns of the data."""
        check_is_fitted(self)
        return self._with_constants(self._run.decode(X))

    def sample(self, n_samples: int = 1, random_state: int = 0) -> np.ndarray:
        check_is_fitted(self)
        return self._with_constants(
            self._run.sample(n_samples, random_state, rank=self._n_features_out)
        )

    def sample_table(self, n_samples: int = 1, random_state: int = 0) -> Any:
        """The same rows as a DataFrame, with the columns of `data.categorical` too."""
        check_is_fitted(self)
        return self._run.sample_table(n_samples, random_state, rank=self._n_features_out)

    def _with_constants(self, rows: np.ndarray) -> np.ndarray:
        """An earlier step of a Pipeline expects all its columns back."""
        layout = self._run._layout
        return layout.frame(rows).to_numpy() if layout and layout.is_table else rows


def _fit(
    values: Any, labels: Any, changes: dict[str, Any], least_rank: int
) -> tuple[Result, Any, np.ndarray]:
    """The result, the run, and the dimension around each row."""
    from rankwise.config.arrays import array_settings
    from rankwise.data.files.preparing.roles import any_classes
    from rankwise.data.files.reading import as_array, label_column
    from rankwise.data.tensors import from_array
    from rankwise.models.generative.nested.model import Model
    from rankwise.runs.in_memory import leaving_no_trace, train_in_memory

    settings = array_settings("nested", "lwgan_nested", changes)
    options = {key: value for key, value in asdict(settings.data).items() if key not in NOT_OPTIONS}
    with leaving_no_trace(settings):
        data = from_array(values, settings.seed, **options)
        if labels is not None and data.origin:
            labels, rows = np.atleast_1d(as_array(labels)), len(data.origin.samples)
            if len(labels) != rows and not settings.data.transpose:
                raise InputError(f"X has {rows:,} rows and y has {len(labels):,}. Give one each.")
            classes = any_classes(label_column("y", labels), rows)
            data = replace(data, origin=replace(data.origin, labels=classes))
        model = Model(settings, data)
        short = model.nets.latent_dim < least_rank <= model.facts["components"]
        if short and "model.latent_dim" not in changes:
            settings.model.latent_dim = least_rank
            model = Model(settings, data)
        result = train_in_memory(model, data, settings)
        local = model.survey(data).table()["dimension"].to_numpy(float, na_value=np.nan)
    return result, model.opened(result, Path()), local
