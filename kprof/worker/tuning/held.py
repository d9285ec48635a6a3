"""A launch that waits while kprof tries other configs of it."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol

import torch

from kprof.errors import KprofError
from kprof.protocol import holds
from kprof.protocol.holds import Candidate, CandidateLaunch, Dims, HoldMessage
from kprof.records.build import Build, Scalar
from kprof.worker.bench import timer
from kprof.worker.bench.l2_flush import gauge
from kprof.worker.tuning.op_repeats import Arguments, OpRepeater
from kprof.worker.tuning.results import KernelHungError, ResultComparer, Runnable

_BRIEF_SAMPLES = 7
_HOPELESS = 1.5  # times the time to beat, after which more samples are not worth taking
_LONGEST_STALL_NS = 20e6


class RepeatableCall(Protocol):
    """A launch as the program wrote it, in one language."""

    name: str
    file: str | None
    names: Sequence[str]  # of its positional arguments
    arguments: Arguments  # with its options
    grid: Any
    repeater: OpRepeater | None

    def settable(self) -> list[str]: ...

    def identity(self) -> object:
        """What tells it from other launches of its kernel, apart from its tensors."""

    def autotuned(self) -> list[dict[str, Scalar]]:
        """The configs that an autotuner would choose from."""

    def derived(self) -> list[str]:
        """The constexprs that heuristics work out."""

    def start_compiling(self, index: int, candidate: Candidate) -> None:
        """Compile in the background, beside other configs."""

    def builds_done(self, until_s: float) -> dict[int, Build]:
        """The new builds by their indexes. It waits for the first until `until_s`."""

    def stop_compiling(self) -> None: ...

    def error_text(self, error: Exception) -> str: ...

    def prepare_own_launch(self) -> None:
        """Do ahead what the program would do once it is released."""

    def runnable(self, candidate: Candidate, arguments: Arguments, grid: Dims) -> Runnable:
        """A config's launch, on copies of the arguments."""


