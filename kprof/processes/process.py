"""Run a program so that it can be cancelled, and its processes end with it when it is."""

from __future__ import annotations

import codecs
import contextlib
import os
import select
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from kprof.errors import InputError
from kprof.progress import reporter

_POLL_S = 0.02
GRACE_S = 3.0
_TAIL_CHARS = 64_000
# When its input closes, which even `kill -9` of kprof causes, this ends the process group $0 and
# every process that has the variable $1.
_WATCHDOG = """read line && exit
for signal in TERM KILL; do
    marked=$(grep -lz "^$1=" /proc/[0-9]*/environ | cut -d/ -f3)
    kill -s $signal -- "-$0" $marked
    [ $signal = KILL ] || sleep 2
done"""


@dataclass(frozen=True)
class Ended:
    returncode: int
    timed_out: bool
    output: str  # the end of its stdout and stderr
    interrupted: bool = False

    @property
    def failure(self) -> str | None:
        """Words that follow the program's name, or None if it succeeded."""
        if self.interrupted:
            return "was interrupted"
        if self.timed_out:
            return "timed out"
        return exit_text(self.returncode)

    @property
    def was_stopped(self) -> bool:
        """Whether kprof ended it."""
        return self.timed_out or self.interrupted


def exit_text(returncode: int) -> str | None:
    """How a process failed, in words that follow its name. None if it did not."""
    if returncode < 0:
        return f"was killed ({signal.strsignal(-returncode)})"
    return f"exited with code {returncode}" if returncode else None


def run(
    argv: Sequence[str],
    *,
    env: Mapping[str, str] | None = None,
    folder: Path | None = None,
    started: ProcessTree | None = None,
    timeout_s: float | None = None,
    interruptible: bool = False,
    grace_s: float = GRACE_S,
    on_start: Callable[[], object] | None = None,
    on_interrupt: Callable[[], None] | None = None,
    on_output: Callable[[str], None] | None = None,
    on_poll: Callable[[], None] | None = None,
) -> Ended:
    """Run `argv`, with `env` added. Output goes to the reporter unless `on_output` takes it.

    A deferred Ctrl-C ends an `interruptible` program as its time limit does: after `on_interrupt`,
    it is sent SIGTERM, and has `grace_s` to save what it has. If the program was `started`
    already, it is only followed.
    """
    to = reporter()
    if interruptible and to.interrupted:
        return Ended(-signal.SIGTERM, False, "", interrupted=True)
    tree = started or ProcessTree(argv, env or {}, folder, shares_stdin=to.shares_stdin)
    child = tree.root
    pipe, decoder, tail = tree.output, codecs.getincrementaldecoder("utf-8")("replace"), ""

    def forward(wait_s: float) -> bool:
        nonlocal tail
        if not select.select([pipe], [], [], wait_s)[0]:
            return False
        if not (data := os.read(pipe.fileno(), 1 << 16)):
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(wait_s)
            return False
        text = decoder.decode(data)
        tail = (tail + text)[-_TAIL_CHARS:]
        (on_output or to.output)(text)
        return True

    def follow(limit_s: float | None, stop: Callable[[], bool] = bool) -> bool:
        """Pass output and events on until the program ends. False if it is still running."""
        started_s = time.monotonic()
        while child.poll() is None:
            if stop() or (limit_s is not None and time.monotonic() - started_s > limit_s):
                return False
            to.check()
            forward(_POLL_S)
            if on_poll:
                on_poll()
        return True

    with pipe:
        with tree:
            if on_start:
                on_start()
            stopped = not follow(timeout_s, lambda: interruptible and to.interrupted)
            interrupted = stopped and interruptible and to.interrupted
            if interrupted and on_interrupt:
                on_interrupt()
            if stopped:
                tree.terminate()
                follow(grace_s)
        # A process that was left running may hold the pipe, and never stop writing.
        deadline_s = time.monotonic() + GRACE_S
        while forward(0) and time.monotonic() < deadline_s:
            pass
    if on_poll:
        on_poll()
    timed_out = stopped and not interrupted and child.returncode != 0
    return Ended(child.returncode, timed_out, tail, interrupted)


class ProcessTree:
    """A program and the processes that it starts.

    Its process group always ends with it. When it is stopped, so does every other process below
    it; when it ends by itself, one that it detached on purpose is left to finish.
    """

    def __init__(
        self,
        argv: Sequence[str],
        env: Mapping[str, str],
        folder: Path | None,
        *,
        shares_stdin: bool = False,
        descriptors: Sequence[int] = (),
    ) -> None:
        # A process whose parent has ended is no descendant any more, but still has this variable.
        self._mark = f"KPROF_RUN_{os.urandom(6).hex()}"
        self._kill_others: Callable[[], None] | None = None
        try:
            self.root = subprocess.Popen(
                argv,
                cwd=folder,
                env={**os.environ, **env, self._mark: "1"},
                stdin=None if shares_stdin else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=descriptors,
                start_new_session=True,
            )
        except OSError as error:
            raise InputError(f"Cannot run `{argv[0]}`: {error.strerror}.") from None
        assert self.root.stdout is not None
        self.output = self.root.stdout
        try:
            self._watchdog = subprocess.Popen(
                ["/bin/sh", "-c", _WATCHDOG, str(self.root.pid), self._mark],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        except BaseException:
            self._signal_group(signal.SIGKILL)
            raise

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        if self._watchdog.returncode is not None:  # it was left before
            return
        try:
            if self.root.poll() is None and not self._kill_others:
                self.terminate()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self.root.wait(GRACE_S)
        finally:
            self._signal_group(signal.SIGKILL)
            if self._kill_others:
                self._kill_others()
            self.root.wait()
            self._watchdog.communicate(b"done\n")

    def terminate(self) -> None:
        """Ask the group to end. What is left below it is killed on leaving."""
        from kprof.processes.descendants import Descendants

        self._kill_others = Descendants(self.root.pid, self._mark).end
        self._signal_group(signal.SIGTERM)

    def _signal_group(self, number: signal.Signals) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.root.pid, number)
