"""How many threads share a row that stays in registers, and how many rows share a program."""

from __future__ import annotations

from typing import NamedTuple

import torch

from ..device import launch_options, may_chain, sm_count
from ..ragged import alignment, body_width, should_peel
from ..sizes import cdiv, clamp, next_power_of_2

# With their weights, more would take so many registers that few programs run at once.
_THREAD_ELEMENTS = 32
# With fewer in flight, the threads that fit an SM do not keep its share of memory busy.
_THREAD_BYTES = 28
# An SM with no more than this waits for memory once, and the length of a thread's code counts.
_SMALL_LOAD = 8192


class Tile(NamedTuple):
    """The row kernels' constexprs, in their order."""

    block: int  # columns, a whole number of chunks
    rows: int
    peel: bool
    chunk: int
    align: int
    exact: bool  # whether the width and the stride both equal `block`
    chained: bool

    def options(self, warps: int) -> dict[str, int]:
        """Return the keywords of its launch.

        With no limit on registers, ptxas saves some by loading a thread's last rows only when its
        first are done, and the thread waits for memory twice.
        """
        options = launch_options(warps, self.chained)
        fits = 1024 <= self.rows * self.block <= 32 * warps * _THREAD_ELEMENTS
        if self.chained and self.block == self.chunk <= 64 and fits:
            options["maxnreg"] = 64
        return options


def plain_tile(
    x: torch.Tensor,
    cols: int,
    stride: int,
    block: int | None,
    tile_rows: int | None,
    warps: int | None,
) -> tuple[Tile, int]:
    """A tile of one chunk, and its warps."""
    peel = should_peel(cols, stride)
    block = block or next_power_of_2(body_width(cols, peel))
    tile_rows = tile_rows or max(1, 2048 // block)
    warps = warps or clamp(tile_rows * block // 1024, 4, 32)
    return _tile(x, cols, stride, block, tile_rows, peel, block), warps


def choose_tile(
    x: torch.Tensor,
    rows: int,
    cols: int,
    stride: int,
    tile_rows: int | None = None,
    warps: int | None = None,
    *,
    may_peel: bool = True,
    inputs: int = 1,
) -> tuple[Tile, int]:
    """A tile of chunks and its warps, with the rows or the warps that a caller sets."""
    size, align = x.element_size(), alignment(cols, stride)
    peel = may_peel and should_peel(cols, stride) and align * size < 4 and cols > 1024
    vector, width = 16 // size if peel else min(align, 16 // size), body_width(cols, peel)
    # Elements for each SM. It is only compared, so torch.compile keeps `rows` symbolic.
    load = rows * cols // sm_count(x)
    threads = _row_threads(load, width, vector, size, inputs)
    if warps:
        threads = max(threads, 32 * warps // (tile_rows or max(32 * warps // threads, 1)))
    chunk, row_warps = threads * vector, cdiv(threads, 32)
    block = cdiv(width, chunk) * chunk

    if tile_rows:
        warps = warps or clamp(next_power_of_2(tile_rows * block // 1024), row_warps, 32)
    else:
        warps = warps or (row_warps if threads > 32 else _warps(load, block // threads))
        tile_rows = max(32 * warps // threads, 1)
        # Several rows in a thread share its weights.
        while (
            block == chunk
            and load > _SMALL_LOAD // 2
            and tile_rows * cols * size < 32 * warps * _THREAD_BYTES
        ):
            tile_rows *= 2
    return _tile(x, cols, stride, block, tile_rows, peel, chunk), warps


def layernorm_program(
    x: torch.Tensor, rows: int, cols: int, stride: int
) -> tuple[int, int] | tuple[None, None]:
    """Return a program's rows and warps where layernorm gains by a shorter thread, else Nones.

    These launches wait for memory once, so the length of a thread's code counts.
    """
    if x.element_size() == 2 and alignment(cols, stride) >= 8:
        sms = sm_count(x)
        if 512 < cols <= 1024 and rows <= sms:
            return 1, 4  # one vector to a thread, not two
        if cols == 24 and _SMALL_LOAD // 2 < rows * cols // sms <= _SMALL_LOAD * 9 // 8:
            return 64, 4  # two rows to a thread, not four
    return None, None


def _tile(
    x: torch.Tensor, cols: int, stride: int, block: int, tile_rows: int, peel: bool, chunk: int
) -> Tile:
    align, exact = 1 if peel else alignment(cols, stride), bool(cols == stride == block)
    return Tile(block, tile_rows, peel, chunk, align, exact, may_chain(x))


def _warps(load: int, thread_elements: int) -> int:
    """Return the warps of a program whose rows each fit one.

    An H100 starts a program every 0.6 ns, in which time its memory moves 2 KB. So a program is
    small only while there are too few to give each SM two.
    """
    warps, most = 1, 2 if thread_elements >= 24 else 4
    while warps < most and load >= 2 * 32 * 2 * warps * thread_elements:
        warps *= 2
    return warps


def _row_threads(load: int, width: int, vector: int, element_bytes: int, inputs: int) -> int:
    """Few threads need few shuffles, and each has many bytes in flight. Many finish sooner."""
    vectors, vector_bytes = width // vector, vector * element_bytes
    lanes = next_power_of_2(vectors)
    threads = next_power_of_2(cdiv(width, min(_THREAD_ELEMENTS, 24 * vector)))
    if threads > 512:
        # Two programs of 512 threads share an SM, and one reads while the other writes.
        return 512 if width <= (20480 if vector_bytes == 16 else 16384) else 1024
    if load <= _SMALL_LOAD:
        # A second warp costs a row its barriers, which pays only if the SM has little else to do.
        if threads != 32 or load <= 2 * width:
            threads = min(next_power_of_2(cdiv(width, 16)), 512)
        if load <= max(4 * width, _SMALL_LOAD // 8):
            return max(threads, min(lanes, 32))
    # A narrow row is one chunk, so that a warp's access is one run of bytes.
    if lanes <= 8 if vector_bytes == 16 else vector_bytes == 8 and 0.75 * lanes < vectors <= 16:
        return lanes
    is_long = vector == 8 and inputs == 1 and load > 8 * _SMALL_LOAD
    if is_long and threads in (16, 32) and cdiv(width, 4 * threads) % 2:
        return threads // 2  # the last chunk would be half empty
    # Accesses coalesce if a chunk has 64 bytes of each row. With fewer, each chunk touches every
    # cache line of the tile, so a thread gets few of them: six of 2 bytes, down to three of 16.
    thread_bytes = 12 * (vector_bytes.bit_length() - 1)
    narrow = next_power_of_2(cdiv(width * element_bytes, thread_bytes))
    threads = max(threads, min(64 // vector_bytes, narrow))
    # Within a warp, a few long chunks move faster than many short ones.
    while threads < 32 and width * element_bytes * inputs > 60 * threads:
        threads *= 2
    return threads
