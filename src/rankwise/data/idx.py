"""The IDX format of unsigned bytes, as MNIST uses it."""

import gzip
import math
import zlib
from pathlib import Path

import numpy as np

from rankwise.errors import InputError

GZIP_MAGIC = b"\x1f\x8b"


def read_idx(path: Path, dimensions: int) -> np.ndarray:
    """Read an array with this many dimensions. The content, not the name, says if it is gzipped."""

    def damaged(cause: str) -> InputError:
        return InputError(f"{path} {cause}. Replace it, or delete it to download it again.")

    try:
        content = path.read_bytes()
        if content.startswith(GZIP_MAGIC):
            content = gzip.decompress(content)
    except EOFError:
        raise damaged("is truncated") from None
    except (OSError, zlib.error) as error:
        raise damaged(f"cannot be read ({error})") from None

    header_size = 4 + 4 * dimensions
    if len(content) < header_size:
        raise damaged(f"is truncated: it has only {len(content)} bytes")
    if content[:4] != bytes([0, 0, 8, dimensions]):
        raise damaged(f"is not a {dimensions}-dimensional IDX file")
    shape = np.frombuffer(content, ">u4", count=dimensions, offset=4).tolist()
    found, promised = len(content) - header_size, math.prod(shape)
    if found != promised:
        state = "truncated" if found < promised else "too long"
        raise damaged(f"is {state}: it holds {found:,} values and its header says {promised:,}")
    return np.frombuffer(content, np.uint8, offset=header_size).reshape(shape)
