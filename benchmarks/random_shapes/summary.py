"""Markdown tables of the results: each op beside its bars, then each case that is under them."""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Sequence

from benchmarks.random_shapes.suites import Suite
from kprof.records.timing import Timing
from kprof.views import units


def cases_of(suite: Suite, timings: Sequence[Timing]) -> list[Timing]:
    names = set(map(suite.op_name, suite.kinds))
    return [row for row in timings if row.op in names and not row.is_peer]


def by_op(suites: Sequence[Suite], timings: Sequence[Timing]) -> Iterator[str]:
    yield "| op | against | shapes | mean | worst, and where | under the bar | mean of each kind |"
    yield "|---|---|--:|---|---|--:|---|"
    for suite in suites:
        cases = cases_of(suite, timings)
        timed = [row for row in cases if row.speedup]
        untimed = f" ({len(cases) - len(timed)} not timed)" if len(timed) < len(cases) else ""
        cells = [suite.name, suite.peer, f"{len(cases)}{untimed}", "", "", "", ""]
        if timed:
            worst = min(timed, key=_speedup)
            kinds = {kind.name: suite.op_name(kind) for kind in suite.kinds}
            groups = {kind: [row for row in timed if row.op == op] for kind, op in kinds.items()}
            cells[3:] = (
                _beside(_mean(timed), suite.mean_bar),
                f"{_beside(_speedup(worst), suite.worst_bar)} at {_where(suite, worst)}",
                str(sum(_speedup(row) < suite.worst_bar for row in timed)),
                ", ".join(f"{kind} {_mean(rows):.2f}" for kind, rows in groups.items() if rows),
            )
        yield f"| {' | '.join(cells)} |"


def by_case(suites: Sequence[Suite], timings: Sequence[Timing], *, every: bool) -> Iterator[str]:
    """The cases that lose or have no ratio, or `every` one, worst first."""
    yield "| op | case | time | ratio |"
    yield "|---|---|--:|---|"
    for suite in suites:
        for row in sorted(cases_of(suite, timings), key=_speedup):
            if every or _speedup(row) < suite.worst_bar:
                time = f"{row.median_ns / 1e3:,.1f} µs" if row.median_ns else ""
                yield f"| {suite.name} | {_where(suite, row)} | {time} | {_outcome(row)} |"


def _outcome(row: Timing) -> str:
    if row.speedup:
        return f"{row.speedup:.3f}x {row.peer}"
    return "no peer was timed" if row.median_ns else f"{row.status}: {row.error}"


def _speedup(row: Timing) -> float:
    return row.speedup or 0


def _mean(rows: Sequence[Timing]) -> float:
    return statistics.geometric_mean(map(_speedup, rows))


def _beside(ratio: float, bar: float | None) -> str:
    verdict = "" if bar is None else f" (bar {bar:.2f}x{'' if ratio >= bar else ', missed'})"
    return f"{ratio:.3f}x{verdict}"


def _where(suite: Suite, row: Timing) -> str:
    return f"{row.op.removeprefix(f'{suite.name}_')} {units.shape(row.shape)}"
