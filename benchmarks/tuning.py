"""`kprof tune` beside the best of every config, and beside `triton.autotune`.

    python -m benchmarks.tuning estimated [CASE...]  the pick with no GPU
    python -m benchmarks.tuning replayed [CASE...]   the GPU's search, given the recorded times
    python -m benchmarks.tuning measured [CASE...]   the pick and its cost, on a GPU
    python -m benchmarks.tuning record [CASE...]     time every config again, on a GPU

`tuning_h100.json` has each case's nanoseconds on an H100: the original's, then each config's.
"""

import functools
import json
import math
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, cast

import kprof
from benchmarks.ratios import report
from benchmarks.tuning_cases import CASES, Case
from kprof.analyse.code import code_of
from kprof.analyse.tuning.attempts import Attempt, LaunchAttempts
from kprof.analyse.tuning.search import ConfigSearch
from kprof.analyse.tuning.space import Params, tunables
from kprof.protocol.holds import Candidate

_MODULE = "benchmarks.tuning_cases"
_RECORD = Path(__file__).with_name("tuning_h100.json")
_PEER_LIMIT_S = float(os.environ.get("PEER_LIMIT_S", 600))
_CACHES = ("TRITON_CACHE_DIR", "KPROF_CACHE_DIR")


class _Run(NamedTuple):
    whole_s: float
    search_s: float
    output: str


def estimated(names: Sequence[str]) -> None:
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    ratios = [_estimated_pick(name) for name in names]
    report("mean", statistics.mean(ratios), 1, 1.15, "x")
    report("worst", max(ratios), 1, 1.5, "x")


def replayed(names: Sequence[str]) -> None:
    for name in names:
        with tempfile.TemporaryDirectory() as out:
            capture = kprof.ir(module=_MODULE, args=[name], arch="h100", out=out)
            code, configs = code_of(capture, capture.builds[0]), CASES[name].configs()
            for jobs in (2, 16):
                before = Attempt({}, Candidate(), code, ns=_recorded(name, {}))
                launch = LaunchAttempts(cast("Any", None), before, before, [before])
                launch.tunables = tunables(code)
                launch.is_space_given = launch.is_measured = True
                launch.start_from(before)
                search = ConfigSearch(launch, configs, jobs)
                pending: list[Params] = []
                while pending := pending + search.next_configs(pending):
                    if not search.patience_s(pending):
                        break
                    config = pending.pop(0)
                    attempt = Attempt(config, Candidate(), code, ns=_recorded(name, config))
                    attempt.is_checked = True
                    launch.attempts[launch.key(config)] = attempt
                what = f"{name}, {jobs} jobs, {len(launch.attempts) - 1} of {len(configs)}"
                report(what, launch.ranked()[0].ns or 0, _best_ns(name), 1.03, "ns")


def measured(names: Sequence[str]) -> None:
    """Each side is a command with cold caches. The autotuners, on one core each, run together."""
    ours = {}
    for name in names:
        sets = (f"--set={key}={','.join(map(str, own))}" for key, own in CASES[name].space.items())
        with tempfile.TemporaryDirectory() as out:
            options = ("--run", "--json", "--out", out, *sets)
            ours[name] = run = _cold("kprof", "tune", *options, "-m", _MODULE, "--", name)
        (tuning,) = json.loads(run.output)["tunings"]
        what = f"{name}, pick after {run.whole_s:.1f} s, {run.search_s:.1f} s of them in the search"
        report(what, _score(name, tuning["best"], tuning["tried"]), 1, 1.03, "x")

    def autotune(name: str) -> None:
        try:
            peer = _cold(_MODULE, "--autotune", name)
        except subprocess.TimeoutExpired:
            what = f"{name}, the whole command, beside an autotuner that was stopped"
            report(what, ours[name].whole_s, _PEER_LIMIT_S, 0.2)
        else:
            report(f"{name}, the whole command", ours[name].whole_s, peer.whole_s, 0.2)
            report(f"{name}, the search alone", ours[name].search_s, peer.search_s, 0.2)

    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(autotune, names))


