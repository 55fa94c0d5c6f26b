"""A tone curve for generated images that no refiner has given their detail.

A generator that is unsure of a pixel makes it grey, so its images are flatter than real ones and
its backgrounds are hazy. The curve gives each channel the real images' histogram.
"""

import numpy as np
import torch
from torch import Tensor

KNOTS = 513


def fit_tones(generated: Tensor, real: Tensor) -> Tensor:
    """Fit each channel's tone curve, which gives generated pixels the real ones' histogram.

    The result is (channels, 2, knots): the quantiles of generated pixels, and what each becomes.
    """
    shares, curves = np.linspace(0, 1, KNOTS), []
    for ours, theirs in zip(generated.unbind(1), real.unbind(1), strict=True):
        levels = np.quantile(ours.numpy(), shares)
        # Equal pixels, such as all black ones, take the tone at the middle of their ranks.
        middle = (np.searchsorted(levels, levels) + np.searchsorted(levels, levels, "right")) // 2
        curves.append([levels, np.quantile(theirs.numpy(), shares)[middle]])
    return torch.tensor(np.array(curves), dtype=torch.float32)


def apply_tones(images: Tensor, curves: Tensor) -> Tensor:
    """Map the (n, channels, rows, columns) `images` through their tone curves, in place."""
    for channel, curve in zip(images.unbind(1), curves.numpy(), strict=True):
        channel.copy_(torch.from_numpy(np.interp(channel.numpy(), *curve)))
    return images
