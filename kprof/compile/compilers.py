"""Run NVRTC, nvcc and ptxas on files."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kprof.capture.draft import Draft
from kprof.capture.nvcc_cache import compile_once
from kprof.capture.scratch import scratch_folder
from kprof.errors import InputError, UnavailableError
from kprof.processes import process, toolkit
from kprof.processes.jobs import run_job
from kprof.processes.programs import find_tool, require_tool, variable
from kprof.protocol.events import CudaFileCompiled
from kprof.protocol.jobs import Job
from kprof.protocol.tasks import CompileCudaFile
from kprof.read import cuda_source
from kprof.read.cubin import read_cubin
from kprof.read.nvcc_flags import NvccFlags
from kprof.read.text import read_text
from kprof.records.gpus import base_arch, compiler_target
from kprof.records.target import Target


@dataclass(frozen=True)
class CompiledModule:
    """A cubin, with what else its compiler gave."""

    cubin: bytes
    ptx: str = ""
    log: str = ""
    compiler: str | None = None
    symbol: str | None = None  # of the template instance that was asked for, where it is known


def nvrtc(
    draft: Draft,
    file: Path,
    arch: str,
    flags: Sequence[str],
    instance: str | None,
    timeout_s: float | None,
) -> CompiledModule:
    """Compile a file's device code with NVRTC, in a worker that can be timed out."""
    # A header's functions that name no execution space would otherwise be refused as host code.
    flags = [*flags, "--device-as-default-execution-space"]
    task = CompileCudaFile(arch=arch, flags=tuple(flags), instances=(instance,) if instance else ())
    with scratch_folder() as scratch:
        target = Target(kind="file", name=str(file))
        job = Job(target=target, root=str(scratch), task=task)
        outcome = run_job(job, draft, timeout_s=timeout_s)
        outcome.raise_error()
        if not (done := outcome.of(CudaFileCompiled)):
            raise InputError(f"NVRTC {outcome.ended.failure}.")
        cubin, compiled = Path(scratch, "kernel.cubin").read_bytes(), done[0]
    symbol = next(iter(compiled.symbols), None)
    return CompiledModule(cubin, compiled.ptx, compiled.log, compiled.compiler, symbol)


def nvcc(
    file: Path, arch: str, flags: NvccFlags, instance: str | None, timeout_s: float | None
) -> CompiledModule:
    """Compile a file's device code with nvcc, or take it from the cache."""
    argv = [flags.nvcc or str(require_tool("nvcc")), *nvcc_flags(file, arch, flags), "-cubin"]

    def run(words: list[str]) -> str:
        return run_nvcc(words, file, arch, flags, timeout_s)

    with scratch_folder() as scratch:
        source = Path(scratch, "instance.cu") if instance else file
        if instance:
            source.write_text(f'#include "{file}"\nvoid* kprof_instance = (void*){instance};\n')
        made = compile_once([*argv, str(source)], flags.folder or Path.cwd(), run)
    if not made.cubin:
        raise InputError(f"With these flags nvcc makes no machine code of {file.name}.")
    return CompiledModule(made.cubin, made.ptx, made.log, made.compiler)


def nvcc_flags(file: Path, arch: str, given: NvccFlags) -> list[str]:
    """Return the flags that all commands compile a CUDA file with, and then those given."""
    text = "\n".join(map(read_text, cuda_source.included_files(file, given.include)))
    defaults = ["-std=c++17", *toolkit.wheel_header_flags()]
    is_own_build = given.nvcc is not None
    if cuda_source.assumes_torch(text) and not is_own_build:
        defaults = [*toolkit.torch_flags(), "-include", "torch/extension.h"]
    elif cuda_source.includes_torch(text) and not is_own_build:
        defaults = toolkit.torch_flags()
    return given.after(["-x", "cu", "-lineinfo", given.gencode(arch), *defaults])


