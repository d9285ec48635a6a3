"""A `__global__` function that is launched like a Triton kernel."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from kprof.errors import UnsupportedError
from kprof.read.cuda_source import Definition, definition
from kprof.read.text import read_text
from kprof.records.build import Scalar
from kprof.records.gpus import MAX_GRID, grid_error
from kprof.worker import launches
from kprof.worker.compat.torch.cuda import stream_getter
from kprof.worker.cuda import build_cache, driver, parameters
from kprof.worker.cuda.tensor_map import TensorMap
from kprof.worker.launches import Dims
from kprof.worker.sources.cuda import CUDA

_C_TYPES = {
    torch.float64: "double",
    torch.float32: "float",
    torch.float16: "__half",
    torch.bfloat16: "__nv_bfloat16",
    torch.int64: "long long",
    torch.int32: "int",
    torch.int16: "short",
    torch.int8: "signed char",
    torch.uint8: "unsigned char",
    torch.bool: "bool",
}
_ON_THIS_DEVICE = contextlib.nullcontext()


@dataclass(frozen=True)
class Call:
    """A launch of a `CudaKernel`, as the program wrote it."""

    file: str
    name: str
    macros: dict[str, Scalar]
    grid: Dims
    block: Dims
    shared_bytes: int
    values: tuple[Any, ...]

    @property
    def threads(self) -> int:
        return self.block[0] * self.block[1] * self.block[2]


# It takes a function that repeats a launch, its values, and one that sets the thread's context.
Listener = Callable[[Callable[..., None], tuple[Any, ...], Callable[[], None]], None]

_handlers: list[Callable[[Call], None]] = []
_watchers: list[Callable[[Call], bool | None]] = []
_listeners: list[Listener] = []


def watched(watcher: Callable[[Call], bool | None]) -> AbstractContextManager[None]:
    """Show each launch to `watcher` first, which returns true to cancel it."""
    return _listed(_watchers, watcher)


def diverted(handler: Callable[[Call], None]) -> AbstractContextManager[None]:
    """Hand each launch to `handler` instead of running it."""
    return _listed(_handlers, handler)


def reported(listener: Listener) -> AbstractContextManager[None]:
    """After each launch, tell `listener` how to repeat it."""
    return _listed(_listeners, listener)


def is_intercepted() -> bool:
    return bool(_watchers or _handlers)


@contextlib.contextmanager
def _listed(hooks: list[Any], hook: object) -> Iterator[None]:
    hooks.append(hook)
    try:
        yield
    finally:
        hooks.remove(hook)


class CudaKernel:
    """`CudaKernel("add.cu", "add")[grid](x, y, n, threads=256, BLOCK=1024)`.

    NVRTC builds it on first use, once for each set of macros, and it runs on torch's current
    stream. `name` may be an instance of a template. A `torch.dtype` macro becomes its C++ type.
    """

    _starts_early = False

    def __init__(self, file: str | os.PathLike[str], name: str) -> None:
        self._file, self._name = str(Path(file).resolve()), name
        self._loaded: dict[object, _LoadedBuild] = {}

    def __getitem__(self, grid: int | Sequence[int]) -> Callable[..., None]:
        return functools.partial(self._launch, dims_of(grid))

    def _launch(
        self,
        grid: Dims,
        *values: Any,
        threads: int | Sequence[int],
        shared_bytes: int = 0,
        **given: Any,
    ) -> None:
        if 0 in grid:
            return
        if grid_error(grid):
            raise UnsupportedError(f"{self._name} has the grid {grid}; the limit is {MAX_GRID}.")
        block = dims_of(threads)

        def described() -> Call:
            macros = {name: _C_TYPES.get(value, value) for name, value in given.items()}
            return Call(self._file, self._name, macros, grid, block, shared_bytes, values)

        if _watchers and _watchers[-1](described()):
            return
        if _handlers:
            _handlers[-1](described())
            return
        tensors, maps = _tensor_positions(tuple(map(type, values)))
        devices = {values[at].get_device() for at in tensors}
        devices.update([values[at].base.get_device() for at in maps])
        if -1 in devices or len(devices) > 1:
            raise UnsupportedError(
                f"{self._name} is a CUDA kernel: its tensors must be on one GPU."
            )
        current = torch.cuda.current_device()
        device = devices.pop() if devices else current
        settings = tuple(given.values())  # with their types, as 1 equals 1.0
        key = (device, block, shared_bytes, *given, *settings, *map(type, settings))
        with _ON_THIS_DEVICE if device == current else torch.cuda.device(device):
            if (loaded := self._loaded.get(key)) is None:
                loaded = self._loaded[key] = _LoadedBuild(described(), device, self._starts_early)
            loaded.launch(grid, *values)
        for listener in _listeners:
            listener(functools.partial(loaded.launch, grid), values, loaded.function.set_context)


class DependentKernel(CudaKernel):
    """A kernel that may start before the one before it ends: a programmatic dependent launch.

    Each thread must run `griddepcontrol.wait` before it touches global memory.
    """

    _starts_early = True


@functools.lru_cache(maxsize=1024)
def _tensor_positions(types: tuple[type, ...]) -> tuple[list[int], list[int]]:
    """Return where the tensors are among a launch's values, and where the tensor maps."""
    return (
        [at for at, kind in enumerate(types) if issubclass(kind, torch.Tensor)],
        [at for at, kind in enumerate(types) if issubclass(kind, TensorMap)],
    )


