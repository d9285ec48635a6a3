"""Decode a table's pages in a SQLite file with numpy, as SQLite is slow to hand rows out.

The layout is that of https://www.sqlite.org/fileformat.html. Only plain rows are decoded.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from kprof.read.sqlite_texts import Texts, distinct_texts, fetched, no_texts
from kprof.records.timeline import Column, distinct

_INTERIOR, _LEAF = 5, 13  # types of a table's pages
_DEEPEST = 20
_NULL, _REAL, _ZERO, _ONE, _FIRST_TEXT = 0, 7, 8, 9, 13  # types of values
_MORE = 0x80  # in a byte of a variable-length number
_SKIPPED_PAGES = 8  # reading these is quicker than seeking
_FETCHED_BYTES = 40  # of the values that are fetched together, which costs as one does
_PADDING = 512  # after the last page, for reads of whole words and whole headers
_BYTES = np.append([0, 1, 2, 3, 4, 6, 8, 8, 0, 0, 0, 0], np.arange((1 << 14) - 12) // 2)  # by type
PerRow = Any  # one integer for all rows, or a column of them


class UnusualRowsError(Exception):
    """These rows are for SQLite itself to read: too long for a page, say, or not numbers."""


class Pages:
    """A file's pages. Damage raises `ValueError` or `IndexError`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("rb") as file:
            header = file.read(100)
        self.page_bytes = int.from_bytes(header[16:18], "big") or 1
        self.page_bytes = 1 << 16 if self.page_bytes == 1 else self.page_bytes
        self.longest_row_bytes = self.page_bytes - header[20] - 35
        self.is_utf8 = header[56:60] == b"\0\0\0\1"
        self._count = path.stat().st_size // self.page_bytes

    def leaves(self, root: int) -> Column:
        """Return the numbers of the pages that hold a table's rows, in the rows' order."""
        level = np.array([root])
        with self._path.open("rb", buffering=0) as file:
            for _ in range(_DEEPEST):
                if self._read(file, level[:1])[0][0] != _INTERIOR:
                    return level
                data, starts = self._read(file, level)
                cells, counts = _cells(data, starts, _INTERIOR)
                # Each cell begins with a child's number, and the page's header ends with the last.
                places = np.insert(cells, np.cumsum(counts), starts + 8)
                level = _numbers(data, places, ">u4")
                if len(distinct(level)) < len(level):
                    break
        raise ValueError("its pages form no tree")

    def rows(self, leaves: Column) -> Rows:
        with self._path.open("rb", buffering=0) as file:
            data, starts = self._read(file, leaves)
        return Rows(data, _cells(data, starts, _LEAF)[0], self.longest_row_bytes)

    def _read(self, file: BinaryIO, pages: Column) -> tuple[Column, Column]:
        """Return the bytes of some pages and of a few between them, and where each page begins."""
        if pages.min() < 2 or pages.max() > self._count:
            raise ValueError("a page is outside the file")
        steps = np.diff(pages, prepend=pages[0] - 1)
        jumps = (steps < 1) | (steps > _SKIPPED_PAGES)
        starts = (np.cumsum(np.where(jumps, 1, steps)) - 1) * self.page_bytes
        data = np.empty(starts[-1] + self.page_bytes + _PADDING, np.uint8)
        data[-_PADDING:] = 0
        firsts = np.append(0, np.flatnonzero(jumps))
        edges = [*starts[firsts].tolist(), len(data) - _PADDING]
        for page, start, end in zip(pages[firsts].tolist(), edges, edges[1:], strict=False):
            file.seek((page - 1) * self.page_bytes)
            if file.readinto(data[start:end]) != end - start:  # type: ignore[attr-defined]
                raise ValueError("it changed while it was read")
        return data, starts


