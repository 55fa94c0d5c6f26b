"""Writes a table to try `rankwise dimension` on: where an arm's three joints put its links' ends.

    python examples/arm.py arm.csv

Six columns follow from three angles, so the dimension is 3.
"""

import sys

import numpy as np
import pandas as pd

angles = np.random.default_rng(0).uniform(-1.2, 1.2, size=(3000, 3)).cumsum(axis=1)
ends = (np.array([30, 25, 20]) * np.exp(1j * angles)).cumsum(axis=1)
table = {"pose": [f"p{i + 1}" for i in range(len(ends))]}
for name, end in zip(("elbow", "wrist", "tip"), ends.T, strict=True):
    table |= {f"{name} x (cm)": end.real.round(2), f"{name} y (cm)": end.imag.round(2)}
pd.DataFrame(table).to_csv(sys.argv[1], index=False)
