"""Processes that are started ahead of a job that will be repeated. Each is used once."""

from __future__ import annotations

import collections
import contextlib
import os
import select
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack
from contextvars import ContextVar
from pathlib import Path

from kprof.capture.scratch import scratch_folder
from kprof.errors import KprofError
from kprof.processes.job_command import JobCommand
from kprof.processes.process import ProcessTree
from kprof.progress import reporter
from kprof.protocol.jobs import SPARE_VARIABLE

_MOST_SPARES = 4  # each holds torch in its memory
_POLL_S = 0.05
_MOST_WAIT_S = 60  # it may have printed more than its pipe holds
_serving: ContextVar[tuple[Spares, ExitStack] | None] = ContextVar("spares", default=None)


class Spare:
    """One process, which `worker/spare.py` holds back until its turn."""

    def __init__(self, command: JobCommand) -> None:
        self._surroundings = _surroundings()
        with ExitStack() as undo:
            self.scratch = undo.enter_context(scratch_folder())
            # The capture has no folder yet. This one becomes a link to it.
            (root := self.scratch / "capture").mkdir()
            self._line, theirs = socket.socketpair()
            undo.enter_context(self._line)
            with theirs:
                env = {**command.write(self.scratch, root), SPARE_VARIABLE: str(theirs.fileno())}
                self.tree = ProcessTree(command.argv, env, None, descriptors=[theirs.fileno()])
            undo.enter_context(self.tree.output)
            undo.enter_context(self.tree)
            self.close = undo.pop_all().close

    def accepts(self, root: Path) -> bool:
        """Ask it to start, and to write into the capture at `root`."""
        if self._surroundings != _surroundings():
            return False
        deadline_s = time.monotonic() + _MOST_WAIT_S
        with contextlib.suppress(OSError):
            (self.scratch / "capture").rmdir()
            (self.scratch / "capture").symlink_to(root.absolute())
            self._line.send(b"?")
            while time.monotonic() < deadline_s:
                if select.select([self._line], [], [], _POLL_S)[0]:
                    return bool(self._line.recv(1))
                reporter().check()
        return False


class Spares:
    """Learns which jobs run inside `serving`, and then has a process ready for each."""

    def __init__(self) -> None:
        self._wanted: collections.deque[JobCommand] = collections.deque(maxlen=_MOST_SPARES)
        self._ready: list[tuple[JobCommand, Spare]] = []
        self._lock = threading.Lock()
        self._is_closed = False

    @contextlib.contextmanager
    def serving(self) -> Iterator[None]:
        """Let this thread's jobs take spares. New ones start afterwards, so as not to slow them."""
        with ExitStack() as taken:
            token = _serving.set((self, taken))
            try:
                yield
            finally:
                _serving.reset(token)
                self._refill()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            while self._ready:
                self._ready.pop()[1].close()

    def _take(self, command: JobCommand) -> Spare | None:
        with self._lock:
            commands = [held for held, _ in self._ready]
            return self._ready.pop(commands.index(command))[1] if command in commands else None

    def _refill(self) -> None:
        with self._lock, contextlib.suppress(KprofError, OSError):
            reporter().check()  # a run that was cancelled has another behind it
            for command in () if self._is_closed else list(self._wanted):
                if all(command != held for held, _ in self._ready):
                    self._ready.append((command, Spare(command)))
            while len(self._ready) > _MOST_SPARES:
                self._ready.pop(0)[1].close()


def take_spare(command: JobCommand, root: Path) -> Spare | None:
    """Return a process that has now begun this job, if one was ready and fit for it."""
    if not (serving := _serving.get()) or not (spare := serving[0]._take(command)):
        return None
    serving[1].callback(spare.close)  # the capture's events may name files through its link
    return spare if spare.accepts(root) else None


def want_spare(command: JobCommand) -> None:
    """Have a spare started for this job, if it ran inside `Spares.serving`."""
    if (serving := _serving.get()) and command not in serving[0]._wanted:
        serving[0]._wanted.append(command)


def _surroundings() -> object:
    """What a new process would inherit."""
    folder = Path().stat()
    return dict(os.environ), Path.cwd(), folder.st_dev, folder.st_ino
