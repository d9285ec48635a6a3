"""Blocks do so little that they end as fast as the GPU starts them, or cannot fill a warp."""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Iterator

from kprof.analyse.advice import costs
from kprof.analyse.advice.rule import BuildRule
from kprof.analyse.advice.source import kernel_function, names_in, text_of
from kprof.analyse.advice.symptom import Symptom, counted
from kprof.analyse.advice.tiles import launch_bound
from kprof.analyse.code import Code
from kprof.records.build import Location
from kprof.records.gpus import WARP_THREADS

_USUAL_TILE, _USUAL_THREADS = 1024, 256
_IN_A_LOOP = "Launch fewer blocks of the same size, and let each do the work of several in a loop."
_LEAST_GAIN = 1.5  # one float for each of 256 threads is the usual way, and loses less
_LEAST_SHARE = 0.6  # of the launch's time, that starting its blocks takes


def symptoms(code: Code) -> Iterator[Symptom]:
    build = code.build
    if not build.grid:
        yield from _without_threads(code)
    if not (build.estimate and build.grid and build.threads and costs.has_room(code, _LEAST_GAIN)):
        return
    if (breakdown := costs.costs_of(code)) is None:
        return
    blocks, starting_ns = math.prod(build.grid), breakdown.busy_ns["block starts"]
    if starting_ns >= max(
        _LEAST_SHARE * build.estimate.ns, _LEAST_GAIN * breakdown.busy_ns["DRAM"]
    ):
        moved = sum(tensor.distinct_bytes for tensor in breakdown.tensors) / blocks
        message = f"{blocks:,} blocks move about {moved:,.0f} B each, and end as fast as they start"
        cause = (
            f"The GPU starts one block in {starting_ns / blocks:.1f} ns, so its SMs wait for work."
        )
    elif build.threads < WARP_THREADS and blocks > (build.sms or 0):
        idle = WARP_THREADS - build.threads
        message = f"a block of {counted(build.threads, 'thread')} leaves {idle} of 32 lanes idle"
        cause = (
            f"Threads run in warps of {WARP_THREADS}, and a part of one takes as long as a whole."
        )
    else:
        return
    working = costs.working_threads(code)
    used = working / max(build.threads, WARP_THREADS)
    factors = dict.fromkeys(costs.SM_RESOURCES, used) | {"L2": min(working / 8, 1)}
    factors |= dict.fromkeys(("block starts", "latency"), min(used, working / _USUAL_TILE, 1 / 4))
    yield Symptom(
        place=None,
        message=message,
        cause=cause,
        fix=_in_triton(code) if code.ttgir.ops else _in_cuda(code),
        fallback=_in_tiles(code) if code.ttgir.ops else _IN_A_LOOP,
        names_config=bool(code.ttgir.ops) or _has_few_threads(code),
        after_ns=costs.time_if(code, factors),
    )


def _without_threads(code: Code) -> Iterator[Symptom]:
    """Find a CUDA kernel that gives each block one element, whatever its launch."""
    is_scalar = costs.uses_register(code, "%ctaid") and not costs.uses_register(code, "%tid")
    if code.build.language != "cuda" or code.loops or not is_scalar:
        return
    if store := costs.busiest(costs.accesses(code, "global", "store", "atomic")):
        yield Symptom(
            place=costs.place_of(code, store),
            message=f"a whole block makes one element of `{costs.tensor_name(code, store)}`",
            cause="The kernel never reads `threadIdx`, so at most one lane of a warp is of use.",
            fix=_in_cuda(code),
            guess="a file has no launch, so its grid was taken to be large",
        )


def _has_few_threads(code: Code) -> bool:
    return costs.uses_register(code, "%tid") and (code.build.threads or 0) < _USUAL_THREADS // 2


def _in_cuda(code: Code) -> str:
    if not costs.uses_register(code, "%tid"):
        return (
            "Write `(blockIdx.x * blockDim.x + threadIdx.x)` for `blockIdx.x`, and launch fewer "
            f"blocks of {_USUAL_THREADS} threads."
        )
    if _has_few_threads(code):
        is_bounded = (launch_bound(code) or _USUAL_THREADS) < _USUAL_THREADS
        return (
            f"{'Raise its `__launch_bounds__`, then launch' if is_bounded else 'Launch'} "
            f"{_USUAL_THREADS} threads a block in place of {code.build.threads}, and fewer blocks."
        )
    return "Launch fewer blocks, and let each thread take several elements in a grid-stride loop."


def _in_triton(code: Code) -> str:
    if tiles := costs.larger_tiles(code):
        return f"Give each program more elements, with {tiles} and a grid to match."
    return _in_tiles(code)


def _in_tiles(code: Code) -> str:
    build, kernel = code.build, kernel_function(code)
    nodes = list(ast.walk(kernel)) if kernel else []
    ids = [n for n in nodes if isinstance(n, ast.Call) and "program_id" in names_in(n.func)]
    if not (ids and build.file and build.grid):
        return "Launch fewer programs, and give each a tile of elements."
    place = Location(build.file, ids[0].lineno)
    program = text_of(code, place, ids[0])
    size = costs.largest_tile(code) or 0
    line = code.source(build.file).split("\n")[place.line - 1]
    if size > 1 and re.search(rf"\* *{size}\b.*arange\(0, *{size}\)", line):
        return (
            f"Make the tile on line {place.line} {_USUAL_TILE:,} elements in place of {size}, "
            "with a grid to match."
        )
    is_straight = not any(isinstance(node, (ast.For, ast.While, ast.If)) for node in nodes)
    if size != 1 or len(ids) > 1 or not is_straight:
        return (
            f"Launch fewer programs, and give each several values of `{program}` on line "
            f"{place.line}, as the rows of one tile."
        )
    tile = f"{program} * {_USUAL_TILE} + tl.arange(0, {_USUAL_TILE})"
    count = math.prod(build.grid)
    mask = f" Mask the accesses past {count:,}." * bool(count % _USUAL_TILE)
    return (
        f"Give each program a tile: write `({tile})` for `{program}` on line {place.line}. "
        f"The grid must then be ({-(-count // _USUAL_TILE)},), not ({count},).{mask}"
    )


RULE = BuildRule(
    name="tiny-blocks",
    summary="Blocks are too small to fill their warps, or to keep the SMs supplied.",
    symptoms=symptoms,
    stages=costs.STAGES,
    needs_launch=True,
    why_unchecked=costs.why_no_time,
    reads_estimate=True,
    supersedes=("idle-lanes",),
)
