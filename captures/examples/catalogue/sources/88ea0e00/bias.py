"""Fusion: the bias and the activation in one kernel halve the traffic of two."""

from __future__ import annotations

from typing import no_type_check

import torch
import triton
import triton.language as tl

from ..checks import check_inputs, check_row_vectors, require
from ..tensors import dense, empty
from .activations import ACTIVATIONS, activate
from .blocks import blocks, this_block


@triton.jit
@no_type_check
def _bias_act(x_ptr, bias_ptr, y_ptr, at, col, mask, ACTIVATION: tl.constexpr):
    x = tl.load(x_ptr + at, mask).to(tl.float32)
    bias = tl.load(bias_ptr + col).to(tl.float32)
    tl.store(y_ptr + at, activate(x + bias, ACTIVATION), mask)


@triton.jit
@no_type_check
def bias_act_kernel(
    x_ptr,
    bias_ptr,
    y_ptr,
    n,
    cols,
    ACTIVATION: tl.constexpr,
    BLOCK: tl.constexpr,
    WRAPS_ONCE: tl.constexpr,
):
    at, whole = this_block(n, BLOCK)
    start = tl.program_id(0).to(tl.int64) * BLOCK
    # Triton forgets the alignment of `start % cols`, and keeps that of this.
    col = (start - start // cols * cols).to(tl.int32) + tl.arange(0, BLOCK)
    # A remainder is paid once a vector on aligned rows, but once an element on ragged ones.
    col = tl.where(col < cols, col, col - cols) if WRAPS_ONCE else col % cols
    if whole:
        _bias_act(x_ptr, bias_ptr, y_ptr, at, col, None, ACTIVATION)
    else:
        _bias_act(x_ptr, bias_ptr, y_ptr, at, col, at < n, ACTIVATION)


def bias_act(
    x: torch.Tensor,
    bias: torch.Tensor,
    activation: str = "gelu",
    *,
    BLOCK: int | None = None,
    warps: int = 4,
) -> torch.Tensor:
    """`activation(x + bias)`, with one bias for each column."""
    check_inputs("bias_act", x, bias)
    check_row_vectors("bias_act", x, bias=bias)
    require(activation in ACTIVATIONS, "bias_act", f"knows relu, gelu and silu, not {activation!r}")
    y = empty(x)
    grid, n, block = blocks("bias_act", y, BLOCK)
    cols = x.shape[-1]
    wraps_once = cols % 16 != 0 and cols >= block
    bias_act_kernel[grid](
        dense(x), dense(bias), y, n, cols, activation, block, wraps_once, num_warps=warps
    )
    return y
