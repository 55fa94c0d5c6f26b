"""Times the convolution norms on one thread, in CPU time, and measures their peak memory.

    python benchmarks/convolutions.py [speed] [zeros] [circular]

`speed` compares the circular norm with NumPy's full FFT and SVD. `zeros` and `circular` each take
the norm of a 512-channel layer at 56 × 56 with that padding, in a process of its own.
"""

import argparse
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import nn

from rankwise.bounds import conv_operator_norm

PARTS = ("speed", "zeros", "circular")


def layer(channels: int, padding_mode: str) -> nn.Conv2d:
    torch.manual_seed(0)
    return nn.Conv2d(channels, channels, 3, padding=1, padding_mode=padding_mode)


def numpy_norm(conv: nn.Conv2d, side: int) -> float:
    """Lemma C.1 as it is written, in float64 like the function that it is compared with."""
    kernel = conv.weight.detach().double().numpy().transpose(2, 3, 0, 1)
    blocks = np.fft.fft2(kernel, (side, side), axes=(0, 1))
    return float(np.linalg.svd(blocks, compute_uv=False).max())


def timed(
    norm: Callable[[nn.Conv2d, int], float], conv: nn.Conv2d, side: int
) -> tuple[float, float]:
    """The norm, and the CPU seconds that it took."""
    torch.set_num_threads(1)
    with threadpool_limits(1):
        start = time.process_time()
        return norm(conv, side), time.process_time() - start


def speed() -> str:
    conv = layer(128, "circular")
    (ours, fast), (theirs, slow) = timed(conv_operator_norm, conv, 32), timed(numpy_norm, conv, 32)
    return (
        f"128 channels, 32 × 32, circular: {ours:.8f} in {fast:.2f} s; NumPy: {theirs:.8f} in "
        f"{slow:.2f} s; {slow / fast:.1f} × faster"
    )


def memory(padding_mode: str) -> str:
    norm, seconds = timed(conv_operator_norm, layer(512, padding_mode), 56)
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
    return (
        f"512 channels, 56 × 56, {padding_mode}: {norm:.6f} in {seconds:.0f} s; peak {peak:.2f} GB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all by default")
    parts = parser.parse_args().parts or PARTS
    if unknown := set(parts) - set(PARTS):
        parser.error(f"unknown part: {', '.join(sorted(unknown))}")
    for part in parts:
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            job = process.submit(speed) if part == "speed" else process.submit(memory, part)
            print(job.result(), flush=True)


if __name__ == "__main__":
    main()
