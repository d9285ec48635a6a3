"""The Chrome trace JSON that PyTorch's profiler writes."""

from __future__ import annotations

import dataclasses
import re
import zlib
from array import array
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np

from kprof.errors import InputError
from kprof.read.json_file import read_json
from kprof.read.tracing import PREFIX, Names, Trace, assemble, range_kind
from kprof.records.summary import copy_name
from kprof.records.timeline import DOMAIN, NONE, OP, Device, Process, Table, Thread

# Each category of event and its table. Before PyTorch 1.12 they had the short names.
_TABLES = {
    "kernel": "kernels",
    **dict.fromkeys(("gpu_memcpy", "gpu_memset", "memcpy", "memset"), "copies"),
    "gpu_graph": "graphs",
    **dict.fromkeys(("cuda_runtime", "cuda_driver", "runtime"), "calls"),
    **dict.fromkeys(("cpu_op", "operator", "user_annotation"), "ranges"),
}
_SPAN = ("start_ns", "end_ns", "name", "process")
_WORK = (*_SPAN, "device", "stream", "correlation")
_FIELDS = {
    "kernels": (*_WORK, "graph"),
    "copies": (*_WORK, "bytes"),
    "graphs": _WORK,
    "calls": (*_SPAN, "thread", "correlation", "external"),
    "ranges": (*_SPAN, "thread", "domain", "kind", "external"),
}
_COPY = re.compile(r"Memcpy ([HDAP])to([HDAP])")
_STEP = re.compile(r"ProfilerStep#\d+|Optimizer\.\w+#.*")
_THREAD_NAME = re.compile(r"thread -?\d+ \((.*)\)")
_WHOLE = re.compile(r"(-?\d{1,20})(?:\.0*)?")
_HIP_CALL = re.compile(r"hip(?:Ext)?(?:Module|Graph)?(?:Launch|Memcpy|Memset)")
_OTHER_MAKERS = re.compile(r"\b(?:AMD|Radeon|Instinct|Intel|gfx\d)", re.I)
_NOT_CUDA = (
    "This trace is from an AMD GPU. Its totals hold, but `kprof explain` knows only CUDA's calls "
    "and NVIDIA's GPUs."
)
_LATEST_US = 1 << 52


def read_torch_traces(paths: Sequence[Path], origin_ns: int | None = None) -> Trace:
    """Read one file for each process. Times count from `origin_ns`, or else the first event."""
    names = Names()
    files = [_TraceFile(path, names) for path in paths]
    tables = {
        kind: {name: np.concatenate([file.tables[kind][name] for file in files]) for name in fields}
        for kind, fields in _FIELDS.items()
    }
    if origin_ns is None:
        starts = [rows["start_ns"] for rows in tables.values()]
        origin_ns = min((int(start.min()) for start in starts if len(start)), default=0)
    for rows in tables.values():
        rows["start_ns"] -= origin_ns
        rows["end_ns"] -= origin_ns
    trace = assemble(
        paths[0],
        names,
        tables,
        processes=[Process(pid=file.pid, rank=file.rank) for file in files],
        threads=[thread for file in files for thread in file.threads],
        devices=[device for file in files for device in file.devices],
    )
    _mark_replays(trace)
    return dataclasses.replace(
        trace,
        notes=(*trace.notes, *[_NOT_CUDA] * any(file.is_hip for file in files)),
        origin_ns=origin_ns,
        counted=tuple(event for file in files for event in file.counted),
        world_size=files[0].world_size,
    )