class HeldLaunch:
    def __init__(
        self, call: RepeatableCall, tolerance: Mapping[str, float], *, is_real: bool
    ) -> None:
        self._call, self._tolerance, self._is_real = call, tolerance, is_real
        # Slow steps that are needed later, and so are taken while the compilers are waited for.
        self._preparations: list[Callable[[], object]] = []
        if is_real:
            self._preparations += call.prepare_own_launch, lambda: self._comparer, _watch_memory
        self._failed: dict[int, Build] = {}  # before they reached a compiler

    def serve(self, connection: Any, complete: Callable[[Build], Build]) -> int | None:
        """Carry out orders until the release. Return the autotuner's config that it names."""
        with contextlib.ExitStack() as undo:
            undo.callback(self._call.stop_compiling)
            while True:
                order = holds.unpacked(connection.recv_bytes())
                if isinstance(order, holds.ReleaseLaunch):
                    return order.autotuned
                with torch.no_grad():
                    if reply := self._reply(order, complete):
                        connection.send_bytes(reply.packed())

    @functools.cached_property
    def _comparer(self) -> ResultComparer:
        return ResultComparer(self._call.arguments, self._tolerance)

    def _reply(self, order: HoldMessage, complete: Callable[[Build], Build]) -> HoldMessage | None:
        try:
            match order:
                case holds.StartCompiling(candidates, first_index):
                    for index, candidate in enumerate(candidates, first_index):
                        self._start_compiling(index, candidate)
                case holds.StopCompiling():
                    self._failed.clear()
                    self._call.stop_compiling()
                case holds.TakeBuilds(limit_s):
                    builds = self._builds_done(math.inf if limit_s is None else limit_s)
                    return holds.BuildsDone(tuple(builds), tuple(map(complete, builds.values())))
                case holds.TryConfig(launch, compare_below_ns):
                    return self._try(self._runnable(launch), compare_below_ns or math.inf)
                case holds.TimeInTurns(launches, samples):
                    return holds.TurnsTimed(tuple(self._in_turns(launches, samples)))
        except Exception as error:
            return self._failure(error)
        return None

    def _start_compiling(self, index: int, candidate: Candidate) -> None:
        try:
            self._call.start_compiling(index, candidate)
        except Exception as error:
            said = self._call.error_text(error)
            self._failed[index] = Build(id="", kernel=self._call.name, arch="", error=said)

    def _builds_done(self, limit_s: float) -> dict[int, Build]:
        until_s = time.monotonic() + limit_s
        builds, self._failed = self._failed | self._call.builds_done(0), {}
        while not builds and self._preparations and time.monotonic() < until_s:
            with contextlib.suppress(Exception):  # it comes again where the step is needed
                self._preparations.pop(0)()
            builds = self._call.builds_done(0)
        return builds or self._call.builds_done(until_s)

    def _runnable(self, launch: CandidateLaunch) -> Runnable:
        return self._call.runnable(launch.candidate, self._comparer.copies.arguments, launch.grid)

    def _timed(self, runnable: Runnable) -> timer.Timed:
        return timer.Timed(runnable.launch, reset=functools.partial(self._comparer.reset, runnable))

    def _try(self, runnable: Runnable, compare_below_ns: float) -> holds.ConfigTimed:
        comparer, timed = self._comparer, self._timed(runnable)
        is_reference = not comparer.has_reference
        (comparer.take_reference if is_reference else comparer.run)(runnable)
        # A busy CPU can spoil one short sample.
        samples = timer.brief_samples(timed, 1)
        if _HOPELESS * compare_below_ns <= samples[0] < _LONGEST_STALL_NS:
            samples = (min(samples + timer.brief_samples(timed, 1)),)
        if samples[0] < _HOPELESS * compare_below_ns:
            samples = timer.brief_samples(timed, _BRIEF_SAMPLES)
        result = holds.ConfigTimed(samples_ns=samples)
        is_wanted = not is_reference and min(samples) < compare_below_ns
        return self._compared(runnable, result) if is_wanted else result

    def _in_turns(
        self, launches: Sequence[CandidateLaunch], samples: int | None
    ) -> Iterator[holds.ConfigTimed]:
        runnables, graphs, timed = [*map(self._runnable, launches)], timer.Graphs(), {}
        for index, runnable in enumerate(runnables):
            self._comparer.run(runnable)
            self._comparer.reset(runnable)
            captured = graphs.capture(runnable.launch)
            timed[index] = dataclasses.replace(
                self._timed(runnable), replay=captured and captured[0]
            )
        for index, times in timer.take_turns(timed, samples).items():
            result = holds.ConfigTimed(
                samples_ns=times.device_ns, dispatch_ns=times.dispatch_ns, graphed=times.graphed
            )
            result = self._compared(runnables[index], result)
            is_stored = not index and self._comparer.ignores_inputs(runnables[0])
            yield dataclasses.replace(result, ignores_inputs=is_stored)

    def _compared(self, runnable: Runnable, result: holds.ConfigTimed) -> holds.ConfigTimed:
        comparer = self._comparer
        verdict = comparer.compare(runnable)
        return dataclasses.replace(
            result,
            fault=verdict.fault,
            max_error=verdict.max_error,
            is_compared=comparer.compares_all,
            tolerance=comparer.tolerance,
        )

    def _failure(self, error: Exception) -> holds.OrderFailed:
        if isinstance(error, KernelHungError):
            return holds.OrderFailed(str(error), is_fatal=True)
        said = (
            error.message if isinstance(error, KprofError) else f"{type(error).__name__}: {error}"
        )
        reason = said.strip().splitlines()[0].rstrip(".")
        try:
            if self._is_real:
                torch.cuda.synchronize()
        except Exception:  # after a fault, every call fails
            return holds.OrderFailed(f"it crashed ({reason})", is_fatal=True)
        return holds.OrderFailed(reason, is_fatal=False)


def _watch_memory() -> None:
    gauge(torch.cuda.current_device())
