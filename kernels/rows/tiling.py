"""How many threads share a row that stays in registers, and how many rows share a program."""

from __future__ import annotations

from typing import NamedTuple

import torch

from ..device import sm_count
from ..ragged import alignment, body_width, should_peel
from ..sizes import cdiv, clamp, next_power_of_2

# With their weights, more would take so many registers that few programs run at once.
_THREAD_ELEMENTS = 32
# An H100 starts a program every 0.6 ns, in which time its memory moves 2 KB.
_PROGRAM_ELEMENTS = 768


class Tile(NamedTuple):
    """The row kernels' constexprs, in their order."""

    block: int  # columns, a whole number of chunks
    rows: int
    peel: bool
    chunk: int
    align: int


def plain_tile(
    cols: int, stride: int, block: int | None, tile_rows: int | None, warps: int | None
) -> tuple[Tile, int]:
    """A tile of one chunk and its warps, for a caller who sets any of the three."""
    peel = should_peel(cols, stride)
    block = block or next_power_of_2(body_width(cols, peel))
    tile_rows = tile_rows or max(1, 2048 // block)
    warps = warps or clamp(tile_rows * block // 1024, 4, 32)
    return Tile(block, tile_rows, peel, block, 1 if peel else alignment(cols, stride)), warps


def choose_tile(
    x: torch.Tensor, rows: int, cols: int, stride: int, *, may_peel: bool = True
) -> tuple[Tile, int]:
    """The default tile and its warps."""
    size, align, sms = x.element_size(), alignment(cols, stride), sm_count(x)
    peel = may_peel and should_peel(cols, stride) and align * size < 4 and cols > 1024
    vector, width = 16 // size if peel else min(align, 16 // size), body_width(cols, peel)
    threads = _row_threads(rows / sms, width, vector, size)

    tile_rows = max(32 // threads, 1)
    while tile_rows * cols < _PROGRAM_ELEMENTS and rows > 4 * sms * tile_rows:
        tile_rows *= 2
    warps = min(tile_rows * threads // 32, max(8, threads // 32))
    chunk = threads * vector
    return Tile(cdiv(width, chunk) * chunk, tile_rows, peel, chunk, 1 if peel else align), warps


def _row_threads(rows_per_sm: float, width: int, vector: int, element_bytes: int) -> int:
    """Few threads need few shuffles, and each has many bytes in flight. Many finish sooner."""
    is_small = rows_per_sm * width <= 8192
    most = 16 if is_small else min(_THREAD_ELEMENTS, 24 * vector)
    threads = next_power_of_2(cdiv(width, most))
    if threads > 512:
        return clamp(next_power_of_2(cdiv(width, _THREAD_ELEMENTS)), 512, 1024)
    if rows_per_sm <= 4:
        return max(threads, min(next_power_of_2(width // vector), 32))
    if threads in (16, 32) and vector == 8 and not is_small and cdiv(width, 4 * threads) % 2:
        return threads // 2  # the last chunk would be half empty
    # Accesses coalesce if a chunk has 64 bytes of each row. With fewer, each chunk touches every
    # cache line of the tile, so a thread gets few of them: six of 2 bytes, down to three of 16.
    vector_bytes = vector * element_bytes
    thread_bytes = 12 * (vector_bytes.bit_length() - 1)
    narrow = next_power_of_2(cdiv(width * element_bytes, thread_bytes))
    return max(threads, min(64 // vector_bytes, narrow))
