"""Which generated samples are too like a real one to be shared."""

import torch
from torch import Tensor

from rankwise.data.splits import Splits, as_floats, is_image
from rankwise.metrics.copies import NEAR, neighbours_among
from rankwise.models.previews import population
from rankwise.sharing.densities import MIN_ROWS

ROW_LIMITS = NEAR, 1e-5
IMAGE_LIMITS = 0.6, 0.25
"""The two ratios of `copies`. A face is recognised even when blurred, so those of images are wide:
an even blend of one image with the mean image is a copy.
"""


def copies(generated: Tensor, data: Splits) -> Tensor:
    """A mask of the samples that single out one real sample of any split, or as good as equal one.

    A sample is a copy if its distance to the nearest real sample is at most a ratio of that to the
    `MIN_ROWS`-th nearest, or a second ratio of the usual distance between two real samples. The
    second finds copies of a sample that the data repeats. An image's mirror image counts too.
    """
    pictured = is_image(data.shape)
    to_neighbours, to_usual = IMAGE_LIMITS if pictured else ROW_LIMITS
    tried = torch.cat([generated, generated.flip(-1)]) if pictured else generated
    by_split = [
        neighbours_among(tried, split.x, min(MIN_ROWS, len(split)))[0]
        for split in (data.train, data.validation, data.test)
    ]
    distances = torch.cat(by_split, dim=1).topk(MIN_ROWS, largest=False).values
    usual = (2 * as_floats(population(data).x).double().var(0).sum()).sqrt()
    distinct = distances[:, 0] > (to_neighbours * distances[:, -1]).clamp_min(to_usual * usual)
    return ~distinct.reshape(-1, len(generated)).all(0)