class _LoadedBuild:
    """One build of a `CudaKernel`, on one device."""

    def __init__(self, call: Call, device: int, starts_early: bool) -> None:
        arch = "sm_{}{}".format(*torch.cuda.get_device_capability(device))
        kernel = self._kernel = build(call, arch)
        self._slots = parameter_slots(call, kernel)
        self.function = driver.LoadedFunction(kernel.cubin, kernel.symbol, device)
        self._stream = functools.partial(stream_getter(), device)
        self._starts_early = starts_early
        self._packers: dict[tuple[type, ...], parameters.Packer] = {}

    def launch(self, grid: Dims, *values: Any) -> None:
        kernel, function, types = self._kernel, self.function, tuple(map(type, values))
        # It is taken out while in use, so that another thread makes one of its own.
        packer = self._packers.pop(types, None)
        packer = packer or parameters.Packer(kernel.name, self._slots, values)
        function.set_context()
        packer.fill(values)
        launch = launches.Launch(kernel, grid, values, function.launch, launches.is_autotuning())
        shape = (grid, kernel.block, kernel.shared_bytes)
        launches.dispatch(launch, (*shape, self._stream(), packer.pointers, self._starts_early))
        self._packers[types] = packer


def build(call: Call, arch: str) -> launches.Kernel:
    """Compile a call's kernel for an architecture."""
    options = tuple(
        f"-D{name}={int(value) if isinstance(value, bool) else value}"
        for name, value in call.macros.items()
    )
    compiled = build_cache.compiled(call.file, call.name, arch, options)
    shape = f"{call.name}{options}{call.block}{call.shared_bytes}"
    return launches.Kernel(
        id=hashlib.sha256(compiled.cubin + shape.encode()).hexdigest()[:8],
        name=call.name,
        symbol=compiled.symbols[call.name],
        params=call.macros,
        argument_names=argument_names(call),
        block=call.block,
        shared_bytes=call.shared_bytes,
        file=compiled.file,
        ptx=compiled.ptx,
        cubin=compiled.cubin,
        source=CUDA,
        compiled=compiled,
    )


def parameter_slots(call: Call, kernel: launches.Kernel) -> tuple[parameters.ParameterSlot, ...]:
    floating = declared.floating if (declared := _definition(call)) else ()
    return parameters.declared(kernel.ptx, kernel.symbol, floating)


def argument_names(call: Call) -> tuple[str, ...]:
    declared = _definition(call)
    return declared.parameters if declared else tuple(f"arg{at}" for at in range(len(call.values)))


def _definition(call: Call) -> Definition | None:
    declared = definition(read_text(Path(call.file)), call.name)
    return declared if declared and len(declared.parameters) == len(call.values) else None


def dims_of(sizes: int | Sequence[int]) -> Dims:
    if type(sizes) is int:
        return sizes, 1, 1
    x, y, z = (*(sizes if isinstance(sizes, Sequence) else (sizes,)), 1, 1)[:3]
    return x, y, z
