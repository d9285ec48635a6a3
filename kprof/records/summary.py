"""A timeline, summed up. An autotuner's work is in `TuningTotal` and nowhere else."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class KernelTotal:
    name: str
    launches: int
    total_ns: int | None  # a trace of counters has no times
    median_ns: int | None = None
    min_ns: int | None = None
    max_ns: int | None = None
    op: str | None = None  # the torch op that launched most of them
    autograd_launches: int | None = 0  # how many of them came from autograd's thread
    graph_launches: int | None = 0  # how many of them a CUDA graph replayed


@dataclass(frozen=True, kw_only=True)
class GraphTotal:
    """Launches of a CUDA graph that was traced as a whole, without its nodes."""

    name: str
    launches: int
    total_ns: int
    median_ns: int | None = None


@dataclass(frozen=True, kw_only=True)
class ReplayTotal:
    """Launches of a CUDA graph that was traced by node. Its kernels are in the other totals."""

    name: str
    launches: int | None
    kernels: int
    total_ns: int


@dataclass(frozen=True, kw_only=True)
class ConfigTotal:
    """The launches of one build of a kernel."""

    name: str
    config: str
    build: str | None  # the id of a build in the same capture
    launches: int
    total_ns: int
    median_ns: int | None = None


@dataclass(frozen=True, kw_only=True)
class RangeTotal:
    """The kernels launched inside an NVTX range, nested ranges included."""

    name: str
    domain: str | None
    launches: int | None  # `nsys stats` may give only the host's time
    total_ns: int | None
    kind: Literal["user", "op", "config"] = "user"
    instances: int | None = None
    host_ns: int | None = None  # how long its instances were open
    autograd_launches: int = 0  # the part of `launches` that came from autograd's thread
    autograd_ns: int = 0
    graph_launches: int = 0  # graphs traced as a whole, which `launches` leaves out
    graph_ns: int = 0


@dataclass(frozen=True, kw_only=True)
class CopyTotal:
    name: str  # `host to device`, `device to host`, `device to device`, `memset` and so on
    count: int
    bytes: int | None
    total_ns: int


def copy_name(source: str, target: str) -> str:
    """Name a copy by the letters that CUDA gives its ends. An array, `A`, is on the device."""
    places = {"H": "host", "D": "device", "A": "device", "P": "peer"}
    return " to ".join(places.get(end, end) for end in (source, target))


@dataclass(frozen=True, kw_only=True)
class TuningTotal:
    """What the searches of one kernel's autotuner launched, cache flushes included."""

    name: str
    launches: int
    total_ns: int
    host_ns: int


@dataclass(frozen=True, kw_only=True)
class Activity:
    """The work of a GPU, of one process on it, or of one stream of that process."""

    device: int
    gpu: str | None = None
    process: int | None = None
    rank: int | None = None
    stream: int | None = None
    launches: int  # kernels
    total_ns: int
    busy_ns: int  # while any kernel, copy or graph ran: overlap counts once
    idle_ns: int  # between its first work and its last
    gaps: int
    longest_gap_ns: int | None = None
    # From the launching call's start to the kernel's, for launches that found the GPU idle.
    median_latency_ns: int | None = None
    min_latency_ns: int | None = None


@dataclass(frozen=True, kw_only=True)
class Phase:
    """A GPU's work before, during or after the program's steady steps."""

    name: Literal["warm-up", "steady", "after"]
    device: int
    start_ns: int
    steps: int
    step_ns: int | None = None  # the median of the steady steps, from one's start to the next's
    range: str | None = None  # that marks the steps; None where they were told by their kernels
    launches: int  # kernels
    busy_ns: int
    idle_ns: int


@dataclass(frozen=True, kw_only=True)
class Gap:
    """One of the longest times that a GPU had nothing to do."""

    device: int
    start_ns: int
    duration_ns: int
    after: str
    before: str
    range: str | None = None  # the user's innermost range in the middle of the gap
    phase: str | None = None  # the name of a `Phase`, where the program has steps
