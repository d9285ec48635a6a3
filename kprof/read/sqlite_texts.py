"""Take texts from a SQLite file's pages, each only once: millions of rows share a few names."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kprof.records.timeline import NONE, Column

_LONGEST_BYTES = 256  # a longer text is taken each time
_SLOT_BITS = 16
_FACTORS = np.cumprod(np.full(_LONGEST_BYTES // 8, 0x9E3779B97F4A7C15, np.uint64))


class Texts(NamedTuple):
    positions: Column  # of each row's text among them, or NONE
    joined: bytes  # with a zero byte after each


def distinct_texts(data: Column, places: Column, sizes: Column, counters: Sequence[bytes]) -> Texts:
    """Return the texts at some places of `data`, with nearly all repeats left out.

    A counter is a start such as `, id = `. Where one stands at a text's first comma, with a digit
    after it, the rest of the text is not compared, and so may be another row's.
    """
    heads = fetched(data, places, min(int(sizes.max()) // 8 * 8 + 8, _LONGEST_BYTES))
    lengths = _compared_bytes(data, places, sizes, heads, counters) if counters else sizes
    width = min(int(lengths.max()) // 8 * 8 + 8, _LONGEST_BYTES)
    masks = np.tri(width + 1, width, -1, np.uint8) * np.uint8(0xFF)
    words = masks.view(np.uint64).take(lengths, axis=0, mode="clip")
    words &= heads.view(np.uint64)[:, : width // 8]
    # Each row is compared with the first that has its hash, and stands for itself if they differ.
    slots = (words @ _FACTORS[: width // 8] >> np.uint64(64 - _SLOT_BITS)).astype(np.int64)
    rows, table = np.arange(len(places)), np.empty(1 << _SLOT_BITS, np.int64)
    table[slots[::-1]] = rows[::-1]
    twins = table[slots]
    words ^= words.take(twins, axis=0)
    differs = (lengths != lengths[twins]) | (lengths > width)
    differs[np.flatnonzero(words) // words.shape[1]] = True
    twins[differs] = rows[differs]
    is_kept = twins == rows
    return Texts((np.cumsum(is_kept) - 1)[twins], _joined(data, places[is_kept], sizes[is_kept]))


def no_texts(rows: int) -> Texts:
    return Texts(np.full(rows, NONE, np.int32), b"")


def fetched(data: Column, places: Column, width: int) -> Column:
    """Return a row of bytes for each place."""
    windows = np.ndarray(len(data) - width + 1, f"V{width}", data, strides=(1,))
    block: Column = windows[places].view(np.uint8).reshape(-1, width)
    return block


def _compared_bytes(
    data: Column, places: Column, sizes: Column, heads: Column, counters: Sequence[bytes]
) -> Column:
    commas = (heads == ord(",")).argmax(axis=1)
    lengths = sizes.copy()
    for counter in counters:
        end = commas + len(counter)
        at = np.flatnonzero((end < sizes) & (data.take(places + end) - np.uint8(ord("0")) < 10))
        there = fetched(data, places[at] + commas[at], len(counter)).view(f"S{len(counter)}")
        at = at[there[:, 0] == counter]
        # With its first digit, or it would equal a text that ends just before that.
        lengths[at] = end[at] + 1
    return lengths


def _joined(data: Column, places: Column, sizes: Column) -> bytes:
    ends = np.cumsum(sizes + 1)
    # Each byte follows the one before it in the page, but for the first of each text.
    steps = np.ones(ends[-1], np.int32)
    steps[ends - sizes - 1] = places - np.append(0, (places + sizes)[:-1])
    joined = data.take(np.cumsum(steps, dtype=np.int32))
    joined[ends - 1] = 0
    return joined.tobytes()
