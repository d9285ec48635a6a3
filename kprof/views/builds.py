"""One table of what fits where. A single build gets its details as well."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.text import Text

from kprof.analyse.advice.symptom import abridged
from kprof.analyse.measured import Measurements
from kprof.capture.capture import Capture
from kprof.records.build import Argument, Build, config_text, without_unset
from kprof.views import units
from kprof.views.estimate import LEGEND, caveats, time_text
from kprof.views.table import Cell, plain, table

# Each goes, in this order, unless a build's label gets this many cells without wrapping.
_DROPPED = {
    ">instrs": 80,
    ">stack": 80,
    ">threads": 80,
    ">waves": 24,
    ">blocks": 24,
    "=bound": 24,
    ">tmem": 8,
}


def render(capture: Capture) -> Iterator[RenderableType]:
    builds, measured_ns = capture.builds, measured_times(capture)
    if len(builds) == 1 and not builds[0].error:
        from kprof.views.facts import render_build

        words = [text for text in settings(builds[0]).values() if text]
        yield plain(" ".join([builds[0].id, "", *words]), "bold")
        yield from render_build(capture, builds[0], measured_ns.get(builds[0].id))
    elif builds:
        yield from _overview(builds, measured_ns)
        yield from _estimate_notes([build for build in builds if build.id not in measured_ns])
    yield from _footnotes(builds)


def measured_times(capture: Capture) -> dict[str, float]:
    """Return by id the time of each build whose own launch the capture has timed."""
    measurements = Measurements([capture])
    times = {build.id: measurements.of_launch(capture, build) for build in capture.builds}
    return {id: measured.time_ns for id, measured in times.items() if measured}


def fastest_first(builds: Sequence[Build], measured_ns: Mapping[str, float]) -> list[Build]:
    """Sort the configs of each kernel, GPU and input by their time. Unknown ones come last."""
    problems: dict[object, list[Build]] = {}
    for build in builds:
        problem = build.kernel, build.gpu, shape_of(build), dtype_of(build)
        problems.setdefault(problem, []).append(build)

    def time_ns(build: Build) -> float:
        return measured_ns.get(build.id) or (build.estimate.ns if build.estimate else math.inf)

    return [build for group in problems.values() for build in sorted(group, key=time_ns)]


def settings(build: Build) -> dict[str, str]:
    """Return what tells builds apart, each as it is printed."""
    texts = {
        "kernel": build.kernel,
        "target": target_text(build),
        "shape": shape_of(build) or "",
        "dtype": dtype_of(build) or "",
    }
    params = {f"={name}": config_text({name: value}) for name, value in build.params.items()}
    return texts | {name: without_unset(text) for name, text in params.items()}


def shape_of(build: Build) -> str | None:
    """Return the op's shape, or else that of the main tensor."""
    shape = build.shape or next((argument.shape for argument in _main_first(build)), None)
    return units.shape(shape) if shape else None


def _main_first(build: Build) -> list[Argument]:
    """The first tensor is the main one, but for Inductor's kernels the largest."""
    if build.origins:
        return sorted(build.arguments, key=lambda argument: -math.prod(argument.shape or (0,)))
    return sorted(build.arguments, key=lambda argument: not argument.shape)


def _is_untyped(argument: Argument) -> bool:
    """A pointer that no signature describes is `*u8`, and is named by its position."""
    return argument.type == "*u8" and argument.name.startswith("argument ")


def dtype_of(build: Build) -> str | None:
    """Return the op's type, or else that of the same tensor, be it a pointer or a descriptor."""
    typed = (given for given in _main_first(build) if not _is_untyped(given))
    matches = (re.match(r"(?:\*k?|tensordesc<)(\w+)", given.type) for given in typed)
    return build.dtype or next((match[1] for match in matches if match), None)


def target_text(build: Build) -> str:
    from kprof.records.gpus import GPUS

    short = next((key for key, gpu in GPUS.items() if gpu.name == build.gpu), None)
    return f"{build.arch} ({short})" if short else build.arch


def waves_text(waves: float | None) -> str:
    if waves is None:
        return units.UNKNOWN
    return "<0.01" if 0 < waves < 0.01 else f"{waves:,.2f}"


def _overview(
    builds: Sequence[Build], measured_ns: Mapping[str, float]
) -> Iterator[RenderableType]:
    """Yield a table for each kernel that has several builds, and one for all the others."""
    by_kernel: dict[str, list[Build]] = {}
    for build in builds:
        by_kernel.setdefault(build.kernel, []).append(build)
    alone = [group[0] for group in by_kernel.values() if len(group) == 1]
    groups = [group for group in by_kernel.values() if len(group) > 1] + [alone] * bool(alone)
    for index, group in enumerate(groups):
        common = _common([settings(build) for build in group])
        yield plain("\n" * bool(index) + " ".join(common.values()), "bold")
        yield _Rows(fastest_first(group, measured_ns), common, measured_ns)


