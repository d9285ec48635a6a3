"""Open the totals that `nsys stats` or `nsys profile --stats=true` printed."""

from __future__ import annotations

import dataclasses
import re
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from kprof.capture.capture import Capture
from kprof.errors import InputError
from kprof.read.job_log import without_ansi
from kprof.read.nsys_stats import StatsTable, has_table, read_tables
from kprof.read.text import decode_head, read_text
from kprof.records.manifest import Manifest
from kprof.records.summary import CopyTotal, KernelTotal, RangeTotal, copy_name

_COPY = re.compile(r"\[CUDA (?:Unified Memory )?(?:(memset)|memcpy (\w)\w*?-?to-?(\w)\w*)\]")
_OP_SUFFIX = re.compile(r", (?:seq|op_id) = \d+.*")
_TOTALS_ONLY = (
    "This file has totals, and no timeline. Autotuners' trials are in them, and ranges leave out "
    "what autograd's thread launched. The report, or its SQLite export, has the rest."
)


def recognises(path: Path, head: bytes) -> bool:
    return has_table(without_ansi(decode_head(head)))


def load(path: Path) -> Capture:
    from kprof.analyse.timeline.merge import summed

    printed = read_tables(read_text(path), str(path))
    printed = [table for table in printed if {"name", "operation", "range"} & set(table.columns)]
    # `nsys profile --stats=true` and then `nsys stats` print the same table twice.
    tables = list({str([row for _, row in table.rows]): table for table in printed}.values())
    by_report: dict[tuple[str, ...], list[list[Any]]] = {}
    for table in tables:
        if work := list(_launches(table) if "duration" in table.columns else _totals(table)):
            by_report.setdefault(tuple(table.columns), []).append(work)
    notes = [_TOTALS_ONLY]
    sections: dict[str, list[Any]] = {}
    for section, kind in (("kernels", KernelTotal), ("copies", CopyTotal)):
        # Several reports list the same work, so one of them is taken.
        reports = (
            [own for work in runs if (own := [row for row in work if type(row) is kind])]
            for runs in by_report.values()
        )
        runs = next(filter(None, reports), [])
        if len(runs) > 1 and kind is KernelTotal:
            notes.append(f"The file holds the totals of {len(runs)} runs, which are added up.")
        rows = [row for run in runs for row in run]
        # Names that nsys cut to the same words may be of different kernels.
        cut = [row for row in rows if row.name.endswith("…")]
        whole = summed(row for row in rows if not row.name.endswith("…"))
        sections[section] = sorted([*whole, *cut], key=lambda row: -row.total_ns)
    sections |= {"copies": _with_sizes(sections["copies"], tables), "ranges": _ranges(tables)}
    if not any(sections.values()):
        raise InputError(
            f"{path} is from `nsys stats`, but has no row about kernels, copies or NVTX ranges.",
            "`nsys stats --report cuda_gpu_kern_sum REPORT` lists the kernels.",
        )
    notes += _notes(tables, sections["kernels"])
    manifest = Manifest(
        command="nsys", target=str(path), sections=tuple(sections), notes=tuple(notes)
    )
    return Capture(manifest, None, sections)


def _totals(table: StatsTable) -> Iterator[KernelTotal | CopyTotal]:
    if "range" in table.columns or not {"share", "total", "count"} <= set(table.columns):
        return
    for row in table.rows:
        name = row[1].get("name") or row[1].get("operation") or ""
        count, total_ns = table.number(row, "count") or 0, table.number(row, "total") or 0
        _check(table, row, count, total_ns)
        if name.startswith("[CUDA"):
            yield CopyTotal(name=_copy_name(name), count=count, bytes=None, total_ns=total_ns)
        elif "Source" not in table.columns and "KERNEL" in row[1].get("Category", "KERNEL"):
            median_ns, min_ns, max_ns = (table.number(row, k) for k in ("median", "min", "max"))
            yield _kernel(name, count, total_ns, median_ns, min_ns, max_ns)


def _check(table: StatsTable, row: tuple[int, dict[str, str]], count: int, total_ns: int) -> None:
    """Refuse a row whose figures contradict each other, as when its columns have shifted."""
    least, most = table.number(row, "min"), table.number(row, "max")
    if least and most and not least * count <= 2 * total_ns <= 4 * most * count:
        raise InputError(f"{table.file} is garbled at line {row[0]}: its figures do not add up.")


