"""Compiling `steps.c` for one shape of network, once, into the user's cache folder."""

import ctypes
import hashlib
import logging
import os
import platform
import shlex
import subprocess
import tempfile
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from pathlib import Path

import torch

from rankwise.errors import first_line
from rankwise.record.cache import cache_path, read_cached, write_cached

log = logging.getLogger(__name__)

FLAGS = [
    "-O2",
    "-ftree-vectorize",
    "-fpeel-loops",
    "-fno-math-errno",
    "-Wno-psabi",
    "-shared",
    "-fPIC",
]
INSTRUCTIONS = {"AVX512": ["-mavx512f", "-mfma"], "AVX2": ["-mavx2", "-mfma"]}
"""By torch's name for the processor. They are in the file's name, as machines may share a cache."""
COMPILE_SECONDS = 120


@cache
def compiled(sizes: tuple[int, ...]) -> ctypes.CDLL | None:
    """Load `steps.c`, compiled for these layer sizes. None if that fails, as with no compiler."""
    source = files(__package__).joinpath("steps.c").read_bytes()
    command = [
        *shlex.split(os.environ.get("CC") or "cc"),
        *FLAGS,
        *INSTRUCTIONS.get(torch.backends.cpu.get_cpu_capability(), ()),
        f"-DLAYERS={len(sizes) - 1}",
        f"-DSIZES={','.join(map(str, sizes))}",
    ]
    key = hashlib.sha256(repr((source, command, platform.platform())).encode()).hexdigest()[:24]
    path = cache_path("kernels", f"{key}.so")
    try:
        if read_cached(path) is None:
            write_cached(path, _built(source, command))
        return ctypes.CDLL(str(path))  # the loader ignores the checksum at the file's end
    except (OSError, subprocess.SubprocessError) as error:
        log.info("Training without the C kernel, which is slower: %s", first_line(error))
        return None


def _built(source: bytes, command: list[str]) -> bytes:
    """Compile C source with `command`, and return the shared library's bytes."""
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "steps.so")
        subprocess.run(
            [*command, "-x", "c", "-", "-o", library, "-lm"],
            input=source,
            capture_output=True,
            check=True,
            timeout=COMPILE_SECONDS,
        )
        return library.read_bytes()


def call(function: Callable[..., object], *arguments: object) -> None:
    """Call a C function, passing tensors as pointers, floats as `float` and ints as `int64_t`."""

    def in_c(value: object) -> object:
        """Convert a tensor, float or int to its ctypes argument. Others pass unchanged."""
        if isinstance(value, torch.Tensor):
            assert value.is_contiguous()
            return ctypes.c_void_p(value.data_ptr())
        if isinstance(value, float):
            return ctypes.c_float(value)
        return ctypes.c_int64(value) if isinstance(value, int) else value

    function(*map(in_c, arguments))
