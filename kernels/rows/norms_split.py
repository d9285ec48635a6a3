"""Layernorm and RMSNorm of a few wide rows, with a program for each part of a row.

One launch measures the parts. In a second, each program combines its row's measures and scales its
own part, which the L2 still holds.
"""

from __future__ import annotations

from typing import no_type_check

import torch
import triton
import triton.language as tl
from triton.language.extra import cuda

from ..device import launch_options, may_chain, sm_count
from ..ragged import aligned, alignment, columns_from
from ..sizes import cdiv, clamp, next_power_of_2
from .norms_wide import WIDEST_HELD, Tensors, load_input

_LARGEST_BLOCK = 8192
# Every program reads the measures of all its row's parts.
_MOST_PARTS = 2048


@triton.jit
@no_type_check
def _this_part(cols, parts, BLOCK: tl.constexpr, ALIGN: tl.constexpr):
    """The program's row, and its columns and their mask."""
    col = columns_from(tl.program_id(0) % parts * BLOCK, BLOCK, ALIGN)
    return (tl.program_id(0) // parts).to(tl.int64), col, col < cols


@triton.jit
@no_type_check
def measure_parts_kernel(
    x_ptr,
    residual_ptr,
    means_ptr,  # None for RMSNorm
    squares_ptr,  # of the distances from the part's own mean
    cols,
    stride,
    parts,
    BLOCK: tl.constexpr,
    ALIGN: tl.constexpr,
    CHAINED: tl.constexpr,
):
    cols, stride = aligned(cols, ALIGN), aligned(stride, ALIGN)
    row, col, mask = _this_part(cols, parts, BLOCK, ALIGN)
    if CHAINED:
        cuda.gdc_wait()
        cuda.gdc_launch_dependents()
    x = load_input(x_ptr + row * stride + col, residual_ptr, row * cols + col, mask)
    if means_ptr is not None:
        mean = tl.sum(x) / tl.minimum(cols - tl.program_id(0) % parts * BLOCK, BLOCK)
        tl.store(means_ptr + tl.program_id(0), mean)
        x = tl.where(mask, x - mean, 0.0)
    tl.store(squares_ptr + tl.program_id(0), tl.sum(x * x))


@triton.jit
@no_type_check
def scale_parts_kernel(
    x_ptr,
    residual_ptr,
    weight_ptr,
    bias_ptr,
    y_ptr,
    sum_ptr,
    means_ptr,
    squares_ptr,
    cols,
    stride,
    parts,
    eps,
    WINDOW: tl.constexpr,
    BLOCK: tl.constexpr,
    ALIGN: tl.constexpr,
    CHAINED: tl.constexpr,
):
    cols, stride = aligned(cols, ALIGN), aligned(stride, ALIGN)
    row, col, mask = _this_part(cols, parts, BLOCK, ALIGN)
    at = row * cols + col
    # The first launch has waited for whatever wrote these. Only the L1 can still be stale.
    weight = tl.load(weight_ptr + col, mask, cache_modifier=".cg").to(tl.float32)
    if bias_ptr is not None:
        bias = tl.load(bias_ptr + col, mask, cache_modifier=".cg").to(tl.float32)
    if CHAINED:
        cuda.gdc_wait()

    x = load_input(x_ptr + row * stride + col, residual_ptr, at, mask)
    part = tl.arange(0, WINDOW)
    squares = tl.load(squares_ptr + row * parts + part, part < parts, other=0.0)
    if sum_ptr is not None:
        tl.store(sum_ptr + at, x, mask)
    if means_ptr is not None:
        means = tl.load(means_ptr + row * parts + part, part < parts, other=0.0)
        counts = tl.where(part < parts, tl.minimum(cols - part * BLOCK, BLOCK), 0).to(tl.float32)
        mean = tl.sum(means * counts) / cols
        squares += counts * (means - mean) * (means - mean)
        x -= mean
    y = x * tl.rsqrt(tl.sum(squares) / cols + eps) * weight
    tl.store(y_ptr + at, y if bias_ptr is None else y + bias, mask)


def should_split(x: torch.Tensor, rows: int, cols: int, stride: int) -> bool:
    """Whether a program for each row would leave so many SMs idle that two launches are faster."""
    if not WIDEST_HELD // 2 < cols <= _MOST_PARTS * _LARGEST_BLOCK:
        return False
    sms_per_row = 4 if cols <= WIDEST_HELD else 1 if alignment(cols, stride) >= 4 else 2
    return rows * sms_per_row < sm_count(x)


def launch_split(
    tensors: Tensors, rows: int, cols: int, stride: int, eps: float, centre: bool
) -> None:
    x, residual, *_ = tensors
    align, chained = alignment(cols, stride), may_chain(x)
    block = clamp(next_power_of_2(cols // 128), 2048, _LARGEST_BLOCK)
    parts, warps = cdiv(cols, block), block // (512 if align >= 4 else 256)
    squares = x.new_empty(rows * parts, dtype=torch.float32)
    means = x.new_empty(rows * parts, dtype=torch.float32) if centre else None
    grid, sizes, tile = (rows * parts,), (cols, stride, parts), (block, align, chained)
    options = launch_options(warps, chained)
    measure_parts_kernel[grid](x, residual, means, squares, *sizes, *tile, **options)
    window = next_power_of_2(parts)
    scale_parts_kernel[grid](*tensors, means, squares, *sizes, eps, window, *tile, **options)
