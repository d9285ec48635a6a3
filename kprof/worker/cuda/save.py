"""Write a `CudaKernel`'s build into a capture."""

from __future__ import annotations

import dataclasses
import hashlib
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch

from kprof.protocol.events import SourceUsed
from kprof.read.cuda_source import definition, included_files
from kprof.read.text import read_text
from kprof.records.build import Argument, Build, Location
from kprof.records.gpus import Gpu
from kprof.worker import events
from kprof.worker.calls import tensor_argument
from kprof.worker.cuda import kernel
from kprof.worker.cuda.nvrtc import CompileError
from kprof.worker.cuda.tensor_map import Im2colMap, TensorMap
from kprof.worker.jit.collector import write_stages
from kprof.worker.launches import Dims, Kernel


def save_call(call: kernel.Call, gpu: Gpu, root: str | Path) -> Build:
    """Compile a diverted launch for `gpu`. A compile error becomes the build's `error`."""
    try:
        built = kernel.build(call, gpu.arch)
    except CompileError as error:
        events.send(SourceUsed(call.file))
        return Build(
            id=hashlib.sha256(f"{call.file}{call.name}{call.macros}{gpu}".encode()).hexdigest()[:8],
            kernel=call.name,
            arch=gpu.arch,
            params=call.macros,
            error=error.message,
            language="cuda",
            gpu=gpu.name,
            file=call.file,
        )
    return saved(described(built, call.grid, call.values, gpu), built, Path(root))


def described(
    built: Kernel, grid: Dims, values: Sequence[Any], gpu: Gpu, launched_at: Location | None = None
) -> Build:
    """A launch's build, without its files."""
    compiled = built.compiled
    declared = definition(read_text(Path(compiled.file)), built.name)
    return Build(
        id=built.id,
        kernel=built.name,
        arch=compiled.arch,
        params=built.params,
        gpu=gpu.name,
        sms=gpu.sms,
        dynamic_shared_bytes=built.shared_bytes,
        threads=math.prod(built.block),
        block=built.block,
        grid=grid,
        language="cuda",
        compiler=compiled.compiler,
        symbol=built.symbol,
        file=compiled.file,
        line=declared.line if declared else None,
        launched_at=launched_at,
        arguments=tuple(_arguments(dict(zip(built.argument_names, values, strict=False)))),
    )


def saved(build: Build, built: Kernel, root: Path) -> Build:
    """Write the stages below `root`, and have the sources kept."""
    log = built.compiled.log
    contents = {"ptx": built.ptx.encode(), "cubin": built.cubin, "ptxas": log.encode()}
    for file in included_files(Path(built.compiled.file)):
        events.send(SourceUsed(str(file)))
    return dataclasses.replace(build, files=write_stages(root, build.id, contents))


def _arguments(values: dict[str, Any]) -> Iterator[Argument]:
    for name, value in values.items():
        if isinstance(value, torch.Tensor):
            yield tensor_argument(name, value)
        elif isinstance(value, TensorMap):
            base = tensor_argument(name, value.base)
            tile = f"{base.type[1:]}{list(value.box)}"
            if isinstance(value, Im2colMap):
                tile += ", im2col steps {}x{}".format(*value.steps)
            yield dataclasses.replace(base, type=f"tensordesc<{tile}>")
        else:
            known = isinstance(value, (int, float)) and math.isfinite(value)
            yield Argument(name=name, type=type(value).__name__, value=value if known else None)
