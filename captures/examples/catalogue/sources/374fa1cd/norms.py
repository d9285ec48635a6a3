"""Layernorm and RMSNorm with whole rows in registers, so that each is read once.

RMSNorm can add a residual on the way in, which saves writing that sum and reading it back.
"""

from __future__ import annotations

from typing import no_type_check

import torch
import triton
import triton.language as tl

from ..checks import check_block, require
from ..ragged import body_of, body_width, edges_of, should_peel
from ..row_tiles import columns, rows_of, suits_registers, sum_along
from ..sizes import cdiv, clamp, next_power_of_2
from ..tensors import as_rows, dense, empty
from .norm_checks import check_norm
from .norms_wide import load_columns, load_input, norm_wide_kernel, store_scaled
from .shifted import place_of, shifted


@triton.jit
@no_type_check
def layernorm_kernel(
    x_ptr,
    weight_ptr,
    bias_ptr,
    y_ptr,
    rows,
    cols,
    stride,
    eps,
    pitch,  # None, or that of the weight's and the bias's shifted copies
    BLOCK: tl.constexpr,
    ROWS: tl.constexpr,
    PEEL: tl.constexpr,
):
    row = rows_of(tl.program_id(0), ROWS)
    col = columns(BLOCK, ROWS)
    source, target, head, width = body_of(row * stride, row * cols, cols, PEEL)
    mask = (row < rows) & (col < width)
    x = tl.load(x_ptr + source + col, mask, other=0.0).to(tl.float32)
    if PEEL:
        edge_col, edge_mask = edges_of(columns(32, ROWS), head, width, cols)
        edge_at, edge_mask = row * cols + edge_col, edge_mask & (row < rows)
        edge = tl.load(x_ptr + edge_at, edge_mask, other=0.0).to(tl.float32)

    # The first programs wait for memory to send these. A narrow row has the registers to ask now.
    early: tl.constexpr = BLOCK <= 1024 and not PEEL
    if early:
        weight, bias = load_columns(weight_ptr, col, col < cols), None
        if bias_ptr is not None:
            bias = load_columns(bias_ptr, col, col < cols)

    mean = sum_along(x) / cols
    if PEEL:
        mean += sum_along(edge) / cols
    # Centring first keeps the variance exact where the mean is large.
    x = tl.where(mask, x - mean, 0.0)
    squares = sum_along(x * x)
    if PEEL:
        edge = tl.where(edge_mask, edge - mean, 0.0)
        squares += sum_along(edge * edge)

    scale = tl.rsqrt(squares / cols + eps)
    y_ptrs, x = y_ptr + target + col, x * scale
    if early:
        tl.store(y_ptrs, x * weight if bias is None else x * weight + bias, mask)
    else:
        store_scaled(y_ptrs, x, weight_ptr, bias_ptr, place_of(head, pitch) + col, mask)
    if PEEL:
        store_scaled(y_ptr + edge_at, edge * scale, weight_ptr, bias_ptr, edge_col, edge_mask)


@triton.jit
@no_type_check
def rmsnorm_kernel(
    x_ptr,
    residual_ptr,  # None, or added to x, with the sum written to `sum_ptr`
    weight_ptr,
    y_ptr,
    sum_ptr,
    rows,
    cols,
    stride,
    eps,
    BLOCK: tl.constexpr,
    ROWS: tl.constexpr,
    PEEL: tl.constexpr,
):
    row = rows_of(tl.program_id(0), ROWS)
    col = columns(BLOCK, ROWS)
    source, target, head, width = body_of(row * stride, row * cols, cols, PEEL)
    mask = (row < rows) & (col < width)
    x = load_input(x_ptr + source + col, residual_ptr, target + col, mask)
    if PEEL:
        edge_col, edge_mask = edges_of(columns(32, ROWS), head, width, cols)
        edge_at, edge_mask = row * cols + edge_col, edge_mask & (row < rows)
        edge = load_input(x_ptr + edge_at, residual_ptr, edge_at, edge_mask)
    if sum_ptr is not None:
        tl.store(sum_ptr + target + col, x, mask)
        if PEEL:
            tl.store(sum_ptr + edge_at, edge, edge_mask)

    squares = sum_along(x * x)
    if PEEL:
        squares += sum_along(edge * edge)
    scale = tl.rsqrt(squares / cols + eps)
    store_scaled(y_ptr + target + col, x * scale, weight_ptr, None, head + col, mask)
    if PEEL:
        store_scaled(y_ptr + edge_at, edge * scale, weight_ptr, None, edge_col, edge_mask)


