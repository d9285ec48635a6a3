"""What a child process tells kprof. Each event is one line of JSON in a file that all append to."""

from __future__ import annotations

from dataclasses import dataclass

from kprof.ops.cost import Cost
from kprof.ops.declaration import Variant
from kprof.records.build import Argument, Build, Location, Scalar
from kprof.records.checked_launch import CheckedLaunch
from kprof.records.codec import Tagged
from kprof.records.defect import CoverageStatus, Defect, Noise
from kprof.records.lab import Check
from kprof.records.steps import CompiledStep
from kprof.records.timing import Timing
from kprof.records.unseen import UnseenKernel


class Event(Tagged):
    """The base of every event."""


# Any job may send these.


@dataclass(frozen=True)
class Step(Event):
    """Progress, for the status line."""

    text: str
    done: int | None = None
    total: int | None = None


@dataclass(frozen=True)
class Note(Event):
    """What a reader must know to trust the result."""

    text: str


@dataclass(frozen=True)
class HookFailed(Event):
    """An error in kprof's own code was kept from the program. A `Note` has the same text."""

    text: str
    loses_checks: bool  # launches may have gone unchecked or unrecorded


@dataclass(frozen=True)
class SourceUsed(Event):
    """A source file to keep in the capture."""

    file: str
    text: str | None = None  # for a notebook's cell, which is in no file


@dataclass(frozen=True)
class OwnModulesImported(Event):
    files: tuple[str, ...]


@dataclass(frozen=True)
class KernelMissed(Event):
    """A kernel will have no build. The capture names it, and `check` counts it."""

    unseen: UnseenKernel
    unless_launched: bool = False  # it does not count if the program launches it elsewhere


@dataclass(frozen=True)
class StepCompiled(Event):
    """The counts of a function under `torch.compile`. They replace its earlier ones."""

    step: CompiledStep


@dataclass(frozen=True)
class Versions(Event):
    versions: dict[str, str]


@dataclass(frozen=True)
class CommandFailed(Event):
    """A `KprofError` that ends the command."""

    message: str
    hint: str | None
    exit_code: int


@dataclass(frozen=True)
class PointFailed(Event):
    """An op raised at one point of its sweep, and the others went on."""

    point: int  # an index into the job's points
    error: str


@dataclass(frozen=True)
class RankKnown(Event):
    pid: int
    rank: int


# Compiling, and recording builds.


@dataclass(frozen=True)
class KernelSeen(Event):
    name: str
    wanted: bool  # `--kernel` takes it
    params: tuple[str, ...]  # the names that `--set` may change


@dataclass(frozen=True)
class BuildQueued(Event):
    """Sent before compiling, so that kprof knows what a process was working on if it dies."""

    build: Build
    position: int  # of its point in the sweep
    trial: int | None  # an index into the job's trials


@dataclass(frozen=True)
class BuildSaved(Event):
    """A build whose files are in the capture. It replaces an earlier one with its id."""

    build: Build


@dataclass(frozen=True)
class AllBuildsSaved(Event):
    """The process will send no more builds, though it may take a while to end."""


@dataclass(frozen=True)
class PlaceholderRead(Event):
    """The program read a value that only a real GPU could have computed."""


@dataclass(frozen=True)
class GpuNeeded(Event):
    """The program died in a package that the virtual GPU does not stand in for."""

    package: str
    place: str
    error: str


@dataclass(frozen=True, kw_only=True)
class CudaFileCompiled(Event):
    ptx: str
    log: str
    compiler: str
    symbols: tuple[str, ...]  # of the template instances that were asked for


@dataclass(frozen=True)
class IrFileCompiled(Event):
    metadata_file: str  # in Triton's cache, beside the stages


@dataclass(frozen=True, kw_only=True)
class OpOutline:
    """An `Op` without its functions."""

    name: str
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    dtypes: tuple[str, ...]
    variants: tuple[Variant, ...]
    test_shapes: tuple[tuple[int, ...], ...]
    bench_shapes: tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class OpsDeclared(Event):
    ops: tuple[OpOutline, ...]
    costs: tuple[Cost, ...]  # of the task's workloads


# Timing.


@dataclass(frozen=True)
class GroupWarmedUp(Event):
    group: int


@dataclass(frozen=True)
class EntryStarted(Event):
    """What to blame if the process dies now. None stands for all of a group, or for no group."""

    group: int | None
    entry: int | None


@dataclass(frozen=True)
class GroupTimed(Event):
    group: int
    rows: tuple[Timing, ...]


@dataclass(frozen=True)
class CeilingsMeasured(Event):
    copy_gb_per_s: float
    gemm_tflop_per_s: dict[str, float | None]  # by dtype


@dataclass(frozen=True, kw_only=True)
class AlternativeTimed(Event):
    key: str
    before_ns: float | None
    after_ns: float
    agrees: bool | None  # None: the results could not be compared


