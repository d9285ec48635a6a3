"""kprof decodes a SQLite file's pages itself. SQLite's own answers are the reference."""

import contextlib
import random
import re
import sqlite3

import numpy as np
import pytest

from kprof.errors import InputError
from kprof.read import sqlite_columns
from kprof.read.sqlite_columns import Number, Text, opened
from kprof.read.tracing import Names

COLUMNS = "abcdefghijk"
NUMBERS = {name: Number(name, -7) for name in "abdk"}
EDGES = [0, 1, None, *(sign * (1 << bits) - less for bits in (7, 15, 23, 31, 47, 62)
                       for sign in (1, -1) for less in (0, 1))]  # fmt: skip


def write(path, *, longest=40, before="", after="", key=""):
    pick = random.Random(0)

    def row(at):
        text = pick.choice([None, "", "é" * pick.randrange(longest // 2)])
        others = (pick.choice([None, 2.5, 1 << 40]) for _ in range(6))
        return at * 1_000_003, pick.choice(EDGES), text, 9, *others, pick.choice(EDGES)

    with contextlib.closing(sqlite3.connect(path)) as database:
        database.executescript(f"{before}; CREATE TABLE t (a {key}, {', '.join(COLUMNS[1:])})")
        database.executemany(f"INSERT INTO t VALUES (?{', ?' * 10})", map(row, range(3000)))
        database.executescript(after)
        return database.execute("SELECT a, b, d, k, c FROM t ORDER BY rowid").fetchall()


def read(path):
    texts = Names()

    def number(labels):
        return np.array([texts[text] for text in labels], int)

    with opened(path) as database:
        *numbers, labels = database.read("t", NUMBERS, Text("c", number)).values()
    known = [*texts, None]
    return list(zip(*map(np.ndarray.tolist, numbers), (known[at] for at in labels), strict=True))


@pytest.mark.parametrize(
    ("how", "is_plain"),
    [
        ({}, True),
        ({"longest": 900}, True),
        ({"before": "PRAGMA page_size = 512"}, True),
        ({"before": "PRAGMA page_size = 65536"}, True),
        ({"before": "PRAGMA auto_vacuum = FULL"}, True),
        ({"after": "DELETE FROM t WHERE rowid % 500 > 100; UPDATE t SET c = c || c"}, True),
        ({"after": "UPDATE t SET rowid = rowid << 30"}, True),
        ({"after": "DELETE FROM t"}, True),
        ({"longest": 9000}, False),
        ({"before": "PRAGMA encoding = 'UTF-16le'"}, False),
        ({"after": "ALTER TABLE t DROP k; ALTER TABLE t ADD k DEFAULT 5"}, False),
        ({"key": "INTEGER PRIMARY KEY"}, False),
    ],
)
def test_columns_are_those_that_sqlite_gives(tmp_path, monkeypatch, how, is_plain):
    monkeypatch.setattr(sqlite_columns, "_CHUNK_BYTES", 20_000)
    if is_plain:
        monkeypatch.delattr(sqlite_columns._ChunkReader, "_ask_sqlite")
    rows = write(path := tmp_path / "t.sqlite", **how)
    assert read(path) == [(*(-7 if n is None else n for n in row), text) for *row, text in rows]


def test_texts_are_the_same_only_if_all_before_their_counter_is(tmp_path):
    pick = random.Random(0)
    starts = ["", "a", "a" * 7, "a" * 8, "a,", "é" * 127, "é" * 127 + "ab", "é" * 200, "é" * 201]
    tails = ["", ", id = ", ", id = x", ", id = 1", ", id = 12, id = 3", ", id = 2", ", di = 1"]
    texts = [pick.choice(starts) + pick.choice(tails) + pick.choice(["", "b"]) for _ in range(3000)]
    with contextlib.closing(sqlite3.connect(path := tmp_path / "t.sqlite")) as database, database:
        database.execute("CREATE TABLE t (c)")
        database.executemany("INSERT INTO t VALUES (?)", zip(texts))
    seen = []

    def number(labels):
        seen.extend(labels)
        return np.arange(len(seen) - len(labels), len(seen))

    with opened(path) as database:
        numbers = database.read("t", {}, Text("c", number, (b", id = ",)))["text"]
    tail = re.compile(r"(, id = \d).*")
    assert [tail.sub(r"\1", seen[at]) for at in numbers] == [tail.sub(r"\1", t) for t in texts]
    assert sum(len(text) < 40 for text in seen) < 100


def test_a_damaged_page_gives_a_message_or_rows(tmp_path):
    write(path := tmp_path / "t.sqlite", after="DELETE FROM t WHERE rowid > 300; VACUUM")
    whole, pick, messages = path.read_bytes(), random.Random(0), 0
    for _ in range(150):
        at = pick.randrange(1, len(whole) // 4096) * 4096 + pick.choice([0, 3, 8, 20, 4000])
        path.write_bytes(whole[:at] + pick.randbytes(3) + whole[at + 3 :])
        try:
            read(path)
        except InputError as error:
            messages += "is damaged" in error.message
    assert messages > 50
