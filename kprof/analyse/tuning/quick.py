"""A faster config from a few trials, for those who cannot wait for a search."""

from __future__ import annotations

import dataclasses
import math
import weakref
from collections.abc import Iterable, Mapping, Sequence

from kprof.analyse.advice.safety import Safety
from kprof.analyse.advice.symptom import Remedy, setting
from kprof.analyse.advice.tiles import launch_bound, likely_grids, with_grid
from kprof.analyse.code import Code
from kprof.analyse.estimate import with_estimate
from kprof.analyse.occupancy import occupancy_of
from kprof.analyse.tuning.checks import fitting_grid, full_check
from kprof.analyse.tuning.prior import HOPELESS, Prior
from kprof.analyse.tuning.space import (
    BLOCK_NAMES,
    Params,
    Tunable,
    block_with,
    config_space,
    launch_params,
    shared_bytes_with,
    tile_sizes_of,
    tunables,
)
from kprof.analyse.tuning.time_model import TimeModel, coordinates
from kprof.records.gpus import grid_error

_MOST_CHECKED = 3  # a check of every address can take seconds
_LONGEST_STEP = 2  # doublings
_launched: weakref.WeakKeyDictionary[Code, Code | None] = weakref.WeakKeyDictionary()
_checked: weakref.WeakKeyDictionary[Code, Safety] = weakref.WeakKeyDictionary()


def promising_remedies(
    code: Code, count: int, tried: Iterable[tuple[Remedy, Code | None]] = ()
) -> list[Remedy]:
    """Changes that are worth trying next. `tried` has what `launched` gave for earlier ones."""
    build = code.build
    if not (build.grid and build.estimate):
        return []
    every, start = tunables(code), launch_params(build)
    configs, prior = config_space(every), Prior(code, every)
    changes = [{n: v for n, v in c.items() if v != start.get(n)} for c in configs]
    costs = [prior.cost(config) for config in configs]
    origin = changes.index({})
    times_ns, unsafe = {origin: float(build.estimate.ns)}, []
    for remedy, after in (pair for pair in tried if pair[0].config in changes):
        at, safety = changes.index(remedy.config), _checked.get(after) if after else None
        times_ns[at] = ((after and after.build.estimate) or build.estimate).ns
        if safety and safety.verdict == "unsafe":
            unsafe.append(_moving(remedy.config))
        elif safety and times_ns[at] < times_ns[origin]:
            origin = at
    # A change that was not safe is taken to spoil any config that makes it.
    is_open = [
        cost < HOPELESS and at not in times_ns and not any(_makes(change, bad) for bad in unsafe)
        for at, (change, cost) in enumerate(zip(changes, costs, strict=True))
    ]
    points = coordinates(configs)
    if len(times_ns) == 1:  # which tells nothing about where to look
        chosen = TimeModel(points, costs, {}).choose(is_open, count, is_thorough=True)
    else:
        # The rules of thumb have had their turn, so most of these are steps from the best so far.
        model, apart = TimeModel(points, costs, times_ns), abs(points - points[origin])
        is_step = is_open & (apart.max(1) <= _LONGEST_STEP) & ((apart > 0).sum(1) <= _width(every))
        chosen = model.choose(is_step, count if unsafe else count * 2 // 3, is_thorough=True)
        is_open = [is_free and at not in chosen for at, is_free in enumerate(is_open)]
        chosen += model.choose(is_open, count - len(chosen), is_thorough=True)
    return [remedy_of(code, changes[at]) for at in chosen]


def remedy_of(code: Code, config: Params) -> Remedy:
    """The launch with these changes, and with the block that they need."""
    build = code.build
    names = (name for name in dict.fromkeys([*build.params, *config]) if name in config)
    params = {name: config[name] for name in names if not (build.block and name in BLOCK_NAMES)}
    if not (block := build.block and block_with(build, config, tunables(code))):
        return dataclasses.replace(setting(build, params, resizes_grid=True), config=config)
    x, y, z = block
    shared_bytes = shared_bytes_with(build, block)
    shown: dict[str, object] = {**params, "threads": x if y == z == 1 else (x, y, z)[: 2 + (z > 1)]}
    shown |= {"shared_bytes": shared_bytes} if shared_bytes else {}
    return dataclasses.replace(
        setting(build, shown, resizes_grid=True),
        params=params,
        config=config,
        block=(x, y, z),
        shared_bytes=shared_bytes,
    )


def with_block(code: Code, remedy: Remedy) -> Code | None:
    """The same machine code in another block, or None if it cannot be launched so."""
    old, block = code.build, remedy.block
    assert block
    if (threads := math.prod(block)) > (launch_bound(code) or threads):
        return None
    grown_bytes = remedy.shared_bytes - (old.dynamic_shared_bytes or 0)
    build = dataclasses.replace(
        old,
        id=f"{old.id}-{block}",
        params=old.params | ({"threads": threads} if "threads" in old.params else {}),
        block=block,
        threads=threads,
        dynamic_shared_bytes=remedy.shared_bytes,
        shared_bytes=(old.shared_bytes or 0) + grown_bytes,
    )
    if (fit := occupancy_of(build)) is None or fit.launch_error:
        return None
    return code.with_build(
        dataclasses.replace(
            build, blocks_per_sm=fit.blocks_per_sm, occupancy=fit.occupancy, limiter=fit.limiter
        )
    )


def launched(before: Code, code: Code) -> Code | None:
    """Another build of a launch with its grid and its estimate, or None if it has no such."""
    if code not in _launched:
        old, own, _launched[code] = before.build, code.build.grid, None
        if old.grid and not (code.build.error or code.build.launch_error):
            likely = likely_grids(old, launch_params(code.build), tile_sizes_of(tunables(before)))
            grid = fitting_grid(before, code, [own] if own and own != old.grid else likely)
            if not isinstance(grid, str) and not grid_error(grid):
                build = with_estimate(with_grid(code, grid))
                _launched[code] = code.with_build(build) if build.estimate else None
    return _launched[code]


def fastest(before: Code, tried: Iterable[Code], least_gain: float) -> tuple[Code, Safety] | None:
    """The fastest of other builds of a launch, with its grid and its estimate.

    One that is safe is preferred, and then one that may be.
    """
    if not (old := before.build.estimate):
        return None
    every = filter(None, (launched(before, code) for code in tried))
    timed = [(code.build.estimate.ns, code) for code in every if code.build.estimate]
    unproven, checks = [], 0
    for ns, code in sorted(timed, key=lambda pair: pair[0]):
        checks += code not in _checked
        if ns * least_gain > old.ns or checks > _MOST_CHECKED:
            break
        if code not in _checked:
            safety = full_check(before, code)
            is_misplaced = safety.verdict == "safe" and safety.grid != code.build.grid
            _checked[code] = safety._replace(verdict="unsafe") if is_misplaced else safety
        if _checked[code].verdict == "safe":
            return code, _checked[code]
        unproven.append((code, _checked[code]))
    return min(unproven, key=lambda pair: pair[1].verdict != "unknown", default=None)


def _moving(config: Mapping[str, object]) -> dict[str, object]:
    """The changes that may move an access."""
    return {name: value for name, value in config.items() if name not in ("warps", "stages")}


def _makes(config: Mapping[str, object], changes: Mapping[str, object]) -> bool:
    return bool(changes) and changes.keys() <= config.keys()


def _width(every: Sequence[Tunable]) -> int:
    """How many names one step may change: tiles that must be equal change together."""
    return max(len(tunable.names) for tunable in every)
