"""Inductor's `CachingAutotuner`, which holds a generated launcher for each config of a kernel.

A launcher works out the grid and calls `runner`, one of its globals. That is Triton's launcher,
or Inductor's static one, which goes straight to the driver and keeps nothing but a cubin.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import os
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from types import FrameType
from typing import Any

from kprof.worker.compat.guard import Guard
from kprof.worker.compat.imports import when_imported
from kprof.worker.compat.names import private
from kprof.worker.compat.patching import replace_item, wrap
from kprof.worker.compat.triton import launcher as triton_launcher

RUNTIME = "torch._inductor.runtime.triton_heuristics"
TRACE_RULES = "torch._dynamo.trace_rules"
_COMPILING = "torch._inductor.async_compile"
_AUTOTUNER = f"{RUNTIME}:CachingAutotuner"
_STATIC_FIRST_VALUE = 4  # after the grid and the stream


class TunedConfig:
    """One config of one of Inductor's kernels, as it is launched."""

    def __init__(self, tuner: Any, launcher: Any) -> None:
        scope = launcher.__globals__
        self._tuner, self._launcher, self._compiled = tuner, launcher, scope.get("bin")
        self.file: str | None = tuner.filename
        self.run: Any = scope["runner"] if self._compiled is None else self._compiled._run
        self.first_value = (
            _STATIC_FIRST_VALUE if self._compiled is None else triton_launcher.FIRST_VALUE
        )

    def argument_names(self) -> tuple[str, ...]:
        """The names of the values that `run` takes."""
        left_out = self.run.__self__.full_constexprs if self._compiled is None else ()
        return tuple(name for at, name in enumerate(self._tuner.fn.arg_names) if at not in left_out)

    def source_text(self) -> str:
        """The kernel's module, or if that is gone, the function alone on its own lines."""
        if self.file and Path(self.file).is_file():
            return Path(self.file).read_text(errors="replace")
        function = self._tuner.fn
        return "\n" * int(function.starting_line_number - 1) + "".join(function.raw_src)

    def compiled(self) -> Any:
        """Triton's `CompiledKernel`. For a static launcher it is read from Triton's cache again."""
        if self._compiled is not None:
            return self._compiled
        tuner, static = self._tuner, self.run.__self__
        meta = tuner._create_compile_meta(self._launcher.config)
        source = private("triton.compiler:ASTSource")(
            tuner.fn, meta["signature"], meta["constants"], meta["configs"][0]
        )
        cache = private(f"{RUNTIME}:triton_cache_dir")(meta.get("device", 0))
        folder = Path(cache, self._launcher.cache_hash)
        if not (folder / f"{static.name}.json").is_file():
            raise FileNotFoundError(f"Triton's cache has lost {static.name}.json in {folder}")
        files = {path.name: str(path) for path in folder.glob(f"{static.name}.*")}
        return private("triton.compiler:CompiledKernel")(source, files, static.hash)


def replace_launchers(
    undo: ExitStack, make: Callable[[TunedConfig], Callable[..., Any]], guard: Guard
) -> None:
    """Before each config is next launched, put `make(config)` in place of its `run`."""
    replaced: set[Any] = set()

    def replace_all(tuner: Any, launchers: Any) -> None:
        for launcher in launchers:
            if launcher in replaced:
                continue
            replaced.add(launcher)
            with guard:
                run = make(TunedConfig(tuner, launcher))
                replace_item(undo, launcher.__globals__, "runner", run)
                _forget_fast_launcher(tuner)
                undo.callback(_forget_fast_launcher, tuner)

    def run(original: Callable[..., Any], tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
        replace_all(tuner, getattr(tuner, "launchers", ()))
        return original(tuner, *args, **kwargs)

    def precompile(original: Callable[..., Any], tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = original(tuner, *args, **kwargs)
        replace_all(tuner, getattr(tuner, "launchers", ()))
        return result

    def bench(
        original: Callable[..., Any], tuner: Any, /, launcher: Any, *args: Any, **kwargs: Any
    ) -> Any:
        """Coordinate descent makes its launchers as it goes."""
        replace_all(tuner, [launcher])
        return original(tuner, launcher, *args, **kwargs)

    for name, wrapper in (("run", run), ("precompile", precompile), ("bench", bench)):
        wrap(undo, private(_AUTOTUNER), name, wrapper)


def around_trials(
    undo: ExitStack, block: Callable[[str], contextlib.AbstractContextManager[object]]
) -> None:
    """Run each search for a config inside `block(the kernel's name)`."""
    autotuner = private(_AUTOTUNER)

    def search(original: Callable[..., Any], tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
        with block(getattr(getattr(tuner, "fn", None), "__name__", "")):
            return original(tuner, *args, **kwargs)

    def run(original: Callable[..., Any], tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
        """`max-autotune` times its templates by `run`. A subclass sets the flag for real runs."""
        if kwargs.get("benchmark_run") and type(tuner) is autotuner:
            return search(original, tuner, *args, **kwargs)
        return original(tuner, *args, **kwargs)

    for name in ("autotune_to_one_config", "coordinate_descent_tuning", "bench"):
        wrap(undo, autotuner, name, search)
    wrap(undo, autotuner, "run", run)


def with_function(run: Any, function: int) -> Callable[..., Any]:
    """A `TunedConfig.run` that launches another loaded function."""
    if not hasattr(run, "__self__"):
        return triton_launcher.with_function(run, function)
    static = copy.copy(run.__self__)  # without its module, which the copy must not unload
    static.function = function
    changed: Callable[..., Any] = static.run
    return changed


@functools.cache
def keep_dynamo_out() -> None:
    """Keep Dynamo from compiling kprof's hooks, when a launch follows a graph break."""
    private(f"{TRACE_RULES}:add")("kprof.worker")


def before_ptxas_switch(undo: ExitStack, action: Callable[[], object]) -> None:
    """Call `action` before Inductor points Triton, for good, at a ptxas that comes with torch."""

    def triton(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        root = Path(private("torch").__file__).parent
        has_own = any((root / folder / "bin/ptxas").exists() for folder in (".", "_inductor"))
        if has_own and "TRITON_PTXAS_PATH" not in os.environ:
            action()
        return original(*args, **kwargs)

    def on_import() -> None:
        wrap(undo, private(f"{_COMPILING}:AsyncCompile"), "triton", triton)

    when_imported(_COMPILING, on_import, undo=undo)


def is_ahead_of_time(frame: FrameType) -> bool:
    """Whether a frame is one of AOTInductor's entry points, which compile or load a package."""
    return frame.f_globals.get("__name__") == "torch._inductor" and "aot" in frame.f_code.co_name


def compile_for_timing() -> None:
    """Make `torch.compile` compile and tune each shape afresh, in this process."""
    dynamo, inductor = private("torch._dynamo.config"), private("torch._inductor.config")
    # Past its limit Dynamo would run the eager code, and that would be timed under this name.
    dynamo.cache_size_limit = dynamo.accumulated_cache_size_limit = 1 << 16
    # A config remembered from a time when the GPU was busy would hold the peer back.
    inductor.autotune_local_cache = False
    inductor.compile_threads = 1


def backend() -> Any:
    """What `torch.compile` uses by default."""
    return private("torch._dynamo:lookup_backend")("inductor")


def _forget_fast_launcher(tuner: Any) -> None:
    """Since torch 2.13 a tuner keeps a copy of its launcher, with a `runner` of its own."""
    if getattr(tuner, "_cached_launcher", None) is not None:
        tuner._cached_launcher = None
