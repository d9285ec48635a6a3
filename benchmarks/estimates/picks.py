"""`kprof tune` and `kprof explain` with no GPU, on the corpus's later and last kernels.

    python -m benchmarks.estimates.picks best [PATTERN]    the pick, over the fastest on an H200
    python -m benchmarks.estimates.picks warned [PATTERN]  a 2x that tune finds and explain does not

PATTERN picks kernels by their names, or by their set: `later` or `last`.
"""

import re
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import kprof
from benchmarks.estimates.accuracy import recorded_ns
from benchmarks.estimates.corpus import CASES, LAST, LATER
from benchmarks.ratios import report
from kprof.records.gpus import WARP_THREADS

_GPU = "h200"  # on which these kernels were timed
_TARGET: dict[str, Any] = {"module": __package__ + ".corpus", "arch": _GPU}
_LARGE_GAIN = 2


def best(pattern: str = "") -> None:
    """Each kernel starts from its slowest config, and is given the space that was timed."""
    ratios = []
    for kernel, times in _times(pattern):
        configs = {name: _config(name) for name in times}
        start = max(times, key=times.__getitem__)
        space = {key: sorted({own[key] for own in configs.values()}) for key in configs[start]}
        with tempfile.TemporaryDirectory() as out:
            given = {key: values for key, values in space.items() if len(values) > 1}
            capture = kprof.tune(args=[start], set=given, out=out, **_TARGET)
            build = capture.build(str(capture.tunings[0].best_build))
        chosen = {"warps": (build.threads or 0) // WARP_THREADS, **build.params}
        pick = next((name for name in times if configs[name].items() <= chosen.items()), start)
        ratios.append(times[pick] / min(times.values()))
        print(f"{kernel}: {configs[pick]} of {len(times)}: {ratios[-1]:.3f}x", flush=True)
    report(f"mean of {len(ratios)}", statistics.mean(ratios), 1, 1.15, "x")
    report("worst", max(ratios), 1, 1.5, "x")


def warned(pattern: str = "") -> None:
    """The launches are each kernel's slowest, and the fastest that is over 2x from its best."""
    launches = said = missed = 0
    for _, times in _times(pattern):
        slow = [name for name in times if times[name] > _LARGE_GAIN * min(times.values())]
        slow.sort(key=times.__getitem__)
        for name in dict.fromkeys(slow[:1] + slow[-1:]):
            launches += 1
            with tempfile.TemporaryDirectory() as out:
                findings = kprof.explain(args=[name], out=out, **_TARGET).findings
                gain = max((f.speedup or 0 for f in findings if f.level == "warning"), default=0)
                if gain >= _LARGE_GAIN:
                    said += 1
                    print(f"{name}: explain {gain:.2f}x", flush=True)
                    continue
                (tuning,) = kprof.tune(args=[name], out=out, **_TARGET).tunings
            gain = (tuning.before_ns or 1) / (tuning.best_ns or 1)
            missed += gain >= _LARGE_GAIN
            print(f"{name}: no warning of 2x, tune {gain:.2f}x", flush=True)
    print(f"Of {launches} launches explain warns of 2x for {said}. tune finds 2x in {missed} more.")


def _times(pattern: str) -> Iterator[tuple[str, dict[str, float]]]:
    by_kernel: dict[str, dict[str, float]] = defaultdict(dict)
    for name, ns in recorded_ns(_GPU).items():
        if (name in LATER or name in LAST) and re.search(
            pattern, f"{CASES[name].function} {_set_of(name)}"
        ):
            by_kernel[CASES[name].function][name] = ns
    yield from by_kernel.items()


def _set_of(name: str) -> str:
    return "later" if name in LATER else "last"


def _config(name: str) -> dict[str, Any]:
    """As `kprof tune` names it. A square block follows its tile."""
    config = {key.removeprefix("num_"): value for key, value in CASES[name].config.items()}
    threads = config.pop("threads", None)
    return config | ({"warps": threads // WARP_THREADS} if isinstance(threads, int) else {})


if __name__ == "__main__":
    {"best": best, "warned": warned}[sys.argv[1]](*sys.argv[2:])
