"""Another config of the same source is estimated to be at least twice as fast."""

from __future__ import annotations

import math
from collections.abc import Iterator

from kprof.analyse.advice import costs
from kprof.analyse.advice.loops import is_dot
from kprof.analyse.advice.rule import BuildRule
from kprof.analyse.advice.symptom import Symptom
from kprof.analyse.advice.tiles import tile_sizes
from kprof.analyse.code import Code
from kprof.analyse.trace.ir_flow import tile_ir

_FIRST_TRIALS = 4
_BLOCK_SIZES = 5  # all the other powers of two, which need no compiler
_GROWTH, _MOST_ELEMENTS = 4, 64 * 128


def symptoms(code: Code) -> Iterator[Symptom]:
    if not costs.has_room(code):
        return
    from kprof.analyse.tuning.quick import promising_remedies, remedy_of  # it imports numpy

    build = code.build
    remedies = promising_remedies(code, _BLOCK_SIZES if build.block else _FIRST_TRIALS)
    # With no dot to tell which tiles share their loads, a square one is the best bet.
    tiles = [tile for tile in tile_sizes(code) if tile.splits_grid]
    if len(tiles) > 1 and not any(map(is_dot, tile_ir(code).ops)):
        grown = {tile.name: _GROWTH * tile.value for tile in tiles}
        is_new = all(grown != remedy.config for remedy in remedies)
        if math.prod(grown.values()) <= _MOST_ELEMENTS and is_new:
            remedies = [remedy_of(code, {**grown}), *remedies[: _FIRST_TRIALS - 1]]
    if remedies and build.estimate:
        yield Symptom(
            place=None,
            message=f"this config is bound by {build.estimate.bound}, and another is much faster",
            subject=repr((build.params, build.block)),
            cause="",
            fix="`kprof tune` searches its configs.",
            remedies=tuple(remedies),
        )


RULE = BuildRule(
    name="slow-config",
    summary="Other tiles, warps, stages or threads are estimated to be at least twice as fast.",
    symptoms=symptoms,
    stages=costs.STAGES,
    needs_launch=True,
    why_unchecked=costs.why_no_time,
    reads_estimate=True,
    needs_trial=True,
)
