"""The launches that a target was held at, each with its config as the program wrote it."""

from __future__ import annotations

import math

from kprof.analyse.trace.footprint import ACCESSES
from kprof.analyse.trace.ir_flow import tile_ir
from kprof.analyse.trace.launch import parameters
from kprof.analyse.tuning.attempts import Attempt, LaunchAttempts
from kprof.analyse.tuning.candidates import reject_unfit
from kprof.analyse.tuning.formulas import Formulas
from kprof.protocol.events import LaunchHeld
from kprof.protocol.holds import MOST_VARIANTS, Candidate
from kprof.read.launch_statement import LaunchStatement
from kprof.records.build import Build
from kprof.tools.tuning.builds import TriedBuilds
from kprof.tools.tuning.hold import Hold, ProgramLostError
from kprof.tools.tuning.judges import Judge


class HeldLaunches:
    def __init__(self, builds: TriedBuilds) -> None:
        self.launches: list[LaunchAttempts] = []
        self._builds = builds

    def at(self, held: LaunchHeld, hold: Hold, until_s: float = math.inf) -> LaunchAttempts:
        """The launch that the program waits at, compiled if it is new."""
        alike = [launch for launch in self.launches if launch.held.key == held.key]
        launch = next((launch for launch in alike if _has_same_sizes(launch, held)), None)
        if launch is None:
            self.launches.append(launch := self._compiled(held, hold, until_s))
            if len(alike) + 1 == MOST_VARIANTS:
                launch.notes.append(
                    "Later launches that differ only in their integers were left out."
                )
        site = held.site
        text = self._builds.source(site.file) or ""
        launch.sites[site] = Formulas(
            LaunchStatement(text, site.line, held.kernel, held.names), held.inputs
        )
        return launch

    def _compiled(self, held: LaunchHeld, hold: Hold, until_s: float) -> LaunchAttempts:
        candidates = [Candidate(autotuned=at) for at in range(max(len(held.autotuned), 1))]
        builds: dict[int, Build] = {}
        try:
            hold.start_compiling(candidates)
            while len(builds) < len(candidates) and (
                done := hold.take_builds(until_s if builds else math.inf)
            ):
                builds |= done
            if len(builds) < len(candidates):
                hold.stop_compiling()
        except ProgramLostError as error:
            error.is_own_fault = True
            raise
        own = [
            Attempt({}, candidates[at], self._builds.opened(build), build.grid, is_checked=True)
            for at, build in sorted(builds.items())
        ]
        for attempt in own:
            reject_unfit(attempt)
        first = next((attempt for attempt in own if not attempt.rejection), own[0])
        return LaunchAttempts(held, first, first, own, is_cut_short=len(own) < len(candidates))


def _has_same_sizes(launch: LaunchAttempts, held: LaunchHeld) -> bool:
    """Whether the integers that differ, such as a seed or a step, decide no address and no loop."""
    differing = {
        name for name, value in launch.held.numbers.items() if held.numbers.get(name) != value
    }
    if not differing or launch.before.build.error:
        return True
    code = launch.before.code
    module = tile_ir(code)
    deciding = module.sources(
        operand
        for op in module.ops
        if op.name in ACCESSES or op.name[:3] in ("scf", "cf.")
        if op.name != "scf.yield"
        for at, operand in enumerate(op.operands)
        if at != 1 or not op.name.startswith(("tt.store", "tt.atomic"))
    )
    pairs = zip(module.parameters, parameters(code), strict=False)
    idle = {argument.name for parameter, argument in pairs if parameter.value not in deciding}
    return differing <= idle


def time_original(launch: LaunchAttempts, judge: Judge) -> None:
    """Time the launch as it is written. Of an autotuner's configs, the fastest is the original."""
    judge.time([attempt for attempt in launch.own if not (attempt.ns or attempt.rejection)])
    if not launch.attempts:
        launch.start_from(min(launch.own, key=lambda a: (a.ns or math.inf, a is not launch.before)))
