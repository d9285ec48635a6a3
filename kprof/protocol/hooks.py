"""What kprof can add to every Python process of an unedited program, with the options of each."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from kprof.records.build import Build
from kprof.records.codec import Tagged
from kprof.records.defect import TOOLS
from kprof.records.gpus import Gpu
from kprof.records.trial import Trial


class Hook(Tagged):
    """The base of every hook. Its module, in `kprof.worker.hooks`, has `install(job, hook)`."""

    module: ClassVar[str]


@dataclass(frozen=True, kw_only=True)
class BuildOptions:
    """Which builds to make, and within what limits."""

    kernel: str | None = None  # a glob
    jobs: int | None = None
    timeout_s: float | None = None  # for each build
    trials: tuple[Trial, ...] = ()  # with these, only the changed launches are compiled
    skip: tuple[str, ...] = ()  # the ids of builds that an earlier process made


NO_BUILDS = BuildOptions(kernel="")  # no kernel has this name


@dataclass(frozen=True)
class VirtualGpu(Hook):
    """Compile each launch at the job's points, which are all for one GPU, and run none."""

    module = "virtual"
    builds: BuildOptions


@dataclass(frozen=True)
class RecordBuilds(Hook):
    """Save each distinct kernel that is launched on the real GPU, and compile the job's points."""

    module = "recording"
    builds: BuildOptions
    required: bool = True  # with a Triton that is too old, end the program; else leave a note


@dataclass(frozen=True, kw_only=True)
class WatchDriver(Hook):
    """Help the preloaded library that sees other compilers' kernels, and give those line info."""

    module = "native"
    library: str
    folder: str  # that the library writes to
    cache: str  # a folder for inline sources, and for extensions that are built again
    rank: int | None = None  # the only one to watch


@dataclass(frozen=True)
class LaunchRanges(Hook):
    """An NVTX range around each launch."""

    module = "ranges"


@dataclass(frozen=True)
class TorchOpRanges(Hook):
    """A range around each torch op."""

    module = "torch_ops"


@dataclass(frozen=True)
class SampleLines(Hook):
    """An empty NVTX range, every few milliseconds, that names the program's line."""

    module = "lines"


@dataclass(frozen=True)
class ReportRanks(Hook):
    """Say which rank each process is, and whether it starts CUDA."""

    module = "ranks"


@dataclass(frozen=True)
class FlushNsys(Hook):
    """Let nsys save its buffers when a process ends with `os._exit`."""

    module = "nsys_exit"


@dataclass(frozen=True, kw_only=True)
class TorchTrace(Hook):
    """Record a timeline through `torch.profiler`."""

    module = "torch_trace"
    folder: str
    stop_at_s: float | None = None  # as `time.time` gives it


@dataclass(frozen=True, kw_only=True)
class ChooseLaunches(Hook):
    """Tell Nsight Compute which launches to leave out."""

    module = "profiling"
    range: str | None
    rank: int | None
    launches: int  # of each build, for ncu to skip or to profile


@dataclass(frozen=True)
class Alternative:
    """A change to a launch, and what it compiled to."""

    trial: Trial
    built: Build


@dataclass(frozen=True)
class TimeAlternatives(Hook):
    """Time alternatives to the program's Triton launches, when it makes them."""

    module = "measuring"
    alternatives: dict[str, Alternative]


@dataclass(frozen=True, kw_only=True)
class HoldLaunches(Hook):
    """Hold each distinct launch, and carry out the orders in `protocol.holds`."""

    module = "holding"
    builds: BuildOptions
    folder: str  # for the sockets
    is_real: bool


@dataclass(frozen=True, kw_only=True)
class DescribeLaunches(Hook):
    """Under Compute Sanitizer, say which line launched what, on which tensors."""

    module = "sanitizing"
    log: str
    rank: int | None  # only this rank is checked: it starts itself again, behind `under`
    under: tuple[str, ...]


@dataclass(frozen=True)
class WatchProcesses(Hook):
    """Say which processes the program starts, and how each ends."""

    module = "children"


@dataclass(frozen=True, kw_only=True)
class CheckBounds(Hook):
    """With no GPU, run Triton kernels in the interpreter and check every access."""

    module = "bounds"
    # torch.compile writes Triton only for a real GPU. Eager mode runs the user's own.
    environment: ClassVar = {"CUDA_VISIBLE_DEVICES": "", "TORCHDYNAMO_DISABLE": "1"}
    gpu: Gpu
    tools: tuple[str, ...] = TOOLS  # a defect is reported if `tool_of` its kind is among them
    kernel: str | None = None
    skip: int | None = None
    count: int | None = None
    rank: int | None = None
    all_programs: bool = False
