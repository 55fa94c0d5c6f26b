"""Which assumptions of the CNN paper a network does not meet."""

from collections.abc import Sequence

from rankwise.bounds.cnn_reading import TracedCnn

NORM_TOLERANCE = 1e-3
"""A norm this close to 1 counts as 1."""


def has_fixed_readout(now: TracedCnn, start: TracedCnn) -> bool:
    """Tell whether the last layer is a dense one of one unit vector, which training left alone.

    That is §2.1's w. `now` is the trained network, and `start` the initial one.
    """
    last = now.layers[-1]
    return (
        len(now.layers) > 1
        and last.geometry is None
        and len(last.weight) == 1
        and last.weight.equal(start.layers[-1].weight)
        and abs(last.weight.norm().item() - 1) <= NORM_TOLERANCE
    )


def unmet_in_theorem_2_1(
    cnn: TracedCnn, initial_norms: Sequence[float], readout: bool
) -> tuple[str, ...]:
    """List in words the assumptions, particular to Theorem 2.1, that the network does not meet."""
    body = cnn.layers[:-1] if readout else cnn.layers
    shapes = {layer.weight.shape for layer in body if layer.geometry}
    axes = [axis for g in (n.geometry for n in body) if g for axis in (g.rows, g.columns)]
    low, high = min(initial_norms), max(initial_norms)
    faults = {
        f"the initial operator norms run from {low:.3g} to {high:.3g}, and are not all 1": (
            max(high - 1, 1 - low) > NORM_TOLERANCE
        ),
        "the last layer is not a fixed unit vector": not readout,
        "the network has fully connected layers": any(layer.geometry is None for layer in body),
        "the channels or kernel sizes vary": len(shapes) > 1 or any(s[0] != s[1] for s in shapes),
        "the network has pooling or strides": cnn.pools or any(axis.stride > 1 for axis in axes),
        "the padding is not zeros": any(axis.mode != "zeros" for axis in axes),
    }
    return tuple(fault for fault, found in faults.items() if found)