class _TraceFile:
    """One file's tables. Each event is taken as it is parsed, so they are never all in memory."""

    def __init__(self, path: Path, names: Names) -> None:
        self._path, self._names = path, names
        self._values = {kind: array("q") for kind in _FIELDS}
        self.threads: list[Thread] = []
        self.counted: list[tuple[str, dict[str, Any]]] = []
        whole = read_json(path, self._take)
        about = whole if isinstance(whole, dict) else {"traceEvents": whole}
        if not isinstance(about.get("traceEvents"), list):
            raise InputError(f"{path} is JSON, but has no `traceEvents` as a PyTorch trace does.")
        if not (self.counted or any(self._values.values())) and "schemaVersion" not in about:
            raise InputError(f"{path} is a trace, but holds no event of PyTorch's profiler.")
        self.tables: dict[str, Table] = {
            kind: dict(zip(f, np.array(self._values.pop(kind)).reshape(-1, len(f)).T, strict=True))
            for kind, f in _FIELDS.items()
        }
        hosts = [*self.tables["calls"]["process"][:1], *self.tables["ranges"]["process"][:1], 0]
        self.pid = int(hosts[0])
        base_ns = _integer(about.get("baseTimeNanoseconds"))
        for rows in self.tables.values():
            rows["process"][rows["process"] == NONE] = self.pid
            if base_ns and 0 < base_ns < 1 << 62:
                rows["start_ns"] += base_ns
                rows["end_ns"] += base_ns
        self._unify_thread_ids()
        job = _object(about.get("distributedInfo"))
        self.rank, self.world_size = _integer(job.get("rank")), _integer(job.get("world_size"))
        listed = about.get("deviceProperties")
        self.is_hip = any(_HIP_CALL.match(name) for name in names)
        devices = listed if type(listed) is list else []
        self.devices = [_device(_object(device), self.is_hip) for device in devices]

    def _take(self, event: dict[str, Any]) -> Any:
        phase = event.get("ph")
        if not isinstance(phase, str):
            return event
        args, category = _object(event.get("args")), str(event.get("cat")).lower()
        if phase == "X" and category in _TABLES:
            self._values[_TABLES[category]].extend(self._row(category, event, args))
        elif category == "cuda_profiler_range":
            self.counted.append((str(event.get("name", "")), args))
        elif phase == "M" and (named := _THREAD_NAME.fullmatch(str(args.get("name")))):
            pid, tid = _id(event.get("pid")), _id(event.get("tid"))
            self.threads.append(Thread(process=pid, thread=tid, name=named[1]))
        return None

    def _row(self, category: str, event: dict[str, Any], args: dict[str, Any]) -> tuple[int, ...]:
        kind, name, names = _TABLES[category], str(event.get("name", "")), self._names
        start = self._ns(event, "ts")
        span = start, start + self._ns(event, "dur")
        correlation = _id(args.get("correlation"))
        if kind in ("calls", "ranges"):
            host = _id(event.get("pid")), _id(event.get("tid"))
            external = _id(args.get("External id", args.get("external id")))
            if kind == "calls":
                return *span, names[name], *host, correlation, external
            domain = args.get("domain") if isinstance(args.get("domain"), str) else None
            if PREFIX.match(name):
                domain, name = DOMAIN, PREFIX.sub("", name)
            own = category == "user_annotation" or domain or _STEP.fullmatch(name)
            labels = names[domain] if domain else NONE, range_kind(name, domain) if own else OP
            return *span, names[name], *host, *labels, external
        device = _id(args.get("device", event.get("pid")))
        place = _id(args.get("process")), device, _id(args.get("stream", event.get("tid")))
        if kind == "copies":
            size = _integer(args.get("bytes"))
            size = size if size is not None and 0 <= size < 1 << 50 else NONE
            return *span, names[_copy_name(name)], *place, correlation, size
        graph = [_id(args.get("graph id")) or NONE] if kind == "kernels" else []
        return *span, names[name], *place, correlation, *graph

    def _ns(self, event: dict[str, Any], field: str) -> int:
        value = event.get(field)
        if isinstance(value, str) and re.fullmatch(r"-?\d{1,20}(\.\d{1,20})?", value):
            value = Decimal(value)
        if not isinstance(value, (int, Decimal)) or not -_LATEST_US < value < _LATEST_US:
            raise InputError(
                f"{self._path} is damaged: the event {str(event.get('name'))[:60]!r} "
                f"has {str(value)[:30]} as its `{field}`, which is not a time."
            )
        return round(value * 1000)

    def _unify_thread_ids(self) -> None:
        """Give a thread's CUDA calls the id that its ops have. In some versions they differ."""
        calls, ranges = self.tables["calls"], self.tables["ranges"]
        without_ops = set(calls["thread"].tolist()) - set(ranges["thread"].tolist())
        if not without_ops:
            return
        ops = {id: at for at, id in enumerate(ranges["external"].tolist()) if id > 0}
        for thread in without_ops:
            own = np.flatnonzero(calls["thread"] == thread)
            for call in own:
                op = ops.get(int(calls["external"][call]))
                # Elsewhere a call's external id is its own, and only happens to equal an op's.
                if op is None or calls["external"][call] == calls["correlation"][call]:
                    continue
                if ranges["start_ns"][op] <= calls["start_ns"][call] <= ranges["end_ns"][op]:
                    calls["thread"][own] = ranges["thread"][op]
                    break


def _mark_replays(trace: Trace) -> None:
    """Mark the kernels that a graph's launch started, for older traces that name no graph."""
    timeline = trace.timeline
    launching = [at for at, name in enumerate(timeline.names) if name.endswith("GraphLaunch")]
    starts = timeline.calls["start_ns"][np.isin(timeline.calls["name"], launching)]
    kernels = timeline.kernels
    kernels["graph"][np.isin(kernels["launch_ns"], starts) & (kernels["graph"] == NONE)] = 0


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _integer(value: Any) -> int | None:
    """Return an integer, which another program may have rewritten as `7.0` or `"7"`."""
    if type(value) is int:
        return value
    match = isinstance(value, (str, Decimal)) and _WHOLE.fullmatch(str(value))
    return int(match[1]) if match else None


def _id(value: Any) -> int:
    """Return a 31-bit id for `7`, `"7"`, `"stream 7"` or a pointer."""
    if (number := _integer(value)) is not None:
        return number & 0x7FFFFFFF
    if not isinstance(value, str):
        return NONE
    digits = re.search(r"-?\d{1,20}$", value)
    return _id(int(digits[0]) if digits else zlib.crc32(value.encode(errors="replace")))


def _copy_name(name: str) -> str:
    if match := _COPY.match(name):
        return copy_name(match[1], match[2])
    return "memset" if name.startswith("Memset") else name


def _device(about: dict[str, Any], is_hip: bool) -> Device:
    """Describe a GPU. AMD's have a compute capability too, which names no `sm_` architecture."""
    major, minor, sms, warp_size = (
        _integer(about.get(key)) for key in ("computeMajor", "computeMinor", "numSms", "warpSize")
    )
    name = about["name"] if isinstance(about.get("name"), str) else None
    is_nvidia = not is_hip and warp_size in (None, 32) and not _OTHER_MAKERS.search(name or "")
    arch = f"sm_{major}{minor}" if is_nvidia and None not in (major, minor) else None
    return Device(device=_id(about.get("id")), name=name, arch=arch, sms=sms)