def _launches(table: StatsTable) -> Iterator[KernelTotal | CopyTotal]:
    """Sum up the report `cuda_gpu_trace`, which has a row for each launch or copy."""
    times: dict[str, list[int]] = {}
    for row in table.rows if "grid" in table.columns else ():
        times.setdefault(row[1].get("name", ""), []).append(table.number(row, "duration") or 0)
    for name, own in times.items():
        if name.startswith("[CUDA"):
            yield CopyTotal(name=_copy_name(name), count=len(own), bytes=None, total_ns=sum(own))
        else:
            yield _kernel(name, len(own), sum(own), int(statistics.median(own)), min(own), max(own))


def _kernel(name: str, launches: int, total_ns: int, *times: int | None) -> KernelTotal:
    return KernelTotal(
        name=name,
        launches=launches,
        total_ns=total_ns,
        median_ns=times[0],
        min_ns=times[1],
        max_ns=times[2],
        autograd_launches=None,
        graph_launches=None,
    )


def _copy_name(operation: str) -> str:
    if not (copy := _COPY.fullmatch(" ".join(operation.split()))):
        return operation
    return copy[1] or copy_name(copy[2], copy[3])


def _with_sizes(copies: Sequence[CopyTotal], tables: Sequence[StatsTable]) -> list[CopyTotal]:
    """Add the bytes, which nsys rounds to a thousandth of its unit. Less than that is unknown."""
    sizes: dict[str, int] = {}
    for table in (table for table in tables if "size" in table.units):
        for row in table.rows:
            name = _copy_name(row[1].get("operation", ""))
            sizes[name] = sizes.get(name, 0) + (table.number(row, "size") or 0)
    return [dataclasses.replace(copy, bytes=sizes.get(copy.name) or None) for copy in copies]


def _ranges(tables: Sequence[StatsTable]) -> list[RangeTotal]:
    """Join `nvtx_sum`, which has the host's time, with `nvtx_kern_sum`, which has the kernels."""
    sums: dict[tuple[str, bool], dict[str, int]] = {}
    seen: set[str] = set()
    for table in (table for table in tables if {"range", "total", "count"} <= set(table.columns)):
        fields = ("launches", "total_ns") if "name" in table.columns else ("instances", "host_ns")
        seen.update(fields)
        for row in (row for row in table.rows if row[1]["range"]):
            name = _OP_SUFFIX.sub("", row[1]["range"])
            figures = sums.setdefault((name, name != row[1]["range"]), {})
            for field, column in zip(fields, ("count", "total"), strict=True):
                figures[field] = figures.get(field, 0) + (table.number(row, column) or 0)
    # Versions that write a domain write its colon before every name.
    has_domains = all(":" in name.replace("::", "") for name, _ in sums)
    none = 0 if "launches" in seen else None
    ranges = [
        RangeTotal(
            name=name.partition(":")[2] if has_domains else name,
            domain=(name.partition(":")[0] or None) if has_domains else None,
            kind="op" if is_op else "user",
            launches=figures.get("launches", none),
            total_ns=figures.get("total_ns", none),
            instances=figures.get("instances"),
            host_ns=figures.get("host_ns"),
        )
        for (name, is_op), figures in sums.items()
    ]
    return sorted(ranges, key=lambda row: (-(row.total_ns or 0), -(row.host_ns or 0)))


def _notes(tables: Sequence[StatsTable], kernels: Sequence[KernelTotal]) -> Iterator[str]:
    if not kernels:
        yield "It lists no kernels: `nsys stats --report cuda_gpu_kern_sum REPORT` does."
    if any(kernel.name.endswith("…") for kernel in kernels):
        yield "nsys cut long names short, so kernels may share one. `--format csv` does not."
    calls = ((table, row) for table in tables if "calls" in table.columns for row in table.rows)
    graphs = (t.number(row, "calls") for t, row in calls if "GraphLaunch" in row[1].get("name", ""))
    if launches := max(filter(None, graphs), default=0):
        yield (
            f"The program launched {launches:,} CUDA graphs. Their kernels are missing from these "
            "totals, unless nsys ran with `--cuda-graph-trace=node`."
        )
    for table in tables:
        shares = [row.get("share", "").replace(",", ".") for _, row in table.rows]
        is_kernels = {"share", "count", "name"} <= set(table.columns) and shares
        if is_kernels and all(re.fullmatch(r"\d+\.?\d*", share) for share in shares):
            listed = sum(map(float, shares))
            if listed < 99.5 - 0.05 * len(shares):
                yield f"The table is cut short: its rows hold {listed:.0f}% of the kernels' time."
