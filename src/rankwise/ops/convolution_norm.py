"""‖op(K)‖₂ for any convolution: exactly, and by power iteration for spectral normalisation."""

import inspect
import math

import numpy as np
import torch
from scipy.sparse.linalg import LinearOperator, eigsh
from torch import Tensor

from rankwise.ops.convolution import Geometry
from rankwise.ops.convolution_fourier import fourier_norm, is_circulant
from rankwise.ops.precision import no_autocast
from rankwise.seeding import numpy_stream

TOLERANCE = 1e-4
LANCZOS_VECTORS = 24
"""A Gram matrix with no more rows than this is built whole."""
SEEDED_RESTARTS = "rng" in inspect.signature(eigsh).parameters  # from SciPy 1.17


def operator_norm(kernel: Tensor, geometry: Geometry, tolerance: float = TOLERANCE) -> float:
    """Compute a convolution's operator norm ‖op(K)‖₂ on the CPU, to the relative `tolerance`.

    It is NaN if the kernel is not finite.
    """
    kernel = kernel.detach().to("cpu", torch.float64)
    scale = kernel.abs().max().item()
    if not 0 < scale < math.inf:
        return 0.0 if scale == 0 else math.nan
    with no_autocast(kernel):
        if is_circulant(geometry):
            return fourier_norm(kernel, geometry)
        return scale * math.sqrt(_largest_eigenvalue(kernel / scale, geometry, tolerance))


def _largest_eigenvalue(kernel: Tensor, geometry: Geometry, tolerance: float) -> float:
    """Find the largest eigenvalue of op(K)ᵀop(K), or of op(K)op(K)ᵀ if that is smaller."""
    shape = min(geometry.in_shape(kernel), geometry.out_shape(kernel), key=math.prod)
    n = math.prod(shape)

    def gram(K: Tensor, vector: np.ndarray) -> np.ndarray:
        """Multiply a flat vector by the Gram matrix of the convolution with kernel K."""
        x = torch.tensor(vector, dtype=K.dtype).view(1, *shape)
        if shape == geometry.in_shape(K):
            x = geometry.transpose(K, geometry.apply(K, x))
        else:
            x = geometry.apply(K, geometry.transpose(K, x))
        return x.double().flatten().numpy()

    if n <= LANCZOS_VECTORS:
        return max(0.0, np.linalg.eigvalsh([gram(kernel, row) for row in np.eye(n)])[-1])
    stream = numpy_stream(0, "lanczos")
    start = stream.standard_normal(n)
    gain = float(np.linalg.norm(gram(kernel, start)) / np.linalg.norm(start))
    if gain == 0:
        return 0.0
    # fp32 is several times faster, and enough unless the taps cancel or the large ones go unused.
    working = kernel.float() if gain > 1e-3 else kernel
    operator = LinearOperator((n, n), lambda v: gram(working, v) / gain, dtype=np.float64)
    # ARPACK bounds the distance to some eigenvalue. A far smaller residual than the tolerance
    # keeps it from stopping in a cluster just below the largest.
    values = eigsh(
        operator,
        k=1,
        which="LA",
        v0=start,
        ncv=LANCZOS_VECTORS,
        tol=tolerance**1.5,
        return_eigenvectors=False,
        **({"rng": stream} if SEEDED_RESTARTS else {}),
    )
    return gain * float(values[0])


def power_estimate(kernel: Tensor, geometry: Geometry, vector: Tensor, steps: int) -> Tensor:
    """Estimate a convolution's operator norm from below as ‖op(K)·v‖, differentiably.

    It first takes `steps` of v ← op(K)ᵀop(K)·v / ‖·‖, which move `vector` on in place.
    """
    with torch.no_grad():
        v = vector.to(kernel.dtype, copy=True)
        for _ in range(steps):
            moved = geometry.transpose(kernel, geometry.apply(kernel, v))
            length = torch.linalg.vector_norm(moved)
            v = torch.where(length > 0, moved / length, v)
        vector.copy_(v)
    return torch.linalg.vector_norm(geometry.apply(kernel, v))
