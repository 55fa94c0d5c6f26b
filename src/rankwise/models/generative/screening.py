"""Which generated samples are too like a real one to be shared."""

from typing import NamedTuple

import torch
from torch import Tensor

from rankwise.data.splits import Splits, as_floats, is_image
from rankwise.metrics.copies import NEAR, neighbours_among
from rankwise.models.previews import population
from rankwise.sharing.densities import MIN_ROWS


class CopyLimits(NamedTuple):
    """The two ratios of distance within which a sample counts as a copy of its nearest real one."""

    neighbour: int
    of_neighbour: float
    """Of its distance to the `neighbour`-th nearest real sample."""
    of_usual: float
    """Of the usual distance between two real samples. This finds a copy of a repeated sample."""


ROW_LIMITS = CopyLimits(MIN_ROWS, NEAR, 1e-5)
IMAGE_LIMITS = CopyLimits(20, 2 / 3, 0.25)
"""Wider, as a face is recognised even when blurred, and one person may be in a dozen images."""


def near_copy_mask(generated: Tensor, data: Splits) -> Tensor:
    """Return a mask of the `generated` samples that are near-copies of a real one, in any split.

    Such a sample is far closer to one real sample than to the next few, or all but equal to it.

    An image's mirror image counts too.
    """
    pictured = is_image(data.shape)
    k, of_neighbour, of_usual = IMAGE_LIMITS if pictured else ROW_LIMITS
    tried = torch.cat([generated, generated.flip(-1)]) if pictured else generated
    by_split = [
        neighbours_among(tried, split.x, min(k, len(split)))[0]
        for split in (data.train, data.validation, data.test)
    ]
    distances = torch.cat(by_split, dim=1).sort().values[:, :k]
    usual = (2 * as_floats(population(data).x).double().var(0).sum()).sqrt()
    distinct = distances[:, 0] > (of_neighbour * distances[:, -1]).clamp_min(of_usual * usual)
    return ~distinct.reshape(-1, len(generated)).all(0)
