"""What a tracer recorded, and how its run ended."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING

from kprof.capture.draft import Draft
from kprof.errors import InputError
from kprof.processes.jobs import Outcome
from kprof.protocol.events import Event, PointFailed, TraceLost
from kprof.protocol.jobs import Job
from kprof.records.case import OpCase
from kprof.tools.nsys.narrowing import Narrowing

if TYPE_CHECKING:
    from kprof.read.tracing import Trace

OnEvent = Callable[[Event], None]
SAVING_S = 60.0  # what a tracer gets to write its file once it is told to stop


@dataclasses.dataclass(frozen=True)
class Recording:
    outcome: Outcome
    trace: Trace
    failure: str | None  # why the trace is partial
    op_range_ns: int | None = None  # the host time that each range of a torch op took, roughly


def recorded_seconds(narrowing: Narrowing, timeout_s: float | None) -> float | None:
    """How long to record, once the delay is over."""
    left_s = None if timeout_s is None else max(timeout_s - (narrowing.delay or 0), 1)
    return min(filter(None, (narrowing.duration, left_s)), default=None)


def failure_of(
    job: Job, draft: Draft, outcome: Outcome, narrowing: Narrowing, stopped_s: float | None
) -> str | None:
    outcome.raise_error()
    failed = [
        f"{OpCase(job.target, job.points[event.point]).label} did not run: {event.error}"
        for event in outcome.of(PointFailed)
    ]
    if failed and len(failed) == len(job.points):
        raise InputError("\n".join(failed))
    for text in failed:
        draft.note(text)
    if stopped_s is not None and stopped_s == narrowing.duration:
        draft.note(f"The target was stopped after `--duration {narrowing.duration:g}`.")
    elif outcome.ended.failure:
        return f"`{job.target.label}` {'timed out' if stopped_s else outcome.ended.failure}."
    return next((event.reason for event in outcome.of(TraceLost)), None)


def why_empty(failure: str | None, narrowing: Narrowing) -> tuple[str, str | None]:
    if failure:
        return f"{failure} No GPU work was recorded.", None
    if narrowing.trigger():
        return (
            f"No GPU work was recorded: no NVTX range `{narrowing.range}` began before any.",
            f"For a name from `record_function`, write a pattern: `--range '{narrowing.range}*'`.",
        )
    if narrowing.delay or narrowing.duration:
        return "No GPU work was recorded in that time.", "Try another `--delay` or `--duration`."
    return "The target ran, but did nothing on the GPU.", "Check that its tensors are on `cuda`."
