"""Transpose by tiles: a tile turns in shared memory, so both the reads and the writes coalesce."""

from __future__ import annotations

import math
from typing import no_type_check

import torch
import triton
import triton.language as tl

from ..checks import check_block
from ..sizes import cdiv, next_power_of_2
from .matrices import matrices
from .skewed import SECTOR_BYTES, transpose_skewed_kernel

_SMALL = 1 << 23


@triton.jit
@no_type_check
def transpose_kernel(
    x_ptr,
    y_ptr,
    rows,
    cols,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    ROWS_DIVISOR: tl.constexpr,
    COLS_DIVISOR: tl.constexpr,
):
    # Triton notices multiples of 16 only. This shows it the 8 in 1000, which is enough for vectors.
    rows = rows // ROWS_DIVISOR * ROWS_DIVISOR
    cols = cols // COLS_DIVISOR * COLS_DIVISOR
    down, across = tl.cdiv(rows, BLOCK_M), tl.cdiv(cols, BLOCK_N)
    tile = tl.program_id(0)
    matrix = (tile // (down * across)).to(tl.int64) * rows * cols
    row = (tile % down).to(tl.int64) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    col = (tile // down % across).to(tl.int64) * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    mask = (row < rows) & (col < cols)
    values = tl.load(x_ptr + matrix + row * cols + col, mask)
    tl.store(y_ptr + matrix + col * rows + row, values, mask)


def transpose(
    x: torch.Tensor, *, BLOCK_M: int | None = None, BLOCK_N: int | None = None, warps: int = 8
) -> torch.Tensor:
    """Swap the last two dimensions, into a new contiguous tensor."""
    check_block("transpose", BLOCK_M=BLOCK_M, BLOCK_N=BLOCK_N)
    x, y, batch, rows, cols = matrices(x)
    if not y.numel():
        return y
    # Half tiles keep a small matrix's last wave short. A narrow one gets a long tile.
    area = 4096 if y.numel() > _SMALL else 2048
    tall = BLOCK_M or min(next_power_of_2(rows), area // min(next_power_of_2(cols), area // 64))
    wide = BLOCK_N or min(next_power_of_2(cols), max(area // tall, 16))
    across, size = cdiv(cols, wide), x.element_size()
    # The skewed kernel counts in 32 bits inside a tile.
    if rows * size % 16 and rows > tall >= 32 and max(tall * cols, wide * rows) < 1 << 30:
        sector = SECTOR_BYTES // size
        down = cdiv(rows + sector - 1, tall)
        transpose_skewed_kernel[(batch * down * across,)](
            x, y, rows, cols, down, across, tall, wide, sector, num_warps=warps
        )
    else:
        divisors = math.gcd(rows, 16), math.gcd(cols, 16)
        transpose_kernel[(batch * cdiv(rows, tall) * across,)](
            x, y, rows, cols, tall, wide, *divisors, num_warps=warps
        )
    return y
