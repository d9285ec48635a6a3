"""Give each launch its build, its torch op and the ranges that it counts for."""

from __future__ import annotations

import dataclasses

import numpy as np

from kprof.analyse.timeline.spans import innermost, inside, outermost
from kprof.records.timeline import (
    AUTOTUNE,
    CAPTURED,
    CONFIG,
    LABEL,
    NONE,
    OP,
    USER,
    WORK_TABLES,
    Column,
    Table,
    Timeline,
    distinct,
    pairs,
    take,
)


def attributed(timeline: Timeline) -> Timeline:
    """Return the timeline with its `tuning`, `op`, `config` and `build` columns filled in."""
    timeline = _with_ranges_around_calls(timeline)
    searches = of_kind(timeline, AUTOTUNE)
    work = {
        kind: {**rows, "tuning": inside(searches, rows).astype("<i1")}
        for kind in WORK_TABLES
        for rows in [timeline.table(kind)]
    }
    kernels = work["kernels"]
    asked = dict(kernels)
    if CAPTURED[0] in kernels:
        # A graph's kernel was last seen by Python when the graph captured it.
        at_ns, thread = map(kernels.pop, CAPTURED)
        asked["launch_ns"] = np.where(thread == NONE, kernels["launch_ns"], at_ns)
        asked["thread"] = np.where(thread == NONE, kernels["thread"], thread)
    kernels["op"] = name_around(of_kind(timeline, OP), asked)
    labels = name_around(of_kind(timeline, CONFIG), asked)
    names = list(timeline.names)
    # One more than there are names, so that NONE picks the last and stays NONE.
    configs, builds = np.full((2, len(names) + 1), NONE, "<i4")
    for label in distinct(labels[labels != NONE]).tolist():
        if parts := LABEL.fullmatch(names[label]):
            configs[label], builds[label] = len(names), len(names) + 1
            names += [parts["config"], parts["build"]]
    kernels["config"] = kernels["build"] = labels
    if (labels != NONE).any():
        kernels["config"], kernels["build"] = configs[labels], builds[labels]
    return dataclasses.replace(timeline, names=tuple(names), **work)  # type: ignore[arg-type]


def _with_ranges_around_calls(timeline: Timeline) -> Timeline:
    """Widen each range that the preloaded library made inside a runtime call to that call."""
    ranges, calls = timeline.ranges, timeline.table("calls")
    is_native = np.array([*("[threads=" in name for name in timeline.names), False])
    if not is_native.any():
        return timeline
    rows = np.flatnonzero((ranges["kind"] == CONFIG) & is_native[ranges["name"]])
    around = outermost(calls, take(ranges, rows), "start_ns")
    rows, around = rows[around != NONE], around[around != NONE]
    edges = {edge: ranges[edge].copy() for edge in ("start_ns", "end_ns")}
    for edge, column in edges.items():
        column[rows] = calls[edge][around]
    order = np.argsort(edges["start_ns"], kind="stable")
    return dataclasses.replace(timeline, ranges=take({**ranges, **edges}, order))


def of_kind(timeline: Timeline, kind: int) -> Table:
    """Return the ranges of one kind."""
    return take(timeline.ranges, timeline.ranges["kind"] == kind)


def counted(rows: Table) -> Table:
    """Return the work that totals include: all but an autotuner's trials."""
    return take(rows, rows["tuning"] == 0)


def name_around(ranges: Table, rows: Table, when: str = "launch_ns") -> Column:
    """Return the name of the innermost range around each row, or NONE."""
    if not len(ranges["name"]):
        return np.broadcast_to(np.int32(NONE), len(rows[when]))
    names: Column = np.append(ranges["name"], np.int32(NONE))[innermost(ranges, rows, when)]
    return names


def from_autograd(timeline: Timeline, rows: Table) -> Column:
    """Return whether each row was launched by one of autograd's threads."""
    launched = np.zeros(len(rows["thread"]), bool)
    for thread in timeline.threads:
        if thread.autograd:
            launched |= (rows["thread"] == thread.thread) & (rows["process"] == thread.process)
    return launched


def covering(timeline: Timeline, ranges: Table) -> Table:
    """Return the ranges, each repeated on the other threads whose launches count for it.

    NVTX's push and pop belong to one thread, but `backward()` waits while autograd's thread
    launches. A range that ends on another thread than it began on covers its whole process.
    """
    crossing = ranges["thread"] == NONE
    autograd = {(known.process, known.thread) for known in timeline.threads if known.autograd}
    if not autograd and not crossing.any():
        return ranges
    launching = {
        (key >> 32, key & 0xFFFFFFFF)
        for rows in map(timeline.table, WORK_TABLES)
        for key in distinct(pairs(rows["process"], rows["thread"])[rows["thread"] != NONE]).tolist()
    }
    users = take(ranges, (ranges["kind"] == USER) | crossing)
    parts = [take(ranges, ~crossing)]
    for process, thread in sorted(launching):
        owners = [NONE]
        if (process, thread) in autograd:
            # The caller of `backward()` is the main thread, unless that leaves the GPU to others.
            others = [tid for pid, tid in launching - autograd if pid == process]
            owners += [process] if process in others else [process, *others]
        copies = take(users, (users["process"] == process) & np.isin(users["thread"], owners))
        parts.append({**copies, "thread": np.full_like(copies["thread"], thread)})
    return {name: np.concatenate([part[name] for part in parts]) for name in ranges}
