"""Checksums of files, which unlike their modification times survive a copy."""

from __future__ import annotations

from functools import lru_cache
from pathlib import Path

import imagecodecs

_BLOCK_BYTES = 2**18
_TEXT = ".csv", ".groovy", ".html", ".ijm", ".json"


def checksum(path: Path) -> int:
    """The CRC-32 of a file. A large one is read only once for as long as it is untouched."""
    if path.suffix in _TEXT:  # git may change its line endings
        return _crc32(path, is_text=True)
    status = path.stat()
    if status.st_size <= _BLOCK_BYTES:
        return _crc32(path)
    return _cached_crc32(path, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(maxsize=2**14)
def _cached_crc32(path: Path, version: tuple[int, ...]) -> int:
    return _crc32(path)


def _crc32(path: Path, *, is_text: bool = False) -> int:
    crc = 0
    with path.open("rb", buffering=0) as file:
        while block := file.read(_BLOCK_BYTES):
            if is_text and b"\r" in block:
                while block.endswith(b"\r") and (following := file.read(1)):
                    block += following
                block = block.replace(b"\r\n", b"\n")
            crc = imagecodecs.deflate_crc32(block, crc)  # several times as fast as zlib's
    return crc