def layernorm(
    x: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor,
    eps: float = 1e-5,
    *,
    BLOCK: int | None = None,
    ROWS: int | None = None,
    warps: int | None = None,
) -> torch.Tensor:
    """`F.layer_norm` over the last dimension."""
    return _normalise("layernorm", x, None, weight, bias, eps, BLOCK, ROWS, warps)[0]


def rmsnorm(
    x: torch.Tensor,
    weight: torch.Tensor,
    eps: float = 1e-6,
    *,
    BLOCK: int | None = None,
    ROWS: int | None = None,
    warps: int | None = None,
) -> torch.Tensor:
    """`F.rms_norm` over the last dimension."""
    return _normalise("rmsnorm", x, None, weight, None, eps, BLOCK, ROWS, warps)[0]


def residual_rmsnorm(
    x: torch.Tensor,
    residual: torch.Tensor,
    weight: torch.Tensor,
    eps: float = 1e-6,
    *,
    BLOCK: int | None = None,
    ROWS: int | None = None,
    warps: int | None = None,
) -> tuple[torch.Tensor, torch.Tensor]:
    """The RMSNorm of `x + residual`, and that sum."""
    y, total = _normalise("residual_rmsnorm", x, residual, weight, None, eps, BLOCK, ROWS, warps)
    assert total is not None
    return y, total


def _normalise(
    op: str,
    x: torch.Tensor,
    residual: torch.Tensor | None,
    weight: torch.Tensor,
    bias: torch.Tensor | None,
    eps: float,
    block: int | None,
    tile_rows: int | None,
    warps: int | None,
) -> tuple[torch.Tensor, torch.Tensor | None]:
    check_norm(op, x, residual, weight, bias)
    check_block(op, BLOCK=block, ROWS=tile_rows)
    y, total = empty(x), None if residual is None else empty(x)
    if not y.numel():
        return y, total
    x, rows, cols, stride = as_rows(x)
    weight = dense(weight)
    residual = None if residual is None else dense(residual)
    bias = None if bias is None else dense(bias)
    centre, sizes = op == "layernorm", (cols, stride, float(eps))

    if cols > block if block else not suits_registers(cols):
        require(tile_rows in (None, 1), op, "takes one row at a time when it is wider than BLOCK")
        block = block or 8192
        warps = warps or clamp(block // 512, 1, 32)
        norm_wide_kernel[(rows,)](
            x, residual, weight, bias, y, total, *sizes, centre, block, num_warps=warps
        )
        return y, total

    peel = should_peel(cols, stride)
    block = block or next_power_of_2(body_width(cols, peel))
    tile_rows = tile_rows or max(1, 2048 // block)
    if centre and block == 1024 and rows >= 2048 and not peel:
        warps = warps or 1  # its sums then need no barrier, and both rows share the weights
    warps = warps or (4 if centre and cols <= 6144 else clamp(tile_rows * block // 1024, 4, 32))
    grid, tile = (cdiv(rows, tile_rows),), (block, tile_rows, peel)
    if centre:
        weight, bias, pitch = shifted(weight, bias, rows) if peel else (weight, bias, None)
        layernorm_kernel[grid](x, weight, bias, y, rows, *sizes, pitch, *tile, num_warps=warps)
    else:
        rmsnorm_kernel[grid](x, residual, weight, y, total, rows, *sizes, *tile, num_warps=warps)
    return y, total
