"""Compile CUDA C++ with NVRTC.

Through ctypes, not cuda-bindings, so that `--python` needs nothing installed where it points.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib.util
import os
import sys
from collections.abc import Iterator, Sequence
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from dataclasses import dataclass
from pathlib import Path

from kprof.errors import InputError, UnavailableError
from kprof.protocol.jobs import SITE_VARIABLE
from kprof.records.gpus import base_arch, compiler_target
from kprof.worker.cuda.sources import read_sources

_BOM_ERROR = (
    "\nerror: NVRTC cannot read a byte order mark in a header that is included through a macro. "
    "Save it as UTF-8 without one."
)


class CompileError(InputError):
    """The compiler's own message, which names the user's line."""


@dataclass(frozen=True)
class Compiled:
    """What NVRTC made of one file."""

    file: str
    arch: str
    compiler: str
    ptx: str
    cubin: bytes
    log: str  # with ptxas's `-v` report
    symbols: dict[str, str]  # the name in the cubin, for each name that was asked for


def compile_file(
    file: str, arch: str, *, names: Sequence[str] = (), options: Sequence[str] = ()
) -> Compiled:
    """Compile a file. `names` are kernels, or instances of templates, that the cubin must hold."""
    nvrtc, program = _library_for(arch), c_void_p()
    folders = [Path(file).parent, *(Path(flag[2:]) for flag in options if flag.startswith("-I"))]
    source, headers = read_sources(Path(file), folders)
    texts, paths = _strings([*headers.values()]), _strings([*map(os.fsencode, headers)])
    nvrtc.nvrtcCreateProgram(byref(program), source, os.fsencode(file), len(headers), texts, paths)
    try:
        for name in names:
            nvrtc.nvrtcAddNameExpression(program, name.encode())
        flags = [os.fsencode(flag) for flag in (*_standard_options(nvrtc, file, arch), *options)]
        failed = nvrtc.nvrtcCompileProgram(program, len(flags), _strings(flags))
        log = _text(nvrtc, program, "ProgramLog")
        if failed:
            message = log.strip() or f"NVRTC failed on {file} with status {failed}."
            raise CompileError(message + _BOM_ERROR * ("\ufeff" in log))
        return Compiled(
            file=file,
            arch=arch,
            compiler=_name(nvrtc),
            ptx=_text(nvrtc, program, "PTX"),
            cubin=_fetch(nvrtc, program, "CUBIN"),
            log=log,
            symbols={name: _symbol(nvrtc, program, name) for name in names},
        )
    finally:
        nvrtc.nvrtcDestroyProgram(byref(program))


def version() -> tuple[int, int]:
    """Return the version of the NVRTC that is tried first."""
    return _version(next(_libraries()))


def installation(arch: str) -> tuple[object, ...]:
    """Return the state of the NVRTC that builds for an architecture, and of the headers it gets."""
    nvrtc = _library_for(arch)
    files = [path for path in (Path(nvrtc._name), _standard_headers()) if path and path.exists()]
    return _name(nvrtc), *((str(path), path.stat().st_ctime_ns) for path in files)


def _standard_headers() -> Path | None:
    """NVRTC has no headers. Triton's wheel has fp16, bf16 and wmma."""
    if (triton := importlib.util.find_spec("triton")) and triton.origin:
        return Path(triton.origin).parent / "backends" / "nvidia" / "include"
    return None


def _standard_options(nvrtc: ctypes.CDLL, file: str, arch: str) -> Iterator[str]:
    yield f"--gpu-architecture={compiler_target(arch)}"
    yield from ("--std=c++17", "-lineinfo", "--ptxas-options=-v", f"-I{Path(file).parent}")
    if headers := _standard_headers():
        yield f"-I{headers}"
    if _version(nvrtc) >= (12, 9):
        yield "--no-cache"  # an answer from the driver's cache has no ptxas report


def _strings(values: list[bytes]) -> ctypes.Array[c_char_p]:
    return (c_char_p * len(values))(*values)


def _fetch(nvrtc: ctypes.CDLL, program: c_void_p, what: str) -> bytes:
    size = c_size_t()
    getattr(nvrtc, f"nvrtcGet{what}Size")(program, byref(size))
    buffer = ctypes.create_string_buffer(size.value)
    getattr(nvrtc, f"nvrtcGet{what}")(program, buffer)
    return buffer.raw


def _text(nvrtc: ctypes.CDLL, program: c_void_p, what: str) -> str:
    return _fetch(nvrtc, program, what).rstrip(b"\0").decode(errors="replace")


def _symbol(nvrtc: ctypes.CDLL, program: c_void_p, name: str) -> str:
    lowered = c_char_p()
    nvrtc.nvrtcGetLoweredName(program, name.encode(), byref(lowered))
    return (lowered.value or name.encode()).decode()


def _version(nvrtc: ctypes.CDLL) -> tuple[int, int]:
    major, minor = c_int(), c_int()
    nvrtc.nvrtcVersion(byref(major), byref(minor))
    return major.value, minor.value


def _name(nvrtc: ctypes.CDLL) -> str:
    return "NVRTC {}.{}".format(*_version(nvrtc))


def _capabilities(nvrtc: ctypes.CDLL) -> list[int]:
    count = c_int()
    nvrtc.nvrtcGetNumSupportedArchs(byref(count))
    capabilities = (c_int * count.value)()
    nvrtc.nvrtcGetSupportedArchs(capabilities)
    return list(capabilities)


@functools.cache
def _library_for(arch: str) -> ctypes.CDLL:
    """Load the first NVRTC that knows an architecture."""
    capability, tried = int(base_arch(arch).removeprefix("sm_")), []
    for nvrtc in _libraries():
        if capability in _capabilities(nvrtc):
            return nvrtc
        tried.append(_name(nvrtc))
    # CUDA 13 dropped everything before sm_75, and renamed sm_101.
    wheel = "nvidia-cuda-nvrtc" + "-cu12" * (capability < 75 or capability == 101)
    raise CompileError(
        f"{' and '.join(tried)} cannot compile for {arch}. Try `pip install -U {wheel}`."
    )


def _libraries() -> Iterator[ctypes.CDLL]:
    """Load each installed NVRTC in turn, and raise if there is none.

    torch's own CUDA major version comes first: its driver may not load a newer one's cubins.
    """
    cuda = getattr(getattr(sys.modules.get("torch"), "version", None), "cuda", None)
    majors = dict.fromkeys((str(cuda or 13).partition(".")[0], "13", "12"))
    installed = filter(None, map(_library, majors))
    if (first := next(installed, None)) is None:
        raise UnavailableError("NVRTC was not found.", "Run `pip install nvidia-cuda-nvrtc`.")
    yield first
    yield from installed


def _library(major: str) -> ctypes.CDLL | None:
    name = f"libnvrtc.so.{major}"
    sites = [*sys.path, *os.environ.get(SITE_VARIABLE, "").split(os.pathsep)]
    wheels = [path for site in sites if site for path in Path(site).glob(f"nvidia/*/lib/{name}")]
    for path in (*wheels, Path(name), Path("/usr/local/cuda/lib64", name)):
        with contextlib.suppress(OSError):
            for builtins in path.parent.glob("libnvrtc-builtins.so.*") if path in wheels else ():
                ctypes.CDLL(str(builtins))
            return ctypes.CDLL(str(path))
    return None
