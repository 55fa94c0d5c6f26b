"""Fitting how a table's columns follow from the guides that a `Sampler` generates."""

from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from rankwise.data.files import Layout
from rankwise.data.files.facts import Records
from rankwise.models.generative.sampling import Sampler, numpy_rng
from rankwise.models.generative.tables import Columns, fit_table
from rankwise.models.generative.tables.marginals import common_values

TRIAL_ROWS, GAP_DONORS = 4000, 2000
CODE_NOISE = 0.4
"""The noise on a guide's code, in a table whose cells all hold common values."""


def without_gaps(rows: Columns, layout: Layout) -> Tensor:
    """A table's rows as a network takes them, with each gap filled from the nearest other row.

    A median in every gap would put those rows on a thin sheet, which a mixture blurs.
    """
    x = np.column_stack([rows[name] for name in layout.names])
    if np.isnan(x).any():
        from sklearn.impute import KNNImputer

        gaps, imputer = np.isnan(x), KNNImputer(n_neighbors=1, keep_empty_features=True)
        known = np.flatnonzero(~gaps[:GAP_DONORS].all(0))
        part = np.ma.masked_invalid(x[:, known])
        centre, spread = part.mean(0).data, part.std(0).data + 1e-300
        scaled = (x[:, known] - centre) / spread
        filled = imputer.fit(scaled[:GAP_DONORS]).transform(scaled) * spread + centre
        x[:, known] = filled.clip(part.min(0).data, part.max(0).data)
    return torch.from_numpy(layout.from_numbers(x))


def fit_table_forms(
    sampler: Sampler, records: Records, filled: list[Tensor], stream: torch.Generator
) -> dict[str, Any]:
    """Fit how a table's columns are drawn. A very wide table gets only their limits.

    `filled` holds the training and validation rows of `records`, as `without_gaps` gives them.

    Rows of common values, such as counts, lie on a lattice that no prior follows closely. Noise on
    the codes, in proportion to the share of such cells, makes real and generated guides alike.
    """
    fitted: dict[str, Any] = {"limits": torch.from_numpy(records.limits)}
    if not records.splits:
        return fitted
    layout, real = sampler.layout, records.splits[0]
    assert layout is not None
    features = np.column_stack([real[name] for name in layout.names])
    x = filled[0]
    if sampler.has_encoder:  # else G's rows are taken as they come
        common = np.mean([np.isin(column, common_values(column)) for column in features.T])
        fitted["code_noise"] = CODE_NOISE * float(common)
        sampler = Sampler(sampler.model, sampler.fitted | fitted, layout)
        reconstructed = sampler.guides_of(sampler.encode(x), stream)
    else:
        reconstructed = layout.restore(x).astype(np.float64)
    codes, labels = sampler.codes(TRIAL_ROWS, stream)
    guides, label = sampler.guides_of(codes, stream), sampler.fitted.get("label")
    with threadpool_limits(1):
        table = fit_table(real, reconstructed, guides, labels, label, numpy_rng(stream))
    return fitted | {"table": table}
