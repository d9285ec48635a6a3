"""Share rows among programs: several narrow rows each, or a part each of a few wide ones."""

from __future__ import annotations

from typing import NamedTuple, no_type_check

import torch
import triton
import triton.language as tl

from ..checks import check_block
from ..device import sm_count
from ..ragged import aligned, alignment
from ..row_tiles import rows_of
from ..sizes import cdiv, clamp, next_power_of_2

# Enough programs that those still running at the end are a small part of the work. A search takes
# fewer, as each of its programs ends with more to compare.
_SUMS_PER_SM = 128
_SEARCHES_PER_SM = 32
_SHORTEST_PART = 8192
# Places in a part must fit 30 bits.
_LONGEST_PART = 1 << 29


class Plan(NamedTuple):
    programs: int
    parts: int  # of each row. More than one takes a second launch, to combine them.
    span: int  # columns in a part
    block: int
    tile_rows: int
    peel: bool
    align: int
    warps: int


def split(op: str, x: torch.Tensor, rows: int, cols: int) -> tuple[int, int]:
    """The parts of each row and their length, which keeps them as aligned as the row is."""
    wanted = sm_count(x) * (_SUMS_PER_SM if op == "sum" else _SEARCHES_PER_SM) // rows
    if cols <= 2 * _SHORTEST_PART or (wanted < 4 and cols <= _LONGEST_PART):
        return 1, cols
    span = clamp(next_power_of_2(cols // max(wanted, 1)), _SHORTEST_PART, _LONGEST_PART)
    return cdiv(cols, span), span


def plan(
    op: str,
    x: torch.Tensor,
    rows: int,
    cols: int,
    stride: int,
    block: int | None = None,
    tile_rows: int | None = None,
    warps: int | None = None,
) -> Plan:
    check_block(op, BLOCK=block, ROWS=tile_rows)
    parts, span = split(op, x, rows, cols)
    align = alignment(cols, stride)
    ragged = align * x.element_size() < 16
    peel = ragged and span >= 256
    width, programs = next_power_of_2(span), rows * parts
    many = programs >= 16 * sm_count(x)
    tile = 1024
    if ragged and not peel:
        # Several warps would each take a part of a wide row, and add up through shared memory.
        usual_block, usual_warps = width, 1 if op == "sum" and width > 32 * align else 4
    elif width <= 1024 and op == "sum" and not ragged:
        usual_block, usual_warps, tile = width, 2, 2048
    elif width <= 1024 or (op != "sum" and many and width <= 8192):
        # One warp: nothing crosses shared memory, and a search has few lanes to compare at the end.
        usual_block, usual_warps = min(width, 512 if peel else 1024), 1
    elif programs < 4 * sm_count(x):
        usual_block, usual_warps = min(width, 8192), min(width // 512, 16)
    else:
        usual_block, usual_warps = (4096, 8) if op == "sum" and parts > 1 else (1024, 4)
    warps = warps or (clamp(block // 512, 1, 32) if block else usual_warps)
    block = block or usual_block
    tile_rows = tile_rows or min(max(1, tile // max(block, width)), next_power_of_2(rows))
    programs = cdiv(rows, tile_rows) * parts
    return Plan(programs, parts, span, block, tile_rows, peel, 1 if peel else align, warps)


@triton.jit
@no_type_check
def load_once(ptrs, mask, other):
    """These lines are not needed again, so the L2 keeps the results' lines in their place."""
    return tl.load(ptrs, mask, other=other, eviction_policy="evict_first")


@triton.jit
@no_type_check
def this_part(cols, stride, parts, span, ROWS: tl.constexpr, ALIGN: tl.constexpr):
    """The program's rows, which part of them it has, and its first column, offset and length."""
    cols, stride, span = aligned(cols, ALIGN), aligned(stride, ALIGN), aligned(span, ALIGN)
    row = rows_of(tl.program_id(0) // parts, ROWS)
    part = tl.program_id(0) % parts
    first = part.to(tl.int64) * span
    return row, part, first, row * stride + first, tl.minimum(cols - first, span).to(tl.int32)
