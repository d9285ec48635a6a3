"""Tell Nsight Compute, by NVTX ranges, which launches to leave out."""

from __future__ import annotations

import collections
import os
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from kprof.protocol.events import BuildChosen, RankKnown
from kprof.protocol.hooks import ChooseLaunches
from kprof.protocol.jobs import Job
from kprof.records.profile import SKIP_RANGE
from kprof.worker import events, launch_sites, launches
from kprof.worker.compat.guard import Guard
from kprof.worker.compat.imports import when_imported
from kprof.worker.compat.patching import PERMANENT
from kprof.worker.compat.torch.cuda import is_capturing
from kprof.worker.hooks import aliases
from kprof.worker.launches import After, Launch, LaunchLayer

_GUARD = Guard("ncu may have profiled other launches than those asked for", loses_checks=False)


@_GUARD
def install(job: Job, hook: ChooseLaunches) -> None:
    launches.observe(PERMANENT, LaunchLayer.SELECT, _GUARD, on_tuning=lambda name: _skip())
    if hook.range:
        when_imported("torch", _run_backward_in_place, _GUARD)
    elif not job.task:
        keep_first_launches(PERMANENT, hook.launches)
    if not job.task:
        aliases.install(PERMANENT)
    if (rank := hook.rank) is not None:
        when_imported("torch", lambda: _keep_to_rank(rank), _GUARD)


def keep_first_launches(undo: ExitStack, quota: int) -> None:
    """Leave a build out once it has been launched `quota` times on one grid.

    ncu takes each new grid for a new kernel. A build is one, however many grids it runs on.
    """
    counts: collections.Counter[tuple[str, tuple[int, ...]]] = collections.Counter()
    done: set[str] = set()
    captured: set[str] = set()

    def on_launch(launch: Launch) -> After:
        id = launch.kernel.id
        if id in done:
            return _skip()
        if launch.autotuning or not all(launch.grid):
            return None
        if is_capturing():  # nothing runs yet, so a later launch may be the only one to profile
            if id not in captured:
                captured.add(id)
                events.send(BuildChosen(id))
            return None
        counts[id, launch.grid] += 1
        if counts[id, launch.grid] >= quota:
            done.add(id)
            events.send(BuildChosen(id))
        return None

    launches.observe(undo, LaunchLayer.SELECT, _GUARD, on_launch)


def _skip() -> Callable[[], object]:
    nvtx = _nvtx()
    nvtx.range_push(SKIP_RANGE)
    pop: Callable[[], object] = nvtx.range_pop
    return pop


def _run_backward_in_place() -> None:
    """A pushed range belongs to its thread, so autograd's own thread would launch outside it."""
    import torch

    torch.autograd.set_multithreading_enabled(False)


def _keep_to_rank(wanted: int) -> None:
    rank = launch_sites.rank()
    if rank is not None:
        events.send(RankKnown(os.getpid(), rank))
    if rank != wanted:
        # Unlike a pushed range, a started one covers every thread of the process.
        _nvtx().range_start(SKIP_RANGE)


def _nvtx() -> Any:
    import torch

    return torch.cuda.nvtx
