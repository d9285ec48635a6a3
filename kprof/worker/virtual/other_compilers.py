"""CuPy, Numba, CuTe DSL and their kin need a real GPU. Name their kernels, and say so."""

from __future__ import annotations

import functools
import itertools
import sys
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from types import FrameType, TracebackType
from typing import Any

from kprof.protocol.events import GpuNeeded, KernelMissed
from kprof.records.unseen import UnseenKernel
from kprof.worker import events
from kprof.worker.compat.guard import Guard
from kprof.worker.compat.imports import when_imported
from kprof.worker.compat.patching import replace, wrap
from kprof.worker.compat.torch import inductor
from kprof.worker.frames import is_users, is_within, module_of, show_without_kprof

_GUARD = Guard("Kernels of CuPy, Numba or CuTe DSL may be missing from the count")
_PACKAGES = {
    "CuPy": ("cupy", "cupyx", "cupy_backends"),
    "Numba": ("numba.cuda", "numba_cuda"),
    "CuTe DSL": ("cutlass",),
    "PyCUDA": ("pycuda",),
    "CUDA Python": ("cuda.bindings", "cuda.core"),
}
# Where each of CuPy's classes takes the kernel's name.
_CUPY_KERNELS = {"RawKernel": 1, "ElementwiseKernel": 3, "ReductionKernel": 6}


def install(undo: ExitStack) -> None:
    def decorator(module: str, name: str, compiler: str) -> None:
        wrap(undo, sys.modules[module], name, functools.partial(_decorate, compiler))

    when_imported("cupy", lambda: _watch_cupy(undo), _GUARD, undo)
    when_imported("numba.cuda", lambda: decorator("numba.cuda", "jit", "Numba"), _GUARD, undo)
    when_imported(
        "cutlass.cute", lambda: decorator("cutlass.cute", "kernel", "CuTe DSL"), _GUARD, undo
    )
    replace(undo, sys, "excepthook", _on_death)


def _watch_cupy(undo: ExitStack) -> None:
    cupy = sys.modules["cupy"]
    for name, position in _CUPY_KERNELS.items():
        replace(undo, cupy, name, _naming_subclass(getattr(cupy, name), position))
    replace(undo, cupy, "RawModule", _naming_subclass(cupy.RawModule, None))


def _naming_subclass(base: Any, position: int | None) -> type:
    """CuPy's classes are compiled, so their methods cannot be wrapped."""

    def __init__(self: object, *args: Any, **kwargs: Any) -> None:
        given = args[position : position + 1] if position is not None else ()
        _name(given[0] if given else kwargs.get("name"), "CuPy", sys._getframe(1))
        base.__init__(self, *args, **kwargs)

    return type(base.__name__, (base,), {"__init__": __init__, "__module__": base.__module__})


def _decorate(compiler: str, original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Follow a decorator, which may be called with options first."""
    if kwargs.get("device"):  # not a kernel
        return original(*args, **kwargs)
    if args and hasattr(args[0], "__code__"):
        _name(args[0].__name__, compiler, None, args[0].__code__.co_filename)
        return original(*args, **kwargs)
    return functools.partial(_decorate, compiler, original(*args, **kwargs))


@_GUARD
def _name(kernel: object, compiler: str, frame: FrameType | None, file: str = "") -> None:
    """Count a kernel as the program defines it. Packages define many that nothing launches."""
    path = Path(frame.f_code.co_filename if frame else file)
    if {"site-packages", "dist-packages"}.isdisjoint(path.parts) and not (
        frame and _compiler_of(module_of(frame))
    ):
        name = str(kernel or f"the one at {path.name}:{frame.f_lineno if frame else 0}")
        reason = f"{compiler} needs `--run` on a GPU"
        events.send(KernelMissed(UnseenKernel(kernel=name, reason=reason)))


def _on_death(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    """Put one message in place of the traceback, if one of these packages ended the program."""
    with _GUARD:
        if isinstance(error, Exception) and (compiler := _compiler_behind(error)):
            frames = itertools.takewhile(
                lambda step: not _compiler_of(module_of(step[0])), traceback.walk_tb(trace)
            )
            frame, line = [step for step in frames if is_users(step[0])][-1]
            said = f"{kind.__name__}: {error}".partition("\n")[0].rstrip(": ")
            place = f"{Path(frame.f_code.co_filename).name}:{line}"
            events.send(GpuNeeded(compiler, place, said[:200]))
            return
    show_without_kprof(kind, error, trace)


def _compiler_behind(error: BaseException) -> str | None:
    """CuTe DSL takes its own frames out of a traceback, but not out of the one before."""
    links = [error, *filter(None, [error.__context__])]
    links = [link for link in links if type(link) is type(error)]  # others led to a fallback
    frames = [frame for link in links for frame, _ in traceback.walk_tb(link.__traceback__)]
    if any(map(inductor.is_ahead_of_time, frames)):
        return "AOTInductor"
    modules = [*map(module_of, frames), type(error).__module__]
    modules += [error.name or ""] if isinstance(error, ModuleNotFoundError) else []
    return next(filter(None, map(_compiler_of, modules)), None)


def _compiler_of(module: str) -> str | None:
    return next((name for name, within in _PACKAGES.items() if is_within(module, within)), None)
