"""Whole columns of a SQLite file that may come from a stranger, read without changing anything."""

from __future__ import annotations

import collections
import contextlib
import itertools
import os
import sqlite3
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kprof.errors import InputError
from kprof.progress import reporter
from kprof.read.sqlite_pages import Pages, PerRow, Rows, UnusualRowsError
from kprof.read.sqlite_texts import Texts, no_texts
from kprof.records.timeline import NONE, Column, Table

MAX_FILE_BYTES = 64 << 30
MAX_ROWS = 100_000_000
_CHUNK_BYTES = 2 << 20  # it stays in a core's cache
_MOST_THREADS = 4


class Number(NamedTuple):
    """A column of whole numbers."""

    column: str
    null: int | None = None  # stands for a missing value or column. None: each row must have one
    dtype: str = "<i8"
    bits: tuple[int, int] | None = None  # to keep only some: the lowest, and their count


class Text(NamedTuple):
    """A column of texts."""

    column: str
    number: Callable[[list[str]], Column]  # gives each text a number
    counters: tuple[bytes, ...] = ()  # as `distinct_texts` takes them


class _Chunk(NamedTuple):
    rows: int
    numbers: list[PerRow]
    texts: Texts


class Database:
    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self.path = path
        self._connection = connection
        self._first_pages = dict(connection.execute("SELECT name, rootpage FROM sqlite_master"))

    def columns_of(self, table: str) -> set[str]:
        """Return a table's column names, or none if it is absent."""
        if table not in self._first_pages:
            return set()
        # A view, a virtual table or a computed column is a program, which might never end.
        if self._first_pages[table]:
            columns = self._connection.execute(f"PRAGMA table_xinfo({table})").fetchall()
            if not any(hidden for *_, hidden in columns):
                return {name for _, name, *_ in columns}
        raise damaged(self.path, f"{table} is not a plain table")

    def rows(self, table: str, *columns: str, where: str = "1") -> list[Any]:
        """Return a small table. A column that it lacks holds None, and a missing table is empty."""
        if not (held := self.columns_of(table)):
            return []
        picked = ", ".join(name if name in held else "NULL" for name in columns)
        return self._connection.execute(f"SELECT {picked} FROM {table} WHERE {where}").fetchall()

    def read(self, table: str, numbers: Mapping[str, Number], text: Text | None = None) -> Table:
        """Read a large table, as a column for each of `numbers`.

        The result's `text` has the number of each row's text, and NONE where there is none.
        """
        types = {name: number.dtype for name, number in numbers.items()}
        types |= {"text": "<i4"} if text else {}
        columns, rows = {name: np.empty(0, dtype) for name, dtype in types.items()}, 0
        chunks = self._chunks(table, list(numbers.values()), text)
        for chunks_left, (count, values, texts) in chunks:
            if text:
                labels = texts.joined.decode(errors="replace").split("\0")[:-1]
                if len(labels) != texts.positions.max() + 1:
                    raise damaged(self.path, f"a name in {table} holds a zero byte")
                values.append(np.append(text.number(labels), NONE)[texts.positions])
            if (end := rows + count) > MAX_ROWS:
                raise InputError(
                    f"{self.path} has over {MAX_ROWS:,} rows in {table}, which is the limit. "
                    "Export a part of the report with `nsys export --times`."
                )
            for name, chunk in zip(types, values, strict=True):
                if end > len(columns[name]):
                    # Room that is never written costs nothing, unlike keeping chunks to join them.
                    room = min(end + chunks_left * count * 9 // 8, MAX_ROWS)
                    held, columns[name] = columns[name], np.empty(room, types[name])
                    columns[name][:rows] = held[:rows]
                columns[name][rows:end] = chunk
            rows = end
        return {name: column[:rows] for name, column in columns.items()}

    def _chunks(
        self, table: str, numbers: list[Number], text: Text | None
    ) -> Iterator[tuple[int, _Chunk]]:
        """Yield each chunk with the count of those after it."""
        if not self.columns_of(table):
            return
        layout = self._connection.execute(f"PRAGMA table_info({table})").fetchall()
        reader = _ChunkReader(self.path, table, layout, numbers, text)
        # numpy works without Python's lock, so threads decode chunks side by side.
        pool = ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS))
        try:
            leaves = reader.pages.leaves(self._first_pages[table])
            parts = -(-len(leaves) // max(_CHUNK_BYTES // reader.pages.page_bytes, 1))
            started = (pool.submit(reader.read, part) for part in np.array_split(leaves, parts))
            # Only a few are ahead at a time, or they would wait in memory of their own.
            ahead = collections.deque(itertools.islice(started, _MOST_THREADS))
            for left in reversed(range(parts)):
                chunk = ahead.popleft().result()
                ahead.extend(itertools.islice(started, 1))
                reporter().check()
                if chunk:
                    yield left, chunk
        except (ValueError, IndexError):
            raise damaged(self.path, f"the rows of {table} cannot be read") from None
        finally:
            pool.shutdown(cancel_futures=True)


class _ChunkReader:
    """Reads the rows on some of a table's pages. Any thread may call it."""

    def __init__(
        self, path: Path, table: str, layout: list[Any], numbers: list[Number], text: Text | None
    ) -> None:
        self.pages = Pages(path)
        self._path, self._table, self._numbers = path, table, numbers
        self._positions = {name: at for at, name, *_ in layout}
        self._text = text if text and text.column in self._positions else None
        self._held = {name: null for name, null, *_ in numbers if name in self._positions}
        for column, null, *_ in numbers:
            if null is None and column not in self._positions:
                raise damaged(path, f"{table} has no column `{column}`")
        # A primary key may be kept outside its row.
        self._is_plain = self.pages.is_utf8 and not any(is_key for *_, is_key in layout)

    def read(self, leaves: Column) -> _Chunk | None:
        if not len(rows := self.pages.rows(leaves)):
            return None
        try:
            values, texts = self._decode(rows)
        except UnusualRowsError:
            values, texts = self._ask_sqlite(rows)
        known = dict(zip(self._held, values, strict=True))
        columns = []
        for name, null, _, bits in self._numbers:
            column: PerRow = known.get(name, null)
            columns.append(column >> bits[0] & (1 << bits[1]) - 1 if bits else column)
        return _Chunk(len(rows), columns, texts)

    def _decode(self, rows: Rows) -> tuple[list[PerRow], Texts]:
        if not self._is_plain:
            raise UnusualRowsError
        names = [*self._held, *([self._text.column] if self._text else [])]
        stored = rows.columns(len(self._positions), [self._positions[name] for name in names])
        values = [stored[self._positions[name]].integers(null) for name, null in self._held.items()]
        if self._text:
            return values, stored[self._positions[self._text.column]].texts(self._text.counters)
        return values, no_texts(len(rows))

    def _ask_sqlite(self, rows: Rows) -> tuple[list[PerRow], Texts]:
        picked = ", ".join([self._text.column if self._text else "NULL", *self._held])
        with contextlib.closing(_connect(self._path)) as connection:
            query = f"SELECT {picked} FROM {self._table} WHERE rowid"
            fetched = connection.execute(f"{query} BETWEEN ? AND ?", rows.id_range()).fetchall()
        if len(fetched) != len(rows):
            raise ValueError("the rows are out of order")
        texts, *columns = zip(*fetched, strict=True)
        values = []
        for (name, null), column in zip(self._held.items(), columns, strict=True):
            values.append(np.array([null if value is None else value for value in column]))
            if values[-1].dtype.kind != "i":
                raise damaged(self._path, f"`{name}` in {self._table} is not always a whole number")
        joined = "".join(f"{text}\0" for text in texts if text is not None).encode()
        has_text = np.array([text is not None for text in texts])
        return values, Texts(np.where(has_text, np.cumsum(has_text) - 1, NONE), joined)


def damaged(path: Path, why: str) -> InputError:
    return InputError(f"{path} is damaged: {why}.")


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Database]:
    _check_whole(path)
    try:
        with contextlib.closing(_connect(path)) as connection:
            yield Database(path, connection)
    except (sqlite3.Error, UnicodeDecodeError) as error:
        raise damaged(path, " ".join(str(error).split())[:200]) from None


def _connect(path: Path) -> sqlite3.Connection:
    # `immutable` keeps SQLite from locking the file and from making journals beside it.
    connection = sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro&immutable=1", uri=True)
    connection.text_factory = lambda data: data.decode(errors="replace")
    connection.execute("PRAGMA trusted_schema = OFF")
    return connection


def _check_whole(path: Path) -> None:
    size = path.stat().st_size
    if size > MAX_FILE_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_FILE_BYTES >> 30} GiB for SQLite.")
    with path.open("rb") as file:
        header = file.read(100)
    page_bytes, pages = int.from_bytes(header[16:18], "big"), int.from_bytes(header[28:32], "big")
    whole = max(100, (65536 if page_bytes == 1 else page_bytes) * pages)
    if size < whole:
        raise InputError(f"{path} is cut off: it has {size:,} of {whole:,} bytes. Copy it again.")
    log = path.with_name(f"{path.name}-wal")
    if log.is_file() and log.stat().st_size:
        raise InputError(f"{path} has unsaved changes in {log.name}. Close the program using it.")