@dataclass(frozen=True)
class AlternativeNotTimed(Event):
    key: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class LaunchHeld(Event):
    """The program waits at a launch, until kprof has connected and released it."""

    address: str
    key: str  # the same for this launch in every run
    numbers: dict[str, int]  # its other integer arguments, which may be sizes or seeds
    kernel: str
    site: Location
    names: tuple[str, ...]  # of its positional arguments
    inputs: dict[str, Scalar]  # the values of the expressions behind its arguments
    settable: tuple[str, ...]
    derived: tuple[str, ...]  # the constexprs that heuristics work out
    autotuned: tuple[dict[str, Scalar], ...]  # the configs that its autotuner would try
    block_shapes: dict[str, tuple[int, ...]]  # of the descriptors that it is passed


# Profiling.


@dataclass(frozen=True)
class CudaStarted(Event):
    pid: int


@dataclass(frozen=True)
class TraceWritten(Event):
    file: str


@dataclass(frozen=True)
class TraceLost(Event):
    reason: str


@dataclass(frozen=True)
class BuildChosen(Event):
    """Nsight Compute was let profile a launch of this build."""

    build: str


# Sanitizing.


@dataclass(frozen=True)
class CheckStarted(Event):
    """A Python process is being checked."""


@dataclass(frozen=True)
class CaseStarted(Event):
    case: str
    log_bytes: int  # the size of the tool's log before it


@dataclass(frozen=True)
class CaseEnded(Event):
    case: str
    status: CoverageStatus
    reason: str | None


@dataclass(frozen=True)
class LaunchChecked(Event):
    launch: CheckedLaunch


@dataclass(frozen=True, kw_only=True)
class KernelCovered(Event):
    """How much of some launches of one kernel was checked."""

    kernel: str
    case: str | None
    launches: int = 1
    status: CoverageStatus = "checked"
    reason: str | None = None
    programs: int | None = None
    programs_run: int | None = None


@dataclass(frozen=True)
class DefectFound(Event):
    defect: Defect


@dataclass(frozen=True)
class NoiseFound(Event):
    noise: Noise


@dataclass(frozen=True)
class UnknownResultsRead(Event):
    """Host code got results that kprof did not compute."""

    missing_cost: float | None  # what computing them would take; None if kprof cannot


@dataclass(frozen=True)
class AssertionFailed(Event):
    """The program's own comparison failed on elements that kprof computed."""

    where: str


@dataclass(frozen=True)
class CheckLackedResults(Event):
    """A CUDA kernel could not be checked for want of values that sampling may have left out."""

    missing_cost: float


@dataclass(frozen=True)
class ContextAtExit(Event):
    """Whether a process under Compute Sanitizer had a CUDA context as it ended."""

    active: bool


@dataclass(frozen=True)
class ProcessStarted(Event):
    """Sent by the process, by its parent, or by both."""

    pid: int
    in_pool: bool = False  # it waits for work, and is ended on purpose


@dataclass(frozen=True)
class ProcessEnded(Event):
    pid: int
    returncode: int | None = None  # a signal's is negative
    exception: str | None = None  # the name of one that nothing caught


@dataclass(frozen=True)
class TasksDropped(Event):
    """A `multiprocessing.Pool` was ended before it had run all of its tasks."""

    count: int


# Labs.


@dataclass(frozen=True)
class PropertyTried(Event):
    property: str
    input: str | None


@dataclass(frozen=True)
class PropertyFailed(Event):
    check: Check


@dataclass(frozen=True)
class LabEnded(Event):
    """Every property was tried, or one failed."""


# Host code that runs against the stand-in CUDA runtime.


@dataclass(frozen=True)
class DeviceCodeBuilt(Event):
    """One source's kernels, whose stages are in the capture."""

    key: str
    source: str
    compiler: str
    files: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class HostLaunched(Event):
    module: str  # the key of its `DeviceCodeBuilt`
    symbol: str
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    shared_bytes: int
    parameters: tuple[str, ...]  # in hexadecimal
    pointees: dict[str, Argument]  # the memory that they point to, by address
    launched_at: Location | None
    refusal: str | None  # why a GPU would refuse it
    number: int  # among all the program's launches, from 1
    after_results: bool  # the host may have read what a kernel should have written
    inexact_reason: str | None


@dataclass(frozen=True)
class ResultsRead(Event):
    """The host may have read what a kernel should have written."""


@dataclass(frozen=True)
class MainStarted(Event):
    """A program's sources are compiled."""


@dataclass(frozen=True)
class MainStopped(Event):
    """kprof ended a program before its `main` did."""


@dataclass(frozen=True)
class ExtensionFailed(Event):
    """`load` or `load_inline` raised, and the program may have gone on without its kernels."""

    name: str
    source: str | None
    error: str
    lacks_tool: bool
