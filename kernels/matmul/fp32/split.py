"""fp32 products on Hopper's tensor cores, at the accuracy of fp32.

A number's 24 bits split exactly into three bf16 numbers. Of the nine products of two such triples,
the three smallest are under fp32's rounding, and the other six are summed. Tensor cores truncate
their sums, so they sum only one slice of k at a time, and CUDA cores add up the slices.

That is the method `split`. `apart` spends registers to truncate less. `plain` and `vector` use CUDA
cores, for shallow products and for those of a few rows. `split_plan.py` explains the layouts.
"""

from __future__ import annotations

import math
from typing import no_type_check

import torch
import triton
import triton.language as tl

from ...sizes import cdiv
from ..operands import Product, strides
from ..padding import padded
from ..parts import add_parts
from ..steps import finish, locate
from .problem import matrix_of
from .split_plan import Plan, layout_of

_SIZES = ("m", "n", "k", "depth", "c_part")
_STRIDES = tuple(f"{name}_{axis}" for name in "ab" for axis in ("matrix", "row", "col"))


@triton.jit(do_not_specialize=_SIZES + _STRIDES)  # the layouts say all that matters about them
@no_type_check
def gemm_fp32(
    a, b, c, bias, m, n, k, depth, a_matrix, a_row, a_col, b_matrix, b_row, b_col, c_part,
    A_LAYOUT: tl.constexpr, B_LAYOUT: tl.constexpr, C_LAYOUT: tl.constexpr,
    ACTIVATION: tl.constexpr, METHOD: tl.constexpr, AHEAD: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    matrix, top, left = locate(tl.program_id(0), m, n, BLOCK_M, BLOCK_N, 8)
    matrix, part = matrix.to(tl.int64), tl.program_id(1)
    first = part * (depth // 16 * 16)
    last = first + tl.minimum(depth, k - first)
    a = (a + _whole(matrix * a_matrix, A_LAYOUT), a_row, a_col)
    b = (b + _whole(matrix * b_matrix, B_LAYOUT), b_row, b_col)
    c += _whole(part.to(tl.int64) * c_part + matrix * m * n, C_LAYOUT)
    rows, cols = top + tl.arange(0, BLOCK_M), left + tl.arange(0, BLOCK_N)

    if METHOD == "vector":  # each thread keeps sums of its own, which meet once at the end
        sums = tl.zeros((BLOCK_M, BLOCK_K, BLOCK_N), tl.float32)
        for start in range(first, last, BLOCK_K):
            inner = (start + tl.arange(0, BLOCK_K))[None, :, None]
            a_slice = _load(a, rows[:, None, None], inner, m, last, A_LAYOUT)
            sums += a_slice * _load(b, inner, cols[None, None, :], last, n, B_LAYOUT)
        _store(c, tl.sum(sums, 1), bias, rows, cols, m, n, ACTIVATION, C_LAYOUT)
    else:
        bounds = (m, n, first, last)
        acc = _sum(a, b, rows, cols, bounds, A_LAYOUT, B_LAYOUT, METHOD, BLOCK_K, AHEAD, None)
        if METHOD == "plain" or tl.sum(acc * 0.0) == 0.0:
            _store(c, acc, bias, rows, cols, m, n, ACTIVATION, C_LAYOUT)
        else:  # An infinity does not split, so such a tile is done again on CUDA cores.
            HEIGHT: tl.constexpr = 32 if BLOCK_M > 32 else BLOCK_M
            for band in range(top, top + BLOCK_M, HEIGHT):
                some = band + tl.arange(0, HEIGHT)
                again = _sum(a, b, some, cols, bounds, A_LAYOUT, B_LAYOUT, "plain", 16, False, 1)
                _store(c, again, bias, some, cols, m, n, ACTIVATION, C_LAYOUT)


@triton.jit
@no_type_check
def _sum(
    a, b, rows, cols, bounds, A_LAYOUT: tl.constexpr, B_LAYOUT: tl.constexpr,
    METHOD: tl.constexpr, BLOCK_K: tl.constexpr, AHEAD: tl.constexpr, STAGES: tl.constexpr,
):  # fmt: skip
    m, n, first, last = bounds
    acc = tl.zeros((rows.shape[0], cols.shape[0]), tl.float32)
    minor = tl.zeros(acc.shape, tl.float32)
    if AHEAD:
        inner = first + tl.arange(0, BLOCK_K)
        a_next = _load(a, rows[:, None], inner[None, :], m, last, A_LAYOUT)
        b_next = _load(b, inner[:, None], cols[None, :], last, n, B_LAYOUT)
    for start in tl.range(first, last, BLOCK_K, num_stages=STAGES):
        inner = start + AHEAD * BLOCK_K + tl.arange(0, BLOCK_K)
        a_slice = _load(a, rows[:, None], inner[None, :], m, last, A_LAYOUT)
        b_slice = _load(b, inner[:, None], cols[None, :], last, n, B_LAYOUT)
        if AHEAD:
            a_slice, b_slice, a_next, b_next = a_next, b_next, a_slice, b_slice
        if METHOD == "plain":
            acc = tl.dot(a_slice, b_slice, acc, input_precision="ieee")
        else:
            a_high, a_middle, a_low = _split(a_slice)
            b_high, b_middle, b_low = _split(b_slice)
            sums = tl.dot(a_middle, b_middle, minor)
            sums = tl.dot(a_low, b_high, sums)
            sums = tl.dot(a_high, b_low, sums)
            sums = tl.dot(a_middle, b_high, sums)
            sums = tl.dot(a_high, b_middle, sums)
            if METHOD == "apart":  # the largest product then has bits to spare in its sum
                minor, sums = sums, tl.zeros(acc.shape, tl.float32)
            acc += tl.dot(a_high, b_high, sums) * 2.0**-32
    return acc + minor * 2.0**-32 if METHOD == "apart" else acc


@triton.jit
@no_type_check
def _split(x):
    """Return three bf16 parts of x * 2^16. That scale keeps the last bits of the tiniest x."""
    x *= 2.0**16
    high = _rounded(x)
    middle = _rounded(x - high)
    return _upper_half(high), _upper_half(middle), _upper_half(x - high - middle)


@triton.jit
@no_type_check
def _rounded(x):
    """Round to bf16's precision. Triton would convert at a quarter of the rate of integers."""
    return ((x.to(tl.int32, bitcast=True) + 0x8000) & -0x10000).to(tl.float32, bitcast=True)


@triton.jit
@no_type_check
def _upper_half(x):
    return (x.to(tl.int32, bitcast=True) >> 16).to(tl.int16).to(tl.bfloat16, bitcast=True)


@triton.jit
@no_type_check
def _load(matrix, rows, cols, height, width, LAYOUT: tl.constexpr):
    x, x_row, x_col = matrix
    if LAYOUT > 0:
        x += rows.to(tl.int64) * _whole(x_row, LAYOUT) + cols
        width = _whole(width, LAYOUT)
    elif LAYOUT < 0:
        x += cols.to(tl.int64) * _whole(x_col, LAYOUT) + rows
        height = _whole(height, LAYOUT)
    else:
        x += rows.to(tl.int64) * x_row + cols.to(tl.int64) * x_col
    return tl.load(x, (rows < height) & (cols < width), other=0)


@triton.jit
@no_type_check
def _store(c, acc, bias, rows, cols, m, n, ACTIVATION: tl.constexpr, LAYOUT: tl.constexpr):
    if LAYOUT < 0:
        acc, rows, cols, m, n = acc.T, cols, rows, n, m
    n = _whole(n, LAYOUT)
    result = finish(acc, rows, cols, m, n, None, None, bias, ACTIVATION, tl.float32)
    c += rows[:, None].to(tl.int64) * n + cols[None, :]
    tl.store(c, result, mask=(rows < m)[:, None] & (cols < n)[None, :])


@triton.jit
@no_type_check
def _whole(size, LAYOUT: tl.constexpr):
    """Round up to whole vectors. Only padding changes by it, but Triton sees the alignment."""
    UNIT: tl.constexpr = LAYOUT if LAYOUT > 0 else -LAYOUT if LAYOUT < 0 else 1
    return (size + (UNIT - 1)) // UNIT * UNIT


def _operand(x: torch.Tensor, is_copied: bool) -> tuple[torch.Tensor, int]:
    """Return the matrix to read and its layout. Zeros fill the last vectors of a copy."""
    layout = layout_of(matrix_of(x))
    if not is_copied:
        return x, layout
    return (padded(x.mT).mT, -4) if layout < 0 else (padded(x), 4)


def launch(p: Product, plan: Plan) -> torch.Tensor:
    (batch, m, n, k), tile = p.sizes, plan.tile
    a, a_layout = _operand(p.a, plan.copies_a)
    if tile.method == "plain" and plan.copies_b:
        b, b_layout = _operand(p.b.contiguous(), is_copied=False)
    else:
        b, b_layout = _operand(p.b, plan.copies_b)
    c_layout = math.gcd(4, n)
    if plan.is_swapped:
        a, b, m, n = b.mT, a.mT, n, m
        a_layout, b_layout, c_layout = -b_layout, -a_layout, -c_layout
    depth = cdiv(cdiv(k, plan.splits), tile.k) * tile.k
    splits = cdiv(k, depth)
    parts = p.c if splits == 1 else p.c.new_empty((splits, *p.c.shape))
    bias, activation = (p.bias, p.activation) if splits == 1 else (None, None)
    gemm_fp32[(batch * cdiv(m, tile.m) * cdiv(n, tile.n), splits)](
        a, b, parts, bias, m, n, k, depth, *strides(a), *strides(b), p.c.numel(),
        a_layout, b_layout, c_layout, activation, tile.method, tile.loads_ahead,
        tile.m, tile.n, tile.k, num_warps=tile.warps, num_stages=tile.stages,
    )  # fmt: skip
    if splits > 1:
        add_parts(p, parts)
    return p.c
