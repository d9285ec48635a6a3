"""Layernorm and RMSNorm with whole rows in registers, so that each is read once.

RMSNorm can add a residual on the way in, which saves writing that sum and reading it back.
"""

from __future__ import annotations

from typing import no_type_check

import torch
import triton
import triton.language as tl
from triton.language.extra import cuda

from ..checks import check_block, require
from ..ragged import body_of, edges_of
from ..replay import replayed
from ..row_tiles import columns, rows_of, sum_along
from ..sizes import cdiv
from ..tensors import as_rows, dense, empty
from .chunks import chunk_masks, known_sizes, load_chunks, store_chunks, sum_chunks
from .norm_checks import check_norm
from .norms_split import launch_split, should_split
from .norms_wide import WIDEST_HELD, Tensors, launch_wide, load_input, store_scaled
from .shifted import place_of, shifted, should_shift
from .tiling import choose_tile, layernorm_program, plain_tile

# The first programs wait for memory to send the weights. Up to this width a row has the registers
# to ask for them first, and so waits once. A barrier keeps ptxas from moving those loads down.
_WIDEST_EARLY = tl.constexpr(8192)


@triton.jit
@no_type_check
def _load_vector(ptr, col, cols, masks):
    """A weight's or a bias's chunks, with no layout conversion.

    Triton loads a chunk of fewer elements than there are threads in the layout that it is used in,
    once for all of a thread's rows. Any other must be loaded in the tile's shape.
    """
    if col.shape[-1] > 64 or masks[0].shape[0] * col.shape[-1] < 1024:  # a larger tile has 4 warps
        col = tl.broadcast_to(col, masks[0].shape)
    chunks = ()
    for i in tl.static_range(len(masks)):
        at = col + i * col.shape[-1]
        chunk = tl.load(ptr + at, at < cols if i + 1 == len(masks) else None)
        chunks += (chunk.to(tl.float32),)
    return chunks


@triton.jit
@no_type_check
def layernorm_kernel(
    x_ptr,
    weight_ptr,
    bias_ptr,
    y_ptr,
    rows,
    cols,
    stride,
    eps,
    pitch,  # None, or that of the weight's and the bias's shifted copies
    BLOCK: tl.constexpr,
    ROWS: tl.constexpr,
    PEEL: tl.constexpr,
    CHUNK: tl.constexpr,
    ALIGN: tl.constexpr,
    EXACT: tl.constexpr,
    CHAINED: tl.constexpr,
):
    cols, stride = known_sizes(cols, stride, BLOCK, ALIGN, EXACT)
    row, col = rows_of(tl.program_id(0), ROWS), columns(CHUNK, ROWS)
    source, target, head, width = body_of(row * stride, row * cols, cols, PEEL)
    masks = chunk_masks(row < rows, col, width, BLOCK, PEEL)
    if CHAINED:
        cuda.gdc_wait()
    early: tl.constexpr = BLOCK <= _WIDEST_EARLY and not PEEL
    if early:
        weights = _load_vector(weight_ptr, col, cols, masks)
        if bias_ptr is not None:
            biases = _load_vector(bias_ptr, col, cols, masks)
        tl.debug_barrier()
    xs = load_chunks(x_ptr + source + col, masks, 0.0)
    if PEEL:
        edge_col, edge_mask = edges_of(columns(32, ROWS), head, width, cols)
        edge_at, edge_mask = row * cols + edge_col, edge_mask & (row < rows)
        edge = tl.load(x_ptr + edge_at, edge_mask, other=0.0).to(tl.float32)

    mean = (sum_chunks(xs) + sum_along(edge) if PEEL else sum_chunks(xs)) / cols
    # Centring first keeps the variance exact where the mean is large.
    centred = ()
    for i in tl.static_range(len(xs)):
        x = xs[i] - mean
        centred += (tl.where(masks[i], x, 0.0) if PEEL or i + 1 == len(xs) else x,)
    squares = sum_chunks([x * x for x in centred])
    if PEEL:
        edge = tl.where(edge_mask, edge - mean, 0.0)
        squares += sum_along(edge * edge)

    scale = tl.rsqrt(squares / cols + eps)
    for i in tl.static_range(len(xs)):
        y_ptrs, x = y_ptr + target + col + i * CHUNK, centred[i] * scale
        if not early:
            at = place_of(head, pitch) + col + i * CHUNK
            store_scaled(y_ptrs, x, weight_ptr, bias_ptr, at, masks[i])
        elif bias_ptr is None:
            tl.store(y_ptrs, x * weights[i], masks[i])
        else:
            tl.store(y_ptrs, x * weights[i] + biases[i], masks[i])
    if PEEL:
        store_scaled(y_ptr + edge_at, edge * scale, weight_ptr, bias_ptr, edge_col, edge_mask)


