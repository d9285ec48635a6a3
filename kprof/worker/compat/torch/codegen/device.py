"""Keep Inductor from the device that is not there, and from the user's own caches."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from kprof.protocol.events import KernelMissed
from kprof.records import inexact
from kprof.records.unseen import UnseenKernel
from kprof.worker import events
from kprof.worker.compat.names import private
from kprof.worker.compat.patching import replace, replace_item, wrap
from kprof.worker.compat.torch import modes

_INDUCTOR = "torch._inductor"
# A cached graph would skip the hooks that find its lines, and choices that were made without timing
# must not be kept. The others change how kernels are compiled and launched, but not their code.
_OFF = {
    f"{_INDUCTOR}.config": (
        *("fx_graph_cache", "fx_graph_remote_cache", "force_disable_caches", "cpp_wrapper"),
        *("autotune_local_cache", "autotune_remote_cache", "bundled_autotune_remote_cache"),
        *("size_asserts", "alignment_asserts", "triton.autotune_at_compile_time"),
    ),
    "torch._functorch.config": ("enable_autograd_cache", "enable_remote_autograd_cache"),
    "torch._dynamo.config": ("automatic_dynamic_local_pgo", "automatic_dynamic_remote_pgo"),
}
_TIMED_FUSIONS = ("benchmark_fusion", "benchmark_combo_kernel", "triton.multi_kernel")
_CUDA_GRAPHS = (
    *("cudagraph_post_compile", "cudagraph_partition_post_compile"),
    "maybe_handle_backward_generation",
)
_TEMPLATES = "Inductor times the configs of its templates only with `--run`"


@contextlib.contextmanager
def settings(folder: Path) -> Iterator[None]:
    """Compile in this process, with Inductor's files in `folder`."""
    with ExitStack() as undo:
        replace_item(undo, os.environ, "TORCHINDUCTOR_CACHE_DIR", str(folder))
        # Inductor would point Triton into that folder for good.
        replace_item(undo, os.environ, "TRITON_CACHE_DIR", private("triton.knobs:cache.dir"))
        for module, names in _OFF.items():
            undo.enter_context(private(module).patch(dict.fromkeys(names, False)))
        undo.enter_context(private(f"{_INDUCTOR}.config").patch(compile_threads=1))
        yield


def without_timed_fusions(mark_inexact: Callable[[str], None]) -> Any:
    """Return a block in which Inductor fuses by its rules alone."""
    config = private(f"{_INDUCTOR}.config")
    if any(functools.reduce(getattr, name.split("."), config) for name in _TIMED_FUSIONS):
        mark_inexact(inexact.FUSION)
    return config.patch(dict.fromkeys(_TIMED_FUSIONS, False))


def install(undo: ExitStack, mode: Any, mark_inexact: Callable[[str], None]) -> None:
    """`mode` makes the virtual tensors. `mark_inexact` is about the graph being compiled."""

    def in_mode(mode: Any, original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return modes.call_in_mode(mode, original, *args, **kwargs)

    folder = private(f"{_INDUCTOR}.fx_passes.joint_graph:UniformValueConstantFolder")
    for name in ("__init__", "run"):
        wrap(undo, folder, name, functools.partial(in_mode, _OnCpu()))
    lowering = private(f"{_INDUCTOR}.graph:GraphLowering")
    wrap(undo, lowering, "constant_name", functools.partial(in_mode, mode))
    wrap(undo, private(f"{_INDUCTOR}.async_compile:AsyncCompile"), "cpp_pybinding", _cpu_kernel)
    replace(undo, private(f"{_INDUCTOR}.runtime.triton_helpers"), "set_driver_to_gpu", lambda: None)
    for name in _CUDA_GRAPHS:
        replace(undo, private(f"{_INDUCTOR}.output_code"), name, lambda *args, **kwargs: None)
    replace(undo, private("torch._C"), "_cuda_cudaCachingAllocator_is_enabled", lambda: True)
    _allocate_virtually(undo)
    _choose_without_timing(undo, mark_inexact)


class _OnCpu(TorchFunctionMode):
    """Works constants out on the CPU: their values decide which operations Inductor drops."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        def moved(value: Any) -> Any:
            return torch.device("cpu") if isinstance(value, torch.device) else value

        return func(*map(moved, args), **{k: moved(v) for k, v in (kwargs or {}).items()})


def _allocate_virtually(undo: ExitStack) -> None:
    """Replace the generated code's allocators, which go around function modes."""

    def allocate(device: str, size: Any, stride: Any, dtype: torch.dtype) -> torch.Tensor:
        return torch.empty_strided(size, stride, dtype=dtype, device=device)

    for name, device in (("cuda", "cuda"), ("cpu", "cpu"), ("cpu_pinned", "cpu")):
        allocator = functools.partial(allocate, device)
        replace(undo, private("torch._C:_dynamo.guards"), f"_empty_strided_{name}", allocator)


def _cpu_kernel(original: Callable[..., Any], *args: Any) -> Callable[..., None]:
    """Return a graph's C++ kernel, which is skipped where a tensor has no memory to read."""
    kernel = original(*args)

    def run(*values: Any) -> None:
        with modes.modes_off():
            if not any(isinstance(value, torch.Tensor) and value.is_meta for value in values):
                kernel(*values)

    return run


def _choose_without_timing(undo: ExitStack, mark_inexact: Callable[[str], None]) -> None:
    def should_pad(key: str) -> bool:
        mark_inexact(inexact.PADDING)
        return False

    def select(
        original: Callable[..., Any], cache: Any, name: str, choices: Any, *args: Any, **kwargs: Any
    ) -> Any:
        """Take the first choice, which is the library's kernel wherever there is one."""
        choices = [choice for choice in choices if choice is not None]
        if len(choices) > 1:
            mark_inexact(inexact.CHOICE)
        if any("Triton" in type(choice).__name__ for choice in choices[1:]):
            events.send(KernelMissed(UnseenKernel(kernel=f"triton_tem_{name}", reason=_TEMPLATES)))
        return original(cache, name, choices[:1], *args, **kwargs)

    replace(undo, private(f"{_INDUCTOR}.fx_passes.pad_mm"), "get_cached_should_pad", should_pad)
    wrap(undo, private(f"{_INDUCTOR}.select_algorithm:AlgorithmSelectorCache"), "__call__", select)
