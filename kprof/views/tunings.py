"""Tunings in the terminal: each launch before and after, then the configs to paste."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.console import RenderableType
from rich.text import Text

from kprof.capture.capture import Capture
from kprof.records.build import Scalar, config_text, without_unset
from kprof.records.tuning import Tuning
from kprof.views import estimate, units
from kprof.views.table import plain


def render(capture: Capture) -> Iterator[RenderableType]:
    tunings = capture.tunings
    for tuning in tunings:
        heading, *rest = lines(tuning)
        yield plain(heading, "bold")
        for line in rest:
            yield plain(f"  {line}", "green" if line.startswith("best") else "")
        for build in capture.builds:
            if build.id == tuning.before_build and build.estimate and not tuning.measured:
                for caveat in estimate.caveats(build):
                    yield plain(f"  The estimate {caveat}.", "dim")
        yield Text()
    for line in config_lines(tunings):
        yield plain(line)
    if any(tuning.measured for tuning in tunings):
        yield plain("Times are medians with a cold L2, taken in turns.", "dim")
    if any(tuning.before_ns and not tuning.measured for tuning in tunings):
        yield plain(estimate.LEGEND, "dim")


def time_text(tuning: Tuning, ns: float | None) -> str:
    return units.duration(ns) if tuning.measured else estimate.time_text(ns)


def summary(tuning: Tuning) -> str:
    """One line: the gain, and what changes for it."""
    if tuning.best_build == tuning.before_build or not (tuning.before_ns and tuning.best_ns):
        return "no config is clearly faster" if tuning.before_ns else "it could not be tuned"
    return f"{_gain(tuning)} with {config_text(_changes(tuning)) or 'another block'}"


def _changes(tuning: Tuning) -> dict[str, Scalar]:
    names = {**tuning.before, **tuning.best}
    return {n: tuning.best.get(n) for n in names if tuning.best.get(n) != tuning.before.get(n)}


def _gain(tuning: Tuning) -> str:
    return "~" * (not tuning.measured) + estimate.ratio_text(
        tuning.before_ns or 1, tuning.best_ns or 1
    )


def lines(tuning: Tuning) -> list[str]:
    """A heading, and what there is to say of one launch."""
    site = tuning.launched_at
    shapes = ", ".join(dict.fromkeys(map(units.shape, filter(None, tuning.shapes))))
    place = f"{Path(site.file).name}:{site.line}" if site else ""
    said = ["  ".join(filter(None, (tuning.kernel, shapes, place, tuning.gpu or tuning.arch)))]
    is_same = tuning.best_build == tuning.before_build
    resized = tuning.best_grid != tuning.before_grid
    before = without_unset(config_text(tuning.before)) + _grid(tuning.before_grid) * resized
    said.append(f"before {time_text(tuning, tuning.before_ns):>10}  {before}")
    tried = f"{tuning.tried} configs tried" + f", {tuning.rejected} rejected" * bool(
        tuning.rejected
    )
    if not is_same and tuning.before_ns and tuning.best_ns:
        best = config_text(_changes(tuning)) + _grid(tuning.best_grid) * resized
        best += "".join(f" {name}={v}" for name, v in (tuning.best_arguments or {}).items())
        said.append(f"best   {time_text(tuning, tuning.best_ns):>10}  {best.strip()}")
        said += [f"{_gain(tuning)} ({tried}). {tuning.why or ''}".rstrip(), tuning.checked or ""]
    elif tuning.tried > 1 and tuning.before_ns:
        said.append(f"No config is clearly faster ({tried}).")
    return [*filter(None, said), *tuning.notes]


def config_lines(tunings: Sequence[Tuning]) -> Iterator[str]:
    """For each kernel that can be faster, the short list that covers its launches."""
    changed = {(t.kernel, t.gpu) for t in tunings if t.best_build != t.before_build}
    lists: dict[tuple[str, str | None], dict[str, None]] = {}
    for tuning in tunings:
        if tuning.config and (tuning.kernel, tuning.gpu) in changed:
            lists.setdefault((tuning.kernel, tuning.gpu), {})[tuning.config] = None
    for (kernel, gpu), configs in lists.items():
        yield f"# {kernel} on {gpu}"
        yield from (f"{config}," for config in configs)
        yield ""


def _grid(grid: tuple[int, ...] | None) -> str:
    sizes = grid or ()
    used = max((axis + 1 for axis, size in enumerate(sizes) if size != 1), default=1)
    return f" grid={units.shape(sizes[:used])}"