class Rows:
    """The rows on some pages."""

    def __init__(self, data: Column, cells: Column, longest_bytes: int) -> None:
        self._data, self._longest_bytes = data, longest_bytes
        self._sizes, self._ids = _varints(data, cells)
        self._starts = _after_varints(data, self._ids) if len(cells) else cells

    def __len__(self) -> int:
        return len(self._ids)

    def id_range(self) -> tuple[int, int]:
        """Return the first and the last rowid."""
        ids = _varints(self._data, self._ids[[0, -1]])[0]
        return int(ids[0]), int(ids[1])

    def columns(self, count: int, wanted: Sequence[int]) -> dict[int, StoredColumn]:
        """Locate the `wanted` ones of the table's `count` columns."""
        if self._sizes.max() > self._longest_bytes or count >= _MORE - 1:
            raise UnusualRowsError
        data = self._data
        header, places, shift, block = self._header(count)
        kinds = {at: _Types.of(header[at]) for at in wanted}
        columns = {at: StoredColumn(data, types, places) for at, types in kinds.items()}
        stored = [at for at, types in kinds.items() if not types.is_empty]
        for at in range(max(stored, default=-1) + 1):
            types = kinds.get(at) or _Types.of(header[at])
            if at in stored:
                if types.high <= _ONE and (block is None or shift + 8 > block.shape[1]):
                    places, shift = places + shift, 0
                    block = fetched(data, places, _FETCHED_BYTES)
                columns[at] = StoredColumn(data, types, places, block, shift)
            if isinstance(types.sizes, int):
                shift += types.sizes
            else:
                places, block = places + types.sizes, None
        if (self._sizes - (places - self._starts)).min() < shift:
            raise ValueError("a row is shorter than its values")
        return columns

    def _header(self, count: int) -> tuple[list[PerRow], Column, int, Column | None]:
        """Return each column's types, places near the values, how near, and the bytes there."""
        header: list[PerRow] = []  # it begins with its own size
        places = self._starts
        while True:
            left = count + 1 - len(header)
            block = fetched(self._data, places, (left + _FETCHED_BYTES) // 8 * 8)
            header += (short := _short_types(block, left))
            if len(short) == left:
                break
            types, places = _varints(self._data, places + len(short))
            header.append(types)
            if types.max() >= len(_BYTES):
                raise UnusualRowsError
        if np.any(header[0] != (left if places is self._starts else places - self._starts + left)):
            raise UnusualRowsError  # as when a column was added later
        return header[1:], places, left, block


class _Types(NamedTuple):
    """The types of a column's values, and their sizes in bytes."""

    each: PerRow
    low: int
    high: int
    sizes: PerRow

    @classmethod
    def of(cls, types: PerRow) -> _Types:
        if isinstance(types, int):
            return cls(types, types, types, int(_BYTES[types]))
        types = np.ascontiguousarray(types)
        low, high = int(types.min()), int(types.max())
        is_even = low == high or (low, high) == (_ZERO, _ONE)
        return cls(types, low, high, int(_BYTES[low]) if is_even else _BYTES.take(types))

    @property
    def is_empty(self) -> bool:
        return not (self.sizes if isinstance(self.sizes, int) else self.sizes.any())


class StoredColumn(NamedTuple):
    data: Column
    types: _Types
    places: Column  # in `data`, of each value less `offset`
    block: Column | None = None  # the bytes from each of those places on
    offset: int = 0

    def integers(self, null: int | None) -> PerRow:
        """Return the values, with `null` for each that is missing."""
        types, low, high, sizes = self.types
        has_reals = low <= _REAL <= high and np.any(types == _REAL)
        if high > _ONE or has_reals or (low == _NULL and null is None):
            raise UnusualRowsError
        if low == high and not sizes:
            return null if low == _NULL else low - _ZERO
        if self.block is None:
            values = np.zeros(len(self.places), np.int64)
        else:
            strides = self.block.strides[:1]
            words = np.ndarray(len(self.places), ">i8", self.block, self.offset, strides)
            values = words.astype(np.int64)
            values >>= 64 - 8 * sizes
        if low == _NULL:
            values[types == _NULL] = null or 0
        if high >= _ZERO:
            np.copyto(values, types == _ONE, where=types >= _ZERO)
        return values

    def texts(self, counters: Sequence[bytes]) -> Texts:
        """Return the values as `distinct_texts` does."""
        types = np.broadcast_to(self.types.each, self.places.shape)
        rows, texts = np.flatnonzero(types), no_texts(len(types))
        if not len(rows):
            return texts
        if (types := types[rows]).min() < _FIRST_TEXT:
            raise UnusualRowsError
        places = self.places[rows] + self.offset
        texts.positions[rows], joined = distinct_texts(
            self.data, places, _BYTES.take(types), counters
        )
        return Texts(texts.positions, joined)


def _short_types(rows: Column, count: int) -> list[PerRow]:
    """Return the first numbers of each row, up to one that takes more than a byte in any row."""
    differ = b""
    for words in rows.view("<u8").T[: -(-count // 8)]:  # eight are compared at a time
        differ += int(np.bitwise_or.reduce(words ^ words[0])).to_bytes(8, "little")
    first = rows[0, :count].tolist()
    count = next((at for at in range(count) if (first[at] | differ[at]) & _MORE), count)
    return [rows[:, at] if differ[at] else first[at] for at in range(count)]


def _cells(data: Column, starts: Column, kind: int) -> tuple[Column, Column]:
    """Return where each cell of these pages begins, and how many each page has."""
    if (data[starts] != kind).any():
        raise ValueError("a table has a page of another kind")
    counts = _numbers(data, starts + 3, ">u2")
    if counts.max() > len(data) // len(starts):
        raise ValueError("a page has more cells than bytes")
    # Every page's list is taken as long as the longest, and the surplus is then dropped.
    places = np.arange(counts.max(), dtype=np.uint16)
    lists = fetched(data, starts + (12 if kind == _INTERIOR else 8), 2 * max(len(places), 1))
    cells = lists.view(">u2")[:, : len(places)][places < counts.astype(np.uint16)[:, None]]
    return np.repeat(starts, counts) + cells, counts


def _numbers(data: Column, places: Column, dtype: str) -> Column:
    return fetched(data, places, np.dtype(dtype).itemsize).view(dtype)[:, 0].astype(np.int64)


def _varints(data: Column, places: Column) -> tuple[Column, Column]:
    """Return variable-length numbers of up to 56 bits, and the place after each."""
    values, after = data.take(places), places + 1
    if values.max(initial=0) < _MORE:
        return values, after
    more = np.flatnonzero(values >= _MORE)
    values = (values & 0x7F).astype(np.int64)
    for _ in range(7):
        byte = data.take(after[more])
        values[more] = values[more] << 7 | byte & 0x7F
        after[more] += 1
        if not len(more := more[byte >= _MORE]):
            return values, after
    raise ValueError("a number is too long")


def _after_varints(data: Column, places: Column) -> Column:
    """Return the place after each of some variable-length numbers, which ascend."""
    lengths = _varints(data, places[[0, -1]])[1] - places[[0, -1]]
    if lengths[0] == lengths[1]:
        return places + int(lengths[0])
    return _varints(data, places)[1]
