"""Builds of the kernels whose host code ran against the stand-in runtime, each with its launch."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from kprof.analyse.advice.symptom import abridged
from kprof.capture.draft import Draft
from kprof.compile.files.context import short_id
from kprof.compile.files.module import uses_dynamic_shared
from kprof.compile.raw_arguments import arguments_of
from kprof.protocol.events import DeviceCodeBuilt, Event, HostLaunched
from kprof.read import cuda_source
from kprof.read.cubin import read_cubin
from kprof.read.demangle import distinct_names
from kprof.read.places import is_library
from kprof.read.ptx import PtxFunction, read_module, source_files
from kprof.read.text import read_text
from kprof.records.build import Build, Scalar
from kprof.records.gpus import Gpu

_MOST_LAUNCHES = 8  # of one kernel


@dataclasses.dataclass(frozen=True)
class _HostKernel:
    build: Build  # without a launch
    entry: PtxFunction | None
    declared: cuda_source.Definition | None
    source: str  # with its headers


class HostBuilds:
    """Reads the events of one run, for one GPU. `wants` takes a kernel's name and its symbol."""

    def __init__(
        self,
        events: Sequence[Event],
        draft: Draft,
        gpu: Gpu,
        wants: Callable[[str, str], bool],
        params: dict[str, Scalar] | None = None,
    ) -> None:
        self._draft, self._gpu, self._params = draft, gpu, params or {}
        self._kernels = {
            (event.key, kernel.build.symbol): kernel
            for event in events
            if isinstance(event, DeviceCodeBuilt)
            for kernel in self._kernels_of(event, wants)
        }
        self.launches = self.launches_in(events)

    def launches_in(self, events: Sequence[Event]) -> list[tuple[Build, HostLaunched]]:
        """Return a build for each distinct launch of a wanted kernel, with its first event."""
        launches: dict[str, tuple[Build, HostLaunched]] = {}
        for event in events:
            if isinstance(event, HostLaunched) and (event.module, event.symbol) in self._kernels:
                build = _with_launch(self._kernels[event.module, event.symbol], event)
                launches.setdefault(build.id, (build, event))
        return list(launches.values())

    def shown(self, builds: Sequence[Build]) -> list[Build]:
        """Keep a few launches of each kernel, as a loop may give each one other arguments."""
        by_kernel: dict[str, list[Build]] = {}
        for build in builds:
            by_kernel.setdefault(build.kernel, []).append(build)
        kept: set[str] = set()
        for own in by_kernel.values():
            if len(own) > _MOST_LAUNCHES:
                firsts = {_size(build): build for build in reversed(own)}
                own = [firsts[size] for size in sorted(firsts)[-_MOST_LAUNCHES:]]
            kept.update(build.id for build in own)
        if cut := [build.kernel for build in builds if build.id not in kept]:
            self._draft.note(
                f"There were many different launches of {abridged(cut)}. Of each size the first "
                f"is shown, up to the {_MOST_LAUNCHES} largest."
            )
        return [build for build in builds if build.id in kept]

    def unlaunched(self, launches: Sequence[Build]) -> list[Build]:
        """Return the user's own kernels that are not among `launches`."""
        launched = {build.symbol for build in launches}
        kernels = (kernel.build for kernel in self._kernels.values())
        return [build for build in kernels if build.file and build.symbol not in launched]

    def _kernels_of(
        self, code: DeviceCodeBuilt, wants: Callable[[str, str], bool]
    ) -> Iterator[_HostKernel]:
        cubin = read_cubin((self._draft.root / code.files["cubin"]).read_bytes())
        ptx = (self._draft.root / code.files["ptx"]).read_text(errors="replace")
        named = (code.source, *source_files(ptx).values())
        paths = (Path(file) for file in named if not is_library(file) and Path(file).is_file())
        own = dict.fromkeys(
            str(file) for path in paths for file in cuda_source.included_files(path)
        )
        texts = {file: read_text(Path(file)) for file in own if self._draft.keep_source(file)}
        functions, source = read_module(ptx).functions, "\n".join(texts.values())
        for symbol, name in sorted(distinct_names(cubin.kernels).items(), key=lambda item: item[1]):
            if not wants(name, symbol):
                continue
            file, declared = cuda_source.find_definition(texts, name)
            is_own = not name.startswith(("cub::", "thrust::", "at::"))
            build = Build(
                id=short_id(code.key, symbol, self._params, self._gpu),
                kernel=name,
                arch=cubin.arch,
                params=self._params,
                threads=cubin.kernels[symbol].max_threads,
                dynamic_shared_bytes=None if uses_dynamic_shared(ptx, symbol) else 0,
                gpu=self._gpu.name,
                sms=self._gpu.sms,
                language="cuda",
                compiler=code.compiler,
                symbol=symbol,
                file=file or (code.source if is_own else None),
                line=declared.line if declared else None,
                files=code.files,
            )
            yield _HostKernel(build, functions.get(symbol), declared, source)


def _with_launch(kernel: _HostKernel, launch: HostLaunched) -> Build:
    parameters = [*map(bytes.fromhex, launch.parameters)]
    pointees = {int(address): pointee for address, pointee in launch.pointees.items()}
    arguments = arguments_of(
        launch.symbol, parameters, kernel.entry, kernel.declared, pointees, kernel.source
    )
    shape = launch.grid, launch.block, launch.shared_bytes, launch.refusal
    return dataclasses.replace(
        kernel.build,
        id=short_id(kernel.build.id, shape, arguments),
        grid=launch.grid,
        block=launch.block,
        threads=math.prod(launch.block),
        dynamic_shared_bytes=launch.shared_bytes,
        launch_error=None if launch.inexact_reason else launch.refusal,
        arguments=arguments,
        launched_at=launch.launched_at,
        exact=launch.inexact_reason is None,
        inexact_reason=launch.inexact_reason,
    )


def _size(build: Build) -> tuple[object, ...]:
    """What tells launches apart. One that a GPU would refuse counts as the largest."""
    threads = math.prod(build.grid or ()) * (build.threads or 1)
    elements = sum(math.prod(argument.shape or (0,)) for argument in build.arguments)
    shape = build.grid or (), build.block or (), build.dynamic_shared_bytes or 0
    return bool(build.launch_error), threads, elements, *shape
