"""A driver that loads and launches nothing, so that kprof's real hooks run with no GPU.

Triton and Inductor compile for an H100 as usual, and "cuda" tensors lie on the CPU. Each launch
that reaches the driver is a line of JSON in $STAND_IN_LOG, with the NVTX ranges around it.
"""

import json
import os
import struct
import sys
import threading
from types import SimpleNamespace

from kprof.worker.compat.imports import when_imported

H100 = {"gpu": "NVIDIA H100", "arch": "sm_90", "sms": 132, "memory_gib": 80, "l2_kib": 51200}
MAX_GRID_Y = 65535
symbols = [None]  # by the handle of a loaded function
thread = threading.local()


def ranges():
    return vars(thread).setdefault("ranges", [])


def load(symbol, cubin):
    assert symbol.encode() + b"\0" in cubin, f"the cubin has no {symbol}"
    symbols.append(symbol)
    return len(symbols) - 1


def launch(function, grid, warps, by):
    thread.warps = warps
    row = {"symbol": symbols[function], "grid": grid, "warps": warps, "by": by, "ranges": ranges()}
    with open(os.environ["STAND_IN_LOG"], "a") as log:  # noqa: PTH123
        print(json.dumps(row), file=log)
    if grid[1] > MAX_GRID_Y:
        raise RuntimeError("Triton Error [CUDA]: invalid argument")


def time_ms(function, *args, quantiles=None, **options):
    """The config with the fewest warps wins."""
    function()
    return [float(thread.warps)] * len(quantiles) if quantiles else float(thread.warps)


def nothing(*args, **options):
    return 0


def on_torch():
    import torch

    class OnCpu(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function is torch.Tensor.cuda:
                return args[0]
            if str((kwargs or {}).get("device")).startswith("cuda"):
                kwargs = {**kwargs, "device": "cpu"}
            return function(*args, **(kwargs or {}))

    OnCpu().__enter__()
    gpu = SimpleNamespace(
        name=H100["gpu"],
        major=9,
        minor=0,
        multi_processor_count=H100["sms"],
        total_memory=H100["memory_gib"] << 30,
        L2_cache_size=H100["l2_kib"] << 10,
    )
    vars(torch.cuda).update(
        _lazy_call=lambda action, **options: action(),
        _exchange_device=nothing,
        _maybe_exchange_device=nothing,
        current_device=nothing,
        synchronize=nothing,
        is_current_stream_capturing=nothing,
        current_stream=lambda: SimpleNamespace(synchronize=nothing),
        get_device_properties=lambda device: gpu,
        get_device_capability=lambda device: (9, 0),
    )
    torch._C._cuda_getCurrentRawStream = nothing
    torch._C._StaticCudaLauncher = SimpleNamespace(
        _load_kernel=load_static,
        _unload_kernel=nothing,
        _launch_kernel=lambda function, x, y, z, warps, *rest: launch(
            function, (x, y, z), warps, "static"
        ),
    )
    vars(torch.cuda.nvtx).update(
        range_push=lambda text: ranges().append(text),
        range_pop=lambda: ranges().pop(),
        range_start=nothing,
    )


def load_static(path, symbol, shared_bytes, device):
    with open(path, "rb") as cubin:  # noqa: PTH123
        function = load(symbol, cubin.read())
    module = () if sys.modules["torch"].__version__ < "2.12" else (function,)
    return *module, function, 32, 0


def on_triton():
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.backends.nvidia.driver import CudaDriver

    class Driver(CudaDriver):
        utils = SimpleNamespace(
            get_device_properties=lambda device: {"max_shared_mem": 232448},
            load_binary=lambda symbol, cubin, *rest: (1, load(symbol, cubin), 32, 0, 1024),
            unload_module=nothing,
        )
        __init__ = staticmethod(lambda: None)
        get_current_device = get_current_stream = nothing

        def get_current_target(self):
            return GPUTarget("cuda", 90, 32)

        def get_benchmarker(self):
            return time_ms

        def launcher_cls(self, source, metadata):
            return lambda x, y, z, stream, function, *rest: launch(
                function, (x, y, z), metadata.num_warps, "triton"
            )

    CudaDriver.is_active = staticmethod(lambda: True)
    triton.runtime.driver.set_active(Driver())


def on_inductor():
    from torch._dynamo.device_interface import CudaInterface

    CudaInterface.get_raw_stream = staticmethod(nothing)
    runtime = sys.modules["torch._inductor.runtime.triton_heuristics"]
    runtime.benchmarker = SimpleNamespace(benchmark=lambda fn, **options: time_ms(fn))


def on_nvtx():
    domain = SimpleNamespace(
        get_event_attributes=str,
        push_range=lambda text: ranges().append(text),
        pop_range=lambda: ranges().pop(),
    )
    sys.modules["nvtx"].get_domain = lambda name=None: domain


def on_cuda_driver():
    class Library:
        def __getattr__(self, name):
            return nothing

        def cuModuleLoadData(self, module, cubin):
            thread.cubin = cubin

        def cuModuleGetFunction(self, function, module, symbol):
            function._obj.value = load(symbol.decode(), thread.cubin)

        def cuLaunchKernelEx(self, config, function, *rest):
            x, y, z, threads = struct.unpack_from("4I", config)
            launch(function.value, (x, y, z), threads // 32, "cuda")

    sys.modules["kprof.worker.cuda.driver"]._library = Library


def on_device():
    sys.modules["kprof.processes.device"].hardware = lambda: H100


when_imported("torch", on_torch)
when_imported("triton", on_triton)
when_imported("torch._inductor.runtime.triton_heuristics", on_inductor)
when_imported("nvtx", on_nvtx)
when_imported("kprof.worker.cuda.driver", on_cuda_driver)
when_imported("kprof.processes.device", on_device)
