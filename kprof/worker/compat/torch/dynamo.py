"""Dynamo, the front end of `torch.compile`: when it is imported, and what it sees and says."""

from __future__ import annotations

import functools
import gc
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from traceback import FrameSummary
from types import CodeType, FunctionType
from typing import Any

from kprof.worker.compat.imports import when_imported
from kprof.worker.compat.names import private
from kprof.worker.compat.patching import PERMANENT, replace, wrap
from kprof.worker.compat.torch import inductor, modes

MODULE = "torch._dynamo"
_CACHED = type(functools.cache(int))


def import_now() -> None:
    private(MODULE)


def avoid_import() -> None:
    """Keep torch's shape rules from importing Dynamo, which takes over a second.

    They do so only to tell it not to trace them, unless they already hold a stand-in.
    """
    undo = PERMANENT.enter_context(ExitStack())
    wrapper_code = private("torch._compile:_disable_dynamo")(lambda: None).__code__
    for wrapper in gc.get_referrers(wrapper_code):
        if isinstance(wrapper, FunctionType) and wrapper.__code__ is wrapper_code:
            cells = dict(zip(wrapper_code.co_freevars, wrapper.__closure__ or (), strict=True))
            rule = cells["fn"].cell_contents
            if hasattr(rule, "__dict__") and not hasattr(rule, "__dynamo_disable"):
                replace(undo, rule, "__dynamo_disable", rule)
    when_imported(MODULE, undo.close)


def hide_mode(undo: ExitStack, mode: Any) -> None:
    """Have Dynamo trace as if `mode` were not on, and compile nothing that it calls."""

    def symbolic_stack(original: Callable[..., None], state: Any, stack: Any, **rest: Any) -> None:
        original(state, stack, **rest)
        if mode in stack:
            del state.mode_stack[stack.index(mode)]

    def set_stack(original: Callable[..., None], stack: list[Any]) -> None:
        """Compiled code calls this, where a `with torch.device(...)` spans a graph break."""
        original(stack if mode in stack else [mode, *stack])

    def in_mode(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        return modes.call_in_mode(mode, original, *args, **kwargs)

    state = private(f"{MODULE}.variables.torch_function:SymbolicTorchFunctionState")
    wrap(undo, state, "__init__", symbolic_stack)
    wrap(undo, private(f"{MODULE}.utils"), "set_torch_function_mode_stack", set_stack)
    # These ask real tensors for their device, and make more of them.
    optimiser = private(f"{MODULE}.variables.optimizer:OptimizerVariable")
    for name in ("_set_capturable", "call_method"):
        wrap(undo, optimiser, name, in_mode)
    inductor.keep_dynamo_out()
    set_strategy = private(f"{MODULE}.eval_frame:set_code_exec_strategy")
    for function in (mode.__torch_function__, state.__init__):  # the second is any `wrap`
        set_strategy(function.__code__, _skip_with_callees())


def follow_stand_ins(undo: ExitStack) -> None:
    """Have Dynamo and Inductor ask `torch.cuda` afresh, now and once `undo` is closed."""
    interface, cuda = private(f"{MODULE}.device_interface:CudaInterface"), private("torch.cuda")
    for name in list(vars(interface)):
        function = getattr(cuda, name, None) or getattr(cuda, f"_{name}", None)
        if isinstance(function, FunctionType):
            replace(undo, interface, name, staticmethod(function))
    _forget_device()
    undo.callback(_forget_device)


def treat_as_constant(undo: ExitStack, kind: type) -> None:
    """Let traced code hold a value of this type, as it may the real device's properties."""
    kinds = private(f"{MODULE}.utils:common_constant_types")
    kinds.add(kind)
    undo.callback(kinds.discard, kind)


def reset() -> None:
    private(f"{MODULE}:reset")()


def around_frames(
    undo: ExitStack,
    block: Callable[[CodeType, Mapping[str, Any]], AbstractContextManager[object]],
    on_failure: Callable[[CodeType, Exception], None],
) -> None:
    """Compile each frame inside `block(code, locals)`. One that fails runs eagerly, callees too.

    What Dynamo says of the program's own code, as under `fullgraph=True`, still reaches it.
    """
    errors, frames = private(f"{MODULE}.exc"), private(f"{MODULE}.convert_frame")
    failures = (errors.ShortenTraceback, errors.InternalTorchDynamoError, errors.TorchRuntimeError)

    def compile(original: Callable[..., Any], code: CodeType, *args: Any, **kwargs: Any) -> Any:
        try:
            with block(code, args[1]):
                return original(code, *args, **kwargs)
        except (*failures, AssertionError) as error:
            on_failure(code, getattr(error, "inner_exception", error))
            return frames.ConvertFrameReturn(frame_exec_strategy=_skip_with_callees())

    wrap(undo, frames, "_compile", compile)


def around_calls(undo: ExitStack, enter: Callable[[], Callable[[], None]]) -> None:
    """Call `enter` before each call of a compiled function, and what it returns after it."""

    def init(original: Callable[..., None], context: Any, /, *args: Any, **kwargs: Any) -> None:
        original(context, *args, **kwargs)
        context.enter_exit_hooks.append(enter)

    wrap(undo, private(f"{MODULE}.eval_frame:OptimizeContext"), "__init__", init)


def watch_breaks(undo: ExitStack, on_break: Callable[[str, Sequence[FrameSummary]], None]) -> None:
    """Call `on_break` with the reason for each graph break, and the traced frames."""

    def log(original: Callable[..., None], *args: Any, **kwargs: Any) -> None:
        error = kwargs.get("exc")
        stack = getattr(error, "real_stack", None) or kwargs.get("user_stack")
        stack = stack or private("torch._guards:TracingContext.extract_stack")()
        on_break(str(getattr(error, "msg", None) or kwargs.get("reason")), stack)
        original(*args, **kwargs)

    module = private(f"{MODULE}.symbolic_convert")
    owner = module if hasattr(module, "log_graph_break") else module.InstructionTranslatorBase
    wrap(undo, owner, "log_graph_break", log)


def _skip_with_callees() -> Any:
    types = private(f"{MODULE}.types")
    return types.FrameExecStrategy(types.FrameAction.SKIP, types.FrameAction.SKIP)


def _forget_device() -> None:
    private(f"{MODULE}.device_interface:caching_worker_device_properties").clear()
    private(f"{MODULE}.trace_rules:clear_lru_cache")()
    private("torch._inductor.runtime.hints:DeviceProperties.create").cache_clear()
    for module in ("torch.utils._triton", "torch._inductor.utils"):
        for function in vars(private(module)).values():
            if isinstance(function, _CACHED):
                function.cache_clear()
