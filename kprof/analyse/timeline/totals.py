"""A timeline's sections: counts and times by kernel, config, graph, range and kind of copy."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from kprof.analyse.timeline import activity, ranks
from kprof.analyse.timeline.attribution import counted, covering, from_autograd, of_kind
from kprof.analyse.timeline.groups import durations, spreads
from kprof.analyse.timeline.spans import inside, repeats, rows_in_ranges, sums
from kprof.records.summary import (
    ConfigTotal,
    CopyTotal,
    GraphTotal,
    KernelTotal,
    RangeTotal,
    ReplayTotal,
    TuningTotal,
)
from kprof.records.timeline import (
    AUTOTUNE,
    CONFIG,
    NONE,
    OP,
    USER,
    Table,
    Timeline,
    distinct,
    numbered,
    pairs,
    take,
)


def summarise(timeline: Timeline, builds: Collection[str] = ()) -> dict[str, list[Any]]:
    """Return every section of an attributed timeline. `builds` are the ids in its capture."""
    return work_totals(timeline, builds) | activity.sections(timeline) | ranks.sections(timeline)


def work_totals(timeline: Timeline, builds: Collection[str] = ()) -> dict[str, list[Any]]:
    """Return the sections that sum work up by name."""
    kernels = counted(timeline.kernels)
    return {
        "kernels": list(kernel_totals(timeline, kernels)),
        "configs": list(_configs(timeline, kernels, builds)),
        "graphs": list(graph_totals(timeline, counted(timeline.graphs))),
        "replays": list(_replays(kernels)),
        "ranges": _ranges(timeline, kernels),
        "copies": list(copy_totals(timeline, counted(timeline.copies))),
        "autotuning": list(_tuning(timeline)),
    }


def kernel_totals(timeline: Timeline, kernels: Table) -> Iterator[KernelTotal]:
    names, size = kernels["name"], len(timeline.names)
    autograd = np.bincount(names[from_autograd(timeline, kernels)], minlength=size)
    replayed = np.bincount(names[kernels["graph"] != NONE], minlength=size)
    in_op = kernels["op"] != NONE
    keys, group = numbered(pairs(names[in_op], kernels["op"][in_op]))
    counts = np.bincount(group)
    ops = {key >> 32: key & 0xFFFFFFFF for key in keys[np.argsort(counts, kind="stable")].tolist()}
    for spread in spreads(names, durations(kernels)):
        yield KernelTotal(
            name=timeline.names[spread.key],
            launches=spread.rows,
            total_ns=spread.total,
            median_ns=spread.median,
            min_ns=spread.least,
            max_ns=spread.most,
            op=timeline.name(ops.get(spread.key, NONE)),
            autograd_launches=int(autograd[spread.key]),
            graph_launches=int(replayed[spread.key]),
        )


def graph_totals(timeline: Timeline, graphs: Table) -> Iterator[GraphTotal]:
    for spread in spreads(graphs["name"], durations(graphs)):
        name = timeline.names[spread.key]
        yield GraphTotal(
            name=name, launches=spread.rows, total_ns=spread.total, median_ns=spread.median
        )


def copy_totals(timeline: Timeline, copies: Table) -> Iterator[CopyTotal]:
    for spread in spreads(copies["name"], durations(copies)):
        sizes = copies["bytes"][copies["name"] == spread.key]
        yield CopyTotal(
            name=timeline.names[spread.key],
            count=spread.rows,
            bytes=int(sizes.sum()) if sizes.min() >= 0 else None,
            total_ns=spread.total,
        )


def _configs(timeline: Timeline, kernels: Table, builds: Collection[str]) -> Iterator[ConfigTotal]:
    known = kernels["build"] != NONE
    build, config = kernels["build"][known], np.full(len(timeline.names), NONE)
    config[build] = kernels["config"][known]
    for spread in spreads(pairs(kernels["name"][known], build), durations(kernels)[known]):
        id = timeline.names[spread.key & 0xFFFFFFFF]
        yield ConfigTotal(
            name=timeline.names[spread.key >> 32],
            config=timeline.name(config[spread.key & 0xFFFFFFFF]) or "",
            build=id if id in builds else None,
            launches=spread.rows,
            total_ns=spread.total,
            median_ns=spread.median,
        )


def _replays(kernels: Table) -> Iterator[ReplayTotal]:
    nodes = take(kernels, kernels["graph"] != NONE)
    for spread in spreads(nodes["graph"], durations(nodes)):
        own = take(nodes, nodes["graph"] == spread.key)
        launches = sum(
            len(distinct(own["launch_ns"][own["process"] == pid]))
            for pid in distinct(own["process"])
        )
        yield ReplayTotal(
            name=f"graph {spread.key}" if spread.key else "graph",
            launches=launches if (own["thread"] != NONE).all() else None,
            kernels=spread.rows,
            total_ns=spread.total,
        )


def _ranges(timeline: Timeline, kernels: Table) -> list[RangeTotal]:
    ranges = timeline.ranges
    tuning = inside(of_kind(timeline, AUTOTUNE), ranges, "start_ns")
    ranges = take(ranges, (ranges["kind"] <= CONFIG) & ~tuning)
    keys, group = numbered(pairs(ranges["name"], ranges["domain"]))
    size = len(keys)
    kinds = np.zeros(size, np.int8)
    kinds[group] = ranges["kind"]
    ranges = {name: ranges[name] for name in ("start_ns", "end_ns", "process", "thread", "kind")}
    ranges["group"] = group.astype(np.int32)
    covered, figures = covering(timeline, ranges), {}
    for prefix, rows in (("graph_", counted(timeline.graphs)), ("", kernels)):
        if prefix and not len(rows["start_ns"]):
            continue
        within, times = rows_in_ranges(covered, covered["group"], rows), durations(rows)
        figures[f"{prefix}launches"] = sums(within.group, within.high - within.low, size)
        figures[f"{prefix or 'total_'}ns"] = within.sums(times, size)
        if not prefix and (autograd := from_autograd(timeline, rows)).any():
            figures["autograd_launches"] = within.sums(autograd, size)
            figures["autograd_ns"] = within.sums(times * autograd, size)
    launched = figures["launches"] + figures.get("graph_launches", 0)
    # Most torch ops launch nothing, and neither does a build that a graph only captures.
    shown = np.flatnonzero(is_shown := (launched > 0) | (kinds == USER))
    ranges = take(ranges, is_shown[group])
    outer = take(ranges, ~repeats(ranges, ranges["group"]))
    figures["instances"] = np.bincount(outer["group"], minlength=size)
    figures["host_ns"] = sums(outer["group"], durations(outer), size)
    shown = shown[
        np.argsort(-(figures["total_ns"] + figures.get("graph_ns", 0))[shown], kind="stable")
    ]
    columns: list[Any] = [column[shown].tolist() for column in (keys, kinds, *figures.values())]
    return [
        RangeTotal(
            name=timeline.names[key >> 32],
            domain=None if key & 0x80000000 else timeline.names[key & 0xFFFFFFFF],
            kind="user" if kind == USER else "op" if kind == OP else "config",
            **dict(zip(figures, values, strict=True)),
        )
        for key, kind, *values in zip(*columns, strict=True)
    ]


def _tuning(timeline: Timeline) -> Iterator[TuningTotal]:
    searches = of_kind(timeline, AUTOTUNE)
    trials = take(timeline.kernels, timeline.kernels["tuning"] != 0)
    within, size = rows_in_ranges(searches, searches["name"], trials), len(timeline.names)
    launches = sums(within.group, within.high - within.low, size)
    totals = within.sums(durations(trials), size)
    for spread in spreads(searches["name"], durations(searches)):
        yield TuningTotal(
            name=timeline.names[spread.key].removeprefix("autotune "),
            launches=int(launches[spread.key]),
            total_ns=int(totals[spread.key]),
            host_ns=spread.total,
        )
