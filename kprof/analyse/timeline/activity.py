"""When each GPU, process and stream was busy, and when it waited."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from kprof.analyse.timeline.attribution import counted, name_around, of_kind
from kprof.analyse.timeline.groups import durations, median
from kprof.analyse.timeline.spans import sort_keys
from kprof.analyse.timeline.steps import SteadySteps, steady_steps
from kprof.records.summary import Activity, Gap, Phase
from kprof.records.timeline import (
    AUTOTUNE,
    NONE,
    USER,
    WORK_TABLES,
    Column,
    Table,
    Timeline,
    numbered,
    take,
)

LONGEST_GAPS = 10
_COLUMNS = ("start_ns", "end_ns", "name", "process", "device", "stream", "thread", "launch_ns")


@dataclasses.dataclass(frozen=True)
class Idle:
    """The gaps in some work. `before` is the row that ends each."""

    start_ns: Column
    duration_ns: Column
    before: Column
    busy_ns: int

    def only(self, kept: Column | slice) -> Idle:
        return Idle(self.start_ns[kept], self.duration_ns[kept], self.before[kept], self.busy_ns)


def all_work(timeline: Timeline) -> Table:
    """Return kernels, copies and graphs in one table by start. `kernel` and `copy` tell which."""
    parts = []
    for kind in WORK_TABLES:
        rows = counted(timeline.table(kind))
        part = {name: rows[name] for name in _COLUMNS}
        part["kernel"] = np.full(len(rows["name"]), kind == "kernels")
        part["copy"] = np.full(len(rows["name"]), kind == "copies")
        # A graph's kernels all wait for one call, so their delay says nothing about launching.
        part["timed"] = part["kernel"] & (rows["thread"] != NONE) & (rows.get("graph", 0) == NONE)
        parts.append(part)
    if not any(len(part["name"]) for part in parts[1:]):
        return parts[0]
    # Most of it is kernels, which are in order already. The rest is put between them.
    kernels, *others = parts
    rest = {name: np.concatenate([part[name] for part in others]) for name in kernels}
    rest = take(rest, np.argsort(rest["start_ns"], kind="stable"))
    places = np.searchsorted(kernels["start_ns"], rest["start_ns"], side="right")
    return {name: _inserted(kernels[name], places, rest[name]) for name in kernels}


def _inserted(column: Column, places: Column, values: Column) -> Column:
    """Do as `np.insert` does. A column that has one value, such as its GPU, takes no memory."""
    if values.min() == values.max() and (column == values[0]).all():
        return np.broadcast_to(values[0], len(column) + len(values))
    return np.insert(column, places, values)


def split(rows: Table, column: str) -> Iterator[tuple[int, Table]]:
    """Yield each value of a column, with its rows."""
    if len(values := rows[column]) and values.min() == values.max():
        yield int(values[0]), rows
        return
    keys, group = numbered(values)
    order, ends = np.argsort(sort_keys(group), kind="stable"), np.cumsum(np.bincount(group))
    for key, positions in zip(keys.tolist(), np.split(order, ends[:-1]), strict=False):
        yield key, take(rows, positions)


def excluded_spans(timeline: Timeline, **place: int) -> Table:
    """Return when a GPU, process or stream was neither busy nor idle: tuning, or omitted work."""
    searches, omitted = of_kind(timeline, AUTOTUNE), timeline.omitted
    for name, value in place.items():
        omitted = take(omitted, omitted[name] == value)
    if len(searches["name"]):
        kernels = timeline.kernels
        here = place.get("process") or kernels["process"][kernels["device"] == place["device"]]
        searches = take(searches, np.isin(searches["process"], here))
    spans = {edge: np.append(searches[edge], omitted[edge]) for edge in ("start_ns", "end_ns")}
    return take(spans, np.argsort(spans["start_ns"], kind="stable"))


def idle(work: Table, excluded: Table) -> Idle:
    """Return the gaps between rows of work, less any time within the `excluded` spans."""
    start = work["start_ns"]
    latest_end = np.maximum.accumulate(work["end_ns"])
    is_gap = start[1:] > latest_end[:-1]
    begins, span_ns = latest_end[:-1][is_gap], int(latest_end[-1] - start[0])
    del latest_end
    before, lengths = np.flatnonzero(is_gap), start[1:][is_gap]
    before += 1
    lengths -= begins
    gaps = Idle(begins, lengths, before, span_ns - int(lengths.sum()))
    if not len(excluded["start_ns"]):
        return gaps
    lengths -= time_within(excluded, begins + lengths) - time_within(excluded, begins)
    return gaps.only(lengths > 0)


def time_within(spans: Table, moments: Column) -> Column:
    """Return how long any of the spans, which are sorted by start, had lasted by each moment."""
    if not len(start := spans["start_ns"]):
        return np.zeros(len(moments), np.int64)
    latest_end = np.maximum.accumulate(spans["end_ns"])
    at = np.maximum(np.searchsorted(start, moments, side="right") - 1, 0)
    reached = np.clip(moments, start[0], latest_end[at])
    # The same memory then holds the time between the spans, summed up to each.
    between = np.subtract(start[1:], latest_end[:-1], out=latest_end[:-1])
    np.cumsum(np.maximum(between, 0, out=between), out=between)
    latest_end[-1] = 0  # for the first span
    within_ns: Column = reached - start[0] - latest_end[at - 1]
    return within_ns


def sections(timeline: Timeline) -> dict[str, list[Any]]:
    """Return how busy each GPU, process, stream and phase was, and the longest gaps."""
    rows_of: dict[str, list[Any]] = {
        name: [] for name in ("devices", "processes", "streams", "phases", "gaps")
    }
    gpus = {device.device: device.name for device in timeline.devices}
    ranks = {process.pid: process.rank for process in timeline.processes}

    def part(rows: Table, of: Table, whole: Activity, **place: int) -> Activity:
        """Return a process's or stream's figures, which are the whole's if it has all the work."""
        if rows is not of or len(timeline.omitted["name"]):
            gaps = idle(rows, excluded_spans(timeline, device=whole.device, **place))
            whole = _activity(rows, gaps, whole.device, whole.gpu)
        pid, stream = place["process"], place.get("stream")
        return dataclasses.replace(whole, process=pid, rank=ranks.get(pid), stream=stream)

    for device, on_device in split(all_work(timeline), "device"):
        on_device["timed"] = on_device["timed"] & ~_queued(timeline, device, on_device)
        steady = steady_steps(timeline, on_device)
        gaps = idle(on_device, excluded_spans(timeline, device=device))
        rows_of["devices"].append(whole := _activity(on_device, gaps, device, gpus.get(device)))
        if steady:
            for phase, own_gaps in _phases(device, on_device, gaps, steady):
                rows_of["phases"].append(phase)
                rows_of["gaps"] += _longest(timeline, device, on_device, own_gaps, phase.name)
        else:
            rows_of["gaps"] += _longest(timeline, device, on_device, gaps, None)
        for pid, in_process in split(on_device, "process"):
            rows_of["processes"].append(process := part(in_process, on_device, whole, process=pid))
            for stream, rows in split(in_process, "stream"):
                rows_of["streams"].append(
                    part(rows, in_process, process, process=pid, stream=stream)
                )
    longest = sorted(rows_of["gaps"], key=lambda gap: -gap.duration_ns)
    in_steps = [gap for gap in longest if gap.phase == "steady"][:LONGEST_GAPS]
    rows_of["gaps"] = list(dict.fromkeys(longest[:LONGEST_GAPS] + in_steps))
    return rows_of


