"""Which moments lie in which ranges, for all threads at once.

Each thread gets its own stretch of one axis, so a single binary search serves them all.
A range holds its start but not its end.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kprof.errors import InputError
from kprof.records.timeline import NONE, Column, Table, distinct, pairs, take


@dataclass(frozen=True)
class RowsInRanges:
    """The rows inside each group of ranges, with no row twice in a group.

    Group `group[i]` has the rows `order[low[i]:high[i]]`.
    """

    order: Column
    group: Column
    low: Column
    high: Column

    def sums(self, values: Column, groups: int) -> Column:
        before = np.append(0, np.cumsum(values[self.order], dtype=np.int64))
        return sums(self.group, before[self.high] - before[self.low], groups)

    def mask(self) -> Column:
        rows = len(self.order)
        edges = np.bincount(self.low, minlength=rows + 1) - np.bincount(
            self.high, minlength=rows + 1
        )
        inside = np.empty(rows, bool)
        inside[self.order] = np.cumsum(edges)[:rows] > 0
        return inside


def sums(groups: Column, values: Column, count: int) -> Column:
    """Sum values by group exactly, where `np.bincount` would round to doubles."""
    total = np.zeros(count, np.int64)
    np.add.at(total, groups, values.astype(np.int64, copy=False))
    return total


def sort_keys(groups: Column) -> Column:
    """Return groups as 16-bit integers if they fit, which numpy sorts in linear time."""
    return groups.astype(np.uint16) if groups.max(initial=0) < 1 << 16 else groups


def rows_in_ranges(
    ranges: Table, groups: Column, rows: Table, when: str = "launch_ns"
) -> RowsInRanges:
    """Return the rows whose time `when` lies in the ranges, which are numbered by `groups`."""
    starts, ends, moments = _on_one_axis(ranges, rows, when)
    order = np.argsort(moments, kind="stable")
    moments = moments[order]
    by_start = np.argsort(starts, kind="stable")
    low, ends = np.searchsorted(moments, starts[by_start]), ends[by_start]
    # Most ranges hold no row, and need no second search.
    held = np.flatnonzero(np.append(moments, np.iinfo(np.int64).max)[low] < ends)
    group, low, high = groups[by_start[held]], low[held], np.searchsorted(moments, ends[held])
    del starts, ends, moments
    by_group = np.argsort(sort_keys(group), kind="stable")
    group, low, high = group[by_group], low[by_group], high[by_group]
    # A range inside another of its group, as in a recursion, adds only what is new.
    offset = group.astype(np.int64) * (len(order) + 1)
    reached = np.maximum.accumulate(offset + high)
    low[1:] = np.maximum(low[1:], reached[:-1] - offset[1:])
    return RowsInRanges(order, group, np.minimum(low, high), high)


def inside(ranges: Table, rows: Table, when: str = "launch_ns") -> Column:
    """Return whether each row lies in any range of its thread."""
    if not len(ranges["start_ns"]):
        return np.zeros(len(rows[when]), bool)
    return rows_in_ranges(ranges, np.zeros(len(ranges["start_ns"]), np.int32), rows, when).mask()


def innermost(ranges: Table, rows: Table, when: str = "launch_ns") -> Column:
    """Return, for each row, the position of the range around it that began last, or NONE."""
    if not len(ranges["start_ns"]):
        return np.full(len(rows[when]), NONE)
    starts, ends, moments = _on_one_axis(ranges, rows, when)
    order = np.argsort(starts, kind="stable")
    if (starts[order][1:] == starts[order][:-1]).any():
        order = np.lexsort((-ends, starts))
    starts, ends = starts[order], ends[order]
    at = np.searchsorted(starts, moments, side="right") - 1
    latest_end = np.maximum.accumulate(ends)
    at[latest_end[at] <= moments] = NONE
    late = np.flatnonzero((at != NONE) & (ends[at] <= moments))
    if len(late):
        at[late] = _last_open(ends, at[late], moments[late])
    return np.where(at == NONE, NONE, order[at])


def outermost(ranges: Table, rows: Table, when: str = "launch_ns") -> Column:
    """Return, for each row, the position of the range around it that began first, or NONE."""
    if not len(ranges["start_ns"]):
        return np.full(len(rows[when]), NONE)
    starts, ends, moments = _on_one_axis(ranges, rows, when)
    order = np.lexsort((-ends, starts))
    latest_end = np.maximum.accumulate(ends[order])
    at = order[np.minimum(np.searchsorted(latest_end, moments, side="right"), len(order) - 1)]
    return np.where((starts[at] <= moments) & (moments < ends[at]), at, NONE)


def repeats(ranges: Table, groups: Column) -> Column:
    """Return whether each range lies inside another of its group on its thread: a recursion."""
    nested = np.zeros(len(groups), bool)
    starts, ends, _ = _on_one_axis(ranges, take(ranges, nested), "start_ns")
    order = np.argsort(starts, kind="stable")
    order = order[np.argsort(sort_keys(groups[order]), kind="stable")]
    group = groups[order]
    overlaps = (group[1:] == group[:-1]) & (starts[order[1:]] < ends[order[:-1]])
    if not overlaps.any():
        return nested
    order = order[np.isin(group, distinct(group[1:][overlaps]))]
    order = order[np.lexsort((-ends[order], starts[order], groups[order]))]
    # Each group gets its own stretch of ranks, so that one running maximum serves them all.
    ranks = np.searchsorted(np.sort(ends[order]), ends[order])
    ranks += groups[order].astype(np.int64) * len(order)
    nested[order[1:]] = ranks[1:] <= np.maximum.accumulate(ranks)[:-1]
    nested[ranges["thread"] == NONE] = False
    return nested


def _last_open(ends: Column, at: Column, moments: Column) -> Column:
    """Return the last range up to `at` that ends after each moment, by a tree of latest ends."""
    levels = [ends]
    while len(levels[-1]) > 1:
        below = levels[-1]
        levels.append(np.maximum.reduceat(below, np.arange(0, len(below), 2)))
    height = np.zeros(len(at), np.int8)
    walking = np.arange(len(at))
    for level, latest in enumerate(levels):
        # Up: the blocks to the left of a node, nearest first, are its ancestors' left siblings.
        node = at[walking]
        is_open = (node % 2 == 1) & (latest[node - 1] > moments[walking])
        at[walking] = np.where(is_open, node - 1, node // 2)
        height[walking] = level
        walking = walking[~is_open]
    for level in range(len(levels) - 2, -1, -1):
        walking = np.flatnonzero(height > level)
        right = np.minimum(at[walking] * 2 + 1, len(levels[level]) - 1)
        at[walking] = np.where(levels[level][right] > moments[walking], right, at[walking] * 2)
    return at


def _on_one_axis(ranges: Table, rows: Table, when: str) -> tuple[Column, Column, Column]:
    """Return the starts, ends and moments, each moved to its thread's stretch of the axis."""
    own = pairs(ranges["process"], ranges["thread"])
    threads = distinct(own)
    if not len(threads):
        return own, own, np.zeros(len(rows[when]), np.int64)
    first = int(ranges["start_ns"].min()) - 1
    span = int(ranges["end_ns"].max()) - first + 1
    if span * len(threads) >= 1 << 62:
        raise InputError(f"The timeline has too many threads ({len(threads):,}) for its length.")
    shift = np.searchsorted(threads, own) * span - first
    asked = pairs(rows["process"], rows["thread"])
    lane = np.minimum(np.searchsorted(threads, asked), len(threads) - 1)
    moments = np.clip(rows[when] - first, 0, span - 1) + lane * span
    moments[(threads[lane] != asked) | (rows["thread"] == NONE)] = -1
    return ranges["start_ns"] + shift, ranges["end_ns"] + shift, moments
