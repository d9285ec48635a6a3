"""Run an op or a program, and collect a build for each distinct launch."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Sequence

from kprof.capture.draft import Draft
from kprof.compile.diagnostics import Diagnostics, last_reason
from kprof.compile.launch_log import LaunchLog
from kprof.compile.native.watch import DriverWatch
from kprof.compile.receiver import BuildReceiver
from kprof.errors import InputError, suggest
from kprof.processes.jobs import Outcome, job_for, run_job
from kprof.progress import reporter
from kprof.protocol.events import (
    DeviceCodeBuilt,
    ExtensionFailed,
    GpuNeeded,
    HookFailed,
    PlaceholderRead,
)
from kprof.protocol.hooks import BuildOptions, RecordBuilds, VirtualGpu
from kprof.protocol.tasks import CompileOp, LaunchOp
from kprof.records.build import Build
from kprof.records.target import Point
from kprof.records.trial import Trial
from kprof.records.unseen import unseen_notes
from kprof.request.request import Request

# The virtual GPU must be the only one, and a plot must not wait for its window to be closed.
VIRTUAL_ENVIRONMENT = {"CUDA_VISIBLE_DEVICES": "", "MPLBACKEND": "agg", "TRITON_INTERPRET": "0"}
PLACEHOLDERS = "It had read placeholders for values. If it needs real ones, use `--run` on a GPU."


def compile_launches(
    request: Request, points: Sequence[Point], draft: Draft
) -> tuple[list[Build], str | None]:
    """The builds, for virtual GPUs or on the request's real one, and why the target failed."""
    is_op = request.target.kind == "op"
    if not is_op and not request.gpu:
        reporter().notice(nothing_runs(request.target.label))
    with BuildReceiver(draft, request.jobs) as receiver:
        session = _Session(request, draft, receiver)
        failure = session.compile(points, build_options(request))
        builds = session.builds()
    for row in session.log.never_launched():
        draft.add_unseen(row)
    if failure is None:
        if request.python and is_op and "python" not in draft.versions:
            raise InputError(
                f"`--python {request.python}` ended without starting kprof's worker.",
                "Name an environment's `bin/python`.",
            )
        require_launches(request, points, session.log, draft)
    return builds, failure


def compile_trials(request: Request, trials: Sequence[Trial], draft: Draft) -> list[Build | None]:
    """One build for each trial, or None where the target no longer makes that launch."""
    if not trials:
        return []
    points = request.points(as_rows=True)
    needed = [point for point in points if any(_is_at(trial.build, point) for trial in trials)]
    with BuildReceiver(draft, request.jobs) as receiver:
        session = _Session(request, draft, receiver, quiet=True)
        session.compile(needed, dataclasses.replace(build_options(request), trials=tuple(trials)))
        built = {build.id: build for build in session.builds()}
    return [built.get(session.log.trials.get(index, "")) for index in range(len(trials))]


def build_options(request: Request) -> BuildOptions:
    return BuildOptions(kernel=request.kernel, jobs=request.jobs, timeout_s=request.timeout_s)


def nothing_runs(subject: str) -> str:
    return (
        f"Nothing runs on a GPU: kernels are only compiled, so the values and times that "
        f"{subject} prints mean nothing."
    )


def require_launches(
    request: Request, points: Sequence[Point], log: LaunchLog, draft: Draft
) -> None:
    """Raise if the target ended well, but the options found nothing to apply to."""
    label, is_op = request.target.label, request.target.kind == "op"
    # With no GPU, `--kernel` cannot be asking for a library's kernel.
    unseen = [row for row in draft.unseen if request.gpu or not row.library]
    if not log.has_builds and log.kernels and not unseen:
        raise InputError(
            f"No kernel of {label} matches `--kernel {request.kernel}`.",
            f"It launches {', '.join(log.kernels)}.",
        )
    if not log.has_builds:
        hint = "Check that the launch is reached with these arguments (after `--`)."
        if is_op and not request.gpu:
            hint = "PyTorch's own kernels come compiled. `--run` records torch.compile's."
            if all(0 in (point.shape or ()) for point in points):
                hint = "Its input is empty."
        what = "no kernel that kprof could build" if unseen else "no Triton or CUDA kernel"
        message = " ".join((f"{label} launched {what}.", *draft.notes, *unseen_notes(draft.unseen)))
        only_libraries = draft.unseen and all(row.library for row in draft.unseen)
        raise InputError(message, None if only_libraries and request.gpu else hint)
    asked = {name for point in points for name in point.params if not is_op}
    for name in sorted(asked - log.settable):
        among = f" that matches `{request.kernel}`" if request.kernel else ""
        raise InputError(
            f"No kernel of {label}{among} has a constexpr or macro {name}.",
            suggest(name, log.settable) or "Run it without `--set` to see their params.",
        )


