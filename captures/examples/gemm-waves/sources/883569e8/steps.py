"""The first and last steps of a tile, which the tiled and the persistent kernel share."""

from typing import no_type_check

import triton
import triton.language as tl


@triton.jit
@no_type_check
def locate(tile, m, n, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, GROUP_M: tl.constexpr):
    """A tile's matrix, first row and first column.

    Tiles run down a band of GROUP_M rows before they move right, so those in flight cover a
    square of the result and find each other's operands in L2.
    """
    tiles_m, tiles_n = tl.cdiv(m, BLOCK_M), tl.cdiv(n, BLOCK_N)
    matrix, tile = tile // (tiles_m * tiles_n), tile % (tiles_m * tiles_n)
    band, tile = tile // (GROUP_M * tiles_n), tile % (GROUP_M * tiles_n)
    height = tl.minimum(tiles_m - band * GROUP_M, GROUP_M)
    return matrix, (band * GROUP_M + tile % height) * BLOCK_M, tile // height * BLOCK_N


@triton.jit
@no_type_check
def finish(
    acc, rows, cols, m, n, a_scale, b_scale, bias, ACTIVATION: tl.constexpr, DTYPE: tl.constexpr
):
    """Scale, add the bias and activate while the tile is still in registers."""
    if a_scale is not None:
        acc = acc.to(tl.float32) * tl.load(a_scale + rows, mask=rows < m)[:, None]
        acc *= tl.load(b_scale + cols, mask=cols < n).to(tl.float32)[None, :]
    if bias is not None:
        acc += tl.load(bias + cols, mask=cols < n).to(tl.float32)[None, :]
    if ACTIVATION == "relu":
        acc = tl.maximum(acc, 0.0, tl.PropagateNan.ALL)  # as PyTorch does
    elif ACTIVATION == "gelu":
        acc = _gelu(acc, DTYPE)
    return acc.to(DTYPE)


@triton.jit
@no_type_check
def _gelu(x, DTYPE: tl.constexpr):
    """The tensor cores idle during the epilogue, and `erf` takes three times these instructions."""
    if tl.float32 == DTYPE:
        result = 0.5 * x * (1 + tl.erf(x * 0.7071067811865476))
    else:
        # A minimax fit to log2 of the normal distribution's tail. GELU is within 1.3e-5.
        t = tl.minimum(tl.abs(x), 8.0)
        log_tail = (-3.3991365e-4 * t + 6.2135518e-3) * t - 5.0147101e-2
        log_tail = ((log_tail * t - 0.46106577) * t - 1.1506601) * t - 1.0000152
        result = 0.5 * x + 0.5 * tl.abs(x) - t * tl.exp2(log_tail)
    return result
