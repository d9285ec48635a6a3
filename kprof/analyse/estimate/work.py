"""How much each block of a launch does, from a trace of one whole block and a thread of others."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kprof.analyse.estimate.execution import Execution
from kprof.analyse.estimate.program import PtxProgram
from kprof.analyse.estimate.sample import LaneSample, LaunchShape
from kprof.analyse.estimate.tables import Tracer
from kprof.records.build import Argument
from kprof.records.gpus import WARP_THREADS

_UNLIKE = 1.5  # a block with so much more or less work than most is no sample of them


class Count(NamedTuple):
    runs: float  # by the busiest warp
    warps: float  # how many warps take part, on average
    is_certain: bool = True


@dataclass(frozen=True, kw_only=True)
class Work:
    sample: LaneSample
    execution: Execution
    counts: dict[int, Count]  # for the whole block that was traced, by block of the PTX
    roles: list[dict[int, Count]]  # the same for each set of warps that has loops of its own
    mean: float  # an average block's work, over that block's
    most: float
    latest: float  # the most among those that start last


def work_of(
    program: PtxProgram,
    parameters: dict[str, Argument],
    shape: LaunchShape,
    taken: Mapping[int, int],
) -> Work:
    """`taken` has the way that some branches are to go."""
    sample = LaneSample(shape)
    for is_last_try in (False, True):
        execution = Tracer(program, parameters, sample, taken).trace()
        runs: dict[int, NDArray[np.float64]] = {}
        for visit in execution.visits:
            runs[visit.block] = runs.get(visit.block, 0.0) + visit.threads * visit.weight
        table = np.stack(list(runs.values()))
        work = np.array([program.stops[block] - block for block in runs], float) @ table
        own, spread = work[0], work[sample.spread]
        usual = spread @ spread / spread.sum()  # of the blocks that the time is spent in
        if is_last_try or usual / _UNLIKE <= own <= usual * _UNLIKE:
            break
        sample = LaneSample(shape, int(sample.spread_blocks[np.argmin(abs(spread - usual))]))
    by_warp = table[:, sample.whole].reshape(len(runs), -1, WARP_THREADS).max(-1)
    blocks = list(runs)
    uncertain = {visit.block for visit in execution.visits if not visit.is_certain}
    roles = _roles(program, blocks, by_warp)
    last_blocks = max(shape.wave_blocks // 2, shape.blocks // 16, 1)
    return Work(
        sample=sample,
        execution=execution,
        counts=_counts(blocks, by_warp, uncertain),
        roles=[_counts(blocks, by_warp[:, warps], uncertain) for warps in roles],
        mean=float(spread.mean() / own),
        most=float(work[sample.wave.start :].max() / own),
        latest=float(spread[sample.spread_blocks >= shape.blocks - last_blocks].max() / own),
    )


def _counts(
    blocks: list[int], by_warp: NDArray[np.float64], uncertain: set[int]
) -> dict[int, Count]:
    rows = zip(blocks, by_warp.max(-1).tolist(), by_warp.sum(-1).tolist(), strict=True)
    return {
        block: Count(peak, total / peak, block not in uncertain)
        for block, peak, total in rows
        if peak
    }


def _roles(program: PtxProgram, blocks: list[int], by_warp: NDArray[np.float64]) -> list[list[int]]:
    """Split the warps where some wait at an mbarrier in other loops than the rest."""
    loops = [loop for loop in program.whole.loops if any(map(program.polls, loop.loops))]
    heads = [blocks.index(loop.head) for loop in loops if loop.head in blocks]
    roles: dict[bytes, list[int]] = {}
    for warp, takes_part in enumerate(by_warp[heads].T > 0):
        roles.setdefault(takes_part.tobytes(), []).append(warp)
    return list(roles.values())
