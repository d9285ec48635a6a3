"""Cumulative maximum as two integer scans: the running best, then the last place that equals it.

As in PyTorch, the last of equal values wins, and NaN beats every number.
"""

from __future__ import annotations

from typing import no_type_check

import torch
import triton
import triton.language as tl

from ..checks import check_block, check_inputs, require
from ..ragged import body_of, body_width, should_peel
from ..sizes import cdiv, clamp, next_power_of_2
from ..tensors import as_rows, empty
from .look_back import look_back, new_states

# A key is an order and an index in one integer. This leaves a state its two flags and its sign.
_INDEX_BITS = tl.constexpr(29)
_NAN = tl.constexpr(0x7FFFFFFF)


@triton.jit
@no_type_check
def _load_order(x_ptrs, mask):
    """Integers that sort as the values do, with both zeros as one, and masked lanes lowest."""
    x = tl.load(x_ptrs, mask).to(tl.float32)
    bits = x.to(tl.int32, bitcast=True)
    order = tl.where(x != x, _NAN, tl.where(bits < 0, -(bits & _NAN), bits))
    return tl.where(mask, order, -_NAN)


@triton.jit
@no_type_check
def _best_key(order, col):
    """0 if every lane is masked."""
    best = tl.max(order)
    index = tl.max(tl.where(order == best, col, 0))
    return tl.where(best == -_NAN, 0, (best.to(tl.int64) + _NAN) << _INDEX_BITS | index)


@triton.jit
@no_type_check
def _larger(a, b):
    return tl.maximum(a, b)


@triton.jit
@no_type_check
def _scan_and_store(value_ptrs, index_ptrs, order, col, before, mask):
    """`before` is the best key of all earlier columns."""
    best = tl.associative_scan(order, -1, _larger)
    best = tl.maximum(best, ((before >> _INDEX_BITS) - _NAN).to(tl.int32))
    size = tl.abs(best).to(tl.float32, bitcast=True)
    tl.store(value_ptrs, tl.where(best < 0, -size, size), mask)
    index = tl.associative_scan(tl.where(order == best, col, 0), -1, _larger)
    tl.store(index_ptrs, tl.maximum(index, (before & ((1 << _INDEX_BITS) - 1)).to(tl.int32)), mask)


@triton.jit
@no_type_check
def cummax_rows_kernel(
    x_ptr, value_ptr, index_ptr, rows, cols, stride, BLOCK: tl.constexpr, ROWS: tl.constexpr
):
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    col = tl.arange(0, BLOCK)[None, :]
    at, mask = row * cols + col, (row < rows) & (col < cols)
    order = _load_order(x_ptr + row * stride + col, mask)
    _scan_and_store(value_ptr + at, index_ptr + at, order, col, tl.zeros((), tl.int64), mask)


@triton.jit
@no_type_check
def _scan_edge(x_ptr, value_ptr, index_ptr, first, end, before):
    """Up to 16 columns outside a row's body. Returns their best key."""
    col = first + tl.arange(0, 16)
    order = _load_order(x_ptr + col, col < end)
    _scan_and_store(value_ptr + col, index_ptr + col, order, col, before, col < end)
    return _best_key(order, col)


@triton.jit
@no_type_check
def cummax_look_back_kernel(
    x_ptr,
    value_ptr,
    index_ptr,
    state_ptr,  # None where a row is one tile
    cols,
    stride,
    tiles,
    BLOCK: tl.constexpr,
    WINDOW: tl.constexpr,
    PEEL: tl.constexpr,
):
    row, tile = (tl.program_id(0) // tiles).to(tl.int64), tl.program_id(0) % tiles
    start = row * cols
    source, target, head, width = body_of(row * stride, start, cols, PEEL)
    at = tile * BLOCK + tl.arange(0, BLOCK)
    order = _load_order(x_ptr + source + at, at < width)
    before = tl.zeros((), tl.int64)
    if PEEL and tile == 0:
        before = _scan_edge(x_ptr + start, value_ptr + start, index_ptr + start, 0, head, before)

    own = tl.maximum(before, _best_key(order, head + at))
    if state_ptr is not None:
        earlier = look_back(state_ptr + tl.program_id(0), tile, own, WINDOW, True)
        before = tl.maximum(before, earlier)
    places = target + at
    _scan_and_store(value_ptr + places, index_ptr + places, order, head + at, before, at < width)
    if PEEL and tile == tiles - 1:
        before = tl.maximum(before, own)
        _scan_edge(x_ptr + start, value_ptr + start, index_ptr + start, head + width, cols, before)


def cummax(
    x: torch.Tensor, *, BLOCK: int | None = None, warps: int | None = None
) -> tuple[torch.Tensor, torch.Tensor]:
    """The running maximum along the last dimension, and the index that each came from."""
    check_inputs("cummax", x)
    check_block("cummax", BLOCK=BLOCK)
    values, indices = empty(x), torch.empty(x.shape, dtype=torch.int64, device=x.device)
    if not values.numel():
        return values, indices
    x, rows, cols, stride = as_rows(x)
    require(cols <= 1 << 29, "cummax", f"takes rows of up to 2^29 columns, not {cols}")
    block = BLOCK or min(next_power_of_2(cols), 1024)
    warps = warps or clamp(block // 512, 1, 32)
    peel = should_peel(cols, stride)
    if cols <= block and not peel:
        tile_rows = max(1, 1024 // block)
        cummax_rows_kernel[(cdiv(rows, tile_rows),)](
            x, values, indices, rows, cols, stride, block, tile_rows, num_warps=warps
        )
    else:
        tiles = cdiv(body_width(cols, peel), block)
        states = new_states(x, rows * tiles) if tiles > 1 else None
        cummax_look_back_kernel[(rows * tiles,)](
            x,
            values,
            indices,
            states,
            cols,
            stride,
            tiles,
            block,
            32 * warps,
            peel,
            num_warps=warps,
        )
    return values, indices
