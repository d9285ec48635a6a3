"""How a running command talks to whoever started it, and how it is cancelled."""

from __future__ import annotations

import contextlib
import signal
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING

from kprof.errors import CancelledError, KprofError

if TYPE_CHECKING:
    from kprof.capture.capture import Capture

_REPEAT_S = 1.0  # `timeout` and some CI runners send a signal twice: to kprof, and to its group


class Reporter:
    """Writes notices and the target's output to stderr. The CLI and the TUI subclass it."""

    shares_stdin = False  # whether the target may read kprof's standard input

    def __init__(self) -> None:
        self._cancelled = threading.Event()
        self.interrupted = False  # by a signal that `deferring_interrupts` is holding back

    def step(self, text: str, done: int | None = None, total: int | None = None) -> None:
        """What the command is doing now. Each step replaces the last."""

    def notice(self, text: str) -> None:
        """Something to read once. What bears on the result belongs in the capture's notes."""
        print(text, file=sys.stderr)

    def output(self, text: str) -> None:
        """What the target itself printed."""
        sys.stderr.write(text)
        sys.stderr.flush()

    def imported(self, files: Sequence[str]) -> None:
        """The files of the target's own modules, for whoever watches them."""

    def partial(self, capture: Capture) -> None:
        """What an interrupted command saved, just before it raises."""
        self.notice(f"What was recorded until then is in {capture.path}.")

    def cancel(self) -> None:
        """Stop the command at its next check. Any thread may call this."""
        self._cancelled.set()

    def check(self) -> None:
        if self._cancelled.is_set():
            raise CancelledError("Cancelled.")


_current: ContextVar[Reporter | None] = ContextVar("reporter", default=None)


def reporter() -> Reporter:
    """The reporter of the running command. New threads do not inherit it: hand it to them."""
    return _current.get() or Reporter()


@contextlib.contextmanager
def reporting(to: Reporter) -> Iterator[None]:
    token = _current.set(to)
    try:
        yield
    finally:
        _current.reset(token)


@contextlib.contextmanager
def deferring_interrupts() -> Iterator[None]:
    """Let a signal that would raise `KeyboardInterrupt` only set the reporter's `interrupted`.

    The exception comes when the block ends. A second Ctrl-C raises it at once.
    """
    to, first_s = reporter(), 0.0
    numbers = [
        number
        for number in signal.valid_signals()
        if signal.getsignal(number) is signal.default_int_handler
        and threading.current_thread() is threading.main_thread()
    ]

    def on_signal(number: int, frame: object) -> None:
        nonlocal first_s
        if not to.interrupted:
            to.interrupted, first_s = True, time.monotonic()
        elif number == signal.SIGINT and time.monotonic() > first_s + _REPEAT_S:
            raise KeyboardInterrupt

    try:
        for number in numbers:
            signal.signal(number, on_signal)
        with reporting(to):
            yield
    except KprofError as error:
        if not to.interrupted:
            raise
        to.notice(error.message)  # why nothing was kept
    finally:
        for number in numbers:
            signal.signal(number, signal.default_int_handler)
        interrupted, to.interrupted = to.interrupted, False
    if interrupted:
        raise KeyboardInterrupt
