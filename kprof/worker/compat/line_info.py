"""Add line info to what torch's extensions, CuPy, Numba and CuTe DSL compile during a run.

The machine code stays the same. Nothing that is built so goes into the user's own caches.
"""

from __future__ import annotations

import hashlib
import inspect
import os
import re
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from kprof.worker.compat.guard import Guard
from kprof.worker.compat.imports import when_imported
from kprof.worker.compat.patching import wrap
from kprof.worker.compat.torch import rebuild

_GUARD = Guard("Some CUDA kernels have no source lines", loses_checks=False)
_CUPY, _NUMBA = "cupy.cuda.compiler", "numba.cuda.dispatcher"
_CUPYS_OWN = re.compile(r"__global__[^(]*\bcupyx?_")


def install(undo: ExitStack, cache: Path, folder: Path) -> None:
    """`folder` is the preloaded library's."""
    when_imported(
        rebuild.MODULE, lambda: rebuild.with_lines(undo, cache, folder, _GUARD), _GUARD, undo
    )
    when_imported(_CUPY, lambda: _patch_cupy(undo, cache), _GUARD, undo)
    when_imported(_NUMBA, lambda: _patch_numba(undo), _GUARD, undo)
    if "CUTE_DSL_LINEINFO" not in os.environ:
        os.environ.update(CUTE_DSL_LINEINFO="1", CUTE_DSL_CACHE_DIR=str(cache))


def _patch_cupy(undo: ExitStack, cache: Path) -> None:
    def compile(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        with _GUARD:
            call = inspect.signature(original).bind(*args, **kwargs)
            call.apply_defaults()
            given = call.arguments
            if not _CUPYS_OWN.search(given["source"]):
                # CuPy compiles from a file that it then removes.
                file = _saved(given["source"], cache)
                given["source"] = f'#line 1 "{file}"\n{given["source"]}'
                given["options"] += ("-lineinfo",) * (not rebuild.has_lines(given["options"]))
                given["cache_in_memory"] |= given["backend"] == "nvrtc"
                args, kwargs = call.args, call.kwargs
        return original(*args, **kwargs)

    wrap(undo, sys.modules[_CUPY], "_compile_with_cache_cuda", compile)


def _saved(source: str, cache: Path) -> Path:
    file = cache / f"inline-{hashlib.sha256(source.encode()).hexdigest()[:8]}.cu"
    file.write_text(source, encoding="utf-8")
    return file


def _patch_numba(undo: ExitStack) -> None:
    dispatcher, changed = sys.modules[_NUMBA].CUDADispatcher, set()

    def create(original: Callable[..., None], self: Any, /, *args: Any, **kwargs: Any) -> None:
        original(self, *args, **kwargs)
        with _GUARD:
            if not (self.targetoptions.get("debug") or self.targetoptions.get("lineinfo")):
                self.targetoptions = {**self.targetoptions, "lineinfo": True}
                changed.add(self.py_func)

    def enable_caching(original: Callable[[Any], None], self: Any) -> None:
        if self.py_func not in changed:  # the cache's key has no options
            original(self)

    wrap(undo, dispatcher, "enable_caching", enable_caching)
    wrap(undo, dispatcher, "__init__", create)
