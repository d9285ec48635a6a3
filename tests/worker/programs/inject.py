"""Run a program under each hook, with an error in one of kprof's functions at a time.

Each run is a forked process. The output is JSON: what the program saw, and what kprof sent.
"""

import atexit
import contextlib
import gc
import importlib
import inspect
import json
import os
import pickle
import pkgutil
import sys
import tempfile
import threading
from multiprocessing.connection import Client
from pathlib import Path
from types import SimpleNamespace

import sitecustomize as driver
import torch

import kernels
import kprof
from kprof.protocol.events import LaunchHeld
from kprof.protocol.holds import ReleaseLaunch
from kprof.protocol.jobs import Job
from kprof.records.codec import encode
from kprof.records.gpus import GPUS
from kprof.records.target import Point, Target
from kprof.worker import events, main
from kprof.worker.compat.triton import ptxas

WORKER = str(Path(main.__file__).parent)
# No error is put at the start of these, only in what they call. They are the guards themselves,
# the program's own use of `CudaKernel`, and a few lines that lead from the program to a guard.
EXEMPT_FILES = ("/compat/guard.py", "/compat/patching.py", "/cuda/kernel.py", "/cuda/parameters.py")
EXEMPT = (
    "/cuda/driver.py:set_context",
    "/main.py:install_hooks",
    "/compat/triton/launcher.py:run",
    "/hooks/ranges.py:annotate",
    "/hooks/torch_ops.py:ranges",
    *(
        f"/launches.py:{name}"
        for name in ("_kernel", "autotuning", "is_autotuning", "_unsubscribe")
    ),
)
exit_now = os._exit
# This torch cannot give ops ranges, and its profiler takes seconds to start.
torch.version.cuda = "13.0"
torch._C._autograd._enable_profiler = torch._C._autograd._disable_profiler = driver.nothing
torch.profiler.profile = lambda: SimpleNamespace(
    **dict.fromkeys(("start", "stop", "export_chrome_trace"), driver.nothing)
)


class InjectedError(Exception):
    pass


def place(code):
    return f"{code.co_filename.removeprefix(WORKER)}:{code.co_name}:{code.co_firstlineno}"


def is_injected(code):
    is_wrapper = code.co_varnames[:1] == ("original",)
    is_exempt = code.co_filename.endswith(EXEMPT_FILES) or place(code).rpartition(":")[0] in EXEMPT
    return not (is_wrapper or is_exempt or code.co_name.startswith("<"))


def program():
    result = kernels.main(n=next(sizes))
    if (child := os.fork()) == 0:
        exit_now(0)
    os.waitpid(child, 0)
    return result


def run(hook, failing):
    """Returns what the program saw, the events, and kprof's functions that were not on its way."""
    sent, entered, passed_through, launched = [], {}, set(), []

    def trace(frame, event, argument):
        if (code := frame.f_code).co_filename.startswith(WORKER) and is_injected(code):
            entered[place(code)] = None
            if place(code) == failing:
                raise InjectedError(failing)

    def launch(function, grid, *rest):
        frame = sys._getframe()
        while frame := frame.f_back:
            passed_through.add(place(frame.f_code))
        launched.append((driver.symbols[function].lower(), grid))
        if grid[1] > driver.MAX_GRID_Y:
            raise RuntimeError("invalid argument")
        driver.thread.warps = rest[0]

    def take(event):
        sent.append(event)
        if isinstance(event, LaunchHeld):
            with Client(event.address) as connection:
                connection.send_bytes(ReleaseLaunch().packed())

    driver.launch = launch
    atexit._clear()
    sys.unraisablehook = threading.excepthook = lambda failure: launched.append(repr(failure))
    point = Point(gpu=GPUS["h100"])
    job = Job(target=TARGET, root=tempfile.mkdtemp(dir="."), hooks=(hook,), points=(point,))
    with events.diverted(take), contextlib.ExitStack() as block:
        threading.settrace(trace)
        sys.settrace(trace)
        try:
            if hook == "annotate":
                block.enter_context(kprof.annotate())
            elif hook:
                main.install_hooks(job)
            result = program()
            block.close()
            atexit._run_exitfuncs()
        except Exception as error:
            result = repr(error)
        sys.settrace(None)
    saw = {"result": result, "launches": launched, "open_ranges": driver.ranges()}
    others = [place for place in entered if place not in passed_through]
    return saw, [encode(event) for event in sent], others


def forked(hook, failing=None):
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            with os.fdopen(writer, "wb") as pipe:
                pickle.dump(run(hook, failing), pipe)
        finally:
            exit_now(0)
    os.close(writer)
    with os.fdopen(reader, "rb") as pipe:
        outcome = pickle.load(pipe)
    os.waitpid(child, 0)
    return outcome


def outcomes(hook, done):
    """What comes of an error in each function that no earlier hook has reached."""
    if getattr(hook, "module", None) in ("virtual", "bounds"):
        # In place, these launch nothing. Their own tests have the errors after that.
        install = importlib.import_module(f"kprof.worker.hooks.{hook.module}").install
        functions = [place(inspect.unwrap(install).__code__)]
    else:
        saw, sent, functions = forked(hook)
        assert saw == alone and not [event for event in sent if event["type"] == "Note"], sent
    failed = {name: forked(hook, name)[:2] for name in functions if name not in done}
    done.update(failed)
    return failed


TARGET, sizes = Target(kind="script", name="kernels.py"), iter((2, 3))
with contextlib.ExitStack() as undo:
    ptxas.install(undo, None)
    program()  # compiles, once for all
for package in ("hooks", "sources", "jit", "cuda", "tuning"):
    for module in pkgutil.iter_modules([f"{WORKER}/{package}"]):
        importlib.import_module(f"kprof.worker.{package}.{module.name}")
importlib.import_module("nvtx")
gc.disable()
alone, injected = forked(None)[0], set()
examples = pickle.loads(Path(sys.argv[1]).read_bytes())
results = {name: outcomes(hook, injected) for name, hook in examples.items()}
print(json.dumps({"alone": alone, "hooks": results}))
