"""`torch.cuda` and `torch.accelerator`, answered for a GPU that is not there."""

from __future__ import annotations

import collections
import contextlib
import types
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch

from kprof.records.gpus import KIB, MAX_BLOCK_THREADS, SM_REGISTERS, WARP_THREADS, Gpu, require_arch
from kprof.worker.compat.patching import replace
from kprof.worker.compat.virtual_gpu import CUDA_ACTIONS, CUDA_DEVICE_SWITCHES, replace_raw_stream
from kprof.worker.virtual import placeholders
from kprof.worker.virtual.places import CUDA, device_type

_DO_NOTHING = (
    *("init", "synchronize", "set_device", "set_device_index", "set_stream"),
    *("empty_cache", "ipc_collect", "reset_peak_memory_stats", "reset_max_memory_allocated"),
    *("reset_accumulated_memory_stats", "set_per_process_memory_fraction", "set_sync_debug_mode"),
    *("manual_seed", "manual_seed_all", "seed", "seed_all", "set_rng_state", "set_rng_state_all"),
    *("graph_pool_handle", "check_error", *CUDA_ACTIONS),
)
_ARE_ZERO = (
    *("current_device", "current_device_index", *CUDA_DEVICE_SWITCHES),
    *("memory_allocated", "max_memory_allocated", "memory_reserved", "max_memory_reserved"),
)


def _always(value: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: value


class _NoOp:
    """Takes any arguments, and is a context manager that does nothing."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *_: object) -> None:
        pass


class VirtualEvent(_NoOp):
    record = wait = synchronize = _always(None)
    query = _always(True)

    def elapsed_time(self, end: VirtualEvent) -> Any:
        return placeholders.number(1.0, "a time")


class VirtualStream(_NoOp, torch.Stream):
    cuda_stream = priority = 0
    device = CUDA
    wait_event = wait_stream = synchronize = _always(None)
    query = _always(True)
    is_capturing = _always(False)

    def __new__(cls, *args: Any, **kwargs: Any) -> VirtualStream:
        return super().__new__(cls, device="cpu")

    def record_event(self, event: Any = None) -> Any:
        return event or VirtualEvent()


class VirtualGraph(_NoOp):
    capture_begin = capture_end = replay = reset = pool = _always(None)


def install(undo: ExitStack, gpu: Gpu) -> None:
    for module in (torch.cuda, torch.cuda.memory, torch.cuda.random, torch.accelerator):
        # Dynamo's tables are keyed by these functions, so each name needs one of its own.
        stand_ins = _stand_ins(gpu)
        for name in stand_ins.keys() & vars(module).keys():
            replace(undo, module, name, stand_ins[name])
    for name in ("range_push", "range_pop", "range_start", "range_end", "mark"):
        replace(undo, torch.cuda.nvtx, name, _always(0))
    for name in ("start", "stop"):
        replace(undo, torch.cuda.profiler, name, _always(None))
    replace_raw_stream(undo)
    replace(undo, torch.version, "cuda", torch.version.cuda or "12.8")
    replace(undo, torch, "Event", VirtualEvent)
    replace(undo, torch, "Generator", _generator_class())


def _stand_ins(gpu: Gpu) -> dict[str, Any]:
    properties, stream = _properties(gpu), VirtualStream()
    state = torch.zeros(16, dtype=torch.uint8)
    runtime = types.SimpleNamespace(cudaProfilerStart=_always(0), cudaProfilerStop=_always(0))
    return {
        **{name: _always(None) for name in _DO_NOTHING},
        **{name: _always(0) for name in _ARE_ZERO},
        "is_available": _always(True),
        "device_count": _always(1),
        "current_accelerator": _always(torch.device("cuda")),
        "get_device_name": _always(gpu.name),
        "get_device_capability": _always((properties.major, properties.minor)),
        "get_device_properties": _always(properties),
        "get_arch_list": _always([gpu.arch]),
        "is_bf16_supported": lambda including_emulation=True: (
            including_emulation or properties.major >= 8
        ),
        "is_tf32_supported": _always(properties.major >= 8),
        "is_current_stream_capturing": _always(False),
        "mem_get_info": _always((properties.total_memory,) * 2),
        "memory_stats": lambda *_, **__: collections.defaultdict(int),
        "memory_summary": _always(""),
        "default_generators": (torch.Generator(),),
        "initial_seed": lambda: torch.initial_seed(),
        "get_rng_state": _always(state),
        "get_rng_state_all": _always([state]),
        "current_stream": _always(stream),
        "default_stream": _always(stream),
        "make_graphed_callables": lambda callables, *_, **__: callables,
        "cudart": _always(runtime),
        "stream": lambda stream: contextlib.nullcontext(),
        "graph": _NoOp,
        "device_index": _NoOp,
        "Event": VirtualEvent,
        "Stream": VirtualStream,
        "ExternalStream": VirtualStream,
        "CUDAGraph": VirtualGraph,
    }


class VirtualProperties(types.SimpleNamespace):
    """What `torch.cuda.get_device_properties` returns."""


def _properties(gpu: Gpu) -> VirtualProperties:
    arch = require_arch(gpu)
    return VirtualProperties(
        name=gpu.name,
        gcnArchName=gpu.name,
        major=arch.capability // 10,
        minor=arch.capability % 10,
        multi_processor_count=gpu.sms,
        total_memory=gpu.memory_gib * KIB**3,
        L2_cache_size=gpu.l2_kib * KIB,
        warp_size=WARP_THREADS,
        max_threads_per_block=MAX_BLOCK_THREADS,
        max_threads_per_multi_processor=arch.max_warps * WARP_THREADS,
        regs_per_multiprocessor=SM_REGISTERS,
        shared_memory_per_block=48 * KIB,
        shared_memory_per_block_optin=arch.block_shared_bytes,
        shared_memory_per_multiprocessor=arch.sm_shared_bytes,
        # Programs use these three only to turn times into rates, and no time here means anything.
        clock_rate=1_980_000,
        memory_clock_rate=2_619_000,
        memory_bus_width=5120,
        is_integrated=0,
        is_multi_gpu_board=0,
        uuid="00000000-0000-0000-0000-000000000000",
    )


def _generator_class() -> type:
    """Return a `torch.Generator` that makes a CPU generator when it is asked for "cuda"."""
    real: Any = torch.Generator

    class GeneratorType(type(real)):  # type: ignore[misc]
        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, real)

        def __call__(cls, device: Any = "cpu") -> Any:
            return real("cpu" if device_type(device) == "cuda" else device)

    return GeneratorType("Generator", (real,), {"__module__": real.__module__})
