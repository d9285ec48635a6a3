"""Choose how the fp32 product divides its work, from its sizes and its operands' layouts.

A layout is the elements in a vector load: 4, 2 or 1 along rows, or -4, -2 or -1 down columns.
It is 0 if neither is contiguous.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

from ...sizes import cdiv, soft_max
from .problem import Matrix, Problem


@dataclass(frozen=True)
class Tile:
    """A build of the kernel, and the time of one step of k on an SM that is full, and otherwise."""

    method: str
    m: int
    n: int
    k: int
    stages: int
    resident: int  # blocks on an SM
    full_ns: int = 0
    alone_ns: int = 0

    @property
    def loads_ahead(self) -> bool:
        """Whether slices wait in registers, in place of shared memory."""
        return self.stages == 1 and self.method == "apart"

    @property
    def warps(self) -> int:
        return 8 if self.m * self.n >= 128 * 128 else 4


@dataclass(frozen=True)
class Layouts:
    """A product's sizes, and its operands as this kernel loads them."""

    batch: int
    m: int
    n: int
    k: int
    a_layout: int
    b_layout: int
    may_copy: bool


@dataclass(frozen=True)
class Plan:
    """A product that `is_swapped` runs as `(b.T @ a.T).T`. Tiles are those of that product."""

    tile: Tile
    is_swapped: bool = False
    splits: int = 1
    copies_a: bool = False
    copies_b: bool = False


_LOOSE = {0: 1.0, 1: 1.0, 2: 0.4, 4: 0.0}  # what narrow loads cost, by layout
_PLAIN = Tile("plain", 64, 64, 16, 2, 4)
_TILES = (
    Tile("split", 128, 128, 32, 3, 1, 1200, 1570),
    Tile("split", 128, 64, 32, 3, 2, 829, 1329),
    Tile("split", 128, 32, 32, 3, 3, 595, 1009),
    Tile("apart", 64, 64, 32, 3, 3, 527, 937),
    Tile("apart", 64, 32, 32, 4, 4, 358, 758),
    Tile("apart", 64, 16, 32, 4, 4, 276, 721),
    Tile("apart", 32, 32, 32, 4, 3, 497, 669),
    Tile("apart", 64, 64, 32, 1, 2, 444, 1071),
    Tile("apart", 64, 32, 32, 1, 2, 280, 861),
    Tile("apart", 64, 16, 32, 1, 4, 225, 880),
)
# For up to four rows, and for one, by the axis along which the other operand is contiguous.
_ROWS_ALONG_K = (Tile("vector", 4, 8, 256, 1, 6, 220, 523),)
_ROWS_ALONG_N = (
    Tile("vector", 4, 64, 32, 1, 6, 243, 638),
    Tile("vector", 4, 16, 128, 1, 6, 248, 632),
)
_ROW_ALONG_K = Tile("vector", 1, 8, 512, 1, 8)
_ROW_ALONG_N, _WIDE_ROW_ALONG_N = Tile("vector", 1, 16, 256, 1, 4), Tile("vector", 1, 64, 64, 1, 8)


def layout_of(x: Matrix) -> int:
    if x.col_stride != 1 or (x.row_stride == 1 and x.cols == 1 < x.rows):
        return -layout_of(x.transposed()) if x.row_stride == 1 else 0
    return math.gcd(4, x.matrix_stride, x.row_stride, x.cols) if x.is_aligned else 1


def layouts_of(problem: Problem) -> Layouts:
    batch, a, b = problem
    # A copy would write out a broadcast.
    may_copy = all(
        x.row_stride and x.col_stride and (x.matrix_stride or batch == 1) for x in (a, b)
    )
    return Layouts(batch, a.rows, b.cols, a.cols, layout_of(a), layout_of(b), may_copy)


def fastest_plan(p: Layouts, sms: int) -> Plan:
    if min(p.m, p.n) == 1 and p.k >= 256:
        return _for_one_row(p, sms)
    return min(candidates(p, sms), key=lambda plan: time_ns(p, plan, sms))


