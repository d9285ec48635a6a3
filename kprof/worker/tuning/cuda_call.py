"""A `CudaKernel`'s launch that can be made again with other macros and another block."""

from __future__ import annotations

import dataclasses
import functools
import math
import time
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from kprof.protocol.holds import Candidate, Dims
from kprof.records.build import Build, Scalar
from kprof.records.gpus import Gpu
from kprof.worker.cuda.kernel import Call, CudaKernel, argument_names, dims_of
from kprof.worker.cuda.save import save_call
from kprof.worker.jit.collector import Collector
from kprof.worker.tuning.op_repeats import Arguments, LaunchParts, OpRepeater
from kprof.worker.tuning.results import Runnable
from kprof.worker.virtual.cuda_launches import optional_macros

_OPTIONS = ("threads", "shared_bytes")


class CudaCall:
    repeater: OpRepeater | None = None

    def __init__(self, call: Call, collector: Collector, gpu: Gpu) -> None:
        self._call, self._collector, self._gpu = call, collector, gpu
        self.name, self.grid = call.name, call.grid
        self.file: str | None = call.file
        self.names: Sequence[str] = argument_names(call)
        self.arguments: Arguments = dict(zip(self.names, call.values, strict=True)) | call.macros
        self.arguments |= {"threads": call.block, "shared_bytes": call.shared_bytes}
        self._kernel = CudaKernel(call.file, call.name)
        self._pool: ThreadPoolExecutor | None = None
        self._pending: dict[Future[Build], int] = {}

    def identity(self) -> object:
        return self.grid, self._call.block, self._call.shared_bytes, self._call.macros

    def settable(self) -> list[str]:
        return [*self._call.macros, *optional_macros(self._call.file), "warps", "threads"]

    def autotuned(self) -> list[dict[str, Scalar]]:
        return []

    def derived(self) -> list[str]:
        return []

    def start_compiling(self, index: int, candidate: Candidate) -> None:
        # NVRTC lets go of the interpreter's lock, and may call the driver, which a fork must not.
        self._pool = self._pool or ThreadPoolExecutor(self._collector.pool.threads)
        call = self._changed(candidate, self.arguments)
        self._pending[self._pool.submit(save_call, call, self._gpu, self._collector.root)] = index

    def builds_done(self, until_s: float) -> dict[int, Build]:
        left_s = max(until_s - time.monotonic(), 0) if math.isfinite(until_s) else None
        done = wait(self._pending, left_s, FIRST_COMPLETED).done
        return {self._pending.pop(future): future.result() for future in done}

    def stop_compiling(self) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)
        self._pool, self._pending = None, {}

    def error_text(self, error: Exception) -> str:
        return str(error)

    def prepare_own_launch(self) -> None:
        pass

    def runnable(self, candidate: Candidate, arguments: Arguments, grid: Dims) -> Runnable:
        call = self._changed(candidate, arguments)
        options = {"threads": call.block, "shared_bytes": call.shared_bytes, **call.macros}
        return Runnable(functools.partial(self._kernel[grid], *call.values, **options))

    def _changed(self, candidate: Candidate, arguments: Arguments) -> Call:
        parts = LaunchParts(self.name, self.grid, arguments, candidate.params)
        parts = self.repeater.changed(parts) if self.repeater else parts
        given = {**parts.arguments, **candidate.values, **parts.params, **candidate.shapes}
        return dataclasses.replace(
            self._call,
            macros={name: v for name, v in given.items() if name not in (*self.names, *_OPTIONS)},
            grid=parts.grid,
            block=dims_of(given["threads"]),
            shared_bytes=given["shared_bytes"],
            values=tuple(given[name] for name in self.names),
        )
