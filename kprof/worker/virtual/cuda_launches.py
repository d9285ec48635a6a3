"""Compile each distinct launch of a `kprof.CudaKernel`, in place of running it."""

from __future__ import annotations

import dataclasses
import functools
import re
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from kprof.read.cuda_source import included_files
from kprof.read.macro_uses import macro_use
from kprof.read.text import read_text
from kprof.records.build import Build, Scalar
from kprof.records.gpus import WARP_THREADS, Gpu
from kprof.worker.compat.guard import Guard
from kprof.worker.cuda.kernel import Call, diverted
from kprof.worker.cuda.save import save_call
from kprof.worker.frames import launch_site
from kprof.worker.jit.collector import Collector
from kprof.worker.launches import Launch
from kprof.worker.virtual import exactness

Params = Mapping[str, Scalar]
_GUARD = Guard("A launch of a CUDA kernel was not compiled")


def install(undo: ExitStack, collector: Collector, gpu: Gpu, overrides: Sequence[Params]) -> None:
    undo.enter_context(diverted(functools.partial(_compile, collector, gpu, overrides)))


def compile_others(
    collector: Collector, gpu: Gpu, overrides: Sequence[Params], launch: Launch
) -> None:
    """Compile the other configs of a launch that goes ahead on a real GPU."""
    kernel = launch.kernel
    shape = (launch.grid, kernel.block, kernel.shared_bytes)
    call = Call(kernel.compiled.file, kernel.name, kernel.params, *shape, tuple(launch.values))
    if others := [params for params in overrides if params.keys() & _settable(call)]:
        _compile(collector, gpu, others, call)


def _settable(call: Call) -> list[str]:
    return [*call.macros, *optional_macros(call.file), "warps"]


def _compile(collector: Collector, gpu: Gpu, overrides: Sequence[Params], call: Call) -> None:
    """Have a launch compiled. An error in kprof's own code becomes a build with that error."""
    try:
        _submit_each(collector, gpu, overrides, call)
    except Exception as error:
        _GUARD.report(error)
        with _GUARD:
            collector.fail(call.name, gpu, {}, f"kprof failed to compile this launch: {error!r}")


def _submit_each(collector: Collector, gpu: Gpu, overrides: Sequence[Params], call: Call) -> None:
    names = _settable(call)
    if not collector.wants(call.name, lambda: names):
        return
    for override in overrides or [{}]:
        params = {name: value for name, value in override.items() if name in names}
        chosen = _with_params(call, params)
        if not collector.trials:
            _submit(collector, gpu, chosen, keeps_grid=_keeps_grid(call, params))
        for index, trial in enumerate(collector.trials):
            old = trial.build
            same = (old.kernel, old.params, old.arch) == (chosen.name, chosen.macros, gpu.arch)
            if same and old.block in (None, chosen.block) and collector.is_new(("trial", index)):
                changed = _with_params(chosen, trial.params)
                if trial.block:
                    changed = dataclasses.replace(
                        changed, block=trial.block, shared_bytes=trial.shared_bytes
                    )
                _submit(collector, gpu, changed, trial=index)


@functools.cache
def optional_macros(file: str) -> list[str]:
    """Return the macros that a file lets its caller define."""
    text = Path(file).read_text(errors="replace") if Path(file).is_file() else ""
    return re.findall(r"^\s*#\s*ifn?def\s+(\w+)", text, re.M)


def _keeps_grid(call: Call, params: Params) -> bool:
    """Whether the program's grid and block serve other macros too."""
    if not params:
        return True
    text = "\n".join(map(read_text, included_files(Path(call.file))))
    return all(
        call.macros.get(name) not in {*call.block, call.threads} - {1}
        and macro_use(text, "blockDim" if name == "warps" else name).keeps_grid
        for name in params
    )


def _with_params(call: Call, params: Params) -> Call:
    macros, block = {**call.macros, **params}, call.block
    if isinstance(warps := macros.pop("warps", None), int):
        block = (warps * WARP_THREADS, 1, 1)
    if isinstance(threads := macros.pop("threads", None), int):
        block = (threads, 1, 1)
    return dataclasses.replace(call, macros=macros, block=block)


def _submit(
    collector: Collector,
    gpu: Gpu,
    call: Call,
    *,
    keeps_grid: bool = False,
    trial: int | None = None,
) -> None:
    id = collector.id_of(
        (call.file, call.name, call.macros, call.block, call.shared_bytes, trial), gpu
    )
    if not collector.is_new(id):
        return
    queued = Build(id=id, kernel=call.name, arch=gpu.arch, gpu=gpu.name, params=call.macros)
    reason, site, labels = exactness.inexact_reason(queued), launch_site(), collector.labels

    def compile_and_save(_: Build) -> Build:
        # Two shapes or two GPUs may share machine code, and each is a row with its own files.
        folder = collector.root / "builds" / id
        with tempfile.TemporaryDirectory(dir=collector.root) as scratch:
            build = save_call(call, gpu, scratch)
            folder.mkdir(parents=True, exist_ok=True)
            for path in map(Path, build.files.values()):
                (scratch / path).replace(folder / path.name)
        files = {stage: f"builds/{id}/{Path(path).name}" for stage, path in build.files.items()}
        return dataclasses.replace(
            build,
            id=id,
            files=files,
            grid=build.grid if keeps_grid else None,
            exact=reason is None,
            inexact_reason=reason,
            launched_at=site,
            **labels,
        )

    collector.submit(queued, compile_and_save, trial=trial)