@triton.jit
@no_type_check
def rmsnorm_kernel(
    x_ptr,
    residual_ptr,  # None, or added to x, with the sum written to `sum_ptr`
    weight_ptr,
    y_ptr,
    sum_ptr,
    rows,
    cols,
    stride,
    eps,
    BLOCK: tl.constexpr,
    ROWS: tl.constexpr,
    PEEL: tl.constexpr,
    CHUNK: tl.constexpr,
    ALIGN: tl.constexpr,
    EXACT: tl.constexpr,
    CHAINED: tl.constexpr,
):
    cols, stride = known_sizes(cols, stride, BLOCK, ALIGN, EXACT)
    row, col = rows_of(tl.program_id(0), ROWS), columns(CHUNK, ROWS)
    source, target, head, width = body_of(row * stride, row * cols, cols, PEEL)
    masks = chunk_masks(row < rows, col, width, BLOCK, PEEL)
    if CHAINED:
        cuda.gdc_wait()
    early: tl.constexpr = BLOCK <= _WIDEST_EARLY and not PEEL
    if early:
        weights = _load_vector(weight_ptr, col, cols, masks)
        if residual_ptr is None:  # with two inputs, it measured slower
            tl.debug_barrier()
    xs = ()
    for i in tl.static_range(len(masks)):
        at = col + i * CHUNK
        xs += (load_input(x_ptr + source + at, residual_ptr, target + at, masks[i]),)
    if PEEL:
        edge_col, edge_mask = edges_of(columns(32, ROWS), head, width, cols)
        edge_at, edge_mask = row * cols + edge_col, edge_mask & (row < rows)
        edge = load_input(x_ptr + edge_at, residual_ptr, edge_at, edge_mask)
    if sum_ptr is not None:
        store_chunks(sum_ptr + target + col, xs, masks)
        if PEEL:
            tl.store(sum_ptr + edge_at, edge, edge_mask)

    squares = sum_chunks([x * x for x in xs])
    if PEEL:
        squares += sum_along(edge * edge)
    scale = tl.rsqrt(squares / cols + eps)
    for i in tl.static_range(len(xs)):
        y_ptrs, x = y_ptr + target + col + i * CHUNK, xs[i] * scale
        if early:
            tl.store(y_ptrs, x * weights[i], masks[i])
        else:
            store_scaled(y_ptrs, x, weight_ptr, None, head + col + i * CHUNK, masks[i])
    if PEEL:
        store_scaled(y_ptr + edge_at, edge * scale, weight_ptr, None, edge_col, edge_mask)


@replayed()
def layernorm(
    x: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor,
    eps: float = 1e-5,
    *,
    BLOCK: int | None = None,
    ROWS: int | None = None,
    warps: int | None = None,
) -> torch.Tensor:
    """`F.layer_norm` over the last dimension."""
    return _normalise("layernorm", x, None, weight, bias, eps, BLOCK, ROWS, warps)[0]


@replayed()
def rmsnorm(
    x: torch.Tensor,
    weight: torch.Tensor,
    eps: float = 1e-6,
    *,
    BLOCK: int | None = None,
    ROWS: int | None = None,
    warps: int | None = None,
) -> torch.Tensor:
    """`F.rms_norm` over the last dimension."""
    return _normalise("rmsnorm", x, None, weight, None, eps, BLOCK, ROWS, warps)[0]


@replayed()
def residual_rmsnorm(
    x: torch.Tensor,
    residual: torch.Tensor,
    weight: torch.Tensor,
    eps: float = 1e-6,
    *,
    BLOCK: int | None = None,
    ROWS: int | None = None,
    warps: int | None = None,
) -> tuple[torch.Tensor, torch.Tensor]:
    """The RMSNorm of `x + residual`, and that sum."""
    y, total = _normalise("residual_rmsnorm", x, residual, weight, None, eps, BLOCK, ROWS, warps)
    assert total is not None
    return y, total


def _normalise(
    op: str,
    x: torch.Tensor,
    residual: torch.Tensor | None,
    weight: torch.Tensor,
    bias: torch.Tensor | None,
    eps: float,
    block: int | None,
    tile_rows: int | None,
    warps: int | None,
) -> tuple[torch.Tensor, torch.Tensor | None]:
    check_norm(op, x, residual, weight, bias)
    check_block(op, BLOCK=block, ROWS=tile_rows)
    y, total = empty(x), None if residual is None else empty(x)
    if not y.numel():
        return y, total
    x, rows, cols, stride = as_rows(x)
    weight = dense(weight)
    residual = None if residual is None else dense(residual)
    bias = None if bias is None else dense(bias)
    centre, sizes = op == "layernorm", (cols, stride, float(eps))

    if not (block or tile_rows or warps) and should_split(x, rows, cols, stride):
        launch_split(Tensors(x, residual, weight, bias, y, total), rows, *sizes, centre)
        return y, total
    if cols > (block or WIDEST_HELD):
        require(tile_rows in (None, 1), op, "takes one row at a time when it is wider than BLOCK")
        tensors = Tensors(x, residual, weight, bias, y, total)
        launch_wide(tensors, rows, *sizes, centre, block, warps)
        return y, total

    if block:
        tile, warps = plain_tile(x, cols, stride, block, tile_rows, warps)
    else:
        if centre and not (tile_rows or warps):
            tile_rows, warps = layernorm_program(x, rows, cols, stride)
        # The weights of a peeled row are not aligned with it, unless they are shifted.
        may_peel = not centre or should_shift(x.element_size(), rows, cols)
        tile, warps = choose_tile(
            x,
            rows,
            cols,
            stride,
            tile_rows,
            warps,
            may_peel=may_peel,
            inputs=1 if residual is None else 2,
        )
    grid, options = (cdiv(rows, tile.rows),), tile.options(warps)
    if centre:
        weight, bias, pitch = shifted(weight, bias, rows) if tile.peel else (weight, bias, None)
        layernorm_kernel[grid](x, weight, bias, y, rows, *sizes, pitch, *tile, **options)
    else:
        rmsnorm_kernel[grid](x, residual, weight, y, total, rows, *sizes, *tile, **options)
    return y, total
