"""Keep the reasons why a build may differ from the one that a real GPU would get."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterable, Iterator

from kprof.records.build import Build
from kprof.worker.compat.guard import Guard
from kprof.worker.frames import frames

_AFTER_ERROR = "it was launched after an error in kprof's virtual GPU"


class _InexactGuard(Guard):
    """Contains an error, and makes every later build inexact."""

    def report(self, error: Exception) -> None:
        mark_later_builds(_AFTER_ERROR)
        super().report(error)


STAND_INS = _InexactGuard("The virtual GPU lacks some of its stand-ins")
BOOKKEEPING = _InexactGuard("kprof lost track of the virtual GPU's values")


class _ThreadReason(threading.local):
    reason: str | None = None
    is_in_graph: bool = False


_thread = _ThreadReason()
_first_reasons: dict[str, str] = {}  # for "all" later builds, or those of the kinds below
_line_reasons: dict[tuple[str, int], str] = {}  # by the file and line of a launch


def reset() -> None:
    _first_reasons.clear()
    _line_reasons.clear()


def inexact_reason(build: Build) -> str | None:
    """Return why this build, launched now, may differ from a real GPU's, or None if it cannot."""
    with BOOKKEEPING:
        has_float = any(isinstance(value, float) for value in build.params.values())
        lines = ((frame.f_code.co_filename, frame.f_lineno) for frame in frames() if _line_reasons)
        by_line = next((_line_reasons[line] for line in lines if line in _line_reasons), None)
        by_float = _first_reasons.get("float") if has_float else None
        by_ptxas = None if _thread.is_in_graph else _first_reasons.get("eager")
        # A placeholder's reason goes first, since it puts the launch's sizes in doubt too.
        return by_line or _first_reasons.get("all") or by_float or _thread.reason or by_ptxas
    return _AFTER_ERROR


def all_are_marked() -> bool:
    return "all" in _first_reasons


def mark_later_builds(reason: str, *, only_with_floats: bool = False) -> None:
    _first_reasons.setdefault("float" if only_with_floats else "all", reason)


def mark_later_eager_builds(reason: str) -> None:
    _first_reasons.setdefault("eager", reason)


def mark_launches(lines: Iterable[tuple[str, int]], reason: str) -> None:
    _line_reasons.update(dict.fromkeys(lines, reason))


@contextlib.contextmanager
def inside_graph(reason: str | None) -> Iterator[None]:
    """Take this thread's launches for Inductor's, which are inexact if there is a `reason`."""
    _thread.reason, _thread.is_in_graph = reason, True
    try:
        yield
    finally:
        _thread.reason, _thread.is_in_graph = None, False