def run_nvcc(
    argv: Sequence[str], file: Path, arch: str, flags: NvccFlags, timeout_s: float | None = None
) -> str:
    """Return the output of a command that compiles `file`, or raise it as an `InputError`."""
    try:
        return run_compiler(argv, timeout_s, flags.folder)
    except InputError as error:
        if "Unsupported gpu architecture" in error.message:
            raise InputError(
                f"This nvcc cannot compile for {arch}. Name another with `{variable('nvcc')}`, "
                "or another GPU with `--arch`."
            ) from None
        require_utf8(file, flags)
        hint = toolkit.nvcc_hint(error.message)
        raise InputError(f"{error.message}\n{hint}" if hint else error.message) from None


def require_utf8(file: Path, flags: NvccFlags) -> None:
    for path in cuda_source.included_files(file, flags.include):
        if b"\0" in path.read_bytes()[:4]:
            raise InputError(f"nvcc cannot read {path}: it is UTF-16. Save it as UTF-8.") from None


def ptxas(
    text: str, arch: str, timeout_s: float | None, *, name: str = "kernel.ptx"
) -> CompiledModule:
    """Assemble with the first ptxas that knows this PTX's version and architecture."""
    own = re.search(r"^\s*\.target\s+(sm_\d+[af]?)", text, re.M)
    target = own[1] if own and base_arch(own[1]) == arch else compiler_target(arch)
    lines = ["-lineinfo"] if re.search(r"^\s*\.loc\s", text, re.M) else []
    problems = []
    with scratch_folder() as scratch:
        source, cubin = Path(scratch, "kernel.ptx"), Path(scratch, "kernel.cubin")
        # ptxas refuses an accent even in a comment, where Triton names the source file.
        source.write_text(text.replace("\u00a0", " "), encoding="ascii", errors="replace")
        for tool in _assemblers():
            argv = [str(tool), *lines, "-v", f"--gpu-name={target}", str(source), "-o", str(cubin)]
            try:
                log = run_compiler(argv, timeout_s)
            except InputError as error:
                problems.append(error.message.replace(str(source), name))
                if re.search(r"Unsupported \.version|not defined for option", error.message):
                    continue
                break
            return CompiledModule(cubin.read_bytes(), text, log, "ptxas")
    # A newer compiler stamps its own version on PTX that seldom needs it, and ptxas will say if so.
    known = re.findall(
        r"Unsupported \.version.*current version is '(\d+)\.(\d+)'", "".join(problems)
    )
    if known and "Unsupported .version" in problems[-1]:
        newest = "{}.{}".format(*max((int(major), int(minor)) for major, minor in known))
        older = re.sub(r"^([ \t]*\.version[ \t]+)[\d.]+", rf"\g<1>{newest}", text, flags=re.M)
        if older != text:
            return dataclasses.replace(ptxas(older, arch, timeout_s, name=name), ptx=text)
    raise InputError(problems[-1])


def log_of(module: CompiledModule, timeout_s: float | None) -> str:
    """Return the `-v` log that a cubin lost, if assembling its PTX gives the same machine code."""
    try:
        kept = read_cubin(module.cubin)
        again = ptxas(module.ptx, kept.arch, timeout_s)
        kernels = read_cubin(again.cubin).kernels
    except (InputError, UnavailableError):
        return ""
    same = all(s in kernels and kernels[s].code == k.code for s, k in kept.kernels.items())
    return again.log if same else ""


def run_compiler(
    argv: Sequence[str], timeout_s: float | None = None, folder: Path | None = None
) -> str:
    """Return a compiler's output, or raise it as an `InputError`."""
    chunks: list[str] = []
    ended = process.run(argv, folder=folder, timeout_s=timeout_s, on_output=chunks.append)
    if ended.failure:
        errors = "" if ended.timed_out else "".join(chunks).strip()
        raise InputError(errors or f"{Path(argv[0]).name} {ended.failure}.")
    return "".join(chunks)


def _assemblers() -> list[Path]:
    first = require_tool("ptxas")
    if variable("ptxas") in os.environ:
        return [first]
    others = [first.with_name("ptxas-blackwell"), *beside_nvcc("ptxas")]
    return [first, *filter(Path.is_file, others)]


def beside_nvcc(name: str) -> list[Path]:
    tool = find_tool("nvcc")
    places = [tool.resolve().with_name(name), Path("/usr/local/cuda/bin", name)] if tool else []
    return [place for place in places if place.is_file()][:1]
