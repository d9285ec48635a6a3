"""Keep 16-byte accesses on rows of any width.

Triton vectorises only what it can prove is aligned, and of an integer it knows just whether 16
divides it. For rows of 200 elements, it need only be told more. Rows of 4099 start anywhere, so
they are peeled: an aligned body that moves in vectors, and the few elements at its two edges.
"""

from __future__ import annotations

from typing import no_type_check

import triton
import triton.language as tl

# Narrower rows are nearly all edge.
_NARROWEST = 256


def alignment(cols: int, stride: int) -> int:
    """The most elements, up to 16, of which every row's start and length are a multiple."""
    align = 16
    while cols % align or stride % align:  # torch.compile cannot trace `gcd` of a symbolic size
        align //= 2
    return align


@triton.jit
@no_type_check
def aligned(size, ALIGN: tl.constexpr):
    """`size`, as a known multiple of `ALIGN`. Triton ignores a hint on an argument itself."""
    return size if ALIGN == 1 or ALIGN == 16 else tl.multiple_of(size & -ALIGN, ALIGN)


@triton.jit
@no_type_check
def columns_from(start, BLOCK: tl.constexpr, ALIGN: tl.constexpr):
    """A block's columns, in runs no longer than a row's vectors.

    Triton would give a thread 16 bytes of an aligned weight, and then load them one by one.
    """
    return tl.max_contiguous(start + tl.arange(0, BLOCK), ALIGN if ALIGN < BLOCK else BLOCK)


def should_peel(cols: int, stride: int) -> bool:
    """Input and output rows are misaligned alike only when the input is contiguous."""
    return cols % 16 != 0 and stride == cols and cols >= _NARROWEST


def body_width(cols: int, peel: bool) -> int:
    """The most columns that a row's body can have."""
    return cols // 16 * 16 if peel else cols


@triton.jit
@no_type_check
def body_of(source, target, length, PEEL: tl.constexpr):
    """Of a run of elements: its body's two offsets, the elements before it, and its length."""
    if PEEL:
        start = (source + 15) // 16 * 16
        head = tl.minimum((start - source).to(tl.int32), length)
        body = start, start, head, (length - head) // 16 * 16
    else:
        body = source, target, 0, length
    return body


@triton.jit
@no_type_check
def edges_of(lane, head, width, length):
    """For 32 lanes, the places in the run outside its body (16 before, 16 after) and their mask."""
    col = tl.where(lane < 16, lane, head + width + lane - 16)
    return col, col < tl.where(lane < 16, head, length)
