"""Check and time the default kernels beside their peers, at shapes that are new on each run.

    python -m benchmarks.random_shapes [OP...] [--seed N] [--count N] [--all]

It needs a GPU, except with `--list`. The exit code is `kprof bench`'s: a missed bar is no error.
"""

from __future__ import annotations

import argparse
import secrets
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import kprof
from benchmarks.random_shapes import summary
from benchmarks.random_shapes.suites import SUITES, Suite
from kprof.capture.capture import Capture
from kprof.errors import KprofError
from kprof.views import units


def _ops_file(suites: Sequence[Suite], seed: int, count: int) -> str:
    """A file of ops for `kprof bench`. Each of its workers reads it, and draws the same shapes."""
    lines = [
        "import sys",
        f"sys.path.insert(0, {str(Path(__file__).resolve().parents[2])!r})",
        "from benchmarks.random_shapes.suites import SUITES",
        "from kprof.ops import Op",
    ]
    for suite in suites:
        lines.append(f"drawn = SUITES[{suite.name!r}].ops({seed}, {count})")
        lines += (f"{name} = Op(**vars(drawn[{name!r}]))" for name in suite.ops(seed, count))
    return "\n".join(lines) + "\n"


def _bench(suites: Sequence[Suite], given: argparse.Namespace) -> Capture:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, f"random_shapes_{given.seed}.py")
        file.write_text(_ops_file(suites, given.seed, given.count))
        peers = ["eager", "compile"] if suites[0].compiled else ["eager"]
        return kprof.bench(
            file, variant="default", peers=peers, bare=True, jobs=given.jobs, out=given.out
        )


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("ops", nargs="*", metavar="OP", help=f"some of {', '.join(SUITES)}")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="repeat a run")
    parser.add_argument("--count", type=int, default=24, help="shapes of each op (24)")
    parser.add_argument("--all", action="store_true", help="print the cases that win too")
    parser.add_argument("--list", action="store_true", help="print the shapes, and time nothing")
    parser.add_argument("--jobs", type=int, help="processes that compile at once")
    parser.add_argument("--out", help="the folder for the captures")
    given = parser.parse_args()
    if unknown := [name for name in given.ops if name not in SUITES]:
        parser.error(f"there is no op {unknown[0]}. Use {', '.join(SUITES)}.")
    if given.count < 1:
        parser.error("--count must be at least 1.")
    return given


def main() -> int:
    given = _arguments()
    suites = [SUITES[name] for name in dict.fromkeys(given.ops or SUITES)]
    print(f"seed {given.seed}", flush=True)
    if given.list:
        for suite in suites:
            for name, op in suite.ops(given.seed, given.count).items():
                print(f"{name} ({'x'.join(op.dims)}):", *map(units.shape, op.bench_shapes))
        return 0
    captures = []
    for compiled in (False, True):
        if alike := [suite for suite in suites if suite.compiled == compiled]:
            captures.append(_bench(alike, given))
            print(f"Saved {captures[-1].path}", flush=True)
    timings = [row for capture in captures for row in capture.timings]
    manifest = captures[0].manifest
    versions = ", ".join(f"{name} {manifest.versions.get(name)}" for name in ("torch", "triton"))
    print(f"\n{manifest.hardware.get('gpu')}; {versions}; seed {given.seed}.\n")
    print(*summary.by_op(suites, timings), "", sep="\n")
    print(*summary.by_case(suites, timings, every=given.all), sep="\n")
    return max(capture.manifest.exit_code for capture in captures)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KprofError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_code)
