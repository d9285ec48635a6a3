"""Compare two builds, captures or files."""

from __future__ import annotations

import dataclasses
import functools
import os
from collections.abc import Sequence
from typing import Any

from kprof.analyse.build_diff import Side
from kprof.analyse.comparison import Comparison, compare
from kprof.capture.capture import Capture
from kprof.commands.load import load, names_capture
from kprof.errors import InputError
from kprof.records.build import STAGES
from kprof.records.symbols import matches

Source = str | os.PathLike[str] | Capture
_TEXT_STAGES = STAGES[:-1]


def diff(
    a: Source,
    b: Source | None = None,
    *,
    args: Sequence[str] = (),
    stage: str | None = None,
    step: str | None = None,
    kernel: str | None = None,
    out: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Comparison:
    """Each side is a capture, a file that `load` reads, or a target to compile with `options`.

    `args` go to each side that is a program, and `python` is B's environment only. With no `b`,
    the sides are `a` with and without `python`, or else the two builds of `a`.
    """
    if stage not in (None, *_TEXT_STAGES):
        raise InputError(f"There is no text stage `{stage}`.", f"Use {', '.join(_TEXT_STAGES)}.")
    for source in (a, b):
        if not isinstance(source, (str, os.PathLike, Capture, type(None))):
            raise InputError(
                f"A side is a capture, a name or a path, not a {type(source).__name__}.",
                'One build is `f"{capture.path}:{build.id}"`.',
            )
    python = options.pop("python", None)
    if b is None and python:
        b = a
    compiled = [source for source in (a, b) if source and not _is_stored(source, out)]
    given = [name for name, value in options.items() if value and not compiled]
    if given or (python and b not in compiled):
        raise InputError(f"`--{[*given, 'python'][0]}` does not apply to what is already recorded.")
    if args and not compiled:
        raise InputError(f"`{args[0]}` does not apply to what is already recorded.")
    options["args"] = args
    notes: list[str] = []
    side = functools.partial(_side, stage=stage, kernel=kernel, out=out, notes=notes)
    left = side(a, options)
    right = side(b, {**options, "python": python}) if b else None
    if right is None:
        if len(left[1]) != 2:
            raise InputError(
                f"{left[0].name} has {len(left[1])} builds, so name two things to compare.",
                f"Two builds are `kprof diff {left[0].name}:ID {left[0].name}:ID`.",
            )
        left, right = (left[0], left[1][:1]), (left[0], left[1][1:])
    comparison = compare(left, right, stage, step, kernel)
    return dataclasses.replace(comparison, notes=(*comparison.notes, *dict.fromkeys(notes)))


def _is_stored(source: Source, out: str | os.PathLike[str] | None) -> bool:
    return isinstance(source, Capture) or names_capture(os.fspath(source), out)


def _side(
    source: Source,
    options: dict[str, Any],
    *,
    stage: str | None,
    kernel: str | None,
    out: str | os.PathLike[str] | None,
    notes: list[str],
) -> Side:
    if isinstance(source, Capture):
        capture = source
    elif _is_stored(source, out):
        capture = load(source, out=out)
    else:
        from kprof.commands.ir import ir_for_stage

        capture, note = ir_for_stage(stage, target=source, kernel=kernel, out=out, **options)
        notes += [note] if note else []
        if all(build.error for build in capture.builds):
            why = next((build.error for build in capture.builds), capture.manifest.error)
            raise InputError(f"`{source}` did not compile: {why}")
    return capture, [
        build for build in capture.builds if not kernel or matches(build.kernel, kernel)
    ]
