"""`torch.compile` on the virtual GPU: Dynamo and Inductor work as usual, on fake CUDA tensors.

The code that they generate then runs on the virtual tensors, like the rest of the program.
"""

from __future__ import annotations

import contextlib
import functools
import os
import tempfile
import threading
import traceback
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from types import CodeType
from typing import Any

import torch

from kprof.capture.cache import cache_folder
from kprof.protocol.events import KernelMissed, Note, SourceUsed
from kprof.protocol.jobs import STRICT_VARIABLE
from kprof.records import inexact
from kprof.records.gpus import Gpu
from kprof.records.unseen import UnseenKernel
from kprof.worker import events
from kprof.worker.compat.guard import Guard
from kprof.worker.compat.imports import when_imported
from kprof.worker.compat.torch import dynamo
from kprof.worker.compat.torch.codegen import device, graphs, kernels
from kprof.worker.compat.torch.fake import attention
from kprof.worker.frames import launch_site
from kprof.worker.virtual import exactness, steps
from kprof.worker.virtual.cuda_api import VirtualProperties
from kprof.worker.virtual.mode import VirtualMode

_GUARD = Guard("Some of `torch.compile`'s kernels have no build")
_EAGER = "`torch.compile` failed with no GPU, so its caller may have run eagerly"
_NO_PTXAS = (
    "This torch is built without CUDA. Builds for CUDA 13 bring a ptxas of their own for "
    "Inductor's kernels, which can give other machine code; `--python PATH` takes such a torch."
)


def install(undo: ExitStack, mode: VirtualMode, gpu: Gpu) -> None:
    """Step in as the program imports Dynamo, and later Inductor."""
    compiler = _VirtualCompiler(undo, mode, gpu)
    when_imported(dynamo.MODULE, compiler.on_dynamo, exactness.STAND_INS, undo)
    when_imported(graphs.COMPILER, compiler.on_inductor, exactness.STAND_INS, undo)


class _VirtualCompiler:
    def __init__(self, undo: ExitStack, mode: VirtualMode, gpu: Gpu) -> None:
        self._undo, self._mode = undo, mode
        self._steps = steps.StepCounter(gpu.name)
        self._thread = threading.local()
        self._has_compiled = False
        self._launched: dict[graphs.GraphPass | None, set[str]] = {}

    def on_dynamo(self) -> None:
        dynamo.around_frames(self._undo, self._tracing, self._frame_failed)
        dynamo.hide_mode(self._undo, self._mode)
        dynamo.follow_stand_ins(self._undo)
        dynamo.treat_as_constant(self._undo, VirtualProperties)
        dynamo.around_calls(self._undo, self._steps.enter_call)
        dynamo.watch_breaks(self._undo, self._steps.on_break)
        attention.install(self._undo, graphs.mark_inexact)

    def on_inductor(self) -> None:
        device.install(self._undo, self._mode, graphs.mark_inexact)
        graphs.install(self._undo, self)
        kernels.install(self._undo, self._launch)

    @contextlib.contextmanager
    def _tracing(self, code: CodeType, variables: Mapping[str, Any]) -> Iterator[None]:
        if not self._has_compiled:
            self._has_compiled = True
            self._undo.callback(dynamo.reset)  # what it compiles is for this GPU only
        self._steps.on_frame(code, variables)
        with device.settings(self._folder):
            yield

    @contextlib.contextmanager
    def compiling(self) -> Iterator[None]:
        if not torch.backends.cuda.is_built():  # type: ignore[no-untyped-call]
            events.send(Note(_NO_PTXAS))
        with device.settings(self._folder):
            yield

    @contextlib.contextmanager
    def running(self, graph: graphs.TracedGraph, half: graphs.GraphPass) -> Iterator[None]:
        self._steps.on_run(graph, half)
        outer, self._thread.running = getattr(self._thread, "running", None), (graph, half)
        try:
            yield
        finally:
            self._thread.running = outer
        self._name_untaken(half)

    def _name_untaken(self, half: graphs.GraphPass) -> None:
        """Count the kernels of the side of a `torch.cond` that the placeholder did not take."""
        for name in half.stacks.keys() - self._launched.get(half, set()):
            if events.is_first((half, name)):
                row = UnseenKernel(kernel=name, reason=graphs.BRANCHED)
                events.send(KernelMissed(row, unless_launched=True))

    def backward_failed(self, error: Exception) -> None:
        _report_failure("a backward pass", error)

    def _frame_failed(self, code: CodeType, error: Exception) -> None:
        where = f"{Path(code.co_filename).name}:{code.co_firstlineno}"
        _report_failure(f"`{code.co_name}` at {where}", error)

    @functools.cached_property
    def _folder(self) -> Path:
        """Where generated code goes. At one path, Triton's cache knows it again."""
        with contextlib.suppress(OSError, RuntimeError):
            (folder := cache_folder("inductor")).mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
        return Path(tempfile.mkdtemp(prefix="kprof-inductor-"))

    @_GUARD
    def _launch(self, kernel: kernels.GeneratedKernel, args: tuple[Any, ...]) -> None:
        graph, half = getattr(self._thread, "running", None) or (None, None)
        self._launched.setdefault(half, set()).add(kernel.name)
        lines = map(steps.users_line, half.stacks.get(kernel.name, ()) if half else ())
        origins = tuple(dict.fromkeys(filter(None, lines))) or tuple(filter(None, [launch_site()]))
        if events.is_first((kernel.function, origins)):
            for file in {origin.file for origin in origins}:
                events.send(SourceUsed(file))
        is_tuned = len(kernel.configs) > 1
        reason = inexact.SEARCHED if kernel.is_searched else inexact.TUNED if is_tuned else None
        fields = {"origins": origins, "autotune": "candidate" if is_tuned else None}
        kernel.function.kprof_fields = fields | ({"launched_at": origins[0]} if origins else {})
        with exactness.inside_graph((graph and graph.inexact_reason) or reason):
            for config in kernel.configs:
                kernel.launch(config, args)


def _report_failure(what: str, error: Exception) -> None:
    if os.environ.get(STRICT_VARIABLE, "0") not in ("", "0"):
        raise error
    said = traceback.format_exception_only(type(error), error)[0].strip().partition("\n")[0]
    reason = f"`torch.compile` failed with no GPU, and it ran eagerly ({said:.200})"
    events.send(KernelMissed(UnseenKernel(kernel=f"the graph of {what}", reason=reason)))
    exactness.mark_later_builds(_EAGER)
