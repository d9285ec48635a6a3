"""The SQLite export of Nsight Systems, 2022 and later. A table with no rows may be absent."""

from __future__ import annotations

import dataclasses
import re
from pathlib import Path

import numpy as np

from kprof.errors import InputError
from kprof.read.nsys_ranges import PROCESS_BITS, THREAD_COLUMNS, read_ranges, strings
from kprof.read.sqlite_columns import Database, Number, opened
from kprof.read.tracing import Names, Trace, assemble
from kprof.records.timeline import (
    CAPTURED,
    NONE,
    Column,
    Device,
    Process,
    Table,
    Thread,
    distinct,
    pairs,
)

_KERNELS, _CALLS = "CUPTI_ACTIVITY_KIND_KERNEL", "CUPTI_ACTIVITY_KIND_RUNTIME"
_METADATA = ("META_DATA_EXPORT", "EXPORT_META_DATA")
_NODE_EVENTS = ("CUDA_GRAPH_NODE_EVENTS", "CUDA_GRAPH_EVENTS")  # older exports use the second
_SPAN = {"start_ns": Number("start"), "end_ns": Number("end")}
_CORRELATION = {"correlation": Number("correlationId", NONE, "<i4")}
_WORK = {
    **_SPAN,
    **_CORRELATION,
    "process": Number("globalPid", 0, "<i4", PROCESS_BITS),
    "device": Number("deviceId", dtype="<i4"),
    "stream": Number("streamId", dtype="<i4"),
}
# Values of CUpti_ActivityMemcpyKind, where an array is device memory; then nsys's own.
_COPY_KINDS = {
    **dict.fromkeys((1, 3), "host to device"),
    **dict.fromkeys((2, 4), "device to host"),
    **dict.fromkeys((5, 6, 7, 8), "device to device"),
    9: "host to host",
    10: "peer to peer",
    11: "unified host to device",
    12: "unified device to host",
    13: "unified device to device",
}
_MOST_COPIES = 8
_LOST = re.compile(r"not all cuda events|events? (were |was )?(dropped|lost)|buffer overflow", re.I)
_API_VERSION = re.compile(r"(_pt[sd][zs]|_v\d+)+$")


def read_nsys_sqlite(path: Path) -> Trace:
    with opened(path) as database:
        if not database.columns_of("StringIds"):
            raise InputError(f"{path} is a SQLite file, but not an export of Nsight Systems.")
        names = Names()
        tables = {
            "kernels": _kernels(database, names),
            "copies": _copies(database, names),
            "graphs": _graphs(database, names),
            "calls": _calls(database, names),
        }
        for kind in ("kernels", "copies", "graphs"):
            _number_devices(database, tables[kind])
        ends = [int(rows["end_ns"].max()) for rows in tables.values() if len(rows["end_ns"])]
        tables["ranges"] = read_ranges(database, names, max(ends, default=0))
        trace = assemble(
            path,
            names,
            tables,
            processes=_processes(database),
            threads=_threads(database),
            devices=_devices(database),
        )
        about = {k: v for table in _METADATA for k, v in database.rows(table, "name", "value")}
        version = about.get("EXPORT_PRODUCT_VERSION")
        starts = (utc for (utc,) in database.rows("TARGET_INFO_SESSION_START_TIME", "utcEpochNs"))
        return dataclasses.replace(
            trace,
            notes=(*trace.notes, *_warnings(database)),
            versions={"nsys": str(version)} if version else {},
            origin_ns=next((utc for utc in starts if type(utc) is int and 0 < utc < 1 << 61), 0),
        )


def _read_work(database: Database, table: str, **numbers: Number) -> Table:
    return database.read(table, _WORK | numbers)


def _kernels(database: Database, names: Names) -> Table:
    name = "demangledName" if "demangledName" in database.columns_of(_KERNELS) else "shortName"
    rows = _read_work(
        database, _KERNELS, name=Number(name, dtype="<i4"), node=Number("graphNodeId", 0)
    )
    if (nodes := rows.pop("node")).any():
        # A node's id is its graph's in the upper half, and its place in the graph in the lower.
        rows["graph"] = np.where(nodes == 0, NONE, nodes >> 32)
        rows |= _captures(database, rows["process"], nodes)
    rows["name"] = names.numbered(rows["name"], lambda ids: strings(database, ids), "kernel")
    return rows


