"""DADApy's Gride on the held-out problems of benchmarks/dimension.py.

    python benchmarks/gride.py [SEED]

DADApy needs NumPy 1, so run this in an environment of its own, after `pip install dadapy`.
"""

import sys
import warnings

import numpy as np
from dadapy import Data
from problems import HELD_OUT, problems


def gride(x: np.ndarray) -> float:
    """It gives a curve against scale. Noise raises the fine end, so this is its lowest point."""
    return min(Data(np.unique(x, axis=0), n_jobs=1).return_id_scaling_gride(range_max=64)[0])


warnings.simplefilter("ignore")
cases = problems(HELD_OUT, int(sys.argv[1]) if sys.argv[1:] else 6, rounds=4)
errors = np.array([abs(round(gride(x)) - truth) / truth for _, x, truth in cases])
print(f"Gride: {sum(errors == 0)} of {len(errors)} exact, mean error {errors.mean():.1%}")
