"""Builds of the kernels in a cubin, a shared library or an executable."""

from __future__ import annotations

import dataclasses
import functools
import re
from pathlib import Path

from kprof.capture.scratch import scratch_folder
from kprof.compile import compilers
from kprof.compile.files import module, ptx
from kprof.compile.files.context import FileContext
from kprof.compile.unpack import unpack
from kprof.errors import InputError
from kprof.progress import reporter
from kprof.read.cubin import read_cubin
from kprof.records.build import Build
from kprof.records.gpus import base_arch

_CUBIN_MACHINE = (190).to_bytes(2, "little")
_CONTAINERS = (b"\x7fELF", b"!<arch>", b"\x50\xed\x55\xba", b"MZ")  # the third is a fatbin
_TAKES = ".py, .cu, .ttir, .ttgir, .ptx and .cubin files, CUDA binaries and Triton cache folders"


def add(request: FileContext) -> None:
    with request.path.open("rb") as file:
        head = file.read(20)
    if request.path.suffix == ".cubin" or (head[:4] == b"\x7fELF" and head[18:] == _CUBIN_MACHINE):
        try:
            request.require_archs([read_cubin(request.path.read_bytes()).arch])
        except InputError as error:
            raise InputError(f"{request.path}: {error.message}", error.hint) from None
        _add_cubins(request, [request.path], [])
        return
    if not head.startswith(_CONTAINERS):
        raise InputError(f"`kprof ir` cannot read {request.path}.", f"It takes {_TAKES}.")
    with scratch_folder() as scratch:
        reporter().step(f"Unpacking {request.path.name}")
        cubins, listings = unpack(request.path, scratch)
        if not cubins and not listings:
            raise InputError(f"{request.path} holds no CUDA code.")
        held = _add_cubins(request, cubins, listings)
        # The driver would compile the embedded PTX for a GPU that has no code of its own.
        missing = [point.gpu for point in request.points if point.gpu.arch not in held]
        if missing and (request.arch_given or not held):
            if not listings:
                request.require_archs(held)
            request.draft.note(
                f"{request.path.name} has only PTX for {missing[0].arch}. It was assembled here, "
                "and a driver's own compiler may do it differently."
            )
            for listing in listings:
                ptx.assemble(request, listing.read_text(errors="replace"), missing)


def _add_cubins(request: FileContext, cubins: list[Path], listings: list[Path]) -> list[str]:
    """Add the cubins' builds, and return the architectures that have kernels."""
    held: list[str] = []
    builds: list[Build] = []
    entries = functools.cache(_entries)
    for path in cubins:
        reporter().check()
        data = path.read_bytes()
        if not (cubin := read_cubin(data)).kernels:
            continue
        held.append(cubin.arch)
        for gpu in request.gpus_for(cubin.arch):
            fitting = (file for file in listings if _arch_of(file) == cubin.arch)
            own = next((file for file in fitting if cubin.kernels.keys() <= entries(file)), None)
            compiled = compilers.CompiledModule(
                data, own.read_text(errors="replace") if own else ""
            )
            if compiled.ptx and any(kernel.usage.stack_bytes for kernel in cubin.kernels.values()):
                compiled = dataclasses.replace(
                    compiled, log=compilers.log_of(compiled, request.timeout_s)
                )
            builds += module.builds_of(request, compiled, gpu)
        request.limit(len(builds))
    for build in builds:
        request.receiver.add(build)
    return held


def _arch_of(listing: Path) -> str:
    return base_arch(listing.stem.rpartition(".")[2])


def _entries(listing: Path) -> set[str]:
    """Return the symbols of a PTX file's kernels."""
    return set(re.findall(r"\.entry ([^\s(]+)\(", listing.read_text(errors="replace")))
