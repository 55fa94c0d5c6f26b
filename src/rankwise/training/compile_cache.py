"""Damaged kernels in the cache of `torch.compile`, which loads whatever it finds there.

Loading a truncated one is a bus error, in every later run that needs it. torch builds a missing
one again.
"""

import struct
import sys
import time
from contextlib import suppress
from pathlib import Path

KERNELS = f"??/c{'[a-z2-7]' * 51}*.so"
"""torch names each by a hash."""
SECONDS_TO_WRITE = 2
"""Another process may still be writing a file that is younger than this."""


def drop_damaged_kernels() -> None:
    """Delete the truncated kernels in the cache of `torch.compile`. Call it before compiling."""
    from torch._inductor.runtime.runtime_utils import cache_dir

    for path in Path(cache_dir()).glob(KERNELS) if sys.platform == "linux" else ():
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > SECONDS_TO_WRITE and not _is_whole(path):
                path.unlink()


def _is_whole(library: Path) -> bool:
    """Whether a 64-bit ELF file reaches the end of its table of sections, which comes last."""
    with library.open("rb") as file:
        header = file.read(64)
    if len(header) < 64 or not header.startswith(b"\x7fELF"):
        return False
    table_start, entry_bytes, entries = struct.unpack_from("=Q10xHH", header, 40)
    return table_start + entry_bytes * entries <= library.stat().st_size
