"""Make a build of each launched kernel: its code, its launch, its source and its arguments."""

from __future__ import annotations

import dataclasses
import functools
import math
import re
from collections.abc import Sequence
from pathlib import Path

from kprof.analyse.advice.symptom import abridged
from kprof.analyse.code import code_at
from kprof.capture.draft import Draft
from kprof.compile.compilers import CompiledModule
from kprof.compile.files.context import short_id
from kprof.compile.native.images import LoadedImage
from kprof.compile.native.records import LaunchedKernel
from kprof.compile.raw_arguments import arguments_of
from kprof.compile.receiver import BuildReceiver
from kprof.errors import InputError, UnavailableError
from kprof.progress import reporter
from kprof.read.cuda_source import definition
from kprof.read.places import is_library
from kprof.read.ptx import PtxFunction, read_module
from kprof.read.text import read_text
from kprof.records.build import Build, Scalar
from kprof.records.gpus import Gpu
from kprof.records.unseen import UNCOUNTED, UnseenKernel
from kprof.request.request import Request

_DEVICE_LAUNCH = re.compile(rb"cuda(CDP2)?LaunchDevice")
# Any other failure may be left over from an earlier kernel.
_REFUSALS = {
    status: f"was refused by the driver with CUDA_ERROR_{name}"
    for status, name in {
        1: "INVALID_VALUE",
        701: "LAUNCH_OUT_OF_RESOURCES",
        720: "COOPERATIVE_LAUNCH_TOO_LARGE",
        912: "INVALID_CLUSTER_SIZE",
    }.items()
}
_FROM_DEVICE = "the program's kernels can launch others themselves"


def native_builds(
    kernels: Sequence[LaunchedKernel], folder: Path, request: Request, draft: Draft
) -> list[Build]:
    """Return the builds, with their files in `draft`. A kernel that gets none is counted there."""
    gpu = request.gpu
    assert gpu is not None

    @functools.cache
    def image(name: str) -> LoadedImage:
        return LoadedImage(folder / f"{name}.image", gpu.arch, request.timeout_s)

    save = functools.cache(functools.partial(_save, draft))
    with BuildReceiver(draft, request.jobs) as receiver:
        for done, kernel in enumerate(kernels):
            reporter().step("Unpacking kernels", done, len(kernels))
            launch = kernel.first
            try:
                if not (launch.image and (folder / f"{launch.image}.image").exists()):
                    raise InputError("the driver was given the code in a way that kprof cannot see")
                if launch.arch not in (None, gpu.arch):
                    raise InputError(f"the launch was on {launch.arch}, not on the first GPU")
                module = image(launch.image).module_with(launch.symbol)
            except (InputError, UnavailableError) as error:
                count_unseen(draft, kernel, error.message.rstrip("."))
            else:
                receiver.add(_described(kernel, module, gpu, save(module)))
                if _DEVICE_LAUNCH.search(module.cubin):
                    draft.add_unseen(UnseenKernel(kernel=UNCOUNTED, reason=_FROM_DEVICE))
        launched = {kernel.first.id: kernel for kernel in kernels}
        builds = [_completed(build, launched[build.id], draft) for build in receiver.builds()]
    if bare := [b.kernel for b in builds if not b.file and not launched[b.id].library]:
        draft.note(
            f"No source lines for {abridged(bare)}: build with `nvcc -lineinfo`, which leaves "
            "the machine code as it is."
        )
    return builds


def count_unseen(draft: Draft, kernel: LaunchedKernel, reason: str) -> None:
    name, library, launches = kernel.name, kernel.library, kernel.launches
    draft.add_unseen(UnseenKernel(kernel=name, reason=reason, library=library, launches=launches))


def _save(draft: Draft, module: CompiledModule) -> dict[str, str]:
    stages = {"ptx": module.ptx.encode(), "cubin": module.cubin, "ptxas": module.log.encode()}
    folder = f"builds/{short_id(*stages.values())}"
    files = {stage: f"{folder}/kernel.{stage}" for stage, data in stages.items() if data}
    draft.folder(folder)
    for stage, file in files.items():
        (draft.root / file).write_bytes(stages[stage])
    return files


def _described(
    kernel: LaunchedKernel, module: CompiledModule, gpu: Gpu, files: dict[str, str]
) -> Build:
    launch = kernel.first
    params: dict[str, Scalar] = {"threads": math.prod(launch.block)}
    if launch.shared_bytes:
        params["shared_bytes"] = launch.shared_bytes
    return Build(
        id=launch.id,
        kernel=kernel.name,
        arch=gpu.arch,
        params=params,
        dynamic_shared_bytes=launch.shared_bytes,
        threads=math.prod(launch.block),
        block=launch.block,
        gpu=gpu.name,
        sms=gpu.sms,
        grid=launch.grid,
        language="triton" if "global_smem" in module.ptx else "cuda",
        compiler=module.compiler,
        symbol=launch.symbol,
        launched_at=kernel.launched_at,
        launch_error=None if kernel.launches else _REFUSALS.get(kernel.refusal),
        files=files,
    )


def _completed(build: Build, kernel: LaunchedKernel, draft: Draft) -> Build:
    """Add what the SASS's line info leads to, and compare with what the driver said."""
    code = code_at(draft.root, build)
    places = [place for row in code.sass.instructions for place in reversed(row.frames)]
    own = [place for place in places if not is_library(place.file)]
    named = [*own, *filter(None, [build.launched_at])]
    copies = {file: draft.keep_source(file) for file in {place.file for place in named}}
    launch = kernel.first
    last_lines = dict(sorted({(place.file, place.line) for place in own}))
    texts = {file: read_text(draft.root / copy) for file in last_lines if (copy := copies[file])}
    for file, last_line in last_lines.items():
        if file not in texts:
            draft.note(f"The source {file} is not on this machine, so only its lines are known.")
        elif launch.built_s and _changed_s(file) > launch.built_s:
            draft.note(f"{file} is newer than what was built from it, so its lines may have moved.")
        elif last_line > texts[file].count("\n") + 1:
            draft.note(f"The compiler names lines past the end of {file}, so others may be wrong.")
    source = texts.get(own[0].file, "") if own else ""
    declared = definition(source, build.kernel)
    if own:
        build = dataclasses.replace(build, file=own[0].file, line=(declared or own[0]).line)
    if launch.registers not in (None, build.registers):
        reason = f"the driver ran it with {launch.registers} registers"
        build = dataclasses.replace(build, exact=False, inexact_reason=reason)
    if not launch.arguments:
        return build
    values = [bytes.fromhex(text.partition(" ")[0]) for text in launch.arguments]
    addresses = {int(word, 16) for text in launch.arguments for word in text.split()[1:]}
    ptx = draft.root / build.files["ptx"] if "ptx" in build.files else None
    entry = _functions(ptx).get(launch.symbol) if ptx else None
    arguments = tuple(
        dataclasses.replace(given, type="*u8", value=None) if given.value in addresses else given
        for given in arguments_of(launch.symbol, values, entry, declared, source=source)
    )
    return dataclasses.replace(build, arguments=arguments)


def _changed_s(file: str) -> int:
    return int(Path(file).stat().st_mtime) if Path(file).exists() else 0


@functools.lru_cache(maxsize=4)
def _functions(ptx: Path) -> dict[str, PtxFunction]:
    return read_module(read_text(ptx)).functions
