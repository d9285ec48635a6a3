"""A Triton launch that can be made again with other constexprs and options."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from kprof.forks import Forks
from kprof.protocol.holds import Candidate, Dims
from kprof.records.build import Build, Scalar
from kprof.records.gpus import Gpu
from kprof.worker.bench.copies import with_tensors
from kprof.worker.compat.patching import PERMANENT
from kprof.worker.compat.triton import autotuner, files, jit
from kprof.worker.compat.triton.compilation import Compilation, cache_entry, from_cache
from kprof.worker.compat.triton.driver import start_triton, use_quick_key
from kprof.worker.compat.triton.errors import error_text
from kprof.worker.jit import changes, describe
from kprof.worker.jit.collector import Collector
from kprof.worker.tuning.op_repeats import Arguments, LaunchParts, OpRepeater
from kprof.worker.tuning.results import Runnable

_NICENESS = 10  # launches are timed meanwhile, and must not wait for a core
_SAVED = ("symbol", "threads", "dynamic_shared_bytes", "tensor_memory_columns", "files", "error")


class _SavedBuild(NamedTuple):
    build: Build
    entry: Any  # in Triton's cache


class _BoundCall(NamedTuple):
    compilation: Compilation
    values: Arguments
    grid: Any
    hook: Callable[[], object]


_saved: dict[str, _SavedBuild] = {}  # launches of other sizes share their code


class TritonCall:
    repeater: OpRepeater | None = None

    def __init__(
        self, kernel: Any, args: Sequence[Any], kwargs: Arguments, collector: Collector, gpu: Gpu
    ) -> None:
        self._collector, self._gpu, self._kernel = collector, gpu, kernel
        self._function = function = jit.jit_function(kernel)
        self.name, self.file = function.__name__, files.defining_file(function)
        self.names: Sequence[str] = function.arg_names
        self.arguments = {**dict(zip(self.names, args, strict=False)), **kwargs}
        self.grid = self.arguments.pop("grid")
        self.arguments.pop("warmup", None)
        self.tuner = next(
            (layer for layer in jit.layers(kernel) if hasattr(layer, "configs")), None
        )
        self._positional = tuple(args)
        self._loaded: dict[str, Any] = {}
        self._forks = Forks[str, object](collector.pool.threads, collector.timeout_s)
        self._waiting: dict[str, dict[int, Build]] = {}  # by their compilation's key
        self._own: Compilation | None = None  # the one that the program will ask for

    def identity(self) -> object:
        grid, plain = self.grid, {p.name for p in self._function.params if not p.is_constexpr}
        if callable(grid):
            first = self.tuner.configs[0].all_kwargs() if self.tuner else {}
            grid = None
            with contextlib.suppress(Exception):  # it may read what a heuristic works out
                grid = self.grid(jit.bound_arguments(self._function, (), first | self.arguments))
        fixed = {
            name: describe.scalar(v) for name, v in self.arguments.items() if name not in plain
        }
        return grid and describe.grid_of(grid), sorted(fixed.items())

    def settable(self) -> list[str]:
        return changes.settable(self._function)

    @functools.cached_property
    def configs(self) -> list[Any]:
        if self.tuner is None:
            return []
        positional = self.names[: len(self._positional)]
        keywords = {name: v for name, v in self.arguments.items() if name not in positional}
        with autotuner.configs_for(self.tuner, self._positional, keywords) as configs:
            return list(configs)

    def autotuned(self) -> list[dict[str, Scalar]]:
        return [describe.config_params(config) for config in self.configs]

    def derived(self) -> list[str]:
        return [name for layer in jit.layers(self._kernel) for name in getattr(layer, "values", ())]

    def start_compiling(self, index: int, candidate: Candidate) -> None:
        start_triton()
        build, compilation = self._described(candidate)
        if candidate == Candidate() and not self.tuner:
            self._own = compilation
        if compilation.key not in _saved and compilation.key not in self._waiting:
            compilation.set_up_compiler()
            self._forks.start(compilation.key, functools.partial(self._save, build, compilation))
        self._waiting.setdefault(compilation.key, {})[index] = build

    def builds_done(self, until_s: float) -> dict[int, Build]:
        results: dict[str, Any] = {key: _saved[key] for key in self._waiting if key in _saved}
        while self._waiting and (finished := self._forks.finished(0 if results else until_s)):
            results |= {key: result for key, result in finished if key in self._waiting}
        builds = {}
        for key, result in results.items():
            fields: dict[str, Any] = {"error": result}
            if isinstance(result, _SavedBuild):
                _saved[key], fields = result, {name: getattr(result.build, name) for name in _SAVED}
            for index, build in self._waiting.pop(key).items():
                builds[index] = dataclasses.replace(build, **fields)
        return builds

    def stop_compiling(self) -> None:
        self._waiting.clear()
        self._forks.stop()

    def error_text(self, error: Exception) -> str:
        return error_text(error)

    def prepare_own_launch(self) -> None:
        if self._own:
            self._forks.start("", self._own.fill_programs_cache)

    def runnable(self, candidate: Candidate, arguments: Arguments, grid: Dims) -> Runnable:
        compilation, values, _, hook = self._bound(candidate, arguments)
        if compilation.key not in self._loaded:
            saved = _saved.get(compilation.key)
            kernel = from_cache(compilation.source, saved.entry) if saved else compilation.result()
            self._loaded[compilation.key] = kernel
        launch = self._loaded[compilation.key][grid]
        return Runnable(functools.partial(launch, *(values[name] for name in self.names)), hook)

    def _bound(self, candidate: Candidate, arguments: Arguments) -> _BoundCall:
        """Go through the autotuner and the heuristics, down to the JIT's own binder."""
        parts = LaunchParts(self.name, self.grid, arguments, candidate.params)
        _, grid, arguments, params = self.repeater.changed(parts) if self.repeater else parts
        # A `pre_hook` may change a descriptor, so each config has its own.
        given = {name: with_tensors(value, lambda own: own) for name, value in arguments.items()}
        for name, shape in candidate.shapes.items():
            given[name].block_shape = list(shape)
        change = changes.LaunchChange({**candidate.values, **params})
        chosen = changes.keywords(self._function, change, given)
        given |= chosen
        hook: Callable[[], object] = bool
        for layer in jit.layers(self._kernel):
            if layer is self.tuner:
                config = self.configs[candidate.autotuned]
                given |= config.all_kwargs() | chosen
                hook = functools.partial(config.pre_hook, dict(given)) if config.pre_hook else hook
                hook()
            for name, heuristic in getattr(layer, "values", {}).items():
                given[name] = chosen[name] if name in chosen else heuristic(dict(given))
        given = {name: changes.plain(value) for name, value in given.items()}
        values = jit.bound_arguments(self._function, (), given)
        return _BoundCall(jit.compilation_of(self._function, given), values, grid, hook)

    def _described(self, candidate: Candidate) -> tuple[Build, Compilation]:
        compilation, values, grid, _ = self._bound(candidate, self.arguments)
        id = self._collector.id_of(compilation.key, self._gpu)
        usual = ("num_ctas", "maxnreg")  # which a build names only where they are set
        named = {*changes.LaunchChange(candidate.params).option_names}.difference(usual)
        build = describe.launched(
            id, compilation.source, compilation.options, values, self._gpu, sorted(named)
        )
        grid = describe.grid_of(grid(dict(values)) if callable(grid) else grid)
        return dataclasses.replace(build, grid=grid), compilation

    def _save(self, build: Build, compilation: Compilation) -> _SavedBuild:
        """Compile, in a fork."""
        os.nice(_NICENESS)
        use_quick_key(PERMANENT)
        if (kernel := compilation.attempt()) is None:
            return _SavedBuild(dataclasses.replace(build, error=compilation.error), None)
        return _SavedBuild(describe.saved(build, kernel, self._collector.root), cache_entry(kernel))
