"""Record a timeline with Nsight Systems."""

from __future__ import annotations

import dataclasses
import re
import shutil
import signal
import sqlite3
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from kprof.capture.draft import Draft
from kprof.capture.scratch import scratch_folder
from kprof.capture.scrub_sqlite import scrub_sqlite
from kprof.compile.native.watch import DriverWatch
from kprof.errors import InputError, TargetError, UnavailableError
from kprof.processes.jobs import Outcome
from kprof.protocol import native
from kprof.protocol.hooks import (
    BuildOptions,
    FlushNsys,
    LaunchRanges,
    RecordBuilds,
    ReportRanks,
    SampleLines,
    TorchOpRanges,
)
from kprof.protocol.jobs import Job
from kprof.protocol.tasks import TraceOp
from kprof.request.request import Request
from kprof.request.targets import runs_python
from kprof.tools.nsys import program as nsys
from kprof.tools.nsys.endings import (
    SAVING_S,
    OnEvent,
    Recording,
    failure_of,
    recorded_seconds,
    why_empty,
)
from kprof.tools.nsys.narrowing import Narrowing

if TYPE_CHECKING:
    from kprof.read.tracing import Trace

# Host time for each range of a torch op, from an eager Llama step beside an H100.
_LOGGED_RANGE_NS, _NVTX_RANGE_NS = 900, 4_000
_TERMINATED = (-signal.SIGTERM, 128 + signal.SIGTERM)
_USAGE_ERROR = re.compile(
    r"^.*(unrecogni[sz]ed option|Illegal --|is ambiguous|usage: nsys).*", re.M
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class NsightSystems:
    program: Path
    graphs: str
    torch_ops: bool
    extra: Sequence[str]
    request: Request

    def record(self, job: Job, draft: Draft, narrowing: Narrowing, on_event: OnEvent) -> Recording:
        with scratch_folder() as op_log:
            return self._record(job, draft, narrowing, on_event, op_log)

    def _record(
        self, job: Job, draft: Draft, narrowing: Narrowing, on_event: OnEvent, op_log: Path
    ) -> Recording:
        from kprof.read.nsys_sqlite import read_nsys_sqlite

        folder, is_op = draft.folder("nsys"), job.task is not None
        duration_s = recorded_seconds(narrowing, None if is_op else self.request.timeout_s)
        under = nsys.profile_command(
            self.program,
            folder,
            graphs=self.graphs,
            on_request=is_op,
            # `multiprocessing` forks its children, and nsys would not follow them.
            forks=not is_op and runs_python(job.target),
            range=narrowing.trigger(),
            delay_s=narrowing.delay,
            duration_s=duration_s,
            extra=self.extra,
        )
        hooks = [
            ReportRanks(),
            FlushNsys(),
            LaunchRanges(),
            RecordBuilds(BuildOptions(kernel=narrowing.kernel), required=False),
        ]
        hooks += [TorchOpRanges(), SampleLines()] if self.torch_ops else []
        outcome = DriverWatch(self.request, ranges=True).run_job(
            dataclasses.replace(job, hooks=() if is_op else tuple(hooks)),
            draft,
            python=self.request.python,
            under=under,
            env={"NSYS_NVTX_PROFILER_REGISTER_ONLY": "0", native.OPS_VARIABLE: str(op_log)},
            # nsys times a program itself, so that it can still write its report afterwards.
            timeout_s=self.request.timeout_s if is_op or narrowing.trigger() else None,
            grace_s=SAVING_S,
            on_interrupt=lambda: nsys.stop_recording(under),
            on_event=on_event,
            on_output=nsys.Chatter(),
        )
        ended = outcome.ended
        stopped = duration_s and ended.returncode in _TERMINATED and not ended.interrupted
        failure = failure_of(job, draft, outcome, narrowing, duration_s if stopped else None)
        sqlite = self._export(folder, op_log, draft, outcome, failure, narrowing)
        trace = read_nsys_sqlite(sqlite)
        if (
            isinstance(job.task, TraceOp)
            and not failure
            and _every_call_is_there(trace, job.task.calls)
        ):
            notes = tuple(note for note in trace.notes if "might have been collected" not in note)
            trace = dataclasses.replace(trace, notes=notes)
        range_ns = _LOGGED_RANGE_NS if any(op_log.glob("*.ops")) else _NVTX_RANGE_NS
        return Recording(outcome, trace, failure, None if is_op or not self.torch_ops else range_ns)

    def _export(
        self,
        folder: Path,
        op_log: Path,
        draft: Draft,
        outcome: Outcome,
        failure: str | None,
        narrowing: Narrowing,
    ) -> Path:
        from kprof.tools.nsys.op_log import add_op_ranges

        reports = sorted(folder.glob("*.nsys-rep"), key=lambda path: (len(path.name), path.name))
        if not reports:
            said = outcome.ended.output
            if any(folder.glob("*.qdstrm")) or "mporter" in said:
                raise nsys.libraries_error(nsys.libraries_named(said)) or UnavailableError(
                    "nsys recorded the run, but its importer did not turn that into a report.",
                    "It needs libdw.so.1 and libelf.so.1. Install them, or Nsight Systems itself.",
                )
            if self.extra and (refusal := _USAGE_ERROR.search(said)):
                raise InputError(f"nsys refused `--tool-arg`: {refusal[0].strip()}")
            raise TargetError(*why_empty(failure, narrowing))
        # An export that `--tool-arg` asked for would hold the environment.
        for other in set(folder.iterdir()) - set(reports):
            shutil.rmtree(other) if other.is_dir() else other.unlink()
        for report in reports:
            report.chmod(0o600)
        sqlite = reports[0].with_suffix(".sqlite")
        if problem := nsys.export(self.program, reports[0], sqlite):
            raise TargetError(f"nsys could not export its report: {problem}")
        try:
            add_op_ranges(sqlite, op_log)
            scrub_sqlite(sqlite)
        except sqlite3.Error as error:
            raise TargetError(f"The export of nsys cannot be cleaned: {error}.") from None
        if op_log.stat().st_mode & native.LOST_MODE:
            draft.note(f"Some torch ops have no range: they could not be saved in {op_log.parent}.")
        if len(reports) > 1:
            draft.note(f"nsys wrote {len(reports)} reports. This sums up the first.")
        draft.note(
            f"nsys/{reports[0].name} holds this shell's whole environment, secrets included. "
            "Share the capture with `kprof pack`, which leaves it out."
        )
        return sqlite


def _every_call_is_there(trace: Trace, calls: int) -> bool:
    """nsys often warns of lost events when it is told to stop. For an op that can be checked."""
    launches = Counter(trace.timeline.kernels["name"].tolist())
    return all(count % calls == 0 for count in launches.values())
