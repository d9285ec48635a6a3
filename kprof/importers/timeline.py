"""Open a timeline that another tool wrote: nsys SQLite, `.nsys-rep` or PyTorch profiler JSON."""

from __future__ import annotations

import contextlib
import functools
import itertools
import re
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kprof.capture import remembered
from kprof.capture.capture import Capture
from kprof.capture.scratch import scratch_folder
from kprof.capture.store import is_capture
from kprof.errors import InputError, UnavailableError
from kprof.progress import reporter
from kprof.read.compression import ZSTD, unpacked_head
from kprof.read.text import decode_head
from kprof.records.manifest import Manifest

if TYPE_CHECKING:
    from kprof.read.tracing import Trace
    from kprof.records.timeline import Timeline

_SQLITE = b"SQLite format 3\0"
_REPORT = b"NVIDIA Tegra Profiler Report"
_JSON_KEYS = ('"traceEvents"', '"schemaVersion"', '"deviceProperties"', '"ph"')
_TRACE_SUFFIXES = {".json", ".sqlite", ".nsys-rep"}
_MOST_ENTRIES = 20_000
_totals_only = ContextVar("totals_only", default=False)


class _CachedTotals(Capture):
    """The totals of a file that was read before. Its launches are read only when asked for."""

    @functools.cached_property
    def timeline(self) -> Timeline | None:
        return read_trace(Path(self.manifest.target))[0]


def recognises(path: Path, head: bytes) -> bool:
    if head.startswith((_SQLITE, _REPORT)) or path.suffix in (".nsys-rep", ".qdrep", ".qdstrm"):
        return True
    if head.startswith(ZSTD):
        return ".json" in path.suffixes
    text = decode_head(unpacked_head(head)).lstrip()
    named = ".json" in path.suffixes or any(key in text for key in _JSON_KEYS)
    return named and text[:1] in ("{", "[", "") and '"schema":' not in text[:40]


@contextlib.contextmanager
def totals_only(is_enough: bool) -> Iterator[None]:
    """In this block, a large file's launches are not kept, but read again if they are asked for."""
    token = _totals_only.set(is_enough)
    try:
        yield
    finally:
        _totals_only.reset(token)


def load(path: Path) -> Capture:
    key = remembered.totals_key(path)
    if key and (cached := remembered.load_totals(key)):
        return _CachedTotals(cached[0], None, cached[1])
    from kprof.analyse.timeline.totals import summarise
    from kprof.records.timeline import table

    timeline, trace = read_trace(path)
    is_brief = key is not None and _totals_only.get()
    if is_brief:
        # The calls are half of its memory, and the totals can use that again.
        timeline.calls.update(table("calls"))
    sections, notes = summarise(timeline), trace.notes
    if not sections["devices"]:
        notes += ("The file holds no GPU work. Was CUDA traced when it was recorded?",)
    manifest = Manifest(
        command="nsys",
        target=str(path.absolute()),
        hardware=hardware_of(timeline),
        versions=trace.versions,
        sections=tuple(sections),
        notes=notes,
    )
    if trace.counted and not sections["kernels"]:
        from kprof.importers.torch_counters import capture_of

        return capture_of(manifest, trace.counted)
    if key:
        remembered.save_totals(key, manifest, sections)
    if is_brief:
        return _CachedTotals(manifest, None, sections)
    return Capture(manifest, None, sections, timeline=timeline)


def traces_in(folder: Path) -> list[Path]:
    """The traces in a folder and in those just below it, in the order of their numbers."""
    entries = itertools.chain(folder.glob("[!.]*"), folder.glob("[!.]*/[!.]*"))
    paths = {path for path in itertools.islice(entries, _MOST_ENTRIES) if _is_trace(path)}
    # A report's export is quicker to read, and a capture is not one of a job's files.
    paths -= {path.with_suffix(".nsys-rep") for path in paths if path.suffix == ".sqlite"}
    paths = {path for path in paths if not any(map(is_capture, path.parents[:2]))}
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), str(path)))


def _is_trace(path: Path) -> bool:
    """Whether it is surely a trace, and not other JSON such as that in Triton's cache."""
    if not _TRACE_SUFFIXES.intersection(path.suffixes) or not path.is_file():
        return False
    if path.suffix != ".json" or re.search(r"rank\W?\d|\.trace\.", path.name):
        return True
    with contextlib.suppress(OSError), path.open("rb") as file:
        head = decode_head(file.read(4096))
        return any(key in head for key in _JSON_KEYS)
    return False


def hardware_of(timeline: Timeline) -> dict[str, Any]:
    device = next(iter(timeline.devices), None)
    about = {"gpu": device.name, "arch": device.arch, "sms": device.sms} if device else {}
    return {name: value for name, value in about.items() if value is not None}


def read_trace(path: Path) -> tuple[Timeline, Trace]:
    from kprof.analyse.timeline.attribution import attributed
    from kprof.read.nsys_sqlite import read_nsys_sqlite
    from kprof.read.torch_trace import read_torch_traces

    reporter().step(f"Reading {path.name}")
    try:
        with path.open("rb") as file:
            head = file.read(64)
        if head.startswith(_SQLITE):
            trace = read_nsys_sqlite(path)
        elif head.startswith(_REPORT) or (path.suffix == ".nsys-rep" and b"\0" in head):
            trace = _read_report(path)
        elif path.suffix == ".qdstrm":
            raise InputError(
                f"{path} is a raw stream. Import it in Nsight Systems to get a report."
            )
        elif path.suffix in (".nsys-rep", ".qdrep"):
            raise InputError(f"{path} is not a report of Nsight Systems, whatever its name says.")
        else:
            trace = read_torch_traces([path])
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    return attributed(trace.timeline), trace


def _read_report(path: Path) -> Trace:
    import dataclasses

    from kprof.processes.programs import HOW_TO_INSTALL, find_tool
    from kprof.read.nsys_sqlite import read_nsys_sqlite
    from kprof.tools.nsys import program as nsys

    if (program := find_tool("nsys")) is None:
        raise UnavailableError(
            f"Only nsys can read {path}, and it was not found.",
            f"{HOW_TO_INSTALL['nsys']} Or, where it is, run `nsys export --type sqlite "
            f"{path.name}` and open that file.",
        )
    with scratch_folder() as scratch:
        # Under a link, so that nsys writes nothing beside the file and accepts any name.
        report, sqlite = Path(scratch, "report.nsys-rep"), Path(scratch, "report.sqlite")
        try:
            report.symlink_to(path.absolute())
        except OSError:
            report = path
        if problem := nsys.export(program, report, sqlite):
            problem = problem.replace(str(report), path.name)
            raise InputError(f"{path} is damaged, or newer than this nsys, which says: {problem}")
        trace = read_nsys_sqlite(sqlite)
    warning = f"{path.name} holds the whole environment that it was recorded in, secrets included."
    return dataclasses.replace(trace, notes=(*trace.notes, warning))
