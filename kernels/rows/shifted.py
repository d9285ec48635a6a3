"""Aligned weights for peeled rows, whose bodies start at any column.

Loading a weight and a bias an element at a time is more than the L1 can serve at the speed of
memory. With a copy of each at every shift inside a vector, all rows can load whole vectors.
"""

from __future__ import annotations

from typing import no_type_check

import torch
import triton
import triton.language as tl

from ..sizes import cdiv

_SHIFTS = tl.constexpr(8)  # 16-bit elements in a vector
_BLOCK = 512
# Below this many elements the launch costs what it saves. Past this width the copies crowd the L1.
FEWEST_ELEMENTS = 1 << 25
_WIDEST = 6144


@triton.jit
@no_type_check
def shift_kernel(weight_ptr, bias_ptr, weights_ptr, biases_ptr, cols, pitch, BLOCK: tl.constexpr):
    col, shift = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), tl.program_id(1)
    at, mask = shift * pitch + col, shift + col < cols
    tl.store(weights_ptr + at, tl.load(weight_ptr + shift + col, mask, other=0.0), col < pitch)
    tl.store(biases_ptr + at, tl.load(bias_ptr + shift + col, mask, other=0.0), col < pitch)


@triton.jit
@no_type_check
def place_of(head, pitch):
    """Where column `head` starts a vector in the copies. With no copies, `pitch` is None."""
    return head if pitch is None else head % _SHIFTS * pitch + head // _SHIFTS * _SHIFTS


def should_shift(element_bytes: int, rows: int, cols: int) -> bool:
    return element_bytes == 2 and cols <= _WIDEST and rows * cols >= FEWEST_ELEMENTS


def shifted(
    weight: torch.Tensor, bias: torch.Tensor | None, rows: int
) -> tuple[torch.Tensor, torch.Tensor | None, int | None]:
    """The copies, of which the first is unshifted, and their pitch, if they pay for `rows`."""
    cols = len(weight)
    if bias is None or not should_shift(weight.element_size(), rows, cols):
        return weight, bias, None
    pitch = cdiv(cols, 64) * 64
    weights, biases = (weight.new_empty(_SHIFTS.value * pitch) for _ in range(2))
    grid = cdiv(pitch, _BLOCK), _SHIFTS.value
    shift_kernel[grid](weight, bias, weights, biases, cols, pitch, _BLOCK)
    return weights, biases, pitch
