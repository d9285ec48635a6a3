"""Compile the kernels that an unedited program launches, for a GPU that is not there."""

from __future__ import annotations

import atexit
import os
import sys
from pathlib import Path

from kprof.errors import UNAVAILABLE, KprofError
from kprof.protocol.events import CommandFailed, OwnModulesImported
from kprof.protocol.hooks import VirtualGpu
from kprof.protocol.jobs import STRICT_VARIABLE, Job
from kprof.worker import events, virtual
from kprof.worker.compat.guard import Guard
from kprof.worker.compat.imports import when_imported
from kprof.worker.compat.patching import PERMANENT
from kprof.worker.compat.versions import require_triton
from kprof.worker.freezing import freeze_once_torch_is_imported
from kprof.worker.leading_imports import own_modules
from kprof.worker.virtual import other_compilers


class _EndingGuard(Guard):
    """Ends the command with a message, where the program must not go on.

    With half a virtual GPU it would compute nonsense, and might save that over its own files.
    """

    def report(self, error: Exception) -> None:
        if os.environ.get(STRICT_VARIABLE, "0") not in ("", "0"):
            raise error
        why, hint = repr(error), f"{STRICT_VARIABLE}=1 shows the traceback."
        if isinstance(error, KprofError):
            why, hint = error.message, error.hint or hint
        events.send(CommandFailed(f"{self.missing}: {why}", hint, UNAVAILABLE))
        os._exit(UNAVAILABLE)


_REQUIRED = _EndingGuard("The virtual GPU cannot start, so the program was stopped")
_EXTENSIONS = Guard("The kernels of extensions cannot be built")
_WATCHING = Guard("A save of an imported module will not be noticed", loses_checks=False)
_SPEED_UP = Guard("Compiling is slower than it could be", loses_checks=False)


def install(job: Job, hook: VirtualGpu) -> None:
    """Start each side of the virtual GPU as its library is imported. The points share one GPU."""
    from kprof.worker.jit.collector import Collector

    gpu, overrides = job.points[0].gpu, [point.params for point in job.points]
    collector = Collector(job.root, hook.builds)
    collector.drain_at_exit()
    other_compilers.install(PERMANENT)
    atexit.register(_WATCHING(lambda: events.send(OwnModulesImported(_own_files()))))

    def on_torch() -> None:
        PERMANENT.enter_context(virtual.virtual_gpu(gpu, counts_operators=True))
        with _SPEED_UP:
            from kprof.worker.compat.torch import dynamo

            dynamo.avoid_import()

    def on_triton() -> None:
        require_triton()
        virtual.compile_triton_launches(PERMANENT, collector, gpu, overrides)

    def on_cuda_kernels() -> None:
        from kprof.worker.virtual import cuda_launches

        cuda_launches.install(PERMANENT, collector, gpu, overrides)

    def on_extensions() -> None:
        from kprof.worker.host import extensions

        extensions.record_builds(PERMANENT, gpu, collector.root, collector.given_timeout_s)

    when_imported("torch", on_torch, _REQUIRED)
    with _SPEED_UP:
        freeze_once_torch_is_imported()
    when_imported("triton.knobs", virtual.ignore_triton_interpret)
    when_imported("triton", on_triton, _REQUIRED)
    when_imported("torch.utils.cpp_extension", on_extensions, _EXTENSIONS)
    when_imported("kprof.worker.cuda.kernel", on_cuda_kernels, _REQUIRED)


def _own_files() -> tuple[str, ...]:
    """The program's own modules below the current folder or the script's."""
    folders = (f"{Path.cwd()}/", f"{Path(sys.argv[0]).resolve().parent}/")
    files = (vars(module).get("__file__") for module in own_modules())
    return tuple(file for file in files if isinstance(file, str) and file.startswith(folders))
