"""Add and saxpy: two reads and one write an element, so only the memory system matters."""

from __future__ import annotations

from typing import no_type_check

import torch
import triton
import triton.language as tl

from ..checks import check_inputs
from ..tensors import dense_pair, empty
from .blocks import blocks, this_block


@triton.jit
@no_type_check
def _saxpy(a, x_ptr, y_ptr, out_ptr, at, mask):
    x = tl.load(x_ptr + at, mask).to(tl.float32)
    y = tl.load(y_ptr + at, mask).to(tl.float32)
    tl.store(out_ptr + at, a * x + y, mask)


@triton.jit
@no_type_check
def add_kernel(x_ptr, y_ptr, out_ptr, n, BLOCK: tl.constexpr):
    at, whole = this_block(n, BLOCK)
    if whole:
        _saxpy(1.0, x_ptr, y_ptr, out_ptr, at, None)
    else:
        _saxpy(1.0, x_ptr, y_ptr, out_ptr, at, at < n)


@triton.jit
@no_type_check
def saxpy_kernel(a, x_ptr, y_ptr, out_ptr, n, BLOCK: tl.constexpr):
    at, whole = this_block(n, BLOCK)
    if whole:
        _saxpy(a, x_ptr, y_ptr, out_ptr, at, None)
    else:
        _saxpy(a, x_ptr, y_ptr, out_ptr, at, at < n)


def add(
    x: torch.Tensor, y: torch.Tensor, *, BLOCK: int | None = None, warps: int = 8
) -> torch.Tensor:
    """`x + y`."""
    check_inputs("add", x, y)
    x, y = dense_pair("add", x, y)
    out = empty(x)
    grid, n, block = blocks("add", out, BLOCK)
    add_kernel[grid](x, y, out, n, block, num_warps=warps)
    return out


def saxpy(
    a: float, x: torch.Tensor, y: torch.Tensor, *, BLOCK: int | None = None, warps: int = 8
) -> torch.Tensor:
    """`a * x + y`."""
    check_inputs("saxpy", x, y)
    x, y = dense_pair("saxpy", x, y)
    out = empty(x)
    grid, n, block = blocks("saxpy", out, BLOCK)
    saxpy_kernel[grid](float(a), x, y, out, n, block, num_warps=warps)
    return out
