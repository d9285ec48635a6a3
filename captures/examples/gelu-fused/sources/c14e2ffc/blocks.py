"""Walk a flat tensor in blocks, masking only the last.

A mask that may change inside a vector forces loads of one element. So each kernel has two copies
of its body, and every block but the last takes the one without a mask.
"""

from __future__ import annotations

from typing import no_type_check

import torch
import triton
import triton.language as tl

from ..checks import check_block
from ..sizes import cdiv


@triton.jit
@no_type_check
def this_block(n, BLOCK: tl.constexpr):
    """The program's offsets, in 64 bits, and whether all of them are below `n`."""
    start = tl.program_id(0).to(tl.int64) * BLOCK
    return start + tl.arange(0, BLOCK), start + BLOCK <= n


def blocks(op: str, out: torch.Tensor, block: int | None) -> tuple[tuple[int], int, int]:
    """The grid, the number of elements and the block. Triton skips a launch with an empty grid."""
    check_block(op, BLOCK=block)
    n = out.numel()
    block = block or 4096 // out.element_size()
    return (cdiv(n, block),), n, block
