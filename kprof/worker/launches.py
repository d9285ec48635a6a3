"""Every launch on a real GPU passes through here, from its source to the hooks that observe it."""

from __future__ import annotations

import contextlib
import enum
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from kprof.records.build import Scalar, config_text
from kprof.worker.compat.guard import Guard

if TYPE_CHECKING:
    from kprof.worker.sources import KernelSource

Dims = tuple[int, int, int]


@dataclass(frozen=True, eq=False, kw_only=True)
class Kernel:
    """A build that is loaded on the GPU."""

    id: str  # also its build's id in a capture
    name: str
    symbol: str
    params: dict[str, Scalar]
    argument_names: tuple[str, ...]  # of a launch's values
    block: Dims
    shared_bytes: int  # dynamic
    file: str | None
    ptx: str
    cubin: bytes
    source: KernelSource
    compiled: Any  # the compiler's own object, which only `source` reads

    @functools.cached_property
    def label(self) -> str:
        """`softmax_kernel[BLOCK=1024 warps=4] #3fa9c2d1`, the name of its NVTX range."""
        return f"{self.name}[{config_text(self.params)}] #{self.id}"


@dataclass(slots=True)
class Launch:
    """One launch. `dispatch` calls `run`, which an observer may replace with an equivalent."""

    kernel: Kernel
    grid: Dims
    values: Sequence[Any]
    run: Callable[..., Any]
    autotuning: bool  # one of an autotuner's trials

    @property
    def arguments(self) -> dict[str, Any]:
        return dict(zip(self.kernel.argument_names, self.values, strict=False))


class LaunchLayer(enum.IntEnum):
    """The order in which observers see a launch. After it they come in reverse."""

    RECORD = enum.auto()  # slow at a build's first launch, so outside every range
    LABEL = enum.auto()
    SELECT = enum.auto()  # whether a profiler should leave the launch out
    CHECK = enum.auto()  # waits for the kernel
    RENAME = enum.auto()  # replaces `Launch.run`
    CLAIM = enum.auto()  # tells the preloaded library that this launch is seen already


# An observer is called before the launch or the search. What it returns is called after it.
After = Callable[[], object] | None


class _Subscription(NamedTuple):
    layer: LaunchLayer
    guard: Guard
    on_launch: Callable[[Launch], After] | None
    on_tuning: Callable[[str], After] | None


class _Thread(threading.local):
    is_tuning = False


_subscriptions: tuple[_Subscription, ...] = ()  # replaced whole, as other threads may be reading it
_sources = ExitStack()  # they are installed while there is a subscription
_lock = threading.RLock()
_thread = _Thread()


def observe(
    undo: ExitStack,
    layer: LaunchLayer,
    guard: Guard,
    on_launch: Callable[[Launch], After] | None = None,
    on_tuning: Callable[[str], After] | None = None,
) -> None:
    """Observe each launch, and each search by an autotuner, until `undo` is closed."""
    from kprof.worker.sources import SOURCES

    global _subscriptions
    added = _Subscription(layer, guard, on_launch, on_tuning)
    with _lock:
        is_first = not _subscriptions
        _subscriptions = tuple(sorted((*_subscriptions, added), key=lambda entry: entry.layer))
        undo.callback(_unsubscribe, added)
        for source in SOURCES if is_first else ():
            source.install(_sources)


def dispatch(launch: Launch, arguments: Sequence[Any]) -> Any:
    """Call `launch.run` exactly once, whatever the observers do."""
    pending = []
    for _, guard, on_launch, _ in _subscriptions:
        try:
            if on_launch and (after := on_launch(launch)):
                pending.append((guard, after))
        except Exception as error:
            guard.report(error)
    try:
        return launch.run(*arguments)
    finally:
        for guard, after in reversed(pending):
            try:
                after()
            except Exception as error:
                guard.report(error)


def is_observed() -> bool:
    return bool(_subscriptions)


def is_autotuning() -> bool:
    return _thread.is_tuning


@contextlib.contextmanager
def autotuning(kernel_name: str) -> Iterator[None]:
    """Mark this thread's launches inside the block as an autotuner's trials."""
    with ExitStack() as ending:
        if not _thread.is_tuning:
            _thread.is_tuning = True
            ending.callback(setattr, _thread, "is_tuning", False)
            for _, guard, _, on_tuning in _subscriptions:
                if on_tuning and (after := guard(on_tuning)(kernel_name)):
                    ending.callback(guard(after))
        yield


class ObservedLauncher:
    """Stands in for a function that takes a grid first, and the kernel's arguments last."""

    def __init__(
        self, run: Callable[..., Any], first_value: int, describe: Callable[[], Kernel | None]
    ) -> None:
        self.run, self._first_value, self._describe = run, first_value, describe

    @functools.cached_property
    def _kernel(self) -> Kernel | None:
        return self._describe()

    def __getattr__(self, name: str) -> Any:
        # Through a bound method's `__self__`, Inductor would go around this object.
        if name.startswith("_") or name == "run":
            raise AttributeError(name)
        return getattr(self.run, name)

    def __call__(self, *args: Any) -> Any:
        if not _subscriptions or (kernel := self._kernel) is None:
            return self.run(*args)
        values = args[self._first_value :]
        return dispatch(Launch(kernel, args[:3], values, self.run, _thread.is_tuning), args)


def _unsubscribe(removed: _Subscription) -> None:
    global _subscriptions
    with _lock:
        _subscriptions = tuple(entry for entry in _subscriptions if entry is not removed)
        if not _subscriptions:
            _sources.close()
