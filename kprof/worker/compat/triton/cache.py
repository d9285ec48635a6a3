"""Triton trusts whatever its cache holds. Here a damaged entry is compiled again."""

from __future__ import annotations

import errno
import json
import tempfile
import zlib
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from triton import knobs
from triton.runtime.cache import FileCacheManager

from kprof.errors import UNAVAILABLE
from kprof.protocol.events import CommandFailed
from kprof.worker import events
from kprof.worker.compat.names import private
from kprof.worker.compat.patching import replace_item, wrap

_SUMS = "kprof.sums"
_CANNOT_WRITE = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES)
_Group = dict[str, str]


def install(undo: ExitStack) -> None:
    wrap(undo, FileCacheManager, "put_group", _put)
    wrap(undo, FileCacheManager, "get_group", _get)
    # With TRITON_STORE_BINARY_ONLY, Triton would keep none of the IR.
    settings = vars(knobs.compilation)
    if "store_binary_only" not in settings:
        replace_item(undo, settings, "store_binary_only", False)


def hash_triton() -> None:
    """Hash Triton's own files, which it does once in a process, for the keys of its cache."""
    private("triton.runtime.cache:triton_key")()


def report_unwritable(error: Exception) -> None:
    """End the command if Triton could not write: that is no fault of the kernel's."""
    if isinstance(error, OSError) and error.errno in _CANNOT_WRITE:
        where = error.filename or f"in {knobs.cache.dir} or {tempfile.gettempdir()}"
        events.send(
            CommandFailed(
                f"Triton cannot write {where}: {error.strerror}.",
                "Set TRITON_CACHE_DIR and TMPDIR to folders with room.",
                UNAVAILABLE,
            )
        )


def _put(original: Callable[..., str], manager: Any, name: str, group: _Group) -> str:
    manager.put(_sums(group), _SUMS)
    return original(manager, name, group)


def _get(original: Callable[..., _Group | None], manager: Any, name: str) -> _Group | None:
    try:
        group = original(manager, name)
        whole = group and Path(manager.cache_dir, _SUMS).read_text() == _sums(group)
    except (OSError, ValueError, AttributeError, TypeError):
        return None
    return group if whole else None


def _sums(group: _Group) -> str:
    return json.dumps({name: zlib.crc32(Path(group[name]).read_bytes()) for name in sorted(group)})
