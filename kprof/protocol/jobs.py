"""What kprof asks of the processes that it starts."""

from __future__ import annotations

from dataclasses import dataclass, field

from kprof.protocol.hooks import Hook
from kprof.protocol.tasks import Task
from kprof.records.target import Point, Target

JOB_VARIABLE = "KPROF_JOB"
STRICT_VARIABLE = "KPROF_STRICT"  # at 1, an error in a hook is raised into the program
# A process that could not write an event sets this bit of the file's mode, which takes no room.
INCOMPLETE_MODE = 0o100
# A socket's descriptor. The process waits for a byte on it, and sends one back if it then starts.
SPARE_VARIABLE = "KPROF_SPARE"
SITE_VARIABLE = "KPROF_SITE"  # where kprof's own environment keeps its NVRTC


@dataclass(frozen=True, kw_only=True)
class Job:
    """With a `task`, the worker runs. Without one, the target itself runs, with `hooks` inside."""

    target: Target
    root: str  # the capture being written
    task: Task | None = None
    hooks: tuple[Hook, ...] = ()
    points: tuple[Point, ...] = ()
    events: str = ""  # the file that every process appends its events to
    packages: dict[str, str] = field(default_factory=dict)  # which another environment may lack
