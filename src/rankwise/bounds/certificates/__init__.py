"""Proving that no attack of a given size changes a prediction, or finding one that does.

The true class must lead every other class throughout the ball. `certifier.py` takes each sample
through these methods until one settles it:

1. Intervals, together with an ℓ2 ball around each layer's clean value (`propagation.py`), and a
   Lipschitz constant. For a chain of narrow layers that is ECLipsE-Fast (`lipschitz.py`).
2. A short attack (`counterexamples.py`).
3. Linear relaxation (CROWN; Zhang et al., 2018). Each activation is bounded by two lines
   (`relaxations.py`), and the margin is followed back to the input.
4. For at most 6 features, halving the ball until CROWN proves every piece (`splitting.py`).
5. The complete search (`search.py`). Around one sample most of a network is linear, so it is
   reduced to a few matrices between its unstable neurons (`reducing.py`, `reduced.py`). On these,
   the lines' slopes are optimised (`units.py`, `dual.py`), and then ReLUs are split into on and off
   (`branching.py`). Attacks start from the points where the bounds are worst. In ℓ∞ the search
   starts behind any contrast step.

The effort limits all but the first, for each sample alone. It counts multiplications and not
seconds (`budget.py`), so a verdict depends neither on the machine's speed nor on the other samples.

The activations that are covered are ReLU, ReLU6, LeakyReLU, PReLU, Hardtanh, Hardsigmoid,
Hardswish, ELU, SELU, CELU, Tanh, Sigmoid, Softplus, SiLU, Mish and GELU.

Every bound that counts is computed in double precision, on a copy of the weights. Only the search
for slopes and splits is in fp32, and the complete search runs on the model's device. A bound adds
the most that rounding can change each layer in fp32, in any order of summation, and a margin must
exceed 10⁻⁶. Nothing is proved where a value may overflow. A cast to half precision is paid for, but
arithmetic in it is refused. TF32 is not covered, nor is convolution by Winograd's or Fourier's
method, which some libraries choose.
"""

from rankwise.bounds.certificates.certifier import Certifier
from rankwise.bounds.certificates.verification import Verification

__all__ = ["Certifier", "Verification"]
