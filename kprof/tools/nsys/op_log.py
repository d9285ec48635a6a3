"""Add the torch ops that the preloaded library timed to an nsys export, as NVTX ranges."""

from __future__ import annotations

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from kprof.protocol.native import CLOCK_MARK, MARK_EVERY_NS, OP_RECORD
from kprof.records.timeline import Column, numbered

_MARK, _RANGE, _DOMAIN = 34, 59, 75  # types of NVTX events
_MARKS = f"FROM NVTX_EVENTS WHERE eventType = {_MARK} AND text = '{CLOCK_MARK}'"
_INSERT = (
    "INSERT INTO NVTX_EVENTS (start, end, globalTid, textId, eventType, domainId) "
    f"VALUES (?, nullif(?, -1), ?, ?, {_RANGE}, 0)"
)
# The library and Python may each create kprof's on another thread, and `nsys stats` then fails.
_DROP_REPEATED_DOMAINS = (
    f"DELETE FROM NVTX_EVENTS WHERE eventType = {_DOMAIN} AND rowid NOT IN (SELECT min(rowid) "
    f"FROM NVTX_EVENTS WHERE eventType = {_DOMAIN} GROUP BY globalTid >> 24, domainId)"
)
_SLOWEST_MARK = 3  # times the median. A slower one was interrupted, and tells the time less well.


def add_op_ranges(export: Path, log: Path) -> None:
    """Put the ranges in the place of the clock's marks. Raises `sqlite3.Error`."""
    processes: dict[str, list[Path]] = {}
    for file in sorted(log.glob("*.ops")):
        processes.setdefault(file.name.partition("-")[0], []).append(file)
    with contextlib.closing(sqlite3.connect(export)) as database, database:
        if not database.execute("PRAGMA table_info(NVTX_EVENTS)").fetchall():
            return
        for setting in ("journal_mode", "synchronous"):
            database.execute(f"PRAGMA {setting} = OFF")
        database.execute(_DROP_REPEATED_DOMAINS)
        if not processes:
            return
        marks = database.execute(f"SELECT uint64Value, start, globalTid {_MARKS}").fetchall()
        recorded = {payload: (at_ns, thread) for payload, at_ns, thread in marks}
        database.execute(f"DELETE {_MARKS}")
        texts = _add_names(database, log)
        for files in processes.values():
            for columns in _ranges(files, recorded, texts):
                database.executemany(_INSERT, zip(*columns, strict=True))


def _add_names(database: sqlite3.Connection, log: Path) -> dict[int, int]:
    """Return the id of each name's text by its hash. The text is as `emit_nvtx` would have it."""
    ids = {}
    for file in log.glob("*.name"):
        text = f"{file.read_text(errors='replace')}, seq = 0"
        added = database.execute("INSERT INTO StringIds (value) VALUES (?)", (text,))
        ids[int(file.stem, 16)] = added.lastrowid or 0
    return ids


def _ranges(
    files: list[Path], recorded: dict[int, tuple[int, int]], texts: dict[int, int]
) -> Iterator[list[list[int]]]:
    """Yield the columns for each file of one process, with only what ran while nsys recorded."""
    marks = np.concatenate([rows[rows["name"] == 0] for rows in map(_records, files)])
    marks = np.sort(marks[[at in recorded for at in marks["start_ns"].tolist()]], order="start_ns")
    if not len(marks):
        return
    at_ns, nsys_threads = np.array([recorded[at] for at in marks["start_ns"].tolist()]).T
    threads = dict(zip(marks["thread"].tolist(), nsys_threads.tolist(), strict=True))
    took_ns = marks["end_ns"] - marks["start_ns"]
    # Any error is to the early side, where it is harmless: an op outlasts its last launch's start.
    offsets_ns = at_ns - marks["end_ns"] + took_ns.min() // 2
    quick = took_ns <= _SLOWEST_MARK * np.median(took_ns)
    first_ns, base_ns = marks["start_ns"][0], offsets_ns[0]
    known = marks["end_ns"][quick] - first_ns, offsets_ns[quick] - base_ns

    def on_nsys_clock(own_ns: Column) -> Column:
        drift_ns = np.interp(own_ns - first_ns, *known).astype(np.int64)
        return np.asarray(own_ns + base_ns + drift_ns)

    for rows in map(_records, files):
        start_ns, end_ns = on_nsys_clock(rows["start_ns"]), on_nsys_clock(rows["end_ns"])
        end_ns[(rows["end_ns"] == 0) | (end_ns > at_ns[-1] + 2 * MARK_EVERY_NS)] = -1
        columns = start_ns, end_ns, _mapped(rows["thread"], threads), _mapped(rows["name"], texts)
        kept = (start_ns >= max(0, at_ns[0] - MARK_EVERY_NS)) & (columns[2] >= 0)
        kept &= (start_ns <= at_ns[-1] + 2 * MARK_EVERY_NS) & (columns[3] >= 0)
        yield [column[kept].tolist() for column in columns]


def _records(file: Path) -> Column:
    rows = np.fromfile(file, np.dtype(list(OP_RECORD)))
    written: Column = rows[rows["start_ns"] != 0]
    return written


def _mapped(keys: Column, values: dict[int, int]) -> Column:
    """Return the value for each key, or -1."""
    known, positions = numbered(keys)
    mapped = np.array([values.get(key, -1) for key in known.tolist()], np.int64)
    return mapped[positions]
