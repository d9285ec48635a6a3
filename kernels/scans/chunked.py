"""Cumulative sums of narrow rows, which a program loads whole, as the row ops' tile of chunks."""

from __future__ import annotations

from typing import no_type_check

import torch
import triton
import triton.language as tl
from triton.language.extra import cuda

from ..row_tiles import columns, rows_of, sum_along
from ..rows.chunks import chunk_masks, known_sizes, load_chunks
from ..rows.tiling import choose_tile
from ..sizes import cdiv
from ..tensors import as_rows, empty

WIDEST_CHUNKED = 1024


@triton.jit
@no_type_check
def cumsum_chunked_kernel(
    x_ptr,
    y_ptr,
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
    xs = load_chunks(x_ptr + row * stride + col, masks, 0.0)
    before = 0.0
    for i in tl.static_range(len(xs)):
        sums = tl.cumsum(xs[i], axis=len(col.shape) - 1)
        tl.store(y_ptr + row * cols + col + i * CHUNK, before + sums if i else sums, masks[i])
        before += sum_along(xs[i])


def cumsum_chunked(x: torch.Tensor) -> torch.Tensor:
    y = empty(x)
    x, rows, cols, stride = as_rows(x)
    tile, warps = choose_tile(x, rows, cols, stride, may_peel=False)
    constants = tile.block, tile.rows, tile.chunk, tile.align, tile.exact, tile.chained
    cumsum_chunked_kernel[(cdiv(rows, tile.rows),)](
        x, y, rows, cols, stride, *constants, **tile.options(warps)
    )
    return y
