"""The real GPU, as torch sees it. Nothing here imports torch before the program does."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from kprof.records.gpus import Gpu
from kprof.worker.compat.guard import Guard
from kprof.worker.compat.imports import when_imported
from kprof.worker.compat.names import private
from kprof.worker.compat.patching import PERMANENT, wrap


def when_started(action: Callable[[], object], guard: Guard) -> None:
    """Call `action` once torch has started CUDA."""
    when_imported("torch", lambda: private("torch.cuda:_lazy_call")(guard(action)), guard)


def current_device() -> int:
    torch = sys.modules.get("torch")
    return int(torch.cuda.current_device() if torch else _driver().get_current_device())


def current_gpu() -> Gpu:
    if torch := sys.modules.get("torch"):
        gpu = torch.cuda.get_device_properties(current_device())
        arch, sms = f"sm_{gpu.major}{gpu.minor}", gpu.multi_processor_count
        return Gpu(gpu.name, arch, sms, gpu.total_memory >> 30, gpu.L2_cache_size >> 10)
    sms = _driver().utils.get_device_properties(current_device())["multiprocessor_count"]
    arch = f"sm_{_driver().get_current_target().arch}"
    return Gpu(arch, arch, sms, 0, 0)


def is_capturing() -> bool:
    """Whether a launch on the current stream would go into a CUDA graph, and not run."""
    torch = sys.modules.get("torch")
    return bool(torch and torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())


def stream_getter() -> Callable[[int], int]:
    """A quick function from a device to the handle of its current stream."""
    getter: Callable[[int], int] = private("torch._C:_cuda_getCurrentRawStream")
    return getter


def end_allocating_to(pool: object) -> None:
    """Take the allocator out of a graph's memory pool."""
    private("torch._C:_cuda_endAllocateToPool")(current_device(), pool)


def set_deterministic(enabled: bool, *, warn_only: bool) -> None:
    """`torch.use_deterministic_algorithms`, without its import of Inductor, which takes seconds."""
    private("torch._C:_set_deterministic_algorithms")(enabled, warn_only=warn_only)


def int8_matmul() -> Any:
    return private("torch:_int_mm")


def when_group_joined(action: Callable[[int], object], guard: Guard) -> None:
    """Call `action` with this process's rank whenever it joins a default process group."""
    name = "torch.distributed.distributed_c10d"

    def update(original: Callable[..., Any], group: object) -> None:
        original(group)
        if group is not None:
            with guard:
                action(sys.modules[name].get_rank())

    when_imported(name, lambda: wrap(PERMANENT, private(name), "_update_default_pg", update), guard)


def _driver() -> Any:
    """Triton's, for a program that runs without torch."""
    return private("triton.runtime:driver").active
