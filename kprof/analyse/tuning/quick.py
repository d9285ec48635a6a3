"""A faster config from one round of trials, for those who cannot wait for a search."""

from __future__ import annotations

from collections.abc import Iterable

from kprof.analyse.advice.safety import Safety
from kprof.analyse.advice.tiles import likely_grids, with_grid
from kprof.analyse.code import Code
from kprof.analyse.estimate import with_estimate
from kprof.analyse.tuning.checks import fitting_grid, full_check
from kprof.analyse.tuning.prior import HOPELESS, Prior
from kprof.analyse.tuning.space import Params, config_space, threads_with, tile_sizes_of, tunables
from kprof.analyse.tuning.time_model import TimeModel, coordinates
from kprof.records.gpus import grid_error

_MOST_CHECKED = 3  # a check of every address can take seconds


def promising_configs(code: Code, count: int = 4) -> list[Params]:
    """Changes to a build's params that are worth compiling. A CUDA launch keeps its block."""
    build = code.build
    if not build.grid:
        return []
    every = [
        tunable
        for tunable in tunables(code)
        if tunable.role != "threads"
        and not threads_with(build, {tunable.name: 2 * tunable.value}, tunable.names)
    ]
    configs, prior = config_space(every), Prior(code, every)
    changes = [{n: v for n, v in c.items() if v != build.params.get(n)} for c in configs]
    costs = [prior.cost(config) for config in configs]
    is_open = [
        bool(change) and cost < HOPELESS for change, cost in zip(changes, costs, strict=True)
    ]
    chosen = TimeModel(coordinates(configs), costs, {}).choose(is_open, count, is_thorough=True)
    return [changes[at] for at in chosen]


def fastest(before: Code, tried: Iterable[Code], least_gain: float) -> tuple[Code, Safety] | None:
    """The fastest of other builds of a launch, with its grid and its estimate.

    One that is safe is preferred, and then one that may be.
    """
    old, faster = before.build, []
    if not (old.grid and old.estimate):
        return None
    tiles = tile_sizes_of(tunables(before))
    for code in (code for code in tried if not (code.build.error or code.build.launch_error)):
        own = code.build.grid
        likely = likely_grids(old, {"threads": code.build.threads, **code.build.params}, tiles)
        grid = fitting_grid(before, code, [own] if own and own != old.grid else likely)
        if not isinstance(grid, str) and not grid_error(grid):
            build = with_estimate(with_grid(code, grid))
            if build.estimate and build.estimate.ns * least_gain <= old.estimate.ns:
                faster.append((build.estimate.ns, code.with_build(build)))
    unproven = []
    for _, code in sorted(faster, key=lambda pair: pair[0])[:_MOST_CHECKED]:
        safety = full_check(before, code)
        if safety.verdict == "safe" and safety.grid == code.build.grid:
            return code, safety
        is_unknown = safety.verdict == "unknown"
        unproven.append((code, safety if is_unknown else safety._replace(verdict="unsafe")))
    return min(unproven, key=lambda pair: pair[1].verdict != "unknown", default=None)
