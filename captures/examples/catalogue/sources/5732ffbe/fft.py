"""A whole FFT in one kernel, which reads and writes memory once.

Each thread holds 16 points, as a tuple of tensors, and transforms them in registers. Between such
passes the threads trade points through shared memory, in Stockham's order, which leaves the result
sorted: 4096 points take three passes and two trades.
"""

import math
from typing import no_type_check

import torch
import triton
import triton.language as tl

from ..checks import check_block
from ..sizes import cdiv
from .dft import dft
from .points import as_pairs, like_input

_LONGEST = 8192


@triton.jit
@no_type_check
def fft_kernel(x, y, rows, x_row, N: tl.constexpr, PASSES: tl.constexpr, ROWS: tl.constexpr):
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    radix: tl.constexpr = _radix(N, 0)
    x += row * x_row + tl.arange(0, 2 * N // radix)[None, :]
    points = ()
    for i in tl.static_range(radix):
        pairs = tl.load(x + i * (2 * N // radix), row < rows)
        points += (pairs.reshape(ROWS, N // radix, 2).split(),)
    loaded = points[0][0]
    points = _transform(points, radix)

    for done in tl.static_range(1, PASSES):
        points = _trade(points, ROWS, N, 16 ** (done - 1), _radix(N, done))
        turns = (tl.arange(0, N // _radix(N, done)) % 16**done)[None, :] / 16**done
        if done < PASSES - 1:
            # Never true. Triton spreads layouts from loads, and with no tie to one this pass
            # would get a layout in which the next trade takes 30 conversions instead of one.
            turns = tl.where(rows < 0, loaded, turns)
        points = _transform(_twiddle(points, turns, _radix(N, done)), _radix(N, done))

    last: tl.constexpr = _radix(N, PASSES - 1)
    y += row * (2 * N) + tl.arange(0, 2 * N // last)[None, :]
    for i in tl.static_range(last):
        pairs = tl.join(points[i][0], points[i][1]).reshape(ROWS, 2 * N // last)
        tl.store(y + i * (2 * N // last), pairs, row < rows)


@triton.constexpr_function
@no_type_check
def _radix(n, done):
    """Every pass but the last has radix 16."""
    return min(16, n // 16**done)


@triton.constexpr_function
@no_type_check
def _cos(turns):
    return math.cos(2 * math.pi * turns)


@triton.jit
@no_type_check
def _times(a, b):
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


@triton.jit
@no_type_check
def _every_other(items, FIRST: tl.constexpr, COUNT: tl.constexpr):
    taken = ()
    for i in tl.static_range(FIRST, COUNT, 2):
        taken += (items[i],)
    return taken


@triton.jit
@no_type_check
def _transform(points, RADIX: tl.constexpr):
    """Cooley and Tukey's recursion over (real, imaginary) pairs, unrolled by the compiler."""
    if RADIX == 1:
        return points
    else:  # noqa: RET505 (Triton compiles what follows a return)
        even = _transform(_every_other(points, 0, RADIX), RADIX // 2)
        odd = _transform(_every_other(points, 1, RADIX), RADIX // 2)
        low, high = (), ()
        for i in tl.static_range(RADIX // 2):
            re, im = odd[i]
            if 4 * i == RADIX:
                re, im = im, -re
            elif i > 0:
                re, im = _times(odd[i], (_cos(i / RADIX), _cos(i / RADIX + 0.25)))
            low += ((even[i][0] + re, even[i][1] + im),)
            high += ((even[i][0] - re, even[i][1] - im),)
        return low + high


@triton.jit
@no_type_check
def _twiddle(points, turns, RADIX: tl.constexpr):
    """Rotate point i clockwise by `turns * i / RADIX` of a circle."""
    angle = turns * (-6.283185307179586 / RADIX)
    powers = ((tl.cos(angle), tl.sin(angle)),)  # from the first on
    for i in tl.static_range(2, RADIX):  # by halves, so that rounding errors add up only 4 deep
        powers += (_times(powers[i // 2 - 1], powers[i - i // 2 - 1]),)
    turned = (points[0],)
    for i in tl.static_range(1, RADIX):
        turned += (_times(points[i], powers[i - 1]),)
    return turned


@triton.jit
@no_type_check
def _trade(points, ROWS: tl.constexpr, N: tl.constexpr, SORTED: tl.constexpr, RADIX: tl.constexpr):
    """Write 16 results a thread in Stockham's order, and read RADIX points, evenly spaced."""
    pairs = ()
    for i in tl.static_range(16):
        pairs += (tl.join(points[i][0], points[i][1]),)
    whole = _stack(pairs, 16).reshape(ROWS, N // (16 * SORTED), SORTED, 2, 16)
    whole = whole.permute(0, 1, 4, 2, 3).reshape(ROWS, RADIX, N // RADIX, 2).permute(0, 2, 3, 1)
    return _unstack(whole, ROWS, N // RADIX, RADIX)


@triton.jit
@no_type_check
def _stack(items, COUNT: tl.constexpr):
    """Tensors side by side, on new last axes of length 2."""
    if COUNT == 1:
        return items[0]
    else:  # noqa: RET505
        even = _stack(_every_other(items, 0, COUNT), COUNT // 2)
        return tl.join(even, _stack(_every_other(items, 1, COUNT), COUNT // 2))


@triton.jit
@no_type_check
def _unstack(whole, ROWS: tl.constexpr, COLS: tl.constexpr, COUNT: tl.constexpr):
    """COUNT (real, imaginary) pairs out of a tensor of (ROWS, COLS, 2, COUNT)."""
    if COUNT == 1:
        return (whole.reshape(ROWS, COLS, 2).split(),)
    else:  # noqa: RET505
        low, high = whole.reshape(ROWS, COLS, 2, 2, COUNT // 2).permute(0, 1, 2, 4, 3).split()
        return _unstack(low, ROWS, COLS, COUNT // 2) + _unstack(high, ROWS, COLS, COUNT // 2)


def fft(x: torch.Tensor, *, ROWS: int | None = None, warps: int | None = None) -> torch.Tensor:
    """`torch.fft.fft` of complex64, or of fp32 with a last axis of (real, imaginary).

    Lengths that are not powers of two take the direct sum, which is far slower.
    """
    check_block("fft", ROWS=ROWS)
    pairs = as_pairs(x, _LONGEST)
    rows, n, _ = pairs.shape
    if n & (n - 1):
        return dft(x, warps=warps or 4)
    y = torch.empty(pairs.shape, dtype=pairs.dtype, device=pairs.device)
    threads_a_row = cdiv(n, 16)
    block = ROWS or max(1, 128 // threads_a_row)
    if rows:
        fft_kernel[(cdiv(rows, block),)](
            pairs, y, rows, pairs.stride(0), n, max(1, cdiv(n.bit_length() - 1, 4)), block,
            num_warps=warps or min(16, cdiv(block * threads_a_row, 32)),
        )  # fmt: skip
    return like_input(y, x)
