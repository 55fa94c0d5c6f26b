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

    Each point has its class, if there are labels. Public data is cut to `MAPPED_SAMPLES` points,
    and a point of the user's own has the ID or else the number of its row.
    """
    own, origin = is_own_data(run.data._target_, stand_in), found.origin
    count = None if own else MAPPED_SAMPLES
    rows = found.plane_rows[:count].tolist()
    mapped: dict[str, Any] = {
        "points": found.plane[:count].round(3).tolist(),
        "dimensions": found.plane_dimensions[:count].tolist(),
    }
    if origin.labels is not None:
        mapped["classes"] = [str(origin.labels[row]) if row >= 0 else "" for row in rows]
        mapped["measured_classes"] = list(found.by_class)
    if own:
        column, ids = origin.ids or ("row", range(1, len(origin.samples) + 1))
        mapped["ids"] = [f"{column} {ids[row]}" if 0 <= row < len(ids) else "" for row in rows]
    return {"local_dimension": mapped}
