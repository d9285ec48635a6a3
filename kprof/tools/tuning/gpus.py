"""Which of the GPUs that a request names is the local one, and so can time its configs."""

from __future__ import annotations

import dataclasses
import re

from kprof.compile.native.preload import compile_ahead
from kprof.errors import InputError
from kprof.processes import device
from kprof.records.gpus import Gpu, find_gpu
from kprof.records.target import Point
from kprof.request.request import Request
from kprof.request.sweep import Sweep
from kprof.request.values import several


def prepare_local_gpu() -> None:
    """Ask the driver for it, and compile what a run on it needs. Both wait for other programs."""
    if device.local_gpu():
        compile_ahead()


def points_by_gpu(request: Request) -> list[tuple[Gpu | None, list[Point]]]:
    """Each GPU's points, after the real GPU to run them on or None."""
    if request.gpu:
        return [(request.gpu, _in_range(request))]
    local, groups = device.local_gpu(), {}
    for name in several("--arch", request.sweep.get("arch")) or [None]:
        real = local if local and (name is None or _is_local(str(name), local)) else None
        sweep: Sweep = {**request.sweep, "arch": None if real else name}
        points = _in_range(dataclasses.replace(request, gpu=real, sweep=sweep))
        groups[points[0].gpu] = (real, points)
    return list(groups.values())


def _in_range(request: Request) -> list[Point]:
    return [point for point in request.points(as_rows=True) if not point.refusal]


def _is_local(name: str, local: Gpu) -> bool:
    named = find_gpu(name)
    if re.fullmatch(r"(sm|compute)?_?\d\d?\.?\d[af]?", name.lower()):  # an architecture
        return named.arch == local.arch
    try:
        return find_gpu(local.name).name == named.name
    except InputError:
        return False
