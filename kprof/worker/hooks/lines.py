"""Note, every few milliseconds, which line of the user's program its main thread is on.

Each note is an empty NVTX range. One that falls inside a torch op or a CUDA call names the line
that made it, with nothing patched and nothing added to each op.
"""

from __future__ import annotations

import _thread
import atexit
import functools
import itertools
import sys
import sysconfig
import threading
import time
from collections import Counter
from pathlib import Path
from types import FrameType

from kprof.protocol.events import SourceUsed
from kprof.protocol.hooks import SampleLines
from kprof.protocol.jobs import Job
from kprof.worker import events
from kprof.worker.compat import nvtx, preloaded
from kprof.worker.compat.guard import Guard
from kprof.worker.compat.torch import cuda
from kprof.worker.hooks import ranges

# A sample holds Python's lock for some microseconds, so long runs are sampled less often.
_FIRST_SAMPLES, _FIRST_PAUSE_S, _PAUSE_S = 3000, 0.002, 0.02
# So is a line that has enough samples and runs many ops, each of which waits for that lock.
_ENOUGH_SAMPLES, _MANY_OPS = 8, 20
_GUARD = Guard("Some calls lack the line that made them", loses_checks=False)
_LIBRARIES = (f"{sysconfig.get_path('stdlib')}/", f"{Path(__file__).parents[2]}/")


@_GUARD
def install(job: Job, hook: SampleLines) -> None:
    cuda.when_started(start, _GUARD)


def start() -> None:
    """Start the thread that takes the samples."""
    nvtx.range_stack(ranges.DOMAIN)  # here, as the preloaded library may create it here too
    sampling = threading.Lock()
    # Held for good at exit: a thread must not be inside a library while Python unloads it.
    atexit.register(sampling.acquire, timeout=1)
    # Not a `threading.Thread`, so that the program never finds it among its own.
    _thread.start_new_thread(_sample, (threading.main_thread().ident or 0, sampling))


@_GUARD
def _sample(main: int, sampling: threading.Lock) -> None:
    ops, pause_s = preloaded.variable("ops_seen"), _FIRST_PAUSE_S
    busy_samples: Counter[str | None] = Counter()
    for count in itertools.count():
        ops_before = ops.value
        time.sleep(pause_s)
        with sampling:
            if place := _users_line(sys._current_frames().get(main)):
                close = ranges.open_range(f"line {place}")
                close()
        is_busy = ops.value - ops_before >= _MANY_OPS
        busy_samples[place] += is_busy
        is_known = is_busy and busy_samples[place] >= _ENOUGH_SAMPLES
        pause_s = _PAUSE_S if is_known or count >= _FIRST_SAMPLES else _FIRST_PAUSE_S


def _users_line(frame: FrameType | None) -> str | None:
    while frame:
        if file := _users_file(frame.f_code.co_filename):
            return f"{file}:{frame.f_lineno}"
        frame = frame.f_back
    return None


@functools.cache
def _users_file(name: str) -> str | None:
    if name.startswith(("<", *_LIBRARIES)) or "-packages/" in name or "torchinductor" in name:
        return None
    file = str(Path(name).absolute())
    events.send(SourceUsed(file))
    return file
