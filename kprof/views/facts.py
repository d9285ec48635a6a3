"""All that one build tells, in the terminal and as JSON."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from kprof.analyse.code import calling_lines, code_of
from kprof.capture.capture import Capture
from kprof.records.build import Build, Location
from kprof.records.code import Access, Buffer, Facts, StackUse
from kprof.records.codec import encode
from kprof.records.gpus import ARCHS, base_arch
from kprof.records.occupancy import limiter_words
from kprof.views import units
from kprof.views.estimate import time_details
from kprof.views.text import place

if TYPE_CHECKING:
    from rich.console import RenderableType

_MOST_LINES = 8
_VERBS = {"async_copy": "async copy", "tma": "TMA"}


def builds_json(capture: Capture) -> list[dict[str, Any]]:
    """Return each build with its `facts`, which are worked out from the saved stages."""
    return [
        {**encode(build), "facts": None if build.error else encode(code_of(capture, build).facts)}
        for build in capture.builds
    ]


def render_build(
    capture: Capture, build: Build, measured_ns: float | None
) -> Iterator[RenderableType]:
    from rich.table import Table

    from kprof.views.table import plain

    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", no_wrap=True)
    grid.add_column(overflow="fold")
    sections = time_details(build, measured_ns)
    sections |= details(build, code_of(capture, build).facts, calling_lines(capture, build))
    for name, lines in sections.items():
        grid.add_row(name, plain("\n".join(lines)))
    yield grid


def details(build: Build, facts: Facts, callers: Mapping[Location, str]) -> dict[str, list[str]]:
    """Return the lines of text under each heading that has any."""
    loop = facts.inner_loop
    calls = [f"{place(at.file, at.line)}  {text}".rstrip() for at, text in callers.items()]
    sections = {
        "fused from" if build.origins else "launched at": _cut(calls),
        "registers": _registers(build, facts),
        "spills": _spills(build, facts),
        "stack": _stack(build, facts),
        "shared memory": [units.size(build.shared_bytes), *_cut(list(map(_buffer, facts.shared)))],
        "tensor memory": _tensor_memory(build),
        "occupancy": _occupancy(build, facts),
        "instructions": [_mix(facts.mix)] if facts.mix else [],
        "inner loop": [f"{_mix(loop.mix)}  {place(loop.file, loop.line)}"] if loop else [],
        "global memory": _cut(_accesses(facts.accesses or ())),
        "tensor cores": [", ".join(facts.tensor_cores)] if facts.tensor_cores else [],
        "layouts": _cut([f"{_short(layout.name)}: {layout.words}" for layout in facts.layouts]),
    }
    return {name: lines for name, lines in sections.items() if lines}


def _short(name: str) -> str:
    """Return a layout's name, or its kind where it has only a definition, as an operand's does."""
    return "#" + name.partition("<")[0].rpartition(".")[2].lstrip("#")


def _cut(lines: list[str]) -> list[str]:
    left = len(lines) - _MOST_LINES
    return [*lines[:_MOST_LINES], f"and {left} more, in `--json`"] if left > 1 else lines


def _registers(build: Build, facts: Facts) -> list[str]:
    text = units.count(build.registers)
    if facts.peak_live_registers:
        at = facts.peak_live_at
        text += f", at most {facts.peak_live_registers} live"
        text += f" ({place(at.file, at.line)})" if at else ""
    return [text]


def _spills(build: Build, facts: Facts) -> list[str]:
    stored, loaded = build.spill_store_bytes, build.spill_load_bytes
    if stored is None:
        total = units.UNKNOWN
    else:
        total = f"{units.size(stored)} stored, {units.size(loaded)} loaded" if stored else "none"
    return [total, *_cut(list(map(_stack_use, facts.spills or ())))]


def _stack(build: Build, facts: Facts) -> list[str]:
    if not build.stack_bytes:
        return []
    lines = [f"{_stack_use(use)} (not spills)" for use in facts.other_stack or ()]
    return [units.size(build.stack_bytes), *_cut(lines)]


def _stack_use(use: StackUse) -> str:
    moved = f"{units.size(use.store_bytes)} stored, {units.size(use.load_bytes)} loaded"
    return f"{place(use.file, use.line) or 'no line'}  {moved}{', in a loop' * use.in_loop}"


def _buffer(buffer: Buffer) -> str:
    parts = f" = {buffer.stages} stages of" if buffer.stages > 1 else " ="
    tile = f"{parts} {buffer.tile}" if buffer.tile else ""
    text = f"{buffer.name}: {units.size(buffer.size_bytes)}{tile}"
    return f"{text}  {place(buffer.file, buffer.line)}"


def _tensor_memory(build: Build) -> list[str]:
    arch, columns = ARCHS.get(base_arch(build.arch)), build.tensor_memory_columns
    if not arch or not arch.tensor_memory_columns or columns == 0:
        return []
    if columns is None:
        return [f"{units.UNKNOWN} (the code does not tell its size)"]
    return [f"{columns:,} of {arch.tensor_memory_columns} columns"]


def _occupancy(build: Build, facts: Facts) -> list[str]:
    if build.blocks_per_sm is None:
        return [
            units.UNKNOWN + " (the block size is unknown: give `--threads`)" * (not build.threads)
        ]
    blocks = f"{build.blocks_per_sm} block{'s' * (build.blocks_per_sm != 1)}"
    blocks += f" of {build.threads} threads" if build.threads else ""
    lines = [f"{units.percent(build.occupancy)}: {blocks} on each SM"]
    if build.limiter:
        lines[0] += f", limited by {limiter_words(build.limiter)}"
    if facts.next_step:
        lines.append(facts.next_step.text)
    if build.waves is not None:
        grid = units.shape(build.grid).removesuffix("x1").removesuffix("x1")
        waves = f"{build.waves:,.2f}" if build.waves >= 0.01 else f"{build.waves:.2g}"
        lines.append(f"{waves} waves: a grid of {grid} on {build.sms} SMs")
    return lines


def _mix(mix: Mapping[str, int]) -> str:
    return f"{sum(mix.values()):,}: " + ", ".join(f"{n:,} {kind}" for kind, n in mix.items())


def _accesses(accesses: Sequence[Access]) -> list[str]:
    return [
        f"{place(access.file, access.line) or 'no line'}  {_VERBS.get(access.kind, access.kind)} "
        + (
            f"{access.count} x {access.width_bytes} B"
            if access.width_bytes
            else f"x {access.count}"
        )
        + ", in a loop" * access.in_loop
        for access in accesses
    ]
