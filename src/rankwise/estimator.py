"""`rankwise.LWGAN`: all that `rankwise dimension` does, as a scikit-learn transformer."""

from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from rankwise.config.arrays import array_settings
from rankwise.data.tensors import to_splits
from rankwise.dimension.estimator import (
    DimensionAttributesMixin,
    checked_seed,
    prepare_with_settings,
)
from rankwise.models.generative.nested.model import Model
from rankwise.runs.in_memory import leaving_no_trace, train_in_memory


class LWGAN(
    DimensionAttributesMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator
):
    """Estimates the intrinsic dimension of some data, and trains an encoder and a generator for it.

    The dimension is that of `IntrinsicDimension`, and the networks are a nested LWGAN. With
    `random_state` as the seed, both are those of `rankwise dimension`. Fitting writes no files, and
    leaves random states and threads as they were.

    Args:
        rank: The number of coordinates that `transform` gives. By default, `latent_rank_`.
        latent_dim: The highest rank that is trained. By default, about twice the dimension.
        steps: The number of training steps. By default, 1,500.
        random_state: The seed of the split and the training, or None for a new one at each fit.
        settings: Any other config keys, as in `{"data.transform": "log1p"}`.
        generate: Whether to train the networks. Without them, it finds only the dimension.
        verbose: Whether `fit` shows its progress, on standard error.

    Attributes:
        latent_rank_ (int | None): The lowest rank, from the dimension up, that reconstructs about
            as well as any.
        dimension_ (int): The estimate. It, `dimension_range_`, `dimension_grade_`,
            `dimension_pw_`, `dimension_by_class_`, `warnings_` and `notes_` are as in
            `IntrinsicDimension`.
        metrics_ (dict): The dimension's evidence and the generator's fit, as in `result.json`.

    Example:
        >>> import rankwise
        >>> x = np.random.default_rng(0).normal(size=(200, 2))
        >>> model = rankwise.LWGAN(rank=2, steps=4, settings={"model.unroll_steps": 4}).fit(x)
        >>> model.dimension_, model.transform(x).shape, model.sample(10).shape
        (2, (200, 2), (10, 2))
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
        verbose: bool = False,
    ) -> None:
        self.rank = rank
        self.latent_dim = latent_dim
        self.steps = steps
        self.random_state = random_state
        self.settings = settings
        self.generate = generate
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Estimate the dimension of `X`, and train on it. Doubts are raised as warnings.

        Args:
            X: An (n, features) array or DataFrame, or an array of images.
            y: Any (n,) classes. They give `dimension_by_class_`, and the labels for `sample`.

        Returns:
            This estimator.
        """
        changes = {
            "seed": checked_seed(self.random_state),
            **({} if self.steps is None else {"steps": int(self.steps)}),
            **({} if self.latent_dim is None else {"model.latent_dim": int(self.latent_dim)}),
            "model.generate": bool(self.generate),
            "trainer.enable_progress_bar": bool(self.verbose),
            **(self.settings or {}),
        }
        settings = array_settings("nested", "lwgan_nested", changes)
        with leaving_no_trace(settings):
            prepared = prepare_with_settings(X, y, settings.seed, settings.data)
            model = Model(settings, data := to_splits(prepared))
            found, facts = model.estimate(data), model.facts
            may_grow = settings.model.generate and "model.latent_dim" not in changes
            if may_grow and facts["latent_dim"] < (self.rank or 1) <= facts["components"]:
                settings.model.latent_dim = self.rank
                model = Model(settings, data)
            result = train_in_memory(model, data, settings)
        self._run = model.as_loaded_run(result, Path())
        self.latent_rank_: int = result.metrics["latent_rank"]
        self._n_features_out = self.latent_rank_ and self._run._at(self.rank).rank
        self._record(X, found, prepared.notes, (result.metrics, result.warnings))
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Encode samples.

        Args:
            X: n samples, with the columns or the shape of those that were fitted.

        Returns:
            (n, rank) coordinates, which are close to N(0, I) for data like the fitted.
        """
        check_is_fitted(self)
        return self._run.encode(X, rank=self._n_features_out)

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Decode coordinates.

        Args:
            X: (n, rank) coordinates.

        Returns:
            The n samples there, in the units and numeric columns of the data.
        """
        check_is_fitted(self)
        return self._with_constants(self._run.decode(X))

    def sample(
        self, n_samples: int = 1, random_state: int | None = 0, *, label: object = None
    ) -> np.ndarray:
        """Generate new samples.

        Args:
            n_samples: How many.
            random_state: The seed. The same one gives the same samples, and None gives new ones.
            label: The class to draw from, if `fit` was given classes.

        Returns:
            An array of shape (n_samples, ...), in the units and numeric columns of the data. Where
            the data has gaps, so have the samples, as NaN.
        """
        check_is_fitted(self)
        seed, rank = checked_seed(random_state), self._n_features_out
        return self._with_constants(self._run.sample(n_samples, seed, rank=rank, label=label))

    def sample_table(
        self, n_samples: int = 1, random_state: int | None = 0, *, label: object = None
    ) -> Any:
        """Generate the rows of `sample` as a table.

        Args:
            n_samples: How many.
            random_state: The seed, or None for a new one.
            label: The class to draw from.

        Returns:
            A DataFrame, which has the columns of `data.categorical` too.
        """
        check_is_fitted(self)
        seed, rank = checked_seed(random_state), self._n_features_out
        return self._run.sample_table(n_samples, seed, rank=rank, label=label)

    def _with_constants(self, rows: np.ndarray) -> np.ndarray:
        """The rows with any constant columns put back, as an earlier step of a Pipeline expects."""
        layout = self._run._layout
        return layout.frame(rows).to_numpy() if layout and layout.is_table else rows
