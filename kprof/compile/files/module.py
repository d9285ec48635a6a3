"""One build for each kernel in a cubin."""

from __future__ import annotations

import dataclasses
import functools
import math
import re
from collections.abc import Iterator

from kprof.compile.compilers import CompiledModule
from kprof.compile.files.context import FileContext, short_id
from kprof.read.cubin import CubinKernel, read_cubin
from kprof.read.demangle import distinct_names
from kprof.records.build import Build, Scalar
from kprof.records.gpus import KIB, Gpu

_PORTABLE_STATIC_BYTES = 48 * KIB
_KERNEL = re.compile(r"\.entry\s+([\w$]+)[^;{]*\{.*?^}", re.S | re.M)
_FUNCTION = re.compile(r"^(?:\.\w+\s+)?\.func\b[^;{]*\{.*?^}", re.S | re.M)
_CALL = re.compile(r"^\s*(@\S+\s+)?call\b", re.M)


def builds_of(
    request: FileContext,
    module: CompiledModule,
    gpu: Gpu | None,
    params: dict[str, Scalar] | None = None,
) -> Iterator[Build]:
    """Yield a build for each wanted kernel and block size.

    `threads` and `shared_bytes` in `params` describe the launch, as they do for `CudaKernel`.
    """
    params = request.points[0].params if params is None else params
    cubin = read_cubin(module.cubin)
    names = distinct_names(cubin.kernels)
    wanted = [symbol for symbol, name in names.items() if request.wants(name, symbol)]
    if not wanted:
        return
    stages = {"ptx": module.ptx.encode(), "cubin": module.cubin, "ptxas": module.log.encode()}
    files = request.save(request.path.stem, {stage: data for stage, data in stages.items() if data})
    if not cubin.has_line_info:
        request.draft.note(
            f"{request.path.name} was built without `-lineinfo`, so its code has no source lines."
        )
    is_tritons = "global_smem" in module.ptx
    for symbol in sorted(wanted, key=names.__getitem__):
        kernel = cubin.kernels[symbol]
        if module.compiler and (kernel.usage.static_shared_bytes or 0) > _PORTABLE_STATIC_BYTES:
            request.draft.note(
                f"{names[symbol]} has over 48 KiB of static shared memory, which compiles only "
                f"with `-arch={cubin.arch}a`."
            )
        build = Build(
            id="",
            kernel=names[symbol],
            arch=cubin.arch,
            params=params,
            dynamic_shared_bytes=_dynamic_shared_bytes(request, module, kernel, params),
            gpu=gpu.name if gpu else None,
            sms=gpu.sms if gpu else None,
            language="triton" if is_tritons or kernel.threads else "cuda",
            compiler=module.compiler,
            symbol=symbol,
            files=files,
        )
        for threads, block in _blocks(request, kernel, params):
            shown = {**params, "threads": threads} if len(request.blocks) > 1 else params
            id = short_id(module.cubin, symbol, params, threads, block, gpu)
            yield dataclasses.replace(build, id=id, threads=threads, block=block, params=shown)


def failed(request: FileContext, gpu: Gpu, params: dict[str, Scalar], error: str) -> Build:
    return Build(
        id=short_id(request.path, gpu, params),
        kernel=request.path.name,
        arch=gpu.arch,
        params=params,
        error=error,
        gpu=gpu.name,
        file=str(request.path),
    )


def _blocks(
    request: FileContext, kernel: CubinKernel, params: dict[str, Scalar]
) -> list[tuple[int | None, tuple[int, int, int] | None]]:
    """Return the threads of each block to show the kernel with, and its shape if known."""
    given = params.get("threads")
    if kernel.threads:
        if set(map(math.prod, request.blocks)) - {kernel.threads}:
            request.draft.note(f"{kernel.symbol} must be launched with {kernel.threads} threads.")
        return [(kernel.threads, None)]
    if type(given) is int:
        return [(given, None)]
    if request.blocks:
        return [(math.prod(block), block) for block in request.blocks]
    request.draft.note(
        "Where there are `__launch_bounds__`, a block has that size; `--threads N` gives another."
        if kernel.max_threads
        else "Occupancy needs the size of a block: give `--threads N`."
    )
    return [(kernel.max_threads, None)]


def _dynamic_shared_bytes(
    request: FileContext, module: CompiledModule, kernel: CubinKernel, params: dict[str, Scalar]
) -> int | None:
    if type(given := params.get("shared_bytes")) is int:
        return given
    if not module.ptx and not kernel.threads:
        request.draft.note("Shared memory is the static part: a launch may add more.")
        return 0
    if not uses_dynamic_shared(module.ptx, kernel.symbol):
        return 0
    request.draft.note(
        "Shared memory that is given at launch is unknown, and so is that kernel's occupancy: "
        "give `--set shared_bytes=N`."
    )
    return None


def uses_dynamic_shared(ptx: str, symbol: str) -> bool:
    """Whether a kernel uses `extern __shared__` memory, or may through a function that it calls."""
    uses = _dynamic_shared_use(ptx).get(symbol)
    return ".entry" not in ptx or ".extern" in ptx if uses is None else uses


@functools.lru_cache(maxsize=2)  # each of a module's kernels asks
def _dynamic_shared_use(ptx: str) -> dict[str, bool]:
    names = re.findall(r"\.extern\s+\.shared\b[^;]*?([\w$]+)\[\]", ptx)

    def uses(body: str) -> bool:
        code = re.sub(r"//.*", "", body) if names else ""
        return any(re.search(rf"(?<![\w$%.]){re.escape(name)}(?![\w$])", code) for name in names)

    in_functions = any(map(uses, _FUNCTION.findall(ptx)))
    return {
        entry[1]: uses(entry[0]) or (in_functions and bool(_CALL.search(entry[0])))
        for entry in _KERNEL.finditer(ptx)
    }