def _phases(
    device: int, work: Table, gaps: Idle, steady: SteadySteps
) -> Iterator[tuple[Phase, Idle]]:
    """Cut a GPU's work and gaps where its steady steps begin and end."""
    first, last = int(work["start_ns"][0]), int(work["end_ns"].max())
    parts: tuple[tuple[Any, int, int, int], ...] = (
        ("warm-up", first, steady.start_ns, steady.warm_up_steps),
        ("steady", steady.start_ns, steady.end_ns, steady.steps),
        ("after", steady.end_ns, last, 0),
    )
    busy_ns = np.diff(time_within(work, np.array([first, steady.start_ns, steady.end_ns, last])))
    for (name, start_ns, end_ns, steps), own_busy_ns in zip(parts, busy_ns.tolist(), strict=True):
        if start_ns >= end_ns:
            continue
        own = gaps.only(slice(*np.searchsorted(gaps.start_ns, [start_ns, end_ns])))
        low, high = np.searchsorted(work["start_ns"], [start_ns, end_ns]).tolist()
        phase = Phase(
            name=name,
            device=device,
            start_ns=start_ns,
            steps=steps,
            step_ns=steady.step_ns if name == "steady" else None,
            range=steady.range,
            launches=int(work["kernel"][low:high].sum()),
            busy_ns=own_busy_ns,
            idle_ns=int(own.duration_ns.sum()),
        )
        yield phase, own


