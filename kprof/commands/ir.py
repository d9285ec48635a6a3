"""Compile a target, and save every stage of each build in a capture."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from kprof.capture.capture import Capture
from kprof.compile.target import compile_target
from kprof.remote import run_on_host
from kprof.request.request import make_request
from kprof.request.sweep import Sweep

if TYPE_CHECKING:
    from typing_extensions import Unpack

_TRITON_STAGES = ("ttir", "ttgir", "llir")
_TRITON_ONLY = "KPROF_TRITON_ONLY"


def ir(
    target: str | os.PathLike[str] | None = None,
    args: Sequence[str] = (),
    *,
    module: str | None = None,
    kernel: str | None = None,
    run: bool = False,
    include: Sequence[str | os.PathLike[str]] = (),
    define: Sequence[str] = (),
    nvcc_flag: str | Sequence[str] = (),
    main: bool | None = None,
    threads: Any = None,
    jobs: int | None = None,
    timeout: float | None = None,
    python: str | os.PathLike[str] | None = None,
    on: str | None = None,
    on_arg: Sequence[str] = (),
    out: str | os.PathLike[str] | None = None,
    **sweep: Unpack[Sweep],
) -> Capture:
    """Compile an op, a program's kernels or a file, with no GPU unless `run` is set.

    `ir("softmax", block=[256, 1024]).builds` has two builds. A config that fails is a build with
    an `error`; `manifest.exit_code` is 2 if none built, and 4 if the program died. With `main` or
    `args`, a `.cu` file's `main` is run, and the builds are its launches.
    """
    if on is not None or on_arg:
        return run_on_host("ir", locals())
    request = make_request(
        "ir",
        target,
        args,
        module=module,
        kernel=kernel,
        run=run or None,
        include=include,
        define=define,
        nvcc_flag=nvcc_flag,
        main=(bool(args) and str(target).endswith(".cu") if main is None else main) or None,
        threads=threads,
        jobs=jobs,
        timeout=timeout,
        python=python,
        out=out,
        sweep=sweep,
    )
    if run:
        request = request.on_gpu("Leave `--run` out to compile without one.", "ir --run")
    with request.drafting(keeps_partial=run) as draft:
        return compile_target(request, draft).commit(draft)


def ir_for_stage(stage: str | None, **given: Any) -> tuple[Capture, str | None]:
    """Compile as `ir` does. For Triton IR of a default that is CUDA C++, take its Triton kernel.

    The second result is a note that says so.
    """
    capture = ir(**given)
    is_cuda = any(b.variant == "tuned" and b.language == "cuda" for b in capture.builds)
    if not is_cuda or stage not in _TRITON_STAGES:
        return capture, None
    from unittest import mock

    with mock.patch.dict(os.environ, {_TRITON_ONLY: "1"}):
        return ir(**given), (
            f"{capture.manifest.target} runs CUDA C++ here, which has no Triton IR. "
            f"Shown is the Triton kernel that it runs with {_TRITON_ONLY}=1."
        )
