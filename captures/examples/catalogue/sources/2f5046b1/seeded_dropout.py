"""Seeded dropout: a counter-based generator recomputes the mask, so none is stored or read."""

from __future__ import annotations

from typing import no_type_check

import torch
import triton
import triton.language as tl

from ..checks import check_inputs, require
from ..tensors import dense, empty
from .blocks import blocks, this_block


@triton.jit
@no_type_check
def _dropout(x_ptr, y_ptr, at, mask, threshold, scale, seed, BLOCK: tl.constexpr):
    x = tl.load(x_ptr + at, mask).to(tl.float32)
    # One round of Philox gives four numbers: element i takes number i % 4 of counter i // 4.
    counter = tl.program_id(0).to(tl.int64) * (BLOCK // 4) + tl.arange(0, BLOCK // 4)
    r0, r1, r2, r3 = tl.randint4x(seed, counter)
    bits = tl.interleave(tl.interleave(r0, r2), tl.interleave(r1, r3)).to(tl.uint32, bitcast=True)
    keep = (bits >> 8).to(tl.int32) >= threshold
    # A product, so that a dropped NaN stays NaN as it does in PyTorch.
    tl.store(y_ptr + at, x * tl.where(keep, scale, 0.0), mask)


@triton.jit(do_not_specialize=["threshold", "seed"])
@no_type_check
def dropout_kernel(x_ptr, y_ptr, n, threshold, scale, seed: tl.int64, BLOCK: tl.constexpr):
    at, whole = this_block(n, BLOCK)
    if whole:
        _dropout(x_ptr, y_ptr, at, None, threshold, scale, seed, BLOCK)
    else:
        _dropout(x_ptr, y_ptr, at, at < n, threshold, scale, seed, BLOCK)


def dropout(
    x: torch.Tensor, p: float, seed: int, *, BLOCK: int | None = None, warps: int = 4
) -> torch.Tensor:
    """Zero each element with probability `p`. The mask depends only on the seed and the index."""
    check_inputs("dropout", x)
    require(0 <= p <= 1, "dropout", f"needs a probability from 0 to 1, not {p}")
    seed_fits = isinstance(seed, int) and 0 <= seed < 1 << 63
    require(seed_fits, "dropout", f"needs an integer seed from 0 to 2^63 - 1, not {seed}")
    y = empty(x)
    grid, n, block = blocks("dropout", y, BLOCK)
    threshold, scale = round(p * (1 << 24)), 1 / (1 - p) if p < 1 else 0.0
    dropout_kernel[grid](dense(x), y, n, threshold, scale, seed, block, num_warps=warps)
    return y
