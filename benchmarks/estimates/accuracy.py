"""Compare the estimates with times that were recorded on a GPU. It needs no GPU itself.

    python -m benchmarks.estimates.accuracy [GPU [FILE]]

FILE is what `record` wrote. By default it is the recording in this folder.
"""

import json
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from benchmarks.estimates.builds import builds_of
from benchmarks.estimates.corpus import CASES, HELD_OUT, LAST, LATER
from kprof.records.estimate import Estimate

_FEWEST_CONFIGS = 3
_MISSES_SHOWN = 8


def recorded_ns(gpu: str, file: str | None = None) -> dict[str, float]:
    """The corpus's times by case, without those of the microbenchmarks."""
    times = json.loads(Path(file or Path(__file__).with_name(f"{gpu}.json")).read_text())
    return {name: times[name] for name in CASES if name in times}


def error(estimate_ns: float, measured_ns: float) -> float:
    return max(estimate_ns / measured_ns, measured_ns / estimate_ns)


def report(title: str, estimates: Mapping[str, Estimate | None], ns: Mapping[str, float]) -> None:
    known = {name: estimate for name, estimate in estimates.items() if estimate}
    errors = {name: error(estimate.ns, ns[name]) for name, estimate in known.items()}
    kernels = {CASES[name].function for name in estimates}
    print(f"{title}: {len(kernels)} kernels, {len(estimates)} launches, {len(known)} estimated")
    print(f"  median error {statistics.median(errors.values()):.3f}x")
    for bar in (1.25, 2):
        print(f"  within {bar}x: {statistics.mean(e <= bar for e in errors.values()):.1%}")
    print(f"  faster than their floor: {sum(e.floor_ns > ns[n] for n, e in known.items())}")
    problems = defaultdict(list)
    for name in known:
        problems[CASES[name].problem].append(name)
    picks = [
        ns[min(names, key=lambda name: known[name].ns)] / min(ns[name] for name in names)
        for names in problems.values()
        if len(names) >= _FEWEST_CONFIGS
    ]
    figures = f"mean {statistics.mean(picks):.3f}x, worst {max(picks):.2f}x"
    print(f"  the config ranked first over the fastest, in {len(picks)} problems: {figures}")
    for name in sorted(errors, key=errors.__getitem__, reverse=True)[:_MISSES_SHOWN]:
        print(f"  {known[name].ns / ns[name]:5.2f} of the measured time: {name}")


def main(gpu: str = "h100", file: str | None = None) -> None:
    ns = recorded_ns(gpu, file)
    with tempfile.TemporaryDirectory() as folder:
        estimates = {name: build.estimate for name, _, build in builds_of([*ns], gpu, Path(folder))}
    groups: dict[str, dict[str, Estimate | None]] = defaultdict(dict)
    for name, estimate in estimates.items():
        first = "Held out" if CASES[name].function in HELD_OUT else "The rest"
        groups["Last" if name in LAST else "Later" if name in LATER else first][name] = estimate
    for title, group in groups.items():
        report(title, group, ns)


if __name__ == "__main__":
    main(*sys.argv[1:])
