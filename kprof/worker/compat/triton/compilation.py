"""One compilation that the JIT asked for, split so that most of it can run on another thread."""

from __future__ import annotations

import copy
import hashlib
import re
import threading
from collections.abc import Callable
from typing import Any

from triton._C.libtriton import ir
from triton.compiler import compiler

from kprof.records.gpus import MAX_BLOCK_THREADS, SM_REGISTERS, WARP_THREADS
from kprof.worker.compat.triton import cache, ptxas
from kprof.worker.compat.triton.errors import error_text


class Compilation:
    """Lowers a kernel to IR on one thread, and compiles that on any."""

    def __init__(self, source: Any, target: Any, backend: Any, options: Any) -> None:
        self.source, self.target, self.options = source, target, options
        self._backend = backend
        self._lock = threading.RLock()
        self._lowered: Any = None
        self._modules: list[Any] = []
        self._outcome: Any = None
        self.error: str | None = None
        # Triton's hash leaves out the file, and two files may hold the same text.
        parts = (source.hash(), source.fn.fn.__code__.co_filename, sorted(vars(options).items()))
        self.key = hashlib.sha256(repr(parts).encode()).hexdigest()

    def run_front_end(self) -> None:
        """Lower to IR. Call it on the launching thread: it reads the program's globals."""
        with self._lock:
            if self._lowered is None and self._outcome is None:
                try:
                    self._lowered = self._lower()
                except Exception as error:
                    self._fail(error)

    def set_up_compiler(self) -> None:
        """Ask ptxas for its version, which Triton keeps, so that each fork need not."""
        self._backend.hash()

    def fill_programs_cache(self) -> None:
        """Compile as the JIT itself would, so that it finds the kernel in Triton's cache."""
        compiler.compile(self.source, self.target, vars(self.options))

    def result(self) -> Any:
        """Triton's `CompiledKernel`. Raises what the compiler raised, for the program to see."""
        if (compiled := self.attempt()) is None:
            raise self._outcome
        return compiled

    def attempt(self) -> Any:
        """The kernel, or None on an `error`. Raised on two threads, it would mix tracebacks."""
        with self._lock:
            self.run_front_end()
            if self._outcome is None:
                try:
                    self._outcome = compiler.compile(self._lowered, self.target, vars(self.options))
                except Exception as error:
                    self._fail(error)
                # A kernel from the cache leaves its module, which Triton reports as a leak at exit.
                self._modules.clear()
                self._lowered = None
        return None if isinstance(self._outcome, Exception) else self._outcome

    def _fail(self, error: Exception) -> None:
        cache.report_unwritable(error)
        self._outcome, self.error = error, error_text(error)
        # Its frames hold the compiler's objects, which Triton reports as leaks at exit.
        link: BaseException | None = error
        while link is not None:
            link.__traceback__, link = None, link.__cause__ or link.__context__

    def _lower(self) -> Any:
        backend, context = self._backend, ir.context()
        ir.load_dialects(context)
        backend.load_dialects(context)
        helpers = backend.get_codegen_implementation(self.options)
        modules = self._modules = [
            self.source.make_ir(
                self.target, self.options, helpers, backend.get_module_map(), context
            )
        ]
        # The text names every source file, so the cache cannot answer with another file's lines.
        digest = hashlib.sha256(str(modules[0]).encode()).hexdigest()
        lowered = copy.copy(self.source)
        lowered.hash = lambda: digest
        lowered.make_ir = lambda *_: modules.pop()
        return lowered


class PendingKernel:
    """What a launch returns. Only a program that looks into it waits for the compiler."""

    def __init__(self, compilation: Compilation) -> None:
        self.compilation = compilation
        self.on_launch: Callable[[Any], None] = lambda grid: None

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if name == "run":
            return lambda x, y, z, *rest: self.on_launch((x, y, z))
        compiled = self.compilation.result()
        if name in ("n_regs", "n_spills", "n_max_threads"):
            return _driver_figures(ptxas.log_of(compiled) or "")[name]
        return getattr(compiled, name)

    def _init_handles(self) -> None:
        self.compilation.result()

    def launch_metadata(self, *_: object) -> None:
        return None

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        return lambda *arguments, stream=None: self.on_launch(grid)


def cache_entry(compiled: Any) -> tuple[dict[str, str], str]:
    """What another process needs to load a kernel from Triton's cache."""
    return compiled.metadata_group, compiled.hash


def from_cache(source: Any, entry: tuple[dict[str, str], str]) -> Any:
    return compiler.CompiledKernel(source, *entry)


def _driver_figures(log: str) -> dict[str, int]:
    """What the driver would say of a loaded kernel. Triton calls the stack's words spills."""
    registers = int(match[1]) if (match := re.search(r"Used (\d+) registers", log)) else 1
    stack_bytes = int(match[1]) if (match := re.search(r"(\d+) bytes stack frame", log)) else 0
    # Each quarter of an SM holds its own warps, and hands out registers in eights.
    warps = 4 * (SM_REGISTERS // 4 // (-(-registers // 8) * 8 * WARP_THREADS))
    threads = min(warps * WARP_THREADS, MAX_BLOCK_THREADS)
    return {"n_regs": registers, "n_spills": stack_bytes // 4, "n_max_threads": threads}
