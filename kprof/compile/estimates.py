"""Add estimates to builds. They are cached, as Triton's cache leaves little else to wait for."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import hashlib
import importlib
import json
import math
import sys
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from kprof.analyse import estimate
from kprof.analyse.code import code_at
from kprof.capture.cache import read_entry, write_entry
from kprof.capture.draft import Draft
from kprof.compile.cache import file_states
from kprof.forks import Forks
from kprof.progress import reporter
from kprof.records.build import Build
from kprof.records.codec import decode, encode
from kprof.records.estimate import ESTIMATOR_VERSION, Estimate

_FEWEST_FORKS = 3
_POLL_S = 0.1
# A fork can wait for ever on a lock that another thread held. Its builds are then estimated here.
_MOST_S_A_BUILD = 20


def with_estimates(builds: Sequence[Build], draft: Draft, jobs: int) -> list[Build]:
    """Give each build its estimate, or the reason why it has none."""
    if all(map(estimate.why_unknown, builds)):
        return [estimate.with_estimate(code_at(draft.root, build)) for build in builds]
    draft.versions["estimator"] = ESTIMATOR_VERSION
    # Threads finish builds in any order.
    keys = [_key(build, draft.root) for build in builds]
    estimator = list(file_states(str(Path(estimate.__file__).parent)))
    entry = _digest((sorted(keys), estimator, draft.versions["kprof"]))
    with contextlib.suppress(ValueError, KeyError, TypeError):
        held = json.loads(read_entry("estimates", entry) or b"")
        return [_restored(build, *held[key]) for build, key in zip(builds, keys, strict=True)]
    forked = _in_forks(builds, draft.root, min(jobs, len(builds)))
    done: list[Build] = []
    for at, build in enumerate(builds):
        reporter().check()
        reporter().step("Estimating", at, len(builds))
        done.append(forked.get(at) or estimate.with_estimate(code_at(draft.root, build)))
    results = ((encode(build.estimate), build.no_estimate_reason) for build in done)
    write_entry("estimates", entry, json.dumps(dict(zip(keys, results, strict=True))).encode())
    return done


def load_estimator() -> None:
    """Import it now, while there is a compiler to wait for. That takes as long as three uses."""
    importlib.import_module("kprof.analyse.estimate.model")


def _in_forks(builds: Sequence[Build], root: Path, count: int) -> dict[int, Build]:
    """The builds that so many forks estimated, by their indexes. The TUI's threads do not fork."""
    is_main = threading.current_thread() is threading.main_thread()
    if count < _FEWEST_FORKS or not is_main or sys.platform != "linux":
        return {}
    load_estimator()

    def estimated(part: range) -> dict[int, Build]:
        return {at: estimate.with_estimate(code_at(root, builds[at])) for at in part}

    limit_s = _MOST_S_A_BUILD * math.ceil(len(builds) / count)
    forks, done = Forks[int, dict[int, Build]](count, limit_s), dict[int, Build]()
    try:
        with contextlib.suppress(OSError):  # there is no room for another process
            for first in range(count):
                forks.start(first, functools.partial(estimated, range(first, len(builds), count)))
            while forks.is_busy:
                reporter().check()
                reporter().step("Estimating", len(done), len(builds))
                for _, part in forks.finished(time.monotonic() + _POLL_S):
                    done |= {} if isinstance(part, str) else part
    finally:
        forks.stop()
    return done


def _key(build: Build, root: Path) -> str:
    ptx = root / build.files.get("ptx", "")
    launch = dataclasses.replace(build, id="", files=dict.fromkeys(build.files, ""))
    return _digest((launch, ptx.is_file() and hashlib.sha256(ptx.read_bytes()).digest()))


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:32]


def _restored(build: Build, fields: object, reason: str | None) -> Build:
    held = None if fields is None else decode(Estimate, fields)
    return dataclasses.replace(build, estimate=held, no_estimate_reason=reason)
