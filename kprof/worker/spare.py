"""Wait as a spare: a process that is started ahead of its job, and has its libraries imported.

It goes on only if it is as a new process would be at this point. Otherwise it ends before any of
the user's code has run, and kprof starts a new one.
"""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import os
import sys
from collections.abc import Callable

from kprof.errors import KprofError
from kprof.protocol.jobs import SPARE_VARIABLE, Job
from kprof.worker.compat.patching import PERMANENT, replace
from kprof.worker.freezing import freeze
from kprof.worker.leading_imports import (
    SETS_VARIABLE,
    added_folders,
    leading_imports,
    program_on_path,
)
from kprof.worker.read_files import ReadFiles

# torch imports this, and with it SymPy, for its first arithmetic on the virtual GPU.
_SHAPE_RULES = "torch.fx.experimental.symbolic_shapes"


def wait_for_turn(job: Job) -> None:
    """Return when the job is to start."""
    line = int(os.environ.pop(SPARE_VARIABLE))
    os.set_inheritable(line, False)
    is_fit = False
    try:
        with contextlib.nullcontext() if job.task else program_on_path():
            is_still_fit = _prepare(job)
            is_fit = bool(os.read(line, 1)) and is_still_fit() and bool(os.write(line, b"!"))
    finally:
        if not is_fit:
            os._exit(0)
    os.close(line)
    # Python would take a module that is saved again within the second for the one that it cached.
    replace(PERMANENT, sys, "dont_write_bytecode", True)


def _prepare(job: Job) -> Callable[[], bool]:
    def statements() -> list[str]:
        if job.task:
            return ["import triton", f"import kprof.worker.tasks.{job.task.module}"]
        # Python has yet to run that module, which must come before any import.
        return [] if importlib.util.find_spec("usercustomize") else leading_imports()

    done = statements()  # before files are noted, as it reads those that are to be edited
    folders = added_folders(done)
    files = ReadFiles([*sys.path, *(folder for folder, _ in folders)])
    exec("\n".join(done), {"os": os, "sys": sys})
    with contextlib.suppress(ImportError, KprofError):  # another version may lack them
        _load_late_parts()
    files.close()
    freeze()
    variables = dict(os.environ)
    exec("\n".join(filter(SETS_VARIABLE.fullmatch, done)), {"os": os})
    is_repeatable = variables == os.environ and _take_off_path(folders)

    def is_still_fit() -> bool:
        importlib.invalidate_caches()
        return is_repeatable and statements()[: len(done)] == done and not files.have_changed()

    return is_still_fit


def _take_off_path(folders: list[tuple[str, bool]]) -> bool:
    """Leave these for the program to add, and return whether that will give the same path again."""
    path = list(sys.path)
    for folder, is_first in reversed(folders):
        places = [at for at, entry in enumerate(sys.path) if entry == folder]
        if not places:
            return False
        del sys.path[places[0 if is_first else -1]]
    again = list(sys.path)
    for folder, is_first in folders:
        again.insert(0 if is_first else len(again), folder)
    return again == path


def _load_late_parts() -> None:
    """Do what torch and Triton leave until their first use, and no program has a say in."""
    if "torch" in sys.modules:
        importlib.import_module(_SHAPE_RULES)
    if "triton" in sys.modules:
        from kprof.worker.compat.triton import cache

        cache.hash_triton()
