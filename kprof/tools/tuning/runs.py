"""Run a target with its launches held, and start it again when a config has crashed it."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Sequence

from kprof.analyse.advice.symptom import abridged
from kprof.capture.draft import Draft
from kprof.compile.diagnostics import last_reason
from kprof.compile.launch_log import LaunchLog
from kprof.compile.launches import (
    PLACEHOLDERS,
    VIRTUAL_ENVIRONMENT,
    build_options,
    nothing_runs,
    require_launches,
)
from kprof.compile.native.watch import DriverWatch
from kprof.compile.receiver import BuildReceiver
from kprof.errors import InputError
from kprof.processes.jobs import Outcome, job_for, run_job
from kprof.progress import reporter
from kprof.protocol.events import (
    Event,
    GpuNeeded,
    HookFailed,
    HostLaunched,
    KernelCovered,
    KernelMissed,
    LaunchHeld,
    PlaceholderRead,
)
from kprof.protocol.hooks import NO_BUILDS, HoldLaunches, VirtualGpu
from kprof.protocol.tasks import HoldOp
from kprof.read.demangle import kernel_name
from kprof.records.symbols import base_name, matches
from kprof.records.target import Point
from kprof.records.unseen import UNCOUNTED
from kprof.request.request import Request
from kprof.request.targets import ops_of
from kprof.tools.tuning.hold import Hold, ProgramLostError

# Works on a held launch, and returns the autotuner's config for the program to go on with.
Serve = Callable[[LaunchHeld, Hold], int | None]

_OTHER_KERNELS = (
    "Only those can be launched again with other configs. `kprof nsys` times any kernel. "
    "A script's arguments go after `--`."
)
_NOT_REPEATABLE = (
    "kprof can compile and launch again only a Triton kernel or a `CudaKernel`, and not one of an "
    "extension, of CuPy or of another compiler."
)
_INSTEAD = (
    "`kprof.CudaKernel(FILE, NAME)` launches a `__global__` function from its source, and can be "
    "tuned. `kprof explain` and `kprof nsys` take the program as it is."
)
_MOST_RUNS = 12
_SOCKET_FOLDER_CHARS = 70  # a socket's whole path has at most 107


def run_held(
    request: Request,
    points: Sequence[Point],
    draft: Draft,
    serve: Serve,
    timeout_s: float | None = None,
    on_start: Callable[[], object] | None = None,
) -> str | None:
    """Return why the target failed, if it did. The points share one GPU, which may be real."""
    label = request.target.label
    if not ops_of(request.target) and not request.gpu:
        reporter().notice(nothing_runs(label))
    with BuildReceiver(draft, 1) as receiver:
        log = LaunchLog(receiver)
    held: list[LaunchHeld] = []

    def on_event(event: Event) -> None:
        log.on_event(event)
        if isinstance(event, LaunchHeld):
            held.append(event)
            hold = Hold(event.address)
            hold.release(serve(event, hold))
            reporter().step(f"Running {label}")

    for run in range(_MOST_RUNS):
        try:
            outcome = _run(request, points, draft, on_event, timeout_s, on_start, is_quiet=run > 0)
        except ProgramLostError as error:
            if reporter().interrupted:
                return None
            failure = f"{label} was lost at {held[-1].kernel}: {error}."
            if error.is_own_fault:
                return failure
            draft.note(
                f"A config crashed or hung, so {label} was started again from its beginning."
            )
            continue
        others = _other_kernels(outcome, log, request.kernel)
        left_out = (
            f"{abridged(others)} of {label} cannot be tuned or timed alone: {_NOT_REPEATABLE}"
        )
        if others and not held and (outcome.ended.failure is None or outcome.of(GpuNeeded)):
            raise InputError(left_out, _INSTEAD)
        if others:
            draft.note(left_out)
        if (ending := _failure(label, outcome)) is None:
            if not log.kernels:
                said = (f"{label} launched no Triton kernel and no `CudaKernel`.", *draft.notes)
                raise InputError(" ".join(said), _OTHER_KERNELS)
            require_launches(request, points, log, draft)
        return ending
    return failure


def _run(
    request: Request,
    points: Sequence[Point],
    draft: Draft,
    on_event: Callable[[Event], None],
    timeout_s: float | None,
    on_start: Callable[[], object] | None,
    *,
    is_quiet: bool,
) -> Outcome:
    target, is_real = request.target, request.gpu is not None
    reporter().step(f"{'Loading' if ops_of(target) else 'Running'} {target.label}")
    parent = None if len(tempfile.gettempdir()) < _SOCKET_FOLDER_CHARS else "/tmp"
    with tempfile.TemporaryDirectory(prefix="kprof-", dir=parent) as folder:
        hook = HoldLaunches(builds=build_options(request), folder=folder, is_real=is_real)
        # A launch is held at a shape as the target makes it: the params are only what to try.
        launches = {
            (p.shape, p.dtype): Point(gpu=p.gpu, shape=p.shape, dtype=p.dtype) for p in points
        }
        hooks = [hook] if is_real else [VirtualGpu(NO_BUILDS), hook]
        job = job_for(target, draft, task=HoldOp(hook), hooks=hooks, points=[*launches.values()])
        is_watched = is_real and not ops_of(target)
        outcome = (DriverWatch(request, names_only=True).run_job if is_watched else run_job)(
            job,
            draft,
            python=request.python,
            env=None if is_real else VIRTUAL_ENVIRONMENT,
            timeout_s=timeout_s,
            on_start=on_start,
            on_event=on_event,
            on_output=(lambda _: None) if is_quiet else None,
        )
    outcome.raise_error()
    return outcome


def _other_kernels(outcome: Outcome, log: LaunchLog, glob: str | None) -> list[str]:
    """The program's own kernels that no hook can hold."""
    names = [event.kernel for event in outcome.of(KernelCovered)]
    names += [kernel_name(event.symbol) for event in outcome.of(HostLaunched)]
    if outcome.of(GpuNeeded):
        names += [
            event.unseen.kernel for event in outcome.of(KernelMissed) if not event.unseen.library
        ]
    held = {*map(base_name, log.kernels), UNCOUNTED}
    wanted = (base_name(name) for name in names if glob is None or matches(name, glob))
    return [name for name in dict.fromkeys(wanted) if name not in held]


def _failure(label: str, outcome: Outcome) -> str | None:
    if outcome.ended.failure is None:
        return next((event.text for event in outcome.of(HookFailed) if event.loses_checks), None)
    failure = f"{label} {outcome.ended.failure}. {last_reason(outcome.ended.output)}".strip()
    return f"{failure}\n{PLACEHOLDERS}" if outcome.of(PlaceholderRead) else failure
