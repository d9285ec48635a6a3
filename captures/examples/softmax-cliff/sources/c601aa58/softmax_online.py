"""Online softmax: rescale the sum whenever the maximum grows, and any width takes two passes."""

from __future__ import annotations

from typing import no_type_check

import torch
import triton
import triton.language as tl

from ..checks import check_block, check_inputs, check_width
from ..sizes import clamp, next_power_of_2
from ..tensors import as_rows, empty


@triton.jit
@no_type_check
def exp(x):
    """Results below 2^-126 become 0. `tl.exp` keeps them, for three more instructions."""
    return tl.exp2(x * 1.4426950408889634)


@triton.jit
@no_type_check
def finite_peak(peak):
    """While all values so far are -inf, subtracting their maximum would make NaN of them."""
    return tl.where(peak == -float("inf"), 0.0, peak)


@triton.jit
@no_type_check
def measure_row(x_ptr, cols, BLOCK: tl.constexpr):
    """A row's maximum, and the sum of `exp(x - maximum)`."""
    peak = tl.full((), -float("inf"), tl.float32)
    totals = tl.zeros((BLOCK,), tl.float32)
    for start in range(0, cols, BLOCK):
        col = start + tl.arange(0, BLOCK)
        x = tl.load(x_ptr + col, col < cols, other=-float("inf")).to(tl.float32)
        higher = tl.maximum(peak, tl.max(x))
        shift = finite_peak(higher)
        totals = totals * exp(peak - shift) + exp(x - shift)
        peak = higher
    return peak, tl.sum(totals)


@triton.jit
@no_type_check
def softmax_online_kernel(x_ptr, y_ptr, cols, stride, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    x_ptr += row * stride
    y_ptr += row * cols
    peak, total = measure_row(x_ptr, cols, BLOCK)
    scale = 1 / total

    # Backwards, because the end of the row is the likeliest to be in the cache still.
    for step in range((cols - 1) // BLOCK, -1, -1):
        col = step * BLOCK + tl.arange(0, BLOCK)
        x = tl.load(x_ptr + col, col < cols, eviction_policy="evict_first").to(tl.float32)
        tl.store(y_ptr + col, exp(x - peak) * scale, col < cols)


def softmax_online(
    x: torch.Tensor, *, BLOCK: int | None = None, warps: int | None = None
) -> torch.Tensor:
    check_inputs("softmax", x)
    check_block("softmax", BLOCK=BLOCK)
    y = empty(x)
    if y.numel():
        x, rows, cols, stride = as_rows(x)
        launch_online(x, y, rows, cols, stride, BLOCK, warps)
    return y


def launch_online(
    x: torch.Tensor,
    y: torch.Tensor,
    rows: int,
    cols: int,
    stride: int,
    block: int | None,
    warps: int | None,
) -> None:
    check_width("softmax", cols)
    block = block or min(next_power_of_2(cols), 8192)
    warps = warps or clamp(block // 512, 1, 32)
    softmax_online_kernel[(rows,)](x, y, cols, stride, block, num_warps=warps)
