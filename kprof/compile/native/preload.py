"""Compile the library in `worker/sources/native` at its first use, and keep it in the cache."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import platform
import re
import subprocess
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kprof.capture.cache import cache_folder, trim
from kprof.capture.output import replacing
from kprof.errors import KprofError, UnavailableError
from kprof.processes.programs import require_tool, variable
from kprof.progress import reporter

_COMPILER_VARIABLE = variable("cc")
_SOURCES = Path(__file__).parents[2] / "worker" / "sources" / "native"
# Without optimisation, the library's `dlsym` would make no tail call.
_FLAGS: tuple[str, ...] = ("-O2", "-shared", "-fPIC", "-fvisibility=hidden", "-pthread")
_FLAGS += ("-ftls-model=initial-exec",)  # quicker, and open to a library that is preloaded
# Its many stubs only pass their arguments on, and at -O2 take longer than all the rest to compile.
_UNIT_FLAGS = {"bindings.c": ("-O1", "-foptimize-sibling-calls")}


def lasting_folder(scratch: Path) -> Path:
    """Return kprof's cache, or `scratch` if no library could be written to it and preloaded."""
    with contextlib.suppress(OSError, RuntimeError):
        folder = cache_folder("native").absolute()
        folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK) and _can_preload_from(folder):
            return folder
    if not _can_preload_from(scratch):
        raise UnavailableError(
            "no library can be preloaded from kprof's cache.",
            "Set KPROF_CACHE_DIR to a folder that allows programs, with no space in its path.",
        )
    return scratch


def preloaded_library(folder: Path) -> Path:
    """Return the library, compiled for this machine's C library."""
    if os.environ.get(_COMPILER_VARIABLE) == "none":
        raise UnavailableError(f"{_COMPILER_VARIABLE} is `none`.")
    sources = sorted(_SOURCES.glob("*.[ch]"))
    decisive = (
        platform.machine(),
        platform.libc_ver(),
        _FLAGS,
        _UNIT_FLAGS,
        *map(Path.read_bytes, sources),
    )
    library = folder / f"libkprof-{hashlib.sha256(repr(decisive).encode()).hexdigest()[:16]}.so"
    with contextlib.suppress(FileNotFoundError):
        os.utime(library)
        trim()
        return library
    reporter().step("Compiling the library that watches the driver")
    units, compiler = [unit for unit in sources if unit.suffix == ".c"], require_tool("cc")
    with replacing(library) as partial, tempfile.TemporaryDirectory() as objects:
        outputs = [Path(objects, f"{unit.stem}.o") for unit in units]
        with ThreadPoolExecutor(len(units)) as pool:
            pairs = zip(units, outputs, strict=True)
            words = ([unit, *_UNIT_FLAGS.get(unit.name, ()), "-c", "-o", o] for unit, o in pairs)
            list(pool.map(functools.partial(_compile, compiler), words))
        _compile(compiler, [*outputs, "-o", partial])
    return library


def compile_ahead() -> None:
    """Put the library in the cache, if it can be. Any thread may call this."""
    with contextlib.suppress(KprofError, OSError), tempfile.TemporaryDirectory() as scratch:
        if (folder := lasting_folder(Path(scratch))) != Path(scratch):
            preloaded_library(folder)


def _compile(compiler: Path, words: Sequence[str | Path]) -> None:
    try:
        done = subprocess.run(
            [compiler, *_FLAGS, *words, "-ldl"], capture_output=True, errors="replace", text=True
        )
        output = (done.stderr.strip() or f"it ended with {done.returncode}") * bool(done.returncode)
    except OSError as error:
        output = str(error)
    if output:
        said = next((line for line in output.splitlines() if "error" in line), output)
        raise UnavailableError(
            f"the library that sees the others did not compile ({said:.200}).",
            f"Name another C compiler with {_COMPILER_VARIABLE}.",
        )


def _can_preload_from(folder: Path) -> bool:
    """LD_PRELOAD is split at spaces and colons, and a `#line` takes no quote or backslash."""
    is_plain = not re.search(r'[\s:"\\]', str(folder))
    return is_plain and not os.statvfs(folder).f_flag & os.ST_NOEXEC
