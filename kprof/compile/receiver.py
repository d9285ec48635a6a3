"""Complete builds as the worker sends them, and disassemble them on threads."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import NamedTuple, TypeVar

from kprof.capture.draft import Draft
from kprof.compile.disassemble import disassemble
from kprof.compile.disassemble_together import disassemble_kernels, disassemble_together
from kprof.compile.estimates import load_estimator, with_estimates
from kprof.compile.resources import open_kernel, with_occupancy, with_resources
from kprof.errors import KprofError
from kprof.progress import reporter
from kprof.protocol.events import AllBuildsSaved, BuildQueued, BuildSaved, Event
from kprof.read.cubin import Cubin, CubinKernel
from kprof.read.joined_cubin import family
from kprof.records.build import Build

T = TypeVar("T")
_WORTH_A_RUN_BYTES = 96 << 10  # of code. With less, nvdisasm spends most of its time starting
_MOST_A_RUN_BYTES = 2 << 20  # which also keeps a joined file within ELF's 65,279 sections


class _Module(NamedTuple):
    """A cubin that waits for nvdisasm."""

    path: Path
    family: bytes | None  # if it is to be joined with others
    code_bytes: int
    wanted: dict[str, CubinKernel]  # by the SASS file of each


class BuildReceiver:
    """Takes `BuildSaved` events, and gives complete builds in the order in which they came."""

    def __init__(self, draft: Draft, jobs: int | None = None) -> None:
        self._draft = draft
        self._jobs = jobs or len(os.sched_getaffinity(0))
        self._pool = ThreadPoolExecutor(self._jobs)
        self._builds: dict[str, Build] = {}
        self._sass: dict[str, Future[None]] = {}  # by the file that each writes
        self._waiting: dict[str, _Module] = {}  # by the cubin's file

    def __enter__(self) -> BuildReceiver:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def on_event(self, event: Event) -> None:
        if isinstance(event, BuildSaved):
            self.add(event.build)
        elif isinstance(event, BuildQueued) and event.build.grid:
            load_estimator()
        elif isinstance(event, AllBuildsSaved):
            self._disassemble_waiting()

    def add(self, build: Build) -> None:
        """Take a build. One with an earlier one's id replaces it."""
        root = self._draft.root
        try:
            opened = open_kernel(build, root)
        except KprofError as error:
            build, opened = dataclasses.replace(build, error=error.message), None
        if opened:
            cubin, kernel = opened
            build = with_resources(build, root, kernel)
            if "sass" not in build.files:
                sass = f"builds/{build.id}/{Path(build.files['cubin']).stem}.sass"
                if sass not in self._sass:
                    self._queue(sass, build.files["cubin"], cubin, kernel)
                build = dataclasses.replace(build, files={**build.files, "sass": sass})
        self._builds[build.id] = with_occupancy(build)

    def builds(self) -> list[Build]:
        """Wait for the SASS of all that were added."""
        self._disassemble_waiting()
        while wait(set(self._sass.values()), timeout=0.05).not_done:
            reporter().check()
            done = sum(future.done() for future in self._sass.values())
            reporter().step("Disassembling", done, len(self._sass))
        return with_estimates(
            [*map(self._completed, self._builds.values())], self._draft, self._jobs
        )

    def _queue(self, sass: str, file: str, cubin: Cubin, kernel: CubinKernel) -> None:
        if file not in self._waiting:
            path = self._draft.root / file
            code_bytes = sum(len(kernel.code) for kernel in cubin.kernels.values())
            # A large module is worth runs of its own, which read only the kernels that are wanted.
            is_small = len(cubin.kernels) == 1 or code_bytes < _WORTH_A_RUN_BYTES
            key = family(path.read_bytes(), cubin) if is_small else None
            self._waiting[file] = _Module(path, key, code_bytes, {})
        self._waiting[file].wanted[sass] = kernel

    def _disassemble_waiting(self) -> None:
        """Start nvdisasm on what is queued. It is slow to start, so each run takes many kernels."""
        families: dict[bytes, list[_Module]] = {}
        for module in sorted(self._waiting.values(), key=lambda module: module.code_bytes):
            if module.family:
                families.setdefault(module.family, []).append(module)
                continue
            kernels = list(module.wanted.items())
            for part in self._dealt(kernels, sum(len(kernel.code) for _, kernel in kernels)):
                self._start([module._replace(wanted=dict(part))])
        for modules in families.values():
            for batch in self._dealt(modules, sum(module.code_bytes for module in modules)):
                self._start(batch)
        self._waiting.clear()

    def _dealt(self, items: list[T], code_bytes: int) -> list[list[T]]:
        """Deal work out among as many runs as it is worth."""
        runs = min(self._jobs, code_bytes // _WORTH_A_RUN_BYTES + 1)
        runs = min(len(items), max(runs, code_bytes // _MOST_A_RUN_BYTES + 1))
        return [items[start::runs] for start in range(runs)]

    def _start(self, modules: list[_Module]) -> None:
        future = self._pool.submit(_save, self._draft.root, modules)
        self._sass.update({sass: future for module in modules for sass in module.wanted})

    def _completed(self, build: Build) -> Build:
        files = dict(build.files)
        future = self._sass.get(files.get("sass", ""))
        try:
            if future:
                future.result()
        except KprofError as error:
            if not (self._draft.root / files["sass"]).exists():
                del files["sass"]
                self._draft.note(f"There is no SASS for {build.arch}: {error}".replace("\n", " "))
        if "source" not in files and build.file and (copy := self._draft.keep_source(build.file)):
            files = {"source": copy, **files}
        return dataclasses.replace(build, files=files)


def _save(root: Path, modules: Sequence[_Module]) -> None:
    """Write the SASS of modules of one family, or of a single one."""
    first = modules[0]
    if first.family:
        listings = disassemble_together([module.path for module in modules])
    else:
        alone = disassemble_kernels(first.path, first.wanted.values())
        listings = {(first.path, symbol): listing for symbol, listing in alone.items()}
    failures = []
    for module in modules:
        try:
            _write(root, module, listings)
        except KprofError as error:  # one damaged cubin must not cost the others their SASS
            failures.append(error)
    if failures:
        raise failures[0]


def _write(root: Path, module: _Module, listings: Mapping[tuple[Path, str], str]) -> None:
    wanted = module.wanted.values()
    lacking = [kernel for kernel in wanted if (module.path, kernel.symbol) not in listings]
    others = disassemble_kernels(module.path, lacking) if lacking and module.family else {}
    for sass, kernel in module.wanted.items():
        listing = listings.get((module.path, kernel.symbol)) or others.get(kernel.symbol)
        listing = listing or disassemble(module.path, [kernel.symbol_index])
        (root / sass).parent.mkdir(parents=True, exist_ok=True)
        (root / sass).write_text(listing, encoding="utf-8")
