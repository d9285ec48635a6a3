"""Run work on a thread, so that no key waits for a disk or a compiler."""

from __future__ import annotations

import asyncio
import collections
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar

from kprof.errors import KprofError
from kprof.progress import Reporter, reporting

T = TypeVar("T")


class BackgroundTask(Reporter):
    """One call on a thread, with its progress. What it prints is appended to `output`."""

    def __init__(self, output: collections.deque[str], title: str = "") -> None:
        super().__init__()
        self.title = title
        self.started_s = time.monotonic()
        self.progress: tuple[str, int | None, int | None] = ("", None, None)
        self.future: Future[Any] = Future()
        self.imported_files: list[str] = []
        self._output = output

    @property
    def is_cancelled(self) -> bool:
        return self._cancelled.is_set()

    def step(self, text: str, done: int | None = None, total: int | None = None) -> None:
        self.progress = (text, done, total)

    def notice(self, text: str) -> None:
        self._output.append(text + "\n")

    def output(self, text: str) -> None:
        self._output.append(text)

    def imported(self, files: Sequence[str]) -> None:
        self.imported_files += files

    async def run(self, function: Callable[[], T]) -> T:
        """Return `function()` or raise a KprofError. Cancelling this cancels its worker too.

        The thread is a daemon: quitting would wait for one of Textual's thread workers, however
        large the file that it reads.
        """

        def call() -> None:
            try:
                with reporting(self):
                    self.future.set_result(function())
            except KprofError as error:
                self.future.set_exception(error)
            except Exception as error:
                self._output.append("".join(traceback.format_exception(error)))
                self.future.set_exception(KprofError(bug_notice(error)))

        self.future.set_running_or_notify_cancel()
        threading.Thread(target=call, daemon=True).start()
        try:
            result: T = await asyncio.wrap_future(self.future)
            return result
        except asyncio.CancelledError:
            self.cancel()
            raise
        finally:
            if self.is_cancelled:
                raise asyncio.CancelledError


def bug_notice(error: Exception) -> str:
    return f"A bug in kprof: {error!r}. `o` shows the traceback."
