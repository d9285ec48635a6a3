"""Argmax and argmin: each lane remembers its best value and the step at which it came.

As in PyTorch, the first of equal values wins, and NaN beats every number.
"""

from __future__ import annotations

from typing import no_type_check

import torch
import triton
import triton.language as tl

from ..ragged import body_of, edges_of
from ..row_tiles import columns, max_along, min_along
from .plan import load_once, plan, this_part
from .searches import searched

_PLACES = tl.constexpr(1 << 30)


@triton.jit
@no_type_check
def _first_rank(values, col, peak):
    """The first place of `peak`; or, below zero, the first place of a NaN less `_PLACES`."""
    rank = tl.where(values != values, col - _PLACES, tl.where(values == peak, col, _PLACES))
    return min_along(rank)


@triton.jit
@no_type_check
def arg_extreme_kernel(
    x_ptr,
    origin_ptr,  # in a second launch, the index that each value came from
    value_ptr,  # in a first launch of two, each part's best value
    index_ptr,
    rows,
    cols,
    stride,
    parts,
    span,
    SIGN: tl.constexpr,
    BLOCK: tl.constexpr,
    ROWS: tl.constexpr,
    PEEL: tl.constexpr,
    ALIGN: tl.constexpr,
    LOOP: tl.constexpr,
):
    row, part, first, offset, length = this_part(cols, stride, parts, span, ROWS, ALIGN)
    source, _, head, width = body_of(offset, offset, length, PEEL)
    worst = -SIGN * float("inf")
    if PEEL:
        edge_col, edge_mask = edges_of(columns(32, ROWS), head, width, length)
        edge = tl.load(x_ptr + offset + edge_col, edge_mask & (row < rows), other=worst)

    lane = columns(BLOCK, ROWS)
    best = load_once(x_ptr + source + lane, (row < rows) & (lane < width), worst)
    best = SIGN * best.to(tl.float32)
    best_start = tl.zeros(best.shape, tl.int32)
    if LOOP:
        for start in range(BLOCK, length, BLOCK):
            mask = (row < rows) & (start + lane < width)
            x = SIGN * load_once(x_ptr + source + start + lane, mask, worst).to(tl.float32)
            stays = (x <= best) | (best != best)
            best = tl.where(stays, best, x)
            best_start = tl.where(stays, best_start, start)

    peak = max_along(best)
    if PEEL:
        edge = SIGN * edge.to(tl.float32)
        peak = tl.maximum(peak, max_along(edge))
    rank = _first_rank(best, head + best_start + lane, peak)
    if PEEL:
        rank = tl.minimum(rank, _first_rank(edge, edge_col, peak))

    index = first + (rank & (_PLACES - 1))
    if origin_ptr is not None:
        index = tl.load(origin_ptr + row * stride + index, row < rows)
    tl.store(index_ptr + row * parts + part, index, row < rows)
    if value_ptr is not None:
        tl.store(value_ptr + row * parts + part, tl.where(rank < 0, float("nan"), peak), row < rows)


def argmax(
    x: torch.Tensor,
    dim: int | None = None,
    *,
    BLOCK: int | None = None,
    ROWS: int | None = None,
    warps: int | None = None,
) -> torch.Tensor:
    """The index of the largest value along `dim`, or in the flattened tensor."""
    return _search(1, None, *searched("argmax", x, dim), BLOCK, ROWS, warps)


def argmin(
    x: torch.Tensor,
    dim: int | None = None,
    *,
    BLOCK: int | None = None,
    ROWS: int | None = None,
    warps: int | None = None,
) -> torch.Tensor:
    """The index of the smallest value along `dim`, or in the flattened tensor."""
    return _search(-1, None, *searched("argmin", x, dim), BLOCK, ROWS, warps)


def _search(
    sign: int,
    origins: torch.Tensor | None,
    out: torch.Tensor,
    x: torch.Tensor,
    rows: int,
    cols: int,
    stride: int,
    *config: int | None,
) -> torch.Tensor:
    if not rows:
        return out
    op = "argmax" if sign > 0 else "argmin"
    programs, parts, span, block, tile_rows, peel, align, warps = plan(
        op, x, rows, cols, stride, *config
    )
    values, indices = None, out
    if parts > 1:
        values = torch.empty((rows, parts), dtype=torch.float32, device=x.device)
        indices = torch.empty((rows, parts), dtype=torch.int64, device=x.device)
    sizes, tile = (rows, cols, stride, parts, span), (block, tile_rows, peel, align, span > block)
    arg_extreme_kernel[(programs,)](
        x, origins, values, indices, *sizes, sign, *tile, num_warps=warps
    )
    return out if values is None else _search(1, indices, out, values, rows, parts, parts)
