"""Unpack gzip and Zstandard files, within the one limit that zip files have too."""

from __future__ import annotations

import gzip
import importlib
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path

from kprof.errors import InputError

GZIP, ZSTD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"
# Traces and reports shrink 10 to 30 times. Small files may shrink more.
MAX_RATIO, _ANY_RATIO_BYTES = 250, 64 << 20
_BLOCK_BYTES = 1 << 24


def check_unpacked_size(path: Path, size_bytes: int, most_bytes: int, *, whole: bool) -> None:
    """Refuse a file that grows beyond `most_bytes`, or far more than a real one does.

    `size_bytes` is what it unpacks to if `whole`, and else what has been unpacked so far.
    """
    limit_bytes = min(most_bytes, max(_ANY_RATIO_BYTES, MAX_RATIO * path.stat().st_size))
    if size_bytes > limit_bytes:
        size = f"{size_bytes >> 20:,}" if whole else f"over {limit_bytes >> 20:,}"
        raise InputError(
            f"{path} unpacks to {size} MiB. The limit is {most_bytes >> 30} GiB, "
            f"and {MAX_RATIO} times the packed size."
        )


def is_compressed(path: Path) -> bool:
    return _magic(path).startswith((GZIP, ZSTD))


def unpacked_head(head: bytes) -> bytes:
    """Return what a file starts with, given its first bytes. A damaged gzip starts with nothing."""
    try:
        return zlib.decompressobj(wbits=31).decompress(head, 1 << 20) if head[:2] == GZIP else head
    except zlib.error:
        return b""


def unpacked_blocks(path: Path, most_bytes: int) -> Iterator[bytes]:
    """Yield the content of a file that `is_compressed`. One that is cut off is an error."""
    codec, name = gzip, "gzip"
    damage: tuple[type[Exception], ...] = (gzip.BadGzipFile, zlib.error)
    if _magic(path) == ZSTD:
        package = "compression" if sys.version_info >= (3, 14) else "backports"
        codec, name = importlib.import_module(f"{package}.zstd"), "Zstandard"
        damage = (vars(codec)["ZstdError"],)
    try:
        with codec.open(path) as file:
            while block := file.read(_BLOCK_BYTES):
                check_unpacked_size(path, file.tell(), most_bytes, whole=False)
                yield block
    except EOFError:
        raise InputError(f"{path} is cut off: its {name} stream ends early.") from None
    except damage as error:
        raise InputError(f"{path} is damaged: {error}.") from None


def _magic(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(len(ZSTD))
