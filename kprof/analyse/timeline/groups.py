"""Counts, sums and medians by group."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kprof.records.timeline import Column, Table, numbered


class Spread(NamedTuple):
    """The count, sum and range of the values that share a key."""

    key: int
    rows: int
    total: int
    least: int
    median: int
    most: int


def durations(rows: Table) -> Column:
    durations_ns: Column = rows["end_ns"] - rows["start_ns"]
    return durations_ns


def median(values: Column) -> int:
    """Return the median, rounded toward 0. `np.median` would import `np.ma`, which is slow."""
    middle = len(values) // 2
    parted = np.partition(values, middle)
    below = parted[middle] if len(values) % 2 else parted[:middle].max()
    return int((float(below) + float(parted[middle])) / 2)


def spreads(keys: Column, values: Column) -> Iterator[Spread]:
    """Yield the figures of each key, largest total first. No value may be negative."""
    if not len(keys):
        return
    known, group = numbered(keys)
    bits = int(values.max()).bit_length()
    if bits + len(known).bit_length() < 63:
        values = np.sort(group << bits | values) & ((1 << bits) - 1)
    else:
        values = values[np.lexsort((values, group))]
    counts = np.bincount(group)
    first = np.cumsum(counts) - counts
    totals = np.add.reduceat(values, first)
    medians = (values[first + (counts - 1) // 2] + values[first + counts // 2]) // 2
    columns = (known, counts, totals, values[first], medians, values[first + counts - 1])
    order = np.argsort(-totals, kind="stable")
    yield from map(Spread, *(column[order].tolist() for column in columns))
