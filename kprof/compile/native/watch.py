"""Run a job on a GPU with the library preloaded, and report what it saw as the job's events."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from kprof.capture.draft import Draft
from kprof.capture.scratch import scratch_folder
from kprof.compile.native.builds import count_unseen, native_builds
from kprof.compile.native.libraries import LIBRARIES
from kprof.compile.native.preload import lasting_folder, preloaded_library
from kprof.compile.native.records import read_launches
from kprof.errors import UnavailableError
from kprof.processes.jobs import Outcome, run_job
from kprof.protocol import native
from kprof.protocol.events import BuildQueued, BuildSaved, Event, KernelCovered, KernelSeen
from kprof.protocol.hooks import WatchDriver
from kprof.protocol.jobs import Job
from kprof.records.symbols import base_name, matches
from kprof.records.unseen import UNCOUNTED, UnseenKernel
from kprof.request.request import Request

_LIBRARYS = "a library's kernels are built only when `--kernel` names them (`'*'` names all)"
_UNWATCHED = "kprof saw only Triton's kernels and `CudaKernel`s"
_LOST = "some launches could not be written down"


@dataclasses.dataclass(frozen=True)
class DriverWatch:
    request: Request
    ranges: bool = False  # put each launch in an NVTX range
    is_sanitized: bool = False  # then the driver is asked nothing, as a refusal would be reported
    rank: int | None = None  # the only one to watch
    names_only: bool = False  # change nothing in Python, and report only the program's own kernels

    def run_job(
        self,
        job: Job,
        draft: Draft,
        *,
        env: Mapping[str, str] | None = None,
        on_event: Callable[[Event], None] | None = None,
        **options: Any,
    ) -> Outcome:
        """Do what `run_job` does. Without the library the job still runs, and a note says so."""
        with scratch_folder() as scratch:
            try:
                cache = lasting_folder(scratch)
                library = preloaded_library(cache)
            except UnavailableError as error:
                # An op's own kernels are Triton's or `CudaKernel`s.
                if job.task is None and not self.names_only:
                    why = f"{error.message} {error.hint or ''}".strip().rstrip(".")
                    draft.add_unseen(UnseenKernel(kernel=UNCOUNTED, reason=f"{_UNWATCHED}: {why}"))
                return run_job(job, draft, env=env, on_event=on_event, **options)
            hook = WatchDriver(
                library=str(library), folder=str(scratch), cache=str(cache), rank=self.rank
            )
            if not self.names_only:
                job = dataclasses.replace(job, hooks=(*job.hooks, hook))
            env = {**(env or {}), **self._environment(hook)}
            try:
                outcome = run_job(job, draft, env=env, on_event=on_event, **options)
            finally:
                for link in scratch.glob("*.held"):
                    link.readlink().unlink(missing_ok=True)
            seen = list(self._events(scratch, draft, is_op=job.task is not None))
        if on_event:
            for event in seen:
                on_event(event)
        return dataclasses.replace(outcome, events=[*outcome.events, *seen])

    def _environment(self, hook: WatchDriver) -> dict[str, str]:
        options = {"ranges": self.ranges, "queries": not self.is_sanitized}
        glob = None if self.names_only else self.request.kernel
        return {
            **({native.WANTED_VARIABLE: _longest_word(glob)} if glob else {}),
            "LD_PRELOAD": _joined(os.environ.get("LD_PRELOAD"), hook.library),
            # AddressSanitizer would end a program in which another library comes before its own.
            "ASAN_OPTIONS": _joined("verify_asan_link_order=0", os.environ.get("ASAN_OPTIONS")),
            native.FOLDER_VARIABLE: hook.folder,
            native.SOURCES_VARIABLE: hook.cache,
            native.LIBRARIES_VARIABLE: " ".join(LIBRARIES),
            native.OPTIONS_VARIABLE: " ".join(name for name, is_on in options.items() if is_on),
        }

    def _events(self, folder: Path, draft: Draft, *, is_op: bool) -> Iterator[Event]:
        kernels, is_whole = read_launches(folder)
        if self.names_only:
            own = (kernel for kernel in kernels if not kernel.library)
            yield from (KernelCovered(kernel=k.name, case=None, launches=k.launches) for k in own)
            return
        if not is_whole or folder.stat().st_mode & native.LOST_MODE:
            draft.add_unseen(UnseenKernel(kernel=UNCOUNTED, reason=_LOST))
        glob, wanted = self.request.kernel, []
        for kernel in kernels:
            if glob is None and kernel.library:
                # Most of an op's only make its inputs, and Compute Sanitizer checks them all.
                if not (is_op or self.is_sanitized):
                    count_unseen(draft, kernel, _LIBRARYS)
                continue
            is_wanted = glob is None or matches(kernel.name, glob) or kernel.first.symbol == glob
            wanted += [kernel] * is_wanted
            yield KernelSeen(base_name(kernel.name), is_wanted, ())
            if kernel.launches and (is_wanted or not kernel.library):
                yield KernelCovered(kernel=kernel.name, case=None, launches=kernel.launches)
        for build in native_builds(wanted, folder, self.request, draft) if wanted else ():
            yield from (BuildQueued(build, 0, None), BuildSaved(build))


def _joined(*parts: str | None) -> str:
    return ":".join(filter(None, parts))


def _longest_word(glob: str) -> str:
    """Return text that every name which matches the glob must hold."""
    return max(re.findall(r"\w+", re.sub(r"\[.*\]", " ", glob)), key=len, default="")
