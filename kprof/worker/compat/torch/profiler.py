"""The parts of torch's profiler that work without starting CUDA."""

from __future__ import annotations

import ctypes
import functools
import platform
import re
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from kprof.worker.compat.names import private
from kprof.worker.compat.patching import wrap

# What `torch_ops.c` takes for granted, as torch's own header must declare it.
_CALLBACK_TYPES = (
    "FUNCTION=0,BACKWARD_FUNCTION,TORCHSCRIPT_FUNCTION,KERNEL_FUNCTION_DTYPE,CUSTOM_CLASS,"
    "BUILD_FEATURE,LITE_INTERPRETER,USER_SCOPE,STATIC_RUNTIME_OP,STATIC_RUNTIME_MODEL,NUM_SCOPES,",
    "usingStartCallback=std::unique_ptr<ObserverContext>(*)(constRecordFunction&);"
    "usingEndCallback=void(*)(constRecordFunction&,ObserverContext*);",
    "private:StartCallbackstart_;EndCallbackend_;doublesampling_prob_=1.0;"
    "std::array<bool,static_cast<size_t>(RecordScope::NUM_SCOPES)>scopes_={};"
    "boolneeds_inputs_=false;boolneeds_outputs_=false;boolneeds_ids_=false;};",
    "constchar*name()const;",
    "boolisAsync()const;",
)
# The same for `torch_shortcuts.c`.
_SHORTCUT_TYPES = (
    "explicitRecordFunction(RecordScopescope=RecordScope::FUNCTION);",
    "std::optional<StepCallbacks>getStepCallbacksUnlessEmpty(RecordScopescope);",
    "StartEndPairscallbacks_;uint64_tthread_id_{0};RecordScopescope_{RecordScope::FUNCTION};"
    "boolneeds_inputs_{false};boolneeds_outputs_{false};boolneeds_ids_{false};};",
    "RecordFunctionTLS{RecordFunctionCallbackssorted_tls_callbacks_;"
    "booltls_record_function_enabled_=true;};",
    "usingRecordFunctionCallbacks=std::vector<RecordFunctionCallbacksEntry>;",
    "constRecordFunctionTLS&get_record_function_tls_();",
    "voidset_record_function_tls_(constRecordFunctionTLS&tls);",
)


def observe_ops(library: ctypes.CDLL) -> bool:
    """Have the preloaded library observe each op, and return whether this torch allows it."""
    return _attach(library.kprof_observe_ops, _CALLBACK_TYPES)


def take_shortcuts(library: ctypes.CDLL) -> bool:
    """Make observed ops cheaper, and return whether this torch allows it."""
    return _attach(library.kprof_take_shortcuts, _SHORTCUT_TYPES)


def _attach(function: Any, types: tuple[str, ...]) -> bool:
    root = Path(private("torch").__file__).parent
    header = root / "include" / "ATen" / "record_function.h"
    if platform.machine() != "x86_64" or not header.is_file():
        return False
    declared = re.sub(r"//.*|\s", "", header.read_text(encoding="utf-8"))
    if not all(part in declared for part in types):
        return False
    function.restype = ctypes.c_bool
    return bool(function(bytes(root / "lib" / "libtorch_cpu.so")))


def is_enabled() -> bool:
    """Whether this thread has a profiler."""
    return bool(_autograd()._profiler_enabled())


def enable_nvtx() -> None:
    """Put an NVTX range around each op of this thread."""
    off = (False,) * 5  # shapes, memory, stacks, FLOPs and modules
    config = private("torch._C._profiler:ProfilerConfig")(
        private("torch._C._profiler:ProfilerState.NVTX"),
        *off,
        private("torch._C._profiler:_ExperimentalConfig")(),
    )
    private("torch._C._autograd:_enable_profiler")(config, set())


def disable() -> None:
    private("torch._C._autograd:_disable_profiler")()


def around_programs_profiler(
    undo: ExitStack, before: Callable[[], object], after: Callable[[], object]
) -> None:
    """Call `before` as the program starts a profiler of its own, and `after` once that stopped."""

    def start(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        before()
        return original(*args, **kwargs)

    def stop(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        after()
        return result

    module = private("torch.autograd.profiler")
    wrappers = {"_prepare_profiler": start, "_enable_profiler": start, "_disable_profiler": stop}
    for name, wrapper in wrappers.items():
        if hasattr(module, name):
            wrap(undo, module, name, wrapper)


def enter_range(name: str) -> object:
    """Open a range in the profiler's trace, and return its handle."""
    return _autograd()._record_function_with_args_enter(name)


def exit_range(handle: object) -> None:
    _autograd()._record_function_with_args_exit(handle)


@functools.cache
def _autograd() -> Any:
    for name in ("profiler_enabled", "record_function_with_args_enter"):
        private(f"torch._C._autograd:_{name}")
    return private("torch._C._autograd")
