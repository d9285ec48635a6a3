"""Softmax with whole rows in registers: one read and one write, until a row outgrows them."""

from __future__ import annotations

from typing import no_type_check

import torch
import triton
import triton.language as tl

from ..checks import check_block, check_inputs, require
from ..ragged import body_of, edges_of
from ..row_tiles import columns, max_along, rows_of, sum_along
from ..sizes import cdiv
from ..tensors import as_rows, empty
from .softmax_online import exp
from .tiling import plain_tile

# Past this, ptxas needs minutes for a kernel that is nearly all spills.
_WIDEST = 1 << 17


@triton.jit
@no_type_check
def softmax_kernel(
    x_ptr, y_ptr, rows, cols, stride, BLOCK: tl.constexpr, ROWS: tl.constexpr, PEEL: tl.constexpr
):
    row = rows_of(tl.program_id(0), ROWS)
    col = columns(BLOCK, ROWS)
    source, target, head, width = body_of(row * stride, row * cols, cols, PEEL)
    mask = (row < rows) & (col < width)

    x = tl.load(x_ptr + source + col, mask, other=-float("inf")).to(tl.float32)
    peak = max_along(x)
    if PEEL:
        edge_col, edge_mask = edges_of(columns(32, ROWS), head, width, cols)
        edge_at, edge_mask = row * cols + edge_col, edge_mask & (row < rows)
        edge = tl.load(x_ptr + edge_at, edge_mask, other=-float("inf")).to(tl.float32)
        peak = tl.maximum(peak, max_along(edge))

    weights = exp(x - peak)
    total = sum_along(weights)
    if PEEL:
        edge = exp(edge - peak)
        total += sum_along(edge)
        tl.store(y_ptr + edge_at, edge / total, edge_mask)
    tl.store(y_ptr + target + col, weights * (1 / total), mask)


def softmax_one_block(
    x: torch.Tensor, *, BLOCK: int | None = None, ROWS: int | None = None, warps: int = 4
) -> torch.Tensor:
    """The warps stay as given however wide the row, so a wide row spills."""
    check_inputs("softmax", x)
    check_block("softmax", BLOCK=BLOCK, ROWS=ROWS)
    y = empty(x)
    if y.numel():
        x, rows, cols, stride = as_rows(x)
        most = BLOCK or _WIDEST
        require(
            cols <= most,
            "softmax/one_block",
            f"holds a row in one block, and {cols} columns do not fit in {most}",
            "Use `softmax` or `softmax/online`, which take any width.",
        )
        launch_block(x, y, rows, cols, stride, BLOCK, ROWS, warps)
    return y


def launch_block(
    x: torch.Tensor,
    y: torch.Tensor,
    rows: int,
    cols: int,
    stride: int,
    block: int | None,
    tile_rows: int | None,
    warps: int | None,
) -> None:
    tile, warps = plain_tile(x, cols, stride, block, tile_rows, warps)
    softmax_kernel[(cdiv(rows, tile.rows),)](
        x, y, rows, cols, stride, tile.block, tile.rows, tile.peel, num_warps=warps
    )