class _Rows:
    """Builds under a heading of what they share. A narrow terminal loses the lesser columns."""

    def __init__(
        self, builds: Sequence[Build], common: dict[str, str], measured_ns: Mapping[str, float]
    ) -> None:
        self._builds, self._measured_ns = builds, measured_ns
        self._labels = [_label(build, common) for build in builds]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        columns = {name: [cell(build) for build in self._builds] for name, cell in _COLUMNS.items()}
        if not any(build.waves for build in self._builds):
            del columns[">waves"]
        if not any(build.tensor_memory_columns for build in self._builds):
            del columns[">tmem"]
        columns |= _time_columns(self._builds, self._measured_ns)
        widest = max(map(len, self._labels))
        for name, label_cells in _DROPPED.items():
            if _width(columns) + min(widest, label_cells) > options.max_width:
                columns.pop(name, None)
        ids, *rest = columns.values()
        headers = ["=id", "build", *list(columns)[1:]]
        yield table(None, headers, zip(ids, self._labels, *rest, strict=True))


def _time_columns(
    builds: Sequence[Build], measured_ns: Mapping[str, float]
) -> dict[str, list[Cell]]:
    times: list[Cell] = []
    bounds: list[Cell] = []
    for build in builds:
        estimate = None if build.id in measured_ns else build.estimate
        times.append(
            time_text(estimate.ns) if estimate else units.duration(measured_ns.get(build.id))
        )
        bounds.append(estimate.bound if estimate else units.UNKNOWN)
    title = ">time" if any(build.id in measured_ns for build in builds) else ">estimate"
    columns = {title: times, "=bound": bounds}
    return {name: cells for name, cells in columns.items() if set(cells) != {units.UNKNOWN}}


def _label(build: Build, common: dict[str, str]) -> str:
    words = [text for name, text in settings(build).items() if text and name not in common]
    words += ["(winner)"] * (build.autotune == "winner") + ["(inexact)"] * (not build.exact)
    return " ".join(words)


def _common(every: list[dict[str, str]]) -> dict[str, str]:
    """Return the settings that all the builds have in common."""
    first = every[0].items()
    return {name: text for name, text in first if text and all(o.get(name) == text for o in every)}


def _width(columns: dict[str, list[Cell]]) -> int:
    """Return the width of a table with these columns."""
    return sum(max(len(name) - 1, *map(len, cells)) + 2 for name, cells in columns.items())


def _spills(build: Build) -> Cell:
    text = units.size(build.spill_store_bytes)
    return Text(text, "red") if build.spill_store_bytes else text


def _limiter(build: Build) -> Cell:
    if build.error or build.launch_error:
        return Text("error" if build.error else "no fit", "red")
    return build.limiter or units.UNKNOWN


_COLUMNS: dict[str, Callable[[Build], Cell]] = {
    "=id": lambda build: build.id,
    ">regs": lambda build: units.count(build.registers),
    ">spills": _spills,
    ">stack": lambda build: units.size(build.stack_bytes),
    ">shared": lambda build: units.size(build.shared_bytes),
    ">tmem": lambda build: units.count(build.tensor_memory_columns),
    ">threads": lambda build: units.count(build.threads),
    ">instrs": lambda build: units.count(build.instructions),
    ">blocks": lambda build: units.count(build.blocks_per_sm),
    ">occupancy": lambda build: units.percent(build.occupancy),
    "=limiter": _limiter,
    ">waves": lambda build: waves_text(build.waves),
}


def _estimate_notes(builds: Sequence[Build]) -> Iterator[RenderableType]:
    """Yield what the estimates' mark means, what they assume, and why a launch has none."""
    ids_by_note: dict[str, list[str]] = {}
    for build in builds:
        for line in caveats(build):
            ids_by_note.setdefault(line, []).append(build.id)
    if any(build.estimate for build in builds):
        yield plain(LEGEND, "dim")
    for note, ids in ids_by_note.items():
        subject = "Each estimate" if len(ids) == len(builds) else f"The estimate of {abridged(ids)}"
        yield plain(f"{subject} {note}.", "dim")


def _footnotes(builds: Sequence[Build]) -> Iterator[RenderableType]:
    """Yield each error or warning once, with the builds that it is about."""
    ids_by_note: dict[tuple[str, str], list[str]] = {}
    for build in builds:
        if build.error:
            ids_by_note.setdefault((f"did not compile: {build.error}", "red"), []).append(build.id)
        if build.launch_error:
            ids_by_note.setdefault((f"cannot launch: it {build.launch_error}.", "red"), []).append(
                build.id
            )
        if not build.exact:
            why = build.inexact_reason or "a real launch may get other code"
            ids_by_note.setdefault((f"may not be exact: {why}", "yellow"), []).append(build.id)
    for (text, style), ids in ids_by_note.items():
        yield plain(f"{abridged(ids)} {text}", style)