def _captures(database: Database, processes: Column, nodes: Column) -> Table:
    """Return when each node was captured. The graph that runs is a copy of the one that was."""
    made: dict[tuple[int, int], tuple[int, int]] = {}
    originals = {}
    columns = "globalTid", "start", "graphNodeId", "originalGraphNodeId"
    events = [row for table in _NODE_EVENTS for row in database.rows(table, *columns)]
    for thread, at_ns, node, original in events:
        if isinstance(thread, int) and isinstance(at_ns, int):
            pid = thread >> 24 & 0xFFFFFF
            made.setdefault((pid, node), (at_ns, thread & 0xFFFFFF))
            if original:
                originals[pid, node] = pid, original

    def capture(key: tuple[int, int]) -> tuple[int, int]:
        for _ in range(_MOST_COPIES):
            key = originals.get(key, key)
        return made.get(key, (0, NONE))

    captured = np.empty((len(nodes), 2), np.int64)
    for pid in distinct(processes).tolist():
        known = distinct(own := nodes[processes == pid])
        captures = np.array([capture((pid, node)) for node in known.tolist()])
        captured[processes == pid] = captures[np.searchsorted(known, own)]
    return dict(zip(CAPTURED, captured.T, strict=True))


def _copies(database: Database, names: Names) -> Table:
    size = Number("bytes", NONE)
    copies = _read_work(database, "CUPTI_ACTIVITY_KIND_MEMCPY", bytes=size, name=Number("copyKind"))
    copies["name"] = names.numbered(copies["name"], _COPY_KINDS, "copy of kind")
    fills = _read_work(database, "CUPTI_ACTIVITY_KIND_MEMSET", bytes=size)
    fills["name"] = names.numbered(np.zeros_like(fills["bytes"]), {0: "memset"}, "")
    return {name: np.concatenate([copies[name], fills[name]]) for name in copies}


def _graphs(database: Database, names: Names) -> Table:
    rows = _read_work(database, "CUPTI_ACTIVITY_KIND_GRAPH_TRACE", name=Number("graphId"))
    rows["name"] = names.numbered(rows["name"], {}, "graph")
    return rows


def _calls(database: Database, names: Names) -> Table:
    numbers = THREAD_COLUMNS | {"name": Number("nameId", dtype="<i4")}
    rows = database.read(_CALLS, _SPAN | _CORRELATION | numbers)

    def texts(ids: Column) -> dict[int, str]:
        return {id: _API_VERSION.sub("", text) for id, text in strings(database, ids).items()}

    rows["name"] = names.numbered(rows["name"], texts, "call")
    return rows


def _number_devices(database: Database, work: Table) -> None:
    """Give GPUs the machine's numbers. Under CUDA_VISIBLE_DEVICES each process has its own 0."""
    rows = database.rows("TARGET_INFO_CUDA_DEVICE", "pid", "cudaId", "gpuId")
    gpus = {(pid, seen): gpu for pid, seen, gpu in rows if _is_id(gpu)}
    if any(seen != gpu for (_, seen), gpu in gpus.items()):
        keys = pairs(work["process"], work["device"])
        for key in distinct(keys).tolist():
            seen = key & 0xFFFFFFFF
            if (key >> 32, seen) in gpus:
                work["device"][keys == key] = gpus[key >> 32, seen]


def _is_id(value: object) -> bool:
    return isinstance(value, int) and NONE < value < 1 << 31


def _processes(database: Database) -> list[Process]:
    return [
        Process(pid=pid, name=str(name).rpartition("/")[2] if name else None)
        for pid, name in database.rows("PROCESSES", "pid", "name")
        if _is_id(pid)
    ]


def _threads(database: Database) -> list[Thread]:
    rows = database.rows("ThreadNames", "globalTid", "nameId")
    rows = [row for row in rows if all(isinstance(value, int) for value in row)]
    texts = strings(database, np.array([name for _, name in rows], np.int64))
    # A thread is listed under each name that it had, and starts with its parent's.
    rows.sort(key=lambda row: texts.get(row[1], "").startswith("pt_"))
    return [
        Thread(process=id >> 24 & 0xFFFFFF, thread=id & 0xFFFFFF, name=texts.get(name))
        for id, name in rows
    ]


def _devices(database: Database) -> list[Device]:
    rows = database.rows("TARGET_INFO_GPU", "id", "name", "computeMajor", "computeMinor", "smCount")
    return [
        Device(
            device=id,
            name=str(name) if name else None,
            arch=f"sm_{major}{minor}" if _is_id(major) and _is_id(minor) and major else None,
            sms=sms if _is_id(sms) and sms else None,
        )
        for id, name, major, minor, sms in rows
        if _is_id(id)
    ]


def _warnings(database: Database) -> list[str]:
    texts = (" ".join(str(text).split()) for (text,) in database.rows("DIAGNOSTIC_EVENT", "text"))
    return [f"nsys warns: {text}" for text in dict.fromkeys(texts) if _LOST.search(text)][:5]
