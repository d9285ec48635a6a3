"""Tell the user what the ranges of torch's ops have cost the program."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from kprof.analyse.timeline.attribution import of_kind
from kprof.analyse.timeline.evidence import commonest, time_text
from kprof.records.summary import Phase
from kprof.records.timeline import OP, Timeline


def overhead_note(timeline: Timeline, phases: Sequence[Phase], range_ns: int | None) -> str | None:
    """Return an estimate for the process with most ops: by steady step, or else for its run."""
    ops = of_kind(timeline, OP)
    if range_ns is None or not len(ops["name"]):
        return None
    starts_ns = ops["start_ns"][ops["process"] == commonest(ops["process"])]
    count, span = len(starts_ns), "in all"
    steady = next((phase for phase in phases if phase.step_ns), None)
    if steady and steady.step_ns:
        end_ns = steady.start_ns + steady.busy_ns + steady.idle_ns
        low, high = np.searchsorted(starts_ns, [steady.start_ns, end_ns]).tolist()
        if each_step := round((high - low) / steady.steps):
            count, span = each_step, f"in a step of {time_text(steady.step_ns)}"
    return (
        f"Tracing slows the host, which widens gaps. Beyond nsys's own cost, {count:,} ranges for "
        f"torch ops take an estimated {time_text(count * range_ns)} {span}. "
        "`--no-torch-ops` leaves them out."
    )