def _cold(module: str, *words: str) -> _Run:
    with tempfile.TemporaryDirectory() as folder:
        env = os.environ | {name: f"{folder}/{name}" for name in _CACHES}
        command, started_s = [sys.executable, "-m", module, *words, "--time"], time.perf_counter()
        done = subprocess.run(
            command, env=env, timeout=_PEER_LIMIT_S, capture_output=True, text=True
        )
        whole_s = time.perf_counter() - started_s
    if done.returncode or not (said := re.search(r"launch took ([\d.]+) s", done.stderr)):
        sys.exit(done.stderr)
    return _Run(whole_s, float(said[1]), done.stdout)


def record(names: Sequence[str]) -> None:
    """Compile in forks, and time each config that fits with the timer of `kprof bench`."""
    import triton

    from kprof.forks import Forks
    from kprof.worker.bench.timer import Timed, brief_samples

    def shared_bytes(case: Case, values: list[Any], config: dict[str, int]) -> Any:
        return case.kernel.warmup(*values, grid=(1,), **case.keywords(config)).metadata.shared

    driver, times = triton.runtime.driver.active, json.loads(_RECORD.read_text())
    limit = driver.utils.get_device_properties(0)["max_shared_mem"]
    target = driver.get_current_target()
    # A fork must not ask the GPU.
    vars(driver).update(get_current_target=lambda: target, get_current_device=lambda: 0)
    vars(driver).update(get_current_stream=lambda _: 0)
    for name in names:
        case, times[name] = CASES[name], []
        values, configs = case.values(), [dict[str, int](), *case.configs()]
        tasks = [functools.partial(shared_bytes, case, values, config) for config in configs]
        tasks[0]()
        forks, shared = Forks[int, Any](len(os.sched_getaffinity(0)), 5), dict[int, Any]()
        for at, task in enumerate(tasks):
            forks.start(at, task)
        while done := forks.finished(math.inf):
            shared.update(done)
        forks.stop()
        for at, config in enumerate(configs):
            ns = None
            if isinstance(shared[at], int) and shared[at] <= limit:
                (call := case.call(values, config))()
                ns = brief_samples(Timed(call), 1)[0]
                if ns < 2 * min(filter(None, times[name]), default=ns):
                    ns = statistics.median(brief_samples(Timed(call), 9))
            times[name].append(ns and round(ns))
    lines = (f'"{name}": {json.dumps(own)}' for name, own in times.items())
    _RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def _estimated_pick(name: str) -> float:
    with tempfile.TemporaryDirectory() as out:
        capture = kprof.tune(
            module=_MODULE, args=[name], set=CASES[name].space, arch="h100", out=out
        )
    (tuning,) = capture.tunings
    return _score(name, tuning.best, tuning.tried)


def _score(name: str, best: Params, tried: int) -> float:
    """The recorded time of the pick, over that of the best."""
    case = CASES[name]
    pick = {key: best[key] for key in case.space}
    ratio = (_recorded(name, pick) or 1e18) / _best_ns(name)
    print(f"{name}: {pick}, {tried - 1} of {len(case.configs())}: {ratio:.3f}x", flush=True)
    return ratio


@functools.cache
def _times(name: str) -> list[float | None]:
    return cast("list[float | None]", json.loads(_RECORD.read_text())[name])


def _recorded(name: str, config: Any) -> float | None:
    configs = CASES[name].configs()
    return _times(name)[configs.index(config) + 1 if config in configs else 0]


def _best_ns(name: str) -> float:
    return min(filter(None, _times(name)))


if __name__ == "__main__":
    _actions = {action.__name__: action for action in (estimated, replayed, measured, record)}
    _actions[sys.argv[1]](sys.argv[2:] or [*CASES])
