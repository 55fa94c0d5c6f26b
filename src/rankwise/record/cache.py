"""Files in the user's cache folder that rankwise can make again.

Each ends in a checksum of its name and content, so a damaged file counts as a missing one. Its
reader never sees the damage: loading a truncated shared library would kill the process.
"""

import hashlib
from pathlib import Path

import pooch

from rankwise.record.files import atomic_write

CHECKSUM_BYTES = hashlib.sha256().digest_size


def cache_path(*parts: str) -> Path:
    """The path of a file under `~/.cache/rankwise`, or wherever this system keeps caches."""
    return Path(pooch.os_cache("rankwise"), *parts)


def read_cached(path: Path) -> bytes | None:
    """The content that `write_cached` stored, or None if the file is missing or damaged."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    content, checksum = stored[:-CHECKSUM_BYTES], stored[-CHECKSUM_BYTES:]
    return content if checksum == _checksum(path, content) else None


def write_cached(path: Path, content: bytes) -> None:
    """Write `content` and its checksum to a cache file, atomically."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as file:
        file.write(content + _checksum(path, content))


def _checksum(path: Path, content: bytes) -> bytes:
    """The SHA-256 of a cache file's name and content."""
    return hashlib.sha256(path.name.encode() + content).digest()
