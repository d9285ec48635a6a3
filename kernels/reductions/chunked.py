"""Sums of rows that a program loads whole, as the row ops' tile of chunks."""

from __future__ import annotations

from typing import no_type_check

import torch
import triton
import triton.language as tl
from triton.language.extra import cuda

from ..row_tiles import columns, rows_of
from ..rows.chunks import chunk_masks, known_sizes, sum_chunks
from ..rows.tiling import choose_tile
from ..sizes import cdiv
from .plan import load_once

WIDEST_CHUNKED = 16384


@triton.jit
@no_type_check
def sum_chunked_kernel(
    x_ptr,
    out_ptr,
    rows,
    cols,
    stride,
    BLOCK: tl.constexpr,
    ROWS: tl.constexpr,
    CHUNK: tl.constexpr,
    ALIGN: tl.constexpr,
    EXACT: tl.constexpr,
    CHAINED: tl.constexpr,
):
    cols, stride = known_sizes(cols, stride, BLOCK, ALIGN, EXACT)
    row, col = rows_of(tl.program_id(0), ROWS), columns(CHUNK, ROWS)
    masks = chunk_masks(row < rows, col, cols, BLOCK, False)
    if CHAINED:
        cuda.gdc_wait()
    xs = ()
    for i in tl.static_range(len(masks)):
        xs += (load_once(x_ptr + row * stride + col + i * CHUNK, masks[i], 0.0).to(tl.float32),)
    tl.store(out_ptr + row, sum_chunks(xs), row < rows)


def sum_chunked(out: torch.Tensor, x: torch.Tensor, rows: int, cols: int, stride: int) -> None:
    tile, warps = choose_tile(x, rows, cols, stride, may_peel=False)
    constants = tile.block, tile.rows, tile.chunk, tile.align, tile.exact, tile.chained
    sum_chunked_kernel[(cdiv(rows, tile.rows),)](
        x, out, rows, cols, stride, *constants, **tile.options(warps)
    )