def _is_at(build: Build, point: Point) -> bool:
    return (build.arch, build.shape, build.dtype) == (point.gpu.arch, point.shape, point.dtype)


class _Session:
    """Runs the target as often as it takes to account for every build that it queued."""

    def __init__(
        self, request: Request, draft: Draft, receiver: BuildReceiver, *, quiet: bool = False
    ) -> None:
        self.log = LaunchLog(receiver)
        self._request, self._draft, self._receiver = request, draft, receiver
        self._is_op, self._is_real = request.target.kind == "op", request.gpu is not None
        self._is_quiet, self._diagnostics = quiet, Diagnostics()

    def builds(self) -> list[Build]:
        return self.log.in_order([*map(self._diagnostics.explained, self._receiver.builds())])

    def compile(self, points: Sequence[Point], options: BuildOptions) -> str | None:
        """Return why the target failed, if it did. A program runs once for each GPU."""
        gpus = itertools.groupby(points, lambda point: self._is_op or point.gpu)
        failures = [self._complete(tuple(group), options) for _, group in gpus]
        return next(filter(None, failures), None)

    def _complete(self, points: tuple[Point, ...], options: BuildOptions) -> str | None:
        outcome = self._run(points, options, quiet=self._is_quiet)
        one_by_one = options.jobs == 1
        # A process that dies takes its compiler threads with it. Compiling one kernel at a time
        # gets their builds, and shows which one, if any, brought the process down.
        while lost := self.log.unfinished():
            if one_by_one or self._is_real:
                how, why = outcome.ended.failure or "ended", last_reason(outcome.ended.output)
                self.log.fail(lost, f"The process {how} while compiling. {why}")
            if self._is_real:
                break
            one_by_one, self.log.queued = True, self.log.finished()
            again = dataclasses.replace(options, jobs=1, skip=tuple(self.log.queued))
            outcome = self._run(points, again, quiet=True)
        if outcome.ended.failure is None:
            lost_checks = (event.text for event in outcome.of(HookFailed) if event.loses_checks)
            return next(lost_checks, None)
        for event in outcome.of(GpuNeeded):
            return (
                f"{event.package} needs a GPU, so {self._request.target.label} stopped at "
                f"{event.place} ({event.error}). `--run` records its kernels on one."
            )
        why = last_reason(outcome.ended.output)
        failure = f"{self._request.target.label} {outcome.ended.failure}. {why}".strip()
        return f"{failure}\n{PLACEHOLDERS}" if outcome.of(PlaceholderRead) else failure

    def _run(self, points: tuple[Point, ...], options: BuildOptions, *, quiet: bool) -> Outcome:
        target, is_real = self._request.target, self._is_real
        reporter().step(f"{'Loading' if self._is_op else 'Running'} {target.label}")
        job = job_for(
            target,
            self._draft,
            task=(LaunchOp if is_real else CompileOp)(options),
            hooks=[(RecordBuilds if is_real else VirtualGpu)(options)],
            points=points,
        )

        def on_output(text: str) -> None:
            self._diagnostics.feed(text)
            if not quiet:
                reporter().output(text)

        outcome = (DriverWatch(self._request).run_job if is_real else run_job)(
            job,
            self._draft,
            python=self._request.python,
            env=None if is_real else VIRTUAL_ENVIRONMENT,
            is_repeated=not (is_real or quiet) and target.kind != "command",
            on_event=self.log.on_event,
            on_output=on_output,
        )
        outcome.raise_error()
        kinds = DeviceCodeBuilt, ExtensionFailed
        if not options.trials and any(isinstance(event, kinds) for event in outcome.events):
            from kprof.compile.extensions import log_extensions

            log_extensions(outcome, self._draft, points[0].gpu, self._request.kernel, self.log)
        return outcome
