"""A range for every torch op, so that a library's kernel leads to the op behind it.

The preloaded library times them where it can. Otherwise this is `emit_nvtx` without its start-up,
which would create a CUDA context: the program may still want to fork, or to choose its GPU.
"""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import functools
import sys
import threading
from collections.abc import Iterator

from kprof.protocol.hooks import TorchOpRanges
from kprof.protocol.jobs import Job
from kprof.worker.compat import python
from kprof.worker.compat.guard import Guard
from kprof.worker.compat.imports import when_imported
from kprof.worker.compat.patching import PERMANENT
from kprof.worker.compat.torch import profiler

_GUARD = Guard("Some torch ops have no range", loses_checks=False)
_thread = threading.local()


@_GUARD
def install(job: Job, hook: TorchOpRanges) -> None:
    when_imported("torch", _cover_program, _GUARD)


@contextlib.contextmanager
def ranges() -> Iterator[None]:
    """Give this thread's ops their ranges inside the block."""
    _enable()
    try:
        yield
    finally:
        _disable()


def _cover_program() -> None:
    process = ctypes.CDLL(None)
    if hasattr(process, "kprof_observe_ops") and profiler.observe_ops(process):
        profiler.take_shortcuts(process)
        enable, disable = (functools.partial(process.kprof_set_op_ranges, on) for on in (1, 0))
        enable()
        atexit.register(disable)
        # The program's own `emit_nvtx` would make each range twice.
        profiler.around_programs_profiler(PERMANENT, before=disable, after=enable)
        return
    _enable()
    atexit.register(_disable)
    # The profiler's state belongs to a thread. Autograd's inherit it, but Python's do not.
    python.around_threads(PERMANENT, ranges)
    # A thread can have only one profiler, and the program's own comes first.
    profiler.around_programs_profiler(PERMANENT, before=_disable, after=_enable)


@_GUARD
def _enable() -> None:
    if sys.modules["torch"].version.cuda and not profiler.is_enabled():
        profiler.enable_nvtx()
        _thread.enabled = True


@_GUARD
def _disable() -> None:
    if getattr(_thread, "enabled", False):
        _thread.enabled = False
        with contextlib.suppress(RuntimeError):  # the program has stopped it already
            profiler.disable()
