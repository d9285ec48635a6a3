"""Check the launches of `kprof.CudaKernel`."""

from __future__ import annotations

import functools
import gc
import math
from typing import Any

import torch

from kprof.emulator.launch import PtxLaunch
from kprof.emulator.memory import Placed
from kprof.emulator.variables import lay_out
from kprof.protocol.hooks import CheckBounds
from kprof.read.cubin import read_cubin
from kprof.records.gpus import require_arch
from kprof.worker.compat.guard import Guard
from kprof.worker.compat.torch.modes import modes_off
from kprof.worker.cuda import kernel as cuda
from kprof.worker.cuda import parameters
from kprof.worker.cuda.kernel import Call
from kprof.worker.cuda.tensor_map import TensorMap
from kprof.worker.emulation.checker import PtxChecker
from kprof.worker.emulation.tensors import TensorBuffers
from kprof.worker.extents import extent_of, tensors_in
from kprof.worker.frames import launch_site
from kprof.worker.host.modules import max_threads
from kprof.worker.interpreter import partial, refusals
from kprof.worker.launches import Kernel

_GUARD = Guard("Some launches were not fully checked")
_LEAST_ADDRESS = 1 << 22  # where a program may be loaded


class CudaKernelChecker:
    def __init__(self, options: CheckBounds) -> None:
        self._gpu, self._checker = options.gpu, PtxChecker(options)
        self._builds: dict[object, tuple[Kernel, tuple[parameters.ParameterSlot, ...]]] = {}
        self._variables: dict[str, dict[str, Placed]] = {}  # by their modules' PTX

    def launch(self, call: Call) -> None:
        """What compiling and packing the arguments raise is the program's error, as on a GPU."""
        if refusal := refusals.cuda_error(call.block, call.shared_bytes, call.values, self._gpu):
            self._refuse(call, refusal)
            return
        key = (call.file, call.name, call.block, call.shared_bytes, *call.macros.items())
        if key not in self._builds:
            kernel = cuda.build(call, self._gpu.arch)
            self._builds[key] = kernel, cuda.parameter_slots(call, kernel)
        kernel, slots = self._builds[key]
        with modes_off():
            values = [v.emulated() if isinstance(v, TensorMap) else v for v in call.values]
            given = parameters.pack(call.name, slots, values)
        with _GUARD:
            if refusal := self._resources_error(call, kernel):
                self._refuse(call, refusal)
            else:
                self._check(call, kernel, given)

    def _refuse(self, call: Call, refusal: str) -> None:
        self._checker.refuse(call.name, refusal, launch_site())
        partial.add_arguments(call.values)

    def _resources_error(self, call: Call, kernel: Kernel) -> str | None:
        threads, cause, static_bytes = _limits(kernel.cubin, kernel.symbol)
        if math.prod(call.block) > threads:
            return f"has {math.prod(call.block)} threads, and its {cause} allow {threads}"
        needed, most = static_bytes + call.shared_bytes, require_arch(self._gpu).block_shared_bytes
        too_much = f"needs {needed:,} B of shared memory, and the {self._gpu.name} allows {most:,}"
        return too_much if needed > most else None

    def _check(self, call: Call, kernel: Kernel, given: list[bytes]) -> None:
        if kernel.ptx not in self._variables:
            self._variables[kernel.ptx] = lay_out(kernel.ptx, {})
        variables = self._variables[kernel.ptx]
        pairs = zip(kernel.argument_names, call.values, strict=True)
        tensors = dict(named for pair in pairs for named in tensors_in(*pair))
        buffers = TensorBuffers(_TensorFinder(list(tensors.values())).tensor_at)
        moved, placed = buffers.moved(given)
        with modes_off():
            extents = [extent_of(name, tensor) for name, tensor in tensors.items()]
        arguments = {
            buffer: [extent for extent in extents if extent.holds(buffer.data.ctypes.data)]
            for _, buffer in placed
        }
        launch = PtxLaunch(
            name=call.name,
            ptx=kernel.ptx,
            symbol=kernel.symbol,
            grid=call.grid,
            block=call.block,
            shared_bytes=call.shared_bytes,
            parameters=moved,
            buffers=[*placed, *variables.values()],
            variables={name: address for name, (address, _) in variables.items()},
            arguments=arguments,
            locate=buffers.locate,
        )
        key = (kernel.id, *buffers.without_addresses(given))
        result = self._checker.check(launch, launch_site(), key)
        buffers.finish(call.name, result.written if result else None)


class _TensorFinder:
    """Finds a tensor by an address: among the arguments, or else among all that exist."""

    def __init__(self, arguments: list[torch.Tensor]) -> None:
        self._arguments = arguments

    def tensor_at(self, address: int) -> torch.Tensor | None:
        held = next((tensor for tensor in self._arguments if _holds(tensor, address)), None)
        if held is None and address > _LEAST_ADDRESS:
            return next((tensor for tensor in self._live if _holds(tensor, address)), None)
        return held

    @functools.cached_property
    def _live(self) -> list[Any]:
        return [value for value in gc.get_objects() if issubclass(type(value), torch.Tensor)]


def _holds(tensor: torch.Tensor, address: int) -> bool:
    try:
        return tensor.is_cpu and extent_of(None, tensor).holds(address)
    except (RuntimeError, NotImplementedError):  # sparse and other tensors with no plain storage
        return False


@functools.lru_cache(maxsize=256)
def _limits(cubin: bytes, symbol: str) -> tuple[int, str, int]:
    kernel = read_cubin(cubin).kernels[symbol]
    return *max_threads(kernel), kernel.usage.static_shared_bytes or 0
