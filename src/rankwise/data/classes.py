"""The classes of the training samples, also where the model itself takes no labels."""

import numpy as np

from rankwise.data.splits import Splits

MAX_CLASSES = 100


def training_classes(data: Splits) -> np.ndarray | None:
    """The class name of each training sample, which is empty where it has no label.

    None if there are no labels, or if they vary so much that they are measurements.
    """
    if data.train.y is not None:
        names = data.train.y.numpy().astype(str).astype(object)
    elif data.origin and data.origin.labels is not None:
        samples, rows = np.unique(data.origin.samples, return_index=True)  # a repeat comes later
        names = data.origin.labels[rows[(samples >= 0) & (samples < len(data.train))]]
    else:
        return None
    fits = len(names) == len(data.train) and len(set(names)) <= min(MAX_CLASSES, len(names) / 2)
    return names if fits else None
