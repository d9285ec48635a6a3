"""Sums: add lane by lane inside the loop, and pay for a reduction across threads only once.

Parts of a row are combined by a second launch and not by atomics, so the result never varies.
"""

from __future__ import annotations

from typing import no_type_check

import torch
import triton
import triton.language as tl
from triton.language.extra import cuda

from ..checks import check_inputs
from ..device import capability
from ..ragged import body_of, edges_of
from ..row_tiles import columns, sum_along
from ..tensors import as_rows, dense
from .plan import load_once, plan, this_part


@triton.jit
@no_type_check
def sum_kernel(
    x_ptr,
    out_ptr,
    rows,
    cols,
    stride,
    parts,
    span,
    BLOCK: tl.constexpr,
    ROWS: tl.constexpr,
    PEEL: tl.constexpr,
    LOOP: tl.constexpr,
    CHAINED: tl.constexpr,  # by programmatic dependent launch, which needs sm_90
):
    if CHAINED:
        cuda.gdc_wait()
        cuda.gdc_launch_dependents()
    row, part, first, length = this_part(cols, parts, span, ROWS)
    offset = row * stride + first
    source, _, head, width = body_of(offset, offset, length, PEEL)
    if PEEL:
        edge_col, edge_mask = edges_of(columns(32, ROWS), head, width, length)
        edge = tl.load(x_ptr + offset + edge_col, edge_mask & (row < rows), other=0.0)

    lane = columns(BLOCK, ROWS)
    lanes = load_once(x_ptr + source + lane, (row < rows) & (lane < width), 0.0).to(tl.float32)
    if LOOP:
        for start in range(BLOCK, length, BLOCK):
            mask = (row < rows) & (start + lane < width)
            lanes += load_once(x_ptr + source + start + lane, mask, 0.0).to(tl.float32)
    total = sum_along(lanes)
    if PEEL:
        total += sum_along(edge.to(tl.float32))
    tl.store(out_ptr + row * parts + part, total, row < rows)


def row_sum(
    x: torch.Tensor, *, BLOCK: int | None = None, ROWS: int | None = None, warps: int | None = None
) -> torch.Tensor:
    """The sum over the last dimension."""
    check_inputs("row_sum", x)
    out = torch.empty(x.shape[:-1], dtype=x.dtype, device=x.device)
    if not x.numel():
        return out.zero_()
    return sum_into(out, *as_rows(x), BLOCK, ROWS, warps)


def total(x: torch.Tensor, *, BLOCK: int | None = None, warps: int | None = None) -> torch.Tensor:
    """The sum of all elements."""
    check_inputs("sum", x)
    out = torch.empty((), dtype=x.dtype, device=x.device)
    if not x.numel():
        return out.zero_()
    return sum_into(out, dense(x), 1, x.numel(), 0, BLOCK, None, warps)


def sum_into(
    out: torch.Tensor,
    x: torch.Tensor,
    rows: int,
    cols: int,
    stride: int,
    *config: int | None,
    early: bool = False,
) -> torch.Tensor:
    """An `early` launch starts while the one that writes `x` still runs, and waits on the GPU."""
    programs, parts, span, block, tile_rows, peel, warps = plan(
        "sum", x, rows, cols, stride, *config
    )
    sums = out if parts == 1 else torch.empty((rows, parts), dtype=torch.float32, device=x.device)
    chained = early or (parts > 1 and capability(x) >= 90)
    sizes, tile = (rows, cols, stride, parts, span), (block, tile_rows, peel, span > block)
    sum_kernel[(programs,)](x, sums, *sizes, *tile, chained, num_warps=warps, launch_pdl=early)
    return out if parts == 1 else sum_into(out, sums, rows, parts, parts, early=chained)
