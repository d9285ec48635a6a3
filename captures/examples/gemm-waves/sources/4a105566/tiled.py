"""One block a tile: the tile stays in registers while slices of A and B stream past it.

Strides are arguments, so a transposed operand costs no copy: Triton sees which stride is 1 and
loads along it.
"""

from typing import Any, no_type_check

import torch
import triton
import triton.language as tl

from .operands import Product, precision, product, strides
from .steps import finish, locate
from .tiles import Tile, choose_tile


@triton.jit
@no_type_check
def gemm_tiled(
    a, b, c, a_scale, b_scale, bias, m, n, k,
    a_matrix, a_row, a_col, b_matrix, b_row, b_col,
    ACTIVATION: tl.constexpr, PRECISION: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, GROUP_M: tl.constexpr,
):  # fmt: skip
    matrix, top, left = locate(tl.program_id(0), m, n, BLOCK_M, BLOCK_N, GROUP_M)
    matrix = matrix.to(tl.int64)
    rows = top + tl.arange(0, BLOCK_M)
    cols = left + tl.arange(0, BLOCK_N)
    inner = tl.arange(0, BLOCK_K)
    a += matrix * a_matrix + rows[:, None].to(tl.int64) * a_row
    a += inner[None, :].to(tl.int64) * a_col
    b += matrix * b_matrix + cols[None, :].to(tl.int64) * b_col
    b += inner[:, None].to(tl.int64) * b_row

    acc = tl.zeros((BLOCK_M, BLOCK_N), tl.int32 if a_scale is not None else tl.float32)
    for start in range(0, k, BLOCK_K):
        inside = inner < k - start
        a_slice = tl.load(a, mask=(rows < m)[:, None] & inside[None, :], other=0)
        b_slice = tl.load(b, mask=inside[:, None] & (cols < n)[None, :], other=0)
        acc = tl.dot(a_slice, b_slice, acc, input_precision=PRECISION, out_dtype=acc.dtype)
        a += BLOCK_K * tl.cast(a_col, tl.int64)
        b += BLOCK_K * tl.cast(b_row, tl.int64)

    result = finish(acc, rows, cols, m, n, a_scale, b_scale, bias, ACTIVATION, c.dtype.element_ty)
    c += (matrix * m + rows[:, None]) * n + cols[None, :]
    tl.store(c, result, mask=(rows < m)[:, None] & (cols < n)[None, :])


def arguments(p: Product) -> tuple[Any, ...]:
    """Those of `gemm_tiled`, up to its tile."""
    tensors = (p.a, p.b, p.c, p.a_scale, p.b_scale, p.bias)
    return (*tensors, *p.sizes[1:], *strides(p.a), *strides(p.b), p.activation, precision(p.a))


def launch(p: Product, tile: Tile) -> torch.Tensor:
    if p.c.numel():
        gemm_tiled[(tile.count(p),)](
            *arguments(p), tile.m, tile.n, tile.k, tile.group,
            num_warps=tile.warps, num_stages=tile.stages,
        )  # fmt: skip
    return p.c


def tiled(a: torch.Tensor, b: torch.Tensor, **config: int) -> torch.Tensor:
    p = product(a, b)
    return launch(p, choose_tile(p, **config))
