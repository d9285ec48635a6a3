"""`kprof tune`: find the best config of each launch, by the clock or by the estimate."""

from __future__ import annotations

import dataclasses
import math
import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from kprof.capture.capture import Capture
from kprof.remote import run_on_host
from kprof.request.request import make_request
from kprof.request.sweep import Sweep
from kprof.tools.tuning.gpus import points_by_gpu, prepare_local_gpu
from kprof.tools.tuning.patch_file import check_destination, copy_patch, folder_to_patch

if TYPE_CHECKING:
    from typing_extensions import Unpack


def tune(
    target: str | os.PathLike[str] | None = None,
    args: Sequence[str] = (),
    *,
    module: str | None = None,
    kernel: str | None = None,
    run: bool = False,
    budget: float | None = None,
    patch: str | os.PathLike[str] | None = None,
    jobs: int | None = None,
    timeout: float | None = None,
    python: str | os.PathLike[str] | None = None,
    on: str | None = None,
    on_arg: Sequence[str] = (),
    out: str | os.PathLike[str] | None = None,
    **sweep: Unpack[Sweep],
) -> Capture:
    """Find the best config of each launch of an op or a program; see the `tunings`.

    Configs are timed on the local GPU, and estimated for any other; `run` insists on timing.
    `set`, `warps`, `stages`, `block` and `config` give the space. `budget` is in seconds.
    `patch` names a file for a unified diff.
    """
    given = dict(locals())
    check_destination(patch)
    if on is not None or on_arg:
        # The host puts the patch in its capture, and needs no copy of its own.
        given["patch"] = patch and os.devnull
        return copy_patch(run_on_host("tune", given), patch)
    started_s = time.monotonic()
    with ThreadPoolExecutor(1) as beside_imports:
        beside_imports.submit(prepare_local_gpu)
        from kprof.tools.tuning.builds import TriedBuilds
        from kprof.tools.tuning.start import tune_launches

    request = make_request(
        "tune",
        target,
        args,
        module=module,
        kernel=kernel,
        run=run or None,
        budget=budget,
        jobs=jobs,
        timeout=timeout,
        python=python,
        out=out,
        sweep=sweep,
    )
    if run:
        request = request.on_gpu("Leave `--run` out to tune by the estimate.", "tune --run")
    groups = points_by_gpu(request)
    request = dataclasses.replace(request, gpu=next(filter(None, (gpu for gpu, _ in groups)), None))
    with request.drafting(keeps_partial=True) as draft:
        builds, results = TriedBuilds(draft, jobs), []
        for done, (gpu, points) in enumerate(groups):
            now_s = time.monotonic()
            until_s = now_s + (started_s + (budget or math.inf) - now_s) / (len(groups) - done)
            own = dataclasses.replace(request, gpu=gpu)
            results.append(tune_launches(own, points, builds, draft, until_s))
        from kprof.tools.tuning.results import commit_tunings

        folder = None if patch is None else folder_to_patch(request.target)
        return copy_patch(commit_tunings(draft, builds, results, patch_folder=folder), patch)
