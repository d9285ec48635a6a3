"""Decode a table's pages in a SQLite file with numpy, as SQLite is slow to hand rows out.

The layout is that of https://www.sqlite.org/fileformat.html. Only plain rows are decoded.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from kprof.records.timeline import Column, distinct

_INTERIOR, _LEAF = 5, 13  # types of a table's pages
_DEEPEST = 20
_NULL, _REAL, _ZERO, _ONE, _FIRST_TEXT = 0, 7, 8, 9, 13  # types of values
_MORE = 0x80  # in a byte of a variable-length number
_SKIPPED_PAGES = 8  # reading these is quicker than seeking
_WIDEST_BYTES = 128  # of the values that are fetched together
_PADDING = 512  # after the last page, for reads of whole words and whole headers
_BYTES = np.append([0, 1, 2, 3, 4, 6, 8, 8, 0, 0, 0, 0], np.arange((1 << 14) - 12) // 2)  # by type
Types = Any  # one type for all rows, or a column of them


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
        self._starts = _after_varints(data, self._ids)

    def __len__(self) -> int:
        return len(self._ids)

    def id_range(self) -> tuple[int, int]:
        """Return the first and the last rowid."""
        ids = _varints(self._data, self._ids[[0, -1]])[0]
        return int(ids[0]), int(ids[1])

    def columns(self, count: int, wanted: Sequence[int]) -> dict[int, StoredColumn]:
        """Locate the `wanted` ones of the table's `count` columns."""
        header_bytes = self._data.take(self._starts)
        if self._sizes.max() > self._longest_bytes or header_bytes.max() >= _MORE:
            raise UnusualRowsError
        types = self._types(count, header_bytes)
        columns = {at: StoredColumn(self._data, types[at], self._starts) for at in wanted}
        stored = [at for at in wanted if np.any(_BYTES.take(types[at]))]
        # Values at fixed distances from each other are fetched together, which costs as one does.
        places, shift, last = self._starts + header_bytes, 0, max(stored, default=-1)
        shifts: dict[int, int] = {}
        for at in range(last + 1):
            shifts |= {at: shift} if at in stored else {}
            if at < last and not np.ndim(types[at]) and shift + _BYTES[types[at]] < _WIDEST_BYTES:
                shift += int(_BYTES[types[at]])
                continue
            block = _block(self._data, places, max(shifts.values()) + 8) if shifts else None
            for column, offset in shifts.items():
                columns[column] = StoredColumn(self._data, types[column], places, block, offset)
            places, shift, shifts = places + (_BYTES.take(types[at]) + shift), 0, {}
        if (places - self._starts > self._sizes).any():
            raise ValueError("a row is shorter than its values")
        return columns

    def _types(self, count: int, header_bytes: Column) -> list[Types]:
        """Return each column's types. Most take one byte, so eight are read at a time."""
        types: list[Types] = []
        is_short = (header_bytes == count + 1).all()
        headers = _block(self._data, self._starts + 1, -(-count // 8) * 8 if is_short else 1)
        for first in range(0, count, 8) if is_short else ():
            table = headers[:, first : first + 8]
            words = headers.view("<i8")[:, first // 8]
            differ = int(np.bitwise_or.reduce(words ^ words[0])).to_bytes(8, "little", signed=True)
            if any((differ[at] | table[0, at]) & _MORE for at in range(min(8, count - first))):
                break
            types += [table[:, at].copy() if differ[at] else int(table[0, at]) for at in range(8)]
        if len(types) >= count:
            return types
        types, places = [], self._starts + 1
        for _ in range(count):
            column, places = _varints(self._data, places)
            types.append(column if column.min() < column.max() else int(column[0]))
        if (places != self._starts + header_bytes).any() or max(map(np.max, types)) >= len(_BYTES):
            raise UnusualRowsError  # as when a column was added later
        return types


@dataclass(frozen=True)
class StoredColumn:
    data: Column
    types: Types
    places: Column  # in `data`, of each value less `offset`
    block: Column | None = None  # the bytes from each of those places on
    offset: int = 0

    def integers(self, null: int | None) -> Column:
        """Return the values, with `null` for each that is missing."""
        types, low, high = self.types, np.min(self.types), np.max(self.types)
        if high > _ONE or np.any(types == _REAL) or (low == _NULL and null is None):
            raise UnusualRowsError
        if low == high and not _BYTES[low]:
            value = np.int64(null or 0) if low == _NULL else np.int64(low) - _ZERO
            return np.broadcast_to(value, self.places.shape)
        if self.block is None:
            values = np.zeros(len(self.places), np.int64)
        else:
            strides = self.block.strides[:1]
            words = np.ndarray(len(self.places), ">i8", self.block, self.offset, strides)
            values = words.astype(np.int64)
            values >>= 64 - 8 * _BYTES.take(types)
        if low == _NULL:
            values[types == _NULL] = null or 0
        if high >= _ZERO:
            np.copyto(values, types == _ONE, where=types >= _ZERO)
        return values

    def texts(self) -> tuple[Column, bytes]:
        """Return which rows have a text, and those texts with a zero byte after each."""
        types = np.broadcast_to(self.types, self.places.shape)
        has_text = types != _NULL
        if not len(types := types[has_text]):
            return has_text, b""
        if types.min() < _FIRST_TEXT:
            raise UnusualRowsError
        sizes = _BYTES.take(types) + 1
        ends = np.cumsum(sizes)
        # Each byte follows the one before it in the page, but for the first of each text.
        steps = np.ones(ends[-1], np.int32)
        places = self.places[has_text] + self.offset
        steps[ends - sizes] = places - np.append(0, (places + sizes - 1)[:-1])
        joined = self.data.take(np.cumsum(steps, dtype=np.int32))
        joined[ends - 1] = 0
        return has_text, joined.tobytes()


def _cells(data: Column, starts: Column, kind: int) -> tuple[Column, Column]:
    """Return where each cell of these pages begins, and how many each page has."""
    if (data[starts] != kind).any():
        raise ValueError("a table has a page of another kind")
    counts = _numbers(data, starts + 3, ">u2")
    lists = (starts + (12 if kind == _INTERIOR else 8)) // 2 - (np.cumsum(counts) - counts)
    pointers = data.view(">u2").take(np.repeat(lists, counts) + np.arange(counts.sum()))
    return np.repeat(starts, counts) + pointers, counts


def _block(data: Column, places: Column, width: int) -> Column:
    """Return a row of bytes for each place."""
    windows = np.ndarray(len(data) - width + 1, f"V{width}", data, strides=(1,))
    block: Column = windows[places].view(np.uint8).reshape(-1, width)
    return block


def _numbers(data: Column, places: Column, dtype: str) -> Column:
    return _block(data, places, np.dtype(dtype).itemsize).view(dtype)[:, 0].astype(np.int64)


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
    more = np.ones(len(places), bool)
    for _ in range(8):
        is_last = data.take(places) < _MORE
        places = places + more
        more &= ~is_last
        if not more.any():
            return places
    raise ValueError("a row's id is out of range")
