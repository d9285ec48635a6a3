"""List the schedules that could run a product, and take the one that `costs` ranks first."""

from __future__ import annotations

import functools
import heapq
from collections.abc import Iterator

from ..sizes import cdiv
from .costs import time_us, usable_sms
from .schedule import FEW_PARTS, STEP, Problem, Schedule

# A tile's height, its groups, whether they take turns, and its least and greatest width. Registers
# hold up to 200 sums a thread in two groups, and 96 in three.
_LAYOUTS = (
    (64, 1, False, 8, 256),
    (128, 1, False, 8, 32),
    (128, 2, False, 48, 256),
    (192, 3, False, 16, 192),
    (256, 2, False, 16, 200),
    (64, 2, True, 8, 256),
    (128, 2, True, 16, 200),
)
_WIDTHS = (8, 16, 32, 48, *range(64, 257, 8))  # each is a build of its own
_FINALISTS = 24


@functools.lru_cache(maxsize=4096)
def fastest_schedule(problem: Problem, sms: int, *, clusters: bool) -> tuple[Schedule, float]:
    """Return the schedule and its estimated time in µs."""
    tiles = [
        tile for side in (problem.swap(), problem) for tile in _tiles(side, _widths(side), sms)
    ]
    return _fastest(tiles, sms, clusters)


@functools.lru_cache(maxsize=256)
def schedule_with_tile(
    problem: Problem, height: int, width: int, sms: int, *, clusters: bool
) -> Schedule | None:
    """Return the fastest schedule with this tile, if the kernel has any."""
    tiles = [tile for tile in _tiles(problem, [width], sms) if tile.height == height]
    return _fastest(tiles, sms, clusters)[0] if tiles else None


def _fastest(tiles: list[Schedule], sms: int, clusters: bool) -> tuple[Schedule, float]:
    times = {tile: time_us(tile, sms) for tile in tiles}
    more = [split for tile in tiles for split in _splits(tile, sms)]
    for tile in heapq.nsmallest(_FINALISTS, times, key=times.__getitem__):
        more += _multicasts(tile, sms)
    allowed = (other for other in more if clusters or other.cluster == (1, 1, 1))
    times |= {other: time_us(other, sms) for other in allowed}
    return min(times.items(), key=lambda entry: entry[1])


def _widths(problem: Problem) -> list[int]:
    """Return the narrowest width for each number of tiles."""
    y = problem.y
    # Transposed rows come in lines of 64.
    widths = [width for width in _WIDTHS if not y.transposed or width % 64 == 0 or width >= y.rows]
    if problem.store_cost > 1 and 200 in widths:
        widths.remove(200)  # an epilogue needs the registers that it would take
    return [*{cdiv(y.rows, width): width for width in reversed(widths)}.values()]


def _tiles(problem: Problem, widths: list[int], sms: int) -> Iterator[Schedule]:
    batch, x, y = problem[:3]
    for height, groups, pingpong, least, most in _LAYOUTS:
        if height - 64 >= x.rows:
            continue
        for width in widths:
            takes_waves = batch * cdiv(x.rows, height) * cdiv(y.rows, width) > sms
            if least <= width <= most and (takes_waves or not pingpong):
                yield Schedule(problem, height, width, groups, pingpong)
                if takes_waves and groups == 1 and height * width <= 64 * 128:
                    yield Schedule(problem, height, width, groups, resident=2)


def _splits(tile: Schedule, sms: int) -> Iterator[Schedule]:
    """Split k, so that too few tiles fill the GPU."""
    (down, across), steps = tile.units, cdiv(tile.problem.k, STEP)
    count = tile.problem.batch * down * across
    if 2 * count > sms or steps < 8:
        return
    most = min(sms // count, steps // 4)
    yield from (tile._replace(parts=parts) for parts in {most, min(most, FEW_PARTS)})
    for blocks in (2, 3, 4, 8) if tile.height * tile.width <= 64 * 64 else (2, 3):
        if count * blocks <= usable_sms(sms, blocks) and steps >= 2 * blocks:
            yield tile._replace(cluster=(1, 1, blocks))


def _multicasts(tile: Schedule, sms: int) -> Iterator[Schedule]:
    """Share loads between neighbouring tiles. Clusters of four cannot fill the GPU twice over."""
    if tile.width < 32 or tile.resident > 1:
        return
    for rows, cols in ((2, 1), (1, 2), (4, 1), (1, 4), (2, 2)):
        shared = tile._replace(cluster=(rows, cols, 1))
        (down, across), (tiles_down, tiles_across) = shared.units, tile.units
        fits = rows * cols == 2 or 4 * tile.problem.batch * down * across <= usable_sms(sms, 4)
        if fits and rows <= tiles_down and cols <= tiles_across:
            yield shared
