"""What `kprof ir FILE` was asked, and the steps that every kind of file shares."""

from __future__ import annotations

import contextvars
import functools
import hashlib
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from kprof.capture.draft import Draft
from kprof.compile.receiver import BuildReceiver
from kprof.errors import InputError, KprofError
from kprof.progress import reporter
from kprof.read.nvcc_flags import NvccFlags
from kprof.records.gpus import ARCHS, Gpu, base_arch, find_gpu
from kprof.records.symbols import matches
from kprof.records.target import Point, Target

T = TypeVar("T")
R = TypeVar("R")
MAX_BUILDS = 4096


@dataclass(frozen=True, kw_only=True)
class FileContext:
    target: Target
    path: Path
    draft: Draft
    receiver: BuildReceiver
    points: Sequence[Point]
    arch_given: bool
    include: tuple[Path, ...]
    define: tuple[str, ...]
    nvcc_flags: NvccFlags
    blocks: tuple[tuple[int, int, int], ...]  # from `--threads`
    kernel: str | None
    python: str | os.PathLike[str] | None
    timeout_s: float | None
    jobs: int
    left_out: set[str] = field(default_factory=set)  # names that `--kernel` left out
    failures: list[str] = field(default_factory=list)  # why a `main` did not end well

    def wants(self, *names: str) -> bool:
        if self.kernel is None or any(matches(name, self.kernel) for name in names):
            return True
        self.left_out.add(names[0])
        return False

    def gpus_for(self, arch: str) -> list[Gpu | None]:
        """The GPUs to show code on that is already built for `arch`. None: one kprof lacks."""
        fitting = [point.gpu for point in self.points if point.gpu.arch == base_arch(arch)]
        if fitting or self.arch_given:
            return list(dict.fromkeys(fitting))
        return [find_gpu(arch) if base_arch(arch) in ARCHS else None]

    def require_archs(self, held: Sequence[str]) -> None:
        for point in self.points if self.arch_given else ():
            if point.gpu.arch not in map(base_arch, held):
                raise InputError(
                    f"{self.path.name} is built for {', '.join(sorted(set(held)))}, "
                    f"not {point.gpu.arch}.",
                    "Leave out `--arch`, or give kprof the source.",
                )

    def limit(self, count: int) -> None:
        if count > MAX_BUILDS:
            raise InputError(
                f"{self.path.name} holds {count:,} builds, and the limit is {MAX_BUILDS:,}.",
                "Narrow it with `--kernel GLOB` or `--arch`.",
            )

    def save(self, name: str, contents: Mapping[str, bytes]) -> dict[str, str]:
        """Write stages into the capture, and give a build's `files`."""
        folder = f"builds/{short_id(*contents.values())}"
        stem = re.sub(r"[^\w-]", "_", name)[:80]
        for stage, data in contents.items():
            (self.draft.folder(folder) / f"{stem}.{stage}").write_bytes(data)
        return {stage: f"{folder}/{stem}.{stage}" for stage in contents}

    def each(
        self, work: Callable[[T], R], items: Sequence[T]
    ) -> Iterator[tuple[T, R | KprofError]]:
        """Do `work` on threads. Bad input costs only its own item."""
        to = reporter()
        with ThreadPoolExecutor(self.jobs) as pool:
            futures = [pool.submit(contextvars.copy_context().run, work, item) for item in items]
            try:
                for done, (item, future) in enumerate(zip(items, futures, strict=True)):
                    to.step(f"Compiling {self.path.name}", done, len(items))
                    error = future.exception()
                    yield item, error if isinstance(error, InputError) else future.result()
            except BaseException:
                to.cancel()  # the threads' children end at their next check
                pool.shutdown(cancel_futures=True)
                raise


def short_id(*parts: object) -> str:
    first, *others = (part if isinstance(part, bytes) else repr(part).encode() for part in parts)
    digest = _digest(first).copy()
    digest.update(b"".join(others))
    return digest.hexdigest()[:8]


_digest = functools.lru_cache(maxsize=2)(hashlib.sha256)  # a module starts all its kernels' ids
