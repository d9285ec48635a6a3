"""A Triton driver that answers for a GPU which is not there."""

from __future__ import annotations

import functools
import hashlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import triton
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.driver import CudaDriver
from triton.compiler import compiler
from triton.runtime import cache

from kprof.records.gpus import MAX_BLOCK_THREADS, SM_REGISTERS, WARP_THREADS, Gpu, require_arch
from kprof.worker.compat.patching import replace


def install(undo: ExitStack, gpu: Gpu) -> None:
    driver = VirtualDriver(gpu)
    replace(undo, triton.runtime.driver, "_active", driver)
    replace(undo, triton.runtime.driver, "_default", driver)
    replace(undo, compiler, "max_shared_mem", lambda _: require_arch(gpu).block_shared_bytes)
    use_quick_key(undo)


def use_quick_key(undo: ExitStack) -> None:
    replace(undo, cache, "triton_key", _installation_key)


@functools.cache
def start_triton() -> None:
    """Take the two slow steps before Triton's first launch side by side: each takes half a second.

    It compiles a C module for the driver, and hashes its own library. It keeps both results.
    """
    with ThreadPoolExecutor(1) as pool:
        pool.submit(getattr, triton.runtime.driver, "active")  # an error comes again at its use
        cache.triton_key()


def installed_files() -> list[Path]:
    """What decides the code that this Triton makes, apart from its Python modules."""
    root = Path(triton.__file__).parent
    patterns = ("_C/*.so", "backends/nvidia/bin/*", "backends/nvidia/lib/*.bc")
    return [path for pattern in patterns for path in sorted(root.glob(pattern))]


@functools.cache
def _installation_key() -> str:
    """A key for this Triton, from its files' sizes and times. Its own hashes the whole library."""
    root = Path(triton.__file__).parent
    folders = ("compiler", "language", "backends/nvidia")
    modules = [path for folder in folders for path in sorted((root / folder).glob("*.py"))]
    stats = [(path, path.stat()) for path in (*installed_files(), *modules)]
    text = repr([(str(path), stat.st_size, stat.st_ctime_ns) for path, stat in stats])
    return f"{triton.__version__}-{hashlib.sha256(text.encode()).hexdigest()}"


class _Utilities:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu

    def get_device_properties(self, device: object = 0) -> dict[str, int]:
        return {
            "max_shared_mem": require_arch(self._gpu).block_shared_bytes,
            "max_num_regs": SM_REGISTERS,
            "multiprocessor_count": self._gpu.sms,
            "warpSize": WARP_THREADS,
            # Programs use these only to turn times into rates, and no time here means anything.
            "sm_clock_rate": 1_980_000,
            "mem_clock_rate": 2_619_000,
            "mem_bus_width": 5120,
        }

    def load_binary(self, *_: object) -> tuple[None, None, None, None, int]:
        """No module, so that a real driver is never asked to unload one, and no figures."""
        return None, None, None, None, MAX_BLOCK_THREADS

    def set_printf_fifo_size(self, size_bytes: int) -> None:
        pass


class VirtualDriver(CudaDriver):  # type: ignore[misc]
    def __init__(self, gpu: Gpu) -> None:
        self._capability = require_arch(gpu).capability
        self.utils = _Utilities(gpu)

    def launcher_cls(self, source: object, metadata: object) -> Any:
        return lambda *arguments: None

    def get_current_target(self) -> Any:
        return GPUTarget("cuda", self._capability, WARP_THREADS)

    def get_device_capability(self, device: object = None) -> tuple[int, int]:
        return divmod(self._capability, 10)

    def get_current_device(self) -> int:
        return 0

    def set_current_device(self, device: object) -> None:
        pass

    def get_current_stream(self, device: object = None) -> int:
        return 0
