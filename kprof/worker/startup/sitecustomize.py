"""Python runs this at start-up, so kprof's hooks reach every process of an unedited program."""

import contextlib
import importlib
import os
import sys
from pathlib import Path


def _start() -> None:
    here = Path(__file__).parent
    job = None
    try:
        # ncu runs its rules in a Python of its own, with only a part of the standard library.
        is_tool = Path("/proc/self/exe").resolve().name == "ncu"
        if (
            not is_tool
            and sys.version_info >= (3, 10)
            and Path(os.environ.get("KPROF_JOB", "")).is_file()
        ):
            job = importlib.import_module("kprof_boot").read_job()
    finally:
        # Python prints an error from here and goes on, so the program must find all as usual.
        sys.path[:] = [entry for entry in sys.path if Path(entry) != here]
        try:
            _run_hidden_module()
        finally:
            if job is not None:
                importlib.import_module("kprof.worker.main").install_hooks(job)


def _run_hidden_module() -> None:
    """Run the environment's own `sitecustomize`, which this one hides."""
    ours = sys.modules.pop("sitecustomize")
    try:
        with contextlib.suppress(ModuleNotFoundError):
            importlib.import_module("sitecustomize")
    finally:
        sys.modules.setdefault("sitecustomize", ours)


try:
    _start()
finally:
    if "KPROF_SPARE" in os.environ:  # it has not waited for its turn, so the program must not run
        os._exit(0)
