"""A tile of rows as a tuple of chunks, each of which is one access by every thread.

A tensor's sides are powers of two, and Triton spreads a row over as many threads as it can. With
chunks, 384 columns fill the registers of 16 threads, and not three quarters of those of 64.
"""

from __future__ import annotations

from typing import no_type_check

import triton
import triton.language as tl

from ..ragged import aligned
from ..row_tiles import max_along, sum_along


@triton.jit
@no_type_check
def known_sizes(cols, stride, BLOCK: tl.constexpr, ALIGN: tl.constexpr, EXACT: tl.constexpr):
    """The width and the stride, with what the tile knows of them. Constants need no masks."""
    return (BLOCK, BLOCK) if EXACT else (aligned(cols, ALIGN), aligned(stride, ALIGN))


@triton.jit
@no_type_check
def chunk_masks(live, col, width, BLOCK: tl.constexpr, PEEL: tl.constexpr):
    """A mask for each chunk. Unless it is peeled, a row ends in the last."""
    chunk: tl.constexpr = col.shape[-1]
    live, _ = tl.broadcast(live, col)
    masks = ()
    for start in tl.static_range(0, BLOCK, chunk):
        masks += (live & (col < width - start) if PEEL or start + chunk == BLOCK else live,)
    return masks


@triton.jit
@no_type_check
def load_chunks(ptrs, masks, other):
    """Each chunk in fp32. `ptrs` are those of the first."""
    chunks = ()
    for i in tl.static_range(len(masks)):
        chunks += (tl.load(ptrs + i * ptrs.shape[-1], masks[i], other).to(tl.float32),)
    return chunks


@triton.jit
@no_type_check
def store_chunks(ptrs, chunks, masks):
    for i in tl.static_range(len(masks)):
        tl.store(ptrs + i * ptrs.shape[-1], chunks[i], masks[i])


@triton.jit
@no_type_check
def sum_chunks(chunks):
    total = chunks[0]
    for i in tl.static_range(1, len(chunks)):
        total += chunks[i]
    return sum_along(total)


@triton.jit
@no_type_check
def max_chunks(chunks):
    peak = chunks[0]
    for i in tl.static_range(1, len(chunks)):
        peak = tl.maximum(peak, chunks[i])
    return max_along(peak)
