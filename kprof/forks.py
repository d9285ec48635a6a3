"""Work in forks of this process, as Triton's front end and the estimate hold Python's lock.

A fork has a kernel and its globals as they are now, and a compiler that hangs or aborts in one
costs only that build. A fork must not touch the GPU.
"""

from __future__ import annotations

import collections
import contextlib
import importlib
import os
import signal
import statistics
import time
import warnings
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

K = TypeVar("K")
T = TypeVar("T")

# A build that takes so much longer than the others has spilled most of its tile.
_SLOW_FACTOR, _NEVER_SLOW_S = 6, 5.0
_POLL_S = 0.1


class _Fork(NamedTuple):
    key: Any
    pid: int
    started_s: float


class Forks(Generic[K, T]):
    """Runs tasks in the background, `jobs` at a time, and each for at most `each_s`."""

    def __init__(self, jobs: int, each_s: float) -> None:
        self._jobs, self._each_s = jobs, each_s
        self._waiting = collections.deque[tuple[K, Callable[[], T]]]()
        self._running: dict[Any, _Fork] = {}  # by its pipe
        self._killed: list[int] = []
        self._taken_s: list[float] = []

    @property
    def is_busy(self) -> bool:
        return bool(self._running)

    def start(self, key: K, task: Callable[[], T]) -> None:
        self._waiting.append((key, task))
        self._start_waiting()

    def finished(self, until_s: float) -> list[tuple[K, T | str]]:
        """Each new result, or why there is none. It waits for the first until `until_s`."""
        while self._running:
            wait_s = min(max(until_s - time.monotonic(), 0), _POLL_S)
            results = self._results(_connection().wait(list(self._running), wait_s))
            self._start_waiting()
            if results or not wait_s:
                return results
        return []

    def stop(self) -> None:
        self._waiting.clear()
        for pipe in list(self._running):
            self._kill(pipe)
        while self._killed:
            with contextlib.suppress(OSError):
                os.waitpid(self._killed.pop(), 0)

    def _start_waiting(self) -> None:
        while self._waiting and len(self._running) < self._jobs:
            key, task = self._waiting.popleft()
            pipe, pid = _fork(task)
            self._running[pipe] = _Fork(key, pid, time.monotonic())

    def _results(self, ready: list[Any]) -> list[tuple[K, T | str]]:
        usual_s = statistics.median_high(self._taken_s) if len(self._taken_s) > 2 else self._each_s
        limit_s = min(self._each_s, max(_SLOW_FACTOR * usual_s, _NEVER_SLOW_S))
        results = []
        for pipe, fork in list(self._running.items()):
            age_s = time.monotonic() - fork.started_s
            result: T | str = f"The compiler was stopped after {age_s:.0f} s."
            if pipe in ready:
                self._taken_s.append(age_s)
                try:
                    result = pipe.recv()
                except EOFError:
                    result = "The compiler crashed."
            elif age_s < limit_s:
                continue
            self._kill(pipe)
            results.append((fork.key, result))
        return results

    def _kill(self, pipe: Any) -> None:
        """End a fork. Freeing its memory takes a while, so only `stop` waits for that."""
        pid = self._running.pop(pipe).pid
        pipe.close()
        for kill in (os.kill, os.killpg):
            with contextlib.suppress(OSError):
                kill(pid, signal.SIGKILL)
        self._killed.append(pid)


def _connection() -> Any:
    """Imported late, as most commands never fork."""
    return importlib.import_module("multiprocessing.connection")


def _fork(task: Callable[[], object]) -> tuple[Any, int]:
    reader, writer = _connection().Pipe(duplex=False)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # of a fork beside threads
        pid = os.fork()
    if not pid:
        try:
            os.setpgid(0, 0)  # so that its ptxas ends with it
            for output in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), output)
            writer.send(task())
        finally:
            os._exit(0)
    writer.close()
    return reader, pid