def _queued(timeline: Timeline, device: int, work: Table) -> Column:
    """Return whether earlier work was still running when each launching call began."""
    # What ran before the first may not have been recorded.
    queued = np.ones(len(work["name"]), bool)
    start_ns, latest_end = work["start_ns"], np.maximum.accumulate(work["end_ns"])
    np.greater(latest_end[:-1], work["launch_ns"][1:], out=queued[1:])
    # Work that starts at the same moment is not earlier.
    tied = np.flatnonzero(start_ns[1:] == start_ns[:-1]) + 1
    before = np.searchsorted(start_ns, start_ns[tied]) - 1
    queued[tied] = (before >= 0) & (latest_end[before] > work["launch_ns"][tied])
    trials = (take(rows, rows["tuning"] != 0) for rows in map(timeline.table, WORK_TABLES))
    for rows in (*trials, timeline.omitted):
        if len((rows := take(rows, rows["device"] == device))["start_ns"]):
            latest_end = np.maximum.accumulate(rows["end_ns"])
            # The work is in order, so each of these rows is the last before a stretch of it.
            firsts = np.searchsorted(start_ns, rows["start_ns"], side="right")
            lengths = np.diff(firsts, append=len(queued))
            queued[firsts[0] :] |= np.repeat(latest_end, lengths) > work["launch_ns"][firsts[0] :]
    return queued


def _activity(work: Table, gaps: Idle, device: int, gpu: str | None) -> Activity:
    total_ns = int(durations(work).sum(where=work["kernel"]))
    latency = work["start_ns"][work["timed"]]
    latency -= work["launch_ns"][work["timed"]]
    return Activity(
        device=device,
        gpu=gpu,
        launches=int(np.count_nonzero(work["kernel"])),
        total_ns=total_ns,
        busy_ns=gaps.busy_ns,
        idle_ns=int(gaps.duration_ns.sum()),
        gaps=len(gaps.before),
        longest_gap_ns=int(gaps.duration_ns.max()) if len(gaps.before) else None,
        median_latency_ns=median(latency) if len(latency) else None,
        min_latency_ns=int(latency.min()) if len(latency) else None,
    )


def _longest(
    timeline: Timeline, device: int, work: Table, gaps: Idle, phase: str | None
) -> Iterator[Gap]:
    count = min(LONGEST_GAPS, len(gaps.before))
    if not count:
        return
    picked = np.sort(np.argpartition(-gaps.duration_ns, count - 1)[:count])
    following = take(work, gaps.before[picked])
    following["middle_ns"] = (gaps.start_ns[picked] + following["start_ns"]) // 2
    users = of_kind(timeline, USER)
    near = np.zeros(len(users["name"]), bool)
    for middle in following["middle_ns"]:
        near |= (users["start_ns"] <= middle) & (middle < users["end_ns"])
    around = name_around(take(users, near), following, "middle_ns")
    for at, gap in enumerate(picked):
        previous = gaps.before[gap] - 1
        if work["end_ns"][previous] != gaps.start_ns[gap]:
            previous = np.argmax(work["end_ns"][:previous])
        yield Gap(
            device=device,
            start_ns=int(gaps.start_ns[gap]),
            duration_ns=int(gaps.duration_ns[gap]),
            after=timeline.names[work["name"][previous]],
            before=timeline.names[following["name"][at]],
            range=timeline.name(around[at]),
            phase=phase,
        )
