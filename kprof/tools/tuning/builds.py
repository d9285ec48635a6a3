"""The builds of the configs that are tried: each completed only as far as it is needed."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import importlib.util
import shutil
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import TYPE_CHECKING

from kprof.analyse.code import Code
from kprof.capture.draft import Draft
from kprof.capture.folder import read_text
from kprof.compile.disassemble import disassemble
from kprof.compile.receiver import BuildReceiver
from kprof.compile.resources import open_kernel, with_occupancy, with_resources
from kprof.errors import KprofError
from kprof.records.build import Build

if TYPE_CHECKING:
    from kprof.analyse.tuning.attempts import Attempt


class TriedBuilds:
    def __init__(self, draft: Draft, jobs: int | None) -> None:
        self._draft, self._jobs = draft, jobs
        self._launches: dict[str, object] = {}  # by id
        self._sass: dict[str, str] = {}  # by cubin
        self._thread, self._ahead = ThreadPoolExecutor(1), dict[str, Future[None]]()

    def opened(self, build: Build) -> Code:
        """A build with its resources, under an id that no other launch of the same code has."""
        launch = (build.grid, build.arguments)
        if self._launches.setdefault(build.id, launch) != launch:
            id = hashlib.sha256(repr((build.id, launch)).encode()).hexdigest()[:8]
            build = dataclasses.replace(build, id=id)
        try:
            if opened := open_kernel(build, self._draft.root):
                build = with_resources(build, self._draft.root, opened[1])
        except KprofError as error:
            build = dataclasses.replace(build, error=error.message)
        return self._code(with_occupancy(build))

    def disassemble_ahead(self, build: Build) -> None:
        """Start on the SASS that `estimate` will need. nvdisasm takes half a second to start."""
        cubin = build.files.get("cubin", "")
        is_needed = cubin and not (build.error or "sass" in build.files or cubin in self._ahead)
        if is_needed and build.language == "triton":  # whose cubin holds one kernel
            self._ahead[cubin] = self._thread.submit(self._disassemble, cubin)

    def _disassemble(self, cubin: str) -> None:
        sass, root = str(Path(cubin).with_suffix(".sass")), self._draft.root
        with contextlib.suppress(KprofError, OSError):  # `estimate` tries again, and reports it
            (root / sass).write_text(disassemble(root / cubin), encoding="utf-8")
            self._sass[cubin] = sass

    def estimate(self, attempts: Iterable[Attempt]) -> None:
        """Give each attempt's build its SASS and its estimate."""
        wait(self._ahead.values())
        waiting = [
            tried for tried in attempts if not tried.build.error and "sass" not in tried.build.files
        ]
        with BuildReceiver(self._draft, self._jobs) as receiver:
            for build in (attempt.build for attempt in waiting):
                known = self._sass.get(build.files.get("cubin", ""))
                files = {**build.files, "sass": known} if known else build.files
                # A guessed value seldom reaches a later launch, so configs are ranked all the same.
                receiver.add(dataclasses.replace(build, files=files, exact=True))
            builds = {build.id: build for build in receiver.builds()}
        for attempt in waiting:
            build = dataclasses.replace(builds[attempt.build.id], exact=attempt.build.exact)
            attempt.code = self._code(build)
            if "sass" in build.files:
                self._sass[build.files["cubin"]] = build.files["sass"]

    def keep_only(self, builds: Sequence[Build]) -> None:
        """Put these builds in the capture, and delete the files of the rest."""
        kept = {Path(file).parent.name for build in builds for file in build.files.values()}
        for folder in self._draft.root.glob("builds/*"):
            if folder.name not in kept:
                shutil.rmtree(folder, ignore_errors=True)
        self._draft.put("builds", {build.id: build for build in builds}.values())

    def source(self, file: str) -> str | None:
        copy = self._draft.keep_source(file)
        if copy and file.endswith(".py"):  # in the encoding that it declares
            with contextlib.suppress(SyntaxError, UnicodeError):
                return importlib.util.decode_source(self.source_bytes(file))
        return copy and read_text(self._draft.root, copy)

    def source_bytes(self, file: str) -> bytes:
        """A file exactly as it was when the program first used it."""
        if (copy := self._draft.keep_source(file)) is None:
            raise FileNotFoundError(file)
        return (self._draft.root / copy).read_bytes()

    def _code(self, build: Build) -> Code:
        root, files = self._draft.root, build.files
        return Code(
            build,
            lambda stage: files.get(stage) and read_text(root, files[stage]),
            self.source,
            root,
        )
