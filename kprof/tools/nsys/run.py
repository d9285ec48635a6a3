"""Choose a tracer, run the target under it, and sum the timeline up."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Sequence

from kprof.capture.capture import Capture
from kprof.capture.draft import Draft
from kprof.compile.receiver import BuildReceiver
from kprof.compile.runnable import runnable
from kprof.errors import DONE, FAILED, InputError, KprofError, TargetError, UnavailableError
from kprof.processes.jobs import job_for
from kprof.processes.programs import HOW_TO_INSTALL, find_tool, require_tool, variable
from kprof.progress import reporter
from kprof.protocol.events import (
    CudaStarted,
    RankKnown,
)
from kprof.protocol.tasks import TraceOp
from kprof.request.request import Request
from kprof.request.targets import runs_python
from kprof.tools.nsys import program as nsys
from kprof.tools.nsys.endings import (
    Recording,
    why_empty,
)
from kprof.tools.nsys.narrowing import Narrowing
from kprof.tools.nsys.nsight_systems import NsightSystems
from kprof.tools.nsys.torch_profiler import TorchProfiler

_OP_CALLS = 20
Tracer = NsightSystems | TorchProfiler


def choose_tracer(
    request: Request, *, graphs: str, torch_ops: bool, extra: Sequence[str]
) -> Tracer:
    named = os.environ.get(variable("nsys"))
    problem: KprofError | None
    if program := require_tool("nsys") if named and named != "none" else find_tool("nsys"):
        if (problem := nsys.missing_libraries(program)) is None:
            return NsightSystems(
                program=program,
                graphs=graphs,
                torch_ops=torch_ops,
                extra=extra,
                request=request,
            )
    else:
        problem = UnavailableError("`nsys` was not found.", HOW_TO_INSTALL["nsys"])
        if named:
            problem = UnavailableError(f"{variable('nsys')} is `none`.", "Unset it to use `nsys`.")
    if extra or graphs == "whole" or not runs_python(request.target):
        needs = "`--tool-arg`" if extra else "`--graphs whole`" if graphs == "whole" else None
        alone = f"{needs} needs it." if needs else "Only Python targets can do without it."
        raise UnavailableError(f"{problem.message} {alone}", problem.hint)
    return TorchProfiler(why=f"{problem.message} {problem.hint}", request=request)


def trace(
    tracer: Tracer, request: Request, narrowing: Narrowing, draft: Draft, *, torch_ops: bool
) -> Capture:
    calls = narrowing.count or _OP_CALLS
    task = TraceOp(
        kernel=request.kernel, calls=calls, warm_calls=narrowing.skip or 0, torch_ops=torch_ops
    )
    points = request.points()
    with runnable(request) as target, BuildReceiver(draft) as receiver:
        job = job_for(target, draft, task=task, points=points)
        if job.task:  # they count the op's calls, and narrow nothing
            narrowing = dataclasses.replace(narrowing, skip=None, count=None)
        reporter().step(f"Running {request.target.label}")
        recording = tracer.record(job, draft, narrowing, receiver.on_event)
        draft.put("builds", builds := receiver.builds())
    if job.task:
        draft.note(f"Each config was warmed up, then called {calls} times.")
    return _commit(recording, draft, narrowing, {build.id for build in builds})


def _commit(recording: Recording, draft: Draft, narrowing: Narrowing, builds: set[str]) -> Capture:
    from kprof.analyse.timeline.attribution import attributed
    from kprof.analyse.timeline.totals import summarise
    from kprof.records.timeline import WORK_TABLES
    from kprof.tools.nsys.overhead import overhead_note

    reporter().step("Summing up")
    trace, error = recording.trace, recording.failure
    exit_code = FAILED if error else DONE
    timeline = attributed(trace.timeline)
    if not any(len(timeline.table(kind)["name"]) for kind in WORK_TABLES):
        raise TargetError(*why_empty(error, narrowing))
    ranks = {event.pid: event.rank for event in recording.outcome.of(RankKnown)}
    processes = [dataclasses.replace(p, rank=ranks.get(p.pid, p.rank)) for p in timeline.processes]
    timeline = dataclasses.replace(timeline, processes=tuple(processes))
    missed = {event.pid for event in recording.outcome.of(CudaStarted)} - {p.pid for p in processes}
    if missed and not (narrowing.delay or narrowing.duration or narrowing.range):
        draft.note(f"Process {min(missed)} used CUDA, but none of its work was recorded.")
    try:
        timeline = narrowing.apply(timeline)
    except InputError as problem:
        # A mistyped option must not cost the whole run.
        unnarrowed = f"{problem.message} The capture holds all that was recorded."
        error = "\n".join(filter(None, [error, unnarrowed, problem.hint]))
        exit_code = exit_code or problem.exit_code
    draft.put_timeline(timeline)
    for name, records in (sections := summarise(timeline, builds)).items():
        draft.put(name, records)
    if cost := overhead_note(trace.timeline, sections["phases"], recording.op_range_ns):
        draft.note(cost)
    draft.versions.update(trace.versions)
    for note in trace.notes:
        draft.note(note)
    return draft.commit(exit_code=exit_code, error=error)
