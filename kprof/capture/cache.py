"""kprof's cache on disk. Builds, timelines' totals and unpacked archives share its one limit.

A cache that cannot be read or written only costs time, so nothing here fails for that reason.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import shutil
import typing
import zlib
from pathlib import Path

from kprof import __version__
from kprof.capture.output import replacing
from kprof.capture.scratch import lasting_folder
from kprof.errors import KprofError

LIMIT_BYTES = 512 << 20
Kind = typing.Literal[
    "ir", "estimates", "timelines", "packs", "objects", "nvrtc", "inline", "native", "inductor"
]
_UNUSABLE = (OSError, RuntimeError, KprofError)  # RuntimeError: there is no home folder

_open_bytes: dict[Path, int] = {}  # the folders that this process reads captures from


def cache_folder(kind: Kind) -> Path:
    if named := os.environ.get("KPROF_CACHE_DIR"):
        return Path(named, kind).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "kprof", kind).expanduser()


def file_key(path: Path, *more: object) -> str:
    """Return a key that changes with any write to the file, with kprof's version and `more`."""
    stat = path.stat()
    marks = stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
    digest = hashlib.sha256(ascii((str(path.absolute()), marks, __version__, more)).encode())
    # Coarse file times can hide a write. SQLite counts them at its start; zip and gzip end in sums.
    with contextlib.suppress(OSError), path.open("rb") as file:
        digest.update(file.read(4096))
        file.seek(max(stat.st_size - 65536, 0))
        digest.update(file.read())
    return digest.hexdigest()[:32]


def read_entry(kind: Kind, key: str) -> bytes | None:
    """Return what was stored under `key`, or None if that is missing or damaged."""
    try:
        path = cache_folder(kind) / key
        data = zlib.decompress(path.read_bytes())
    except (*_UNUSABLE, zlib.error):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    return data


def write_entry(kind: Kind, key: str, data: bytes) -> None:
    """Store `data` under zlib, whose checksum tells damage."""
    with contextlib.suppress(*_UNUSABLE):
        with replacing(cache_folder(kind) / key) as partial:
            partial.write_bytes(zlib.compress(data, 1))
        trim()


def folder_entry(kind: Kind, key: str, size_bytes: int) -> Path | None:
    """Return where to keep a folder that this process will read from, or None if it cannot be.

    Such folders get half of the cache, so that one kprof does not remove what another has open.
    """
    with contextlib.suppress(*_UNUSABLE):
        path = cache_folder(kind) / key
        path.parent.mkdir(parents=True, exist_ok=True)
        fits = sum({**_open_bytes, path: size_bytes}.values()) <= LIMIT_BYTES // 2
        if fits and os.access(path.parent, os.W_OK):
            _open_bytes[path] = size_bytes
            return path
    return None


def new_folder(size_bytes: int) -> Path:
    """Return an empty folder for what is read from a file, so that printed paths stay good."""
    trim()
    folder = folder_entry("packs", os.urandom(16).hex(), size_bytes) or lasting_folder()
    folder.mkdir()
    return folder


def trim() -> None:
    """Remove the entries that were used longest ago, whichever version of kprof wrote them.

    Only kprof's own folders are touched, since `KPROF_CACHE_DIR` may hold the user's files too.
    """
    entries = []
    for kind in typing.get_args(Kind):
        for path in cache_folder(kind).glob("*"):
            with contextlib.suppress(OSError):  # another kprof has just removed it
                entries.append((path in _open_bytes, path.lstat().st_mtime, _size(path), path))
    total_bytes = 0
    for is_open, _, size_bytes, path in sorted(entries, reverse=True):
        if is_open or total_bytes + size_bytes <= LIMIT_BYTES:
            total_bytes += size_bytes
        else:
            remove(path)


def remove(path: Path) -> None:
    """Remove an entry, be it a file or a folder."""
    shutil.rmtree(path, ignore_errors=True)
    with contextlib.suppress(OSError):
        path.unlink()


def _size(path: Path) -> int:
    inner = (Path(folder, name) for folder, _, names in os.walk(path) for name in names)
    return sum(file.lstat().st_size for file in (path, *inner))
