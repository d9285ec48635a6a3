"""Complete a build from the files that its compiler left: resources and occupancy."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import math
import struct
from pathlib import Path
from typing import Any

from kprof.analyse.launch_errors import attribute_error, cluster_blocks, shape_error
from kprof.analyse.occupancy import occupancy_bound, occupancy_of
from kprof.read import tensor_memory
from kprof.read.cubin import Cubin, CubinKernel, read_cubin
from kprof.read.ptx import read_ptx
from kprof.read.ptxas import Usage, read_log
from kprof.records.build import Build
from kprof.records.gpus import ARCHS, base_arch, is_stand_in

_NOP, _BRANCH = 0x918, 0x947  # from sm_70 on, the low 12 bits of an instruction are its opcode
_OLD_NOP, _OLD_BRANCH = 0x50B, 0xE24  # before that, the high 12 bits
_TRAP_INSTRUCTIONS = 4


def open_kernel(build: Build, root: Path) -> tuple[Cubin, CubinKernel] | None:
    """Return a build's cubin, which may hold several kernels, and the build's own among them."""
    if build.error or "cubin" not in build.files:
        return None
    cubin = read_cubin(_read(root / build.files["cubin"]))
    kernel = cubin.kernels.get(build.symbol or build.kernel)
    if kernel is None and len(cubin.kernels) == 1:
        kernel = next(iter(cubin.kernels.values()))
    return (cubin, kernel) if kernel else None


def with_resources(build: Build, root: Path, kernel: CubinKernel) -> Build:
    """Add the figures in ptxas's log, else those in the cubin, and any rule that they break."""
    logged = read_log(_stage_text(build, root, "ptxas")).get(kernel.symbol, Usage())
    usage = Usage(*(b if a is None else a for a, b in zip(logged, kernel.usage, strict=True)))
    if logged.registers is not None and not usage.stack_bytes:
        # CUDA 13.0 writes a stack of 0 into a recursive kernel's cubin. Only the log shows more.
        usage = usage._replace(stack_bytes=logged.stack_bytes)
    known: dict[str, Any] = {
        name: value for name, value in usage._asdict().items() if value is not None
    }
    static, dynamic = known.pop("static_shared_bytes"), build.dynamic_shared_bytes
    build = dataclasses.replace(
        build,
        **known,
        # Only a launch tells how much dynamic shared memory there is.
        shared_bytes=build.shared_bytes if dynamic is None else static + dynamic,
        threads=build.threads or kernel.threads,
        symbol=kernel.symbol,
        instructions=_instruction_count(kernel.code, build.arch),
        code_hash=hashlib.sha256(kernel.code).hexdigest()[:16],
    )
    build = _with_tensor_memory(build, root, kernel.code)
    error = build.launch_error or attribute_error(build, kernel)
    return dataclasses.replace(build, launch_error=error)


def with_occupancy(build: Build) -> Build:
    """Add the blocks on an SM and the waves, or else why the build cannot launch."""
    if build.error:
        return build
    if is_stand_in(build.gpu):
        build = dataclasses.replace(build, sms=None)
    if (bound := occupancy_bound(build)) and bound.launch_error:
        return _unlaunchable(build, bound.launch_error, bound.limiter)
    if error := build.launch_error or shape_error(build):
        return _unlaunchable(build, error)
    if (occupancy := occupancy_of(build)) is None:
        return build
    waves = None
    if build.grid and build.sms:
        blocks = math.prod(build.grid) * cluster_blocks(build)
        resident = occupancy.blocks_per_sm * build.sms
        if blocks > resident and build.params.get("launch_cooperative_grid"):
            error = f"is a cooperative grid of {blocks:,} blocks, and the GPU holds {resident:,}"
            return _unlaunchable(build, error)
        waves = blocks / resident
    return dataclasses.replace(
        build,
        blocks_per_sm=occupancy.blocks_per_sm,
        occupancy=occupancy.occupancy,
        limiter=occupancy.limiter,
        waves=waves,
    )


def _unlaunchable(build: Build, error: str, limiter: str | None = None) -> Build:
    return dataclasses.replace(
        build, blocks_per_sm=0, occupancy=0.0, limiter=limiter, launch_error=error, waves=None
    )


def _stage_text(build: Build, root: Path, stage: str) -> str:
    return _decoded(_read(root / build.files[stage])) if stage in build.files else ""


def _read(path: Path) -> bytes:
    """Read a file that all of a module's kernels ask for in turn."""
    state = path.stat()
    return _read_version(path, state.st_size, state.st_mtime_ns)


@functools.lru_cache(maxsize=4)
def _read_version(path: Path, *version: int) -> bytes:
    return path.read_bytes()


@functools.lru_cache(maxsize=2)
def _decoded(data: bytes) -> str:
    return data.decode(errors="replace")


def _with_tensor_memory(build: Build, root: Path, code: bytes) -> Build:
    """Read the columns from the code, unless the compiler has told them."""
    arch = ARCHS.get(base_arch(build.arch))
    if build.tensor_memory_columns is not None or arch is None:
        return build
    columns: int | None = 0
    is_trap = (build.instructions or 0) <= _TRAP_INSTRUCTIONS
    if arch.tensor_memory_columns and tensor_memory.allocates(code):
        statements = read_ptx(_stage_text(build, root, "ptx"), build.symbol).statements
        columns = tensor_memory.columns_in_ptx(statements) or tensor_memory.columns_in_code(code)
    elif is_trap and "ttng.tmem_alloc" in _stage_text(build, root, "ttgir"):
        # Triton replaces a kernel that needs too much with a trap.
        limit = arch.tensor_memory_columns
        error = f"needs more than the {limit} columns of tensor memory that {arch.name} has"
        return dataclasses.replace(build, launch_error=error)
    return dataclasses.replace(build, tensor_memory_columns=columns)


def _instruction_count(code: bytes, arch: str) -> int:
    """Count instructions without the padding: a branch to itself, then NOPs."""
    words = [word for (word,) in struct.iter_unpack("<Q", code[: len(code) // 8 * 8])]
    if arch in ARCHS and ARCHS[arch].capability < 70:
        # One word in four schedules the other three.
        opcodes = [word >> 52 for index, word in enumerate(words) if index % 4]
        nop, branch = _OLD_NOP, _OLD_BRANCH
    else:
        opcodes, nop, branch = [word & 0xFFF for word in words[::2]], _NOP, _BRANCH
    while opcodes and opcodes[-1] == nop:
        opcodes.pop()
    return len(opcodes) - (opcodes[-1:] == [branch])
