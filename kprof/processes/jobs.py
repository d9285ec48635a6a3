"""Start a job, alone or under one of NVIDIA's tools, and gather the events that it sends."""

from __future__ import annotations

import dataclasses
import json
import os
import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO, TypeVar

from kprof.capture.draft import Draft
from kprof.capture.scratch import require_room, scratch_folder
from kprof.errors import InputError, UnavailableError, error_with_code
from kprof.processes import process
from kprof.processes.job_command import EVENTS_FILE, command_for
from kprof.processes.spares import take_spare, want_spare
from kprof.progress import reporter
from kprof.protocol.events import (
    CommandFailed,
    Event,
    HookFailed,
    KernelMissed,
    Note,
    OwnModulesImported,
    SourceUsed,
    Step,
    StepCompiled,
    Versions,
)
from kprof.protocol.hooks import Hook
from kprof.protocol.jobs import INCOMPLETE_MODE, Job
from kprof.protocol.tasks import Task
from kprof.records.codec import decode
from kprof.records.target import Point, Target

E = TypeVar("E", bound=Event)
_UNSAVED = "Some of what the program did was not saved: it could not write to kprof's files."


@dataclasses.dataclass(frozen=True)
class Outcome:
    ended: process.Ended
    events: list[Event]

    def of(self, kind: type[E]) -> list[E]:
        return [event for event in self.events if isinstance(event, kind)]

    def raise_error(self) -> None:
        """Raise the `KprofError` that ended the worker, if one did."""
        for event in self.of(CommandFailed):
            raise error_with_code(event.exit_code, event.message, event.hint)


def interpreter(python: str | os.PathLike[str] | None) -> str:
    """The program that `--python` names: an interpreter, or an environment's folder."""
    if python is None:
        return sys.executable
    path = Path(python).expanduser()
    program = shutil.which(path / "bin" / "python" if path.is_dir() else str(path))
    if program is None:
        raise InputError(
            f"`--python {python}` is not a program.", "Name an environment's `bin/python`."
        )
    # Not resolved: a virtual environment's interpreter is a link, and its place is what counts.
    return str(Path(program).absolute())


def job_for(
    target: Target,
    draft: Draft,
    *,
    task: Task,
    hooks: Sequence[Hook] = (),
    points: Sequence[Point] = (),
) -> Job:
    """kprof's worker calls an op, as `task` says. A program runs itself, with `hooks` inside."""
    job = Job(target=target, root=str(draft.root), points=tuple(points))
    if target.kind == "op":
        return dataclasses.replace(job, task=task)
    return dataclasses.replace(job, hooks=tuple(hooks))


def run_job(
    job: Job,
    draft: Draft,
    *,
    python: str | os.PathLike[str] | None = None,
    under: Sequence[str] = (),
    env: Mapping[str, str] | None = None,
    is_repeated: bool = False,
    timeout_s: float | None = None,
    grace_s: float = process.GRACE_S,
    on_start: Callable[[], object] | None = None,
    on_interrupt: Callable[[], None] | None = None,
    on_event: Callable[[Event], None] | None = None,
    on_output: Callable[[str], None] | None = None,
) -> Outcome:
    """Run `job`, behind the command line `under`. Notes, sources and versions go to `draft`.

    A job that `is_repeated` on each save of its source may be given to a spare process.
    """
    if not sys.platform.startswith("linux"):
        raise UnavailableError(
            "Compiling and capturing need Linux or WSL.",
            "`kprof show` and `kprof tui` open captures here.",
        )
    command = command_for(job, interpreter(python), under, env or {}, is_named=python is not None)
    events: list[Event] = []

    def take(event: Event) -> None:
        events.append(event)
        apply_event(event, draft)
        if on_event:
            on_event(event)

    with scratch_folder() as scratch:
        spare = take_spare(command, Path(job.root)) if is_repeated else None
        added = {} if spare else command.write(scratch, job.root)
        spool = (spare.scratch if spare else scratch) / EVENTS_FILE
        with spool.open("rb") as stream:
            reader = _EventReader(stream, take)
            ended = process.run(
                command.argv,
                env=added,
                started=spare.tree if spare else None,
                timeout_s=timeout_s,
                interruptible=True,
                grace_s=grace_s,
                on_start=on_start,
                on_interrupt=on_interrupt,
                on_output=on_output,
                on_poll=reader.poll,
            )
        incomplete = reader.lost_any or spool.stat().st_mode & INCOMPLETE_MODE
        if ended.failure or reader.unfinished or incomplete:
            require_room(scratch, draft.root)
        if incomplete:  # the disk has room again, or the program ran out of descriptors
            take(HookFailed(_UNSAVED, loses_checks=True))
            take(Note(_UNSAVED))
    # A Python that never took kprof's hooks would not wait for its turn either.
    if is_repeated and any(isinstance(event, Versions) for event in events):
        want_spare(command)
    return Outcome(ended, events)


class _EventReader:
    """Follows the file that a job's processes append to."""

    def __init__(self, stream: BinaryIO, take: Callable[[Event], None]) -> None:
        self.unfinished, self.lost_any = b"", False
        self._stream, self._take = stream, take

    def poll(self) -> None:
        *lines, self.unfinished = (self.unfinished + self._stream.read()).split(b"\n")
        for line in lines:
            try:
                event = decode(Event, json.loads(line))
            except ValueError:  # a write that the disk cut short, and the next one
                self.lost_any = True
            else:
                self._take(event)


def apply_event(event: Event, draft: Draft) -> None:
    """Handle the events that any job may send."""
    match event:
        case Step(text, done, total):
            reporter().step(text, done, total)
        case Note(text):
            draft.note(text)
        case SourceUsed(file, text):
            draft.keep_source(file, text)
        case OwnModulesImported(files):
            reporter().imported(files)
        case KernelMissed(unseen, unless_launched=False):
            draft.add_unseen(unseen)
        case StepCompiled(step):
            draft.put_step(step)
        case Versions(versions):
            draft.versions.update(versions)