def _for_one_row(p: Layouts, sms: int) -> Plan:
    """Memory bounds it, so k is split until the blocks make one full wave."""
    is_swapped = p.n < p.m
    layout = -p.a_layout if is_swapped else p.b_layout
    is_wide = layout == 4 and p.batch * p.m * p.n * p.k > 1 << 24
    tile = _ROW_ALONG_K if layout < 0 else _WIDE_ROW_ALONG_N if is_wide else _ROW_ALONG_N
    splits = tile.resident * sms // _tiles(p, Plan(tile, is_swapped))
    return Plan(tile, is_swapped, max(min(splits, p.k // tile.k, 128), 1))


def candidates(p: Layouts, sms: int) -> Iterator[Plan]:
    """Yield the plans that are worth comparing."""
    for plan in _unsplit(p):
        tiles, most = _tiles(p, plan), min(p.k // max(plan.tile.k, 64), 128)
        filling = {min(waves * sms // tiles, most) for waves in (1, 2, 3, 4, 6, 8, 12)}
        for splits in sorted({1, *filling} - {0}):
            yield Plan(plan.tile, plan.is_swapped, splits, plan.copies_a, plan.copies_b)


def _unsplit(p: Layouts) -> Iterator[Plan]:
    narrow = min(p.m, p.n)
    if narrow <= 4:
        is_swapped = p.n < p.m
        along_k = p.a_layout > 0 if is_swapped else p.b_layout < 0
        yield from (
            Plan(tile, is_swapped) for tile in (_ROWS_ALONG_K if along_k else _ROWS_ALONG_N)
        )
        if p.k >= 2048:
            return
    # Storing the result bounds a shallow product, and the plain sum does that best. It reads b
    # by rows, and a copy of so small a matrix pays off against a large result.
    if p.k <= 32 and narrow > 32 and (p.b_layout > 0 or p.m * p.n >= 1 << 21):
        yield Plan(_PLAIN, copies_b=p.b_layout <= 0 and p.may_copy)
        return
    a_is_loose, b_is_loose = abs(p.a_layout) < 2, abs(p.b_layout) < 2
    is_swapped = p.m < p.n and (narrow <= 64 or a_is_loose or b_is_loose)
    for_a, for_b = ({False, is_loose and p.may_copy} for is_loose in (a_is_loose, b_is_loose))
    for copies_a, copies_b, tile in itertools.product(for_a, for_b, _TILES):
        # Triton stages single elements of wgmma's right operand with 32-way bank conflicts.
        conflicts = a_is_loose and not copies_a if is_swapped else b_is_loose and not copies_b
        is_accurate = tile.method == "apart" or p.k > 128
        if is_accurate and (tile.m < 64 or tile.loads_ahead == conflicts):
            yield Plan(tile, is_swapped, 1, copies_a, copies_b)


def _tiles(p: Layouts, plan: Plan) -> int:
    m, n = (p.n, p.m) if plan.is_swapped else (p.m, p.n)
    return p.batch * cdiv(m, plan.tile.m) * cdiv(n, plan.tile.n)


def time_ns(p: Layouts, plan: Plan, sms: int) -> float:
    """Estimate a plan's time. The constants are fitted to timings of random shapes."""
    tile, results = plan.tile, p.batch * p.m * p.n
    steps = cdiv(cdiv(p.k, plan.splits), tile.k)
    splits = cdiv(p.k, steps * tile.k)
    blocks = cdiv(_tiles(p, plan) * splits, sms)
    sides = (tile.n, tile.m) if plan.is_swapped else (tile.m, tile.n)
    operands = zip(sides, (p.a_layout, p.b_layout), (plan.copies_a, plan.copies_b), strict=True)
    loose = sum(side * _LOOSE[abs(layout)] for side, layout, is_copy in operands if not is_copy)
    loads = 0 if tile.method == "vector" else 0.105 * loose * tile.k
    ends = 315 + 0.113 * tile.m * tile.n
    full = blocks * (steps * (tile.full_ns + loads) + ends)
    alone = cdiv(blocks, tile.resident) * (steps * (tile.alone_ns + loads) + ends + 100)
    a_size, b_size = p.batch * p.m * p.k, p.batch * p.k * p.n
    memory = (a_size + b_size + results) / 750
    copies = ((a_size, plan.copies_a), (b_size, plan.copies_b))
    copying = sum(2080 + size / 450 for size, is_copy in copies if is_copy)
    adding = 1300 + splits * results / 900 if splits > 1 else 0
    return soft_max(full, alone, memory) + copying + adding
