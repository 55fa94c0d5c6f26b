"""The figure of `IntrinsicDimension.plot`."""

import numpy as np
from matplotlib import pyplot, ticker
from matplotlib.figure import Figure

from rankwise.dimension.result import DimensionEstimate


def plot_estimate(estimate: DimensionEstimate, plane: np.ndarray, local: np.ndarray) -> Figure:
    """Draw a figure of two plots: the dimension against scale, and a map of local dimensions.

    The map shows the (n, 2) points `plane`, coloured by their dimensions `local`.
    """
    figure, (left, right) = pyplot.subplots(1, 2, figsize=(10, 4), layout="constrained")
    scales, span = estimate.scales, f"range {estimate.low} to {estimate.high}"
    left.axhspan(estimate.low - 0.1, estimate.high + 0.1, color="0.9", label="range")
    left.axhline(estimate.dimension, color="0.3", linestyle="--", label="estimate")
    left.plot([s.radius for s in scales], [s.growth for s in scales], ".-k", label="growth")
    if clear := [(s.radius, s.rank) for s in scales if s.has_clear_gap]:
        left.plot(*zip(*clear, strict=True), "sk", mfc="white", label="clear gap")
    title = f"Intrinsic dimension: {estimate.dimension} ({span}), {estimate.grade}"
    if estimate.pieces:  # the gaps that are drawn are those of whichever piece has the most probes
        shares = ", ".join(f"{d} for {share:.0%}" for d, share in estimate.pieces.items())
        title += f"\nThe median of pieces: {shares}"
    left.set(title=title, ylim=(0, None))
    left.set(xscale="log", xlabel="Scale, over the widest spread", ylabel="Dimension")
    left.xaxis.set(major_locator=ticker.LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}")
    left.xaxis.set_minor_formatter(ticker.NullFormatter())
    left.yaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    left.legend()
    for value in np.unique(local):
        right.scatter(*plane[local == value].T, s=6, label=f"dimension {value}")
    right.set(title="Local dimension", xlabel="First principal axis")
    right.set(ylabel="Second principal axis")
    right.legend(markerscale=2)
    return figure
