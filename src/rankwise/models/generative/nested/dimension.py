"""What a run of `lwgan_nested` records of the dimension. This needs no network, and no torch."""

from typing import TYPE_CHECKING, Any

from rankwise.dimension.dataset import DatasetEstimate, estimate_dataset
from rankwise.errors import InputError
from rankwise.settings.run import RunSettings
from rankwise.sharing import is_own_data

if TYPE_CHECKING:
    from rankwise.data.files import PreparedData
    from rankwise.data.splits import Splits

MAPPED_SAMPLES = 1000
"""The points of a public set's map. The user's own data keeps more, to be shown as a density."""


def estimate_for_run(data: "PreparedData | Splits", run: RunSettings) -> DatasetEstimate:
    """Estimate the intrinsic dimension of `data`, with the run's components and threads."""
    return estimate_dataset(data, run.model.components, run.threads)


def refuse_augmentation(augment: object) -> None:
    """Raise an `InputError` if `data.augment` is set."""
    if augment:
        raise InputError(
            "lwgan_nested measures the dimension of the data as it is, which data.augment "
            "would change. Remove it."
        )


def metrics_without_generator(found: DatasetEstimate) -> dict[str, Any]:
    """Return a run's metrics from the dimension estimate `found`, with the generator's empty."""
    unknown = dict.fromkeys(("latent_dim", "latent_rank", "next_latent_dim"))
    return found.metrics() | unknown | {"rank_errors": [], "polish": [], "denoising_gains": []}


def map_preview(found: DatasetEstimate, run: RunSettings, stand_in: bool) -> dict[str, Any]:
    """Return the part of `preview.json` that has 2-D points with the local dimension at each.

    Public data is cut to `MAPPED_SAMPLES` points.
    """
    count = None if is_own_data(run.data._target_, stand_in) else MAPPED_SAMPLES
    points, dimensions = found.plane[:count].round(3), found.plane_dimensions[:count]
    return {"local_dimension": {"points": points.tolist(), "dimensions": dimensions.tolist()}}
