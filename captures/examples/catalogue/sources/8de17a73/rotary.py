"""Rotary position embedding: load both halves of a head, so that no rotated copy is ever made."""

from __future__ import annotations

from typing import no_type_check

import torch
import triton
import triton.language as tl

from ..checks import check_block, check_inputs, require
from ..sizes import cdiv, next_power_of_2
from ..tensors import dense, empty


@triton.jit
@no_type_check
def rope_kernel(
    x_ptr,
    cos_ptr,
    sin_ptr,
    y_ptr,
    rows,
    seq,
    heads,
    HALF: tl.constexpr,
    BLOCK: tl.constexpr,
    ROWS: tl.constexpr,
):
    first = tl.program_id(0).to(tl.int64) * ROWS
    row = tl.arange(0, ROWS)[:, None]
    col = tl.arange(0, BLOCK)[None, :]
    mask = (first + row < rows) & (col < HALF)
    at = (first + row) * (2 * HALF) + col
    low = tl.load(x_ptr + at, mask).to(tl.float32)
    high = tl.load(x_ptr + at + HALF, mask).to(tl.float32)

    # Only the program's first row pays for a 64-bit division.
    position = ((first % (seq * heads)).to(tl.int32) + row) // heads % seq
    angle = position.to(tl.int64) * HALF + col
    cos = tl.load(cos_ptr + angle, mask).to(tl.float32)
    sin = tl.load(sin_ptr + angle, mask).to(tl.float32)
    tl.store(y_ptr + at, low * cos - high * sin, mask)
    tl.store(y_ptr + at + HALF, high * cos + low * sin, mask)


def rope(
    x: torch.Tensor,
    cos: torch.Tensor,
    sin: torch.Tensor,
    *,
    ROWS: int | None = None,
    warps: int = 4,
) -> torch.Tensor:
    """Rotate element i of each head with element i + dim / 2, as Llama and GPT-NeoX do.

    `x` is (batch, seq, heads, dim); `cos` and `sin` are (seq, dim / 2).
    """
    check_inputs("rope", x, cos, sin)
    check_block("rope", ROWS=ROWS)
    require(x.ndim == 4, "rope", f"takes (batch, seq, heads, dim), not {x.ndim} dimensions")
    batch, seq, heads, dim = x.shape
    half = dim // 2
    require(dim % 2 == 0 and dim <= 8192, "rope", f"needs an even dim up to 8192, not {dim}")
    require(seq * heads < 1 << 30, "rope", "needs fewer than 2^30 heads in a sequence")
    require(cos.shape == sin.shape == (seq, half), "rope", f"needs {seq}x{half} cos and sin")
    y = empty(x)
    if y.numel():
        rows, block = batch * seq * heads, next_power_of_2(half)
        tile_rows = ROWS or max(1, 2048 // block)
        tensors = dense(x), dense(cos), dense(sin), y
        rope_kernel[(cdiv(rows, tile_rows),)](
            *tensors, rows, seq, heads, half, block, tile_rows, num_warps=warps
        )
    return y
