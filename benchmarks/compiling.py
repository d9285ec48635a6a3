"""`kprof ir` beside bare scripts that import torch and Triton and compile the same kernels.

Every timed run starts with empty caches, except the repeated command. No GPU is used.
"""

from __future__ import annotations

import argparse
import functools
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.ratios import medians_s, report
from kprof.processes.programs import require_tool

KPROF = [str(Path(sys.executable).with_name("kprof"))]

# The least that compiles a launch with no GPU: a driver that names the target, and `warmup`.
BARE = """
import torch, triton
from triton.backends.compiler import GPUTarget

class Driver:
    get_current_device = get_current_stream = lambda *_: 0
    get_current_target = lambda _: GPUTarget("cuda", 90, 32)

triton.runtime.driver.set_active(Driver())
run = triton.JITFunction.run
triton.JITFunction.run = lambda self, *args, warmup, **kw: run(self, *args, warmup=True, **kw)
"""
SOFTMAX = """
from kprof_kernels.rows.softmax_chunked import launch_chunked
x = torch.empty(16384, 1024, dtype=torch.float16)
launch_chunked(x, torch.empty_like(x), 16384, 1024, 1024)
"""
KERNEL = """
@triton.jit
def kernel_{index}(x, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * n + tl.arange(0, BLOCK)
    row = tl.load(x + at, mask=tl.arange(0, BLOCK) < n, other=0.0).to(tl.float32)
    tl.store(out + at, {formula} + {index}, mask=tl.arange(0, BLOCK) < n)

x = torch.randn(64, 1000, device="{device}", dtype=torch.float16)
kernel_{index}[(64,)](x, torch.empty_like(x), 1000, BLOCK=1024)
"""
FORMULAS = ("row * row", "tl.exp(row) / tl.sum(tl.exp(row))", "tl.cumsum(row)", "tl.sigmoid(row)")
GEMM = ("ir", "gemm/tiled", "--arch", "h100")
STARTUP = """
import kprof, sys
try:
    kprof.ir("gemm/tiled", arch="h100", kernel="none")
except kprof.KprofError as error:
    sys.exit("No kernel" not in error.message)
"""
TIMED_ESTIMATES = """
import pathlib, runpy, time
from kprof.compile import receiver

def timed(*arguments, add=receiver.with_estimates):
    started = time.perf_counter()
    builds = add(*arguments)
    pathlib.Path("estimates_s").write_text(str(time.perf_counter() - started))
    return builds

receiver.with_estimates = timed
runpy.run_module("kprof", run_name="__main__")
"""
SMALL_CUDA = """
__global__ void scale_{index}(const float* x, float* out, int n) {{
  int at = blockIdx.x * blockDim.x + threadIdx.x;
  if (at < n) out[at] = x[at] * {index}.5f;
}}
"""
TILES = ("64x64x32", "64x128x32", "128x64x32", "128x128x32", "64x64x64", "128x128x64")


class Runner:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._runs = itertools.count()

    def script(self, name: str, text: str) -> str:
        (self.folder / name).write_text(text)
        return name

    def run(self, argv: Sequence[str], cache: str | None = None) -> None:
        caches = self.folder / (cache or f"cache-{next(self._runs)}")
        env = {"TRITON_CACHE_DIR": f"{caches}/triton", "KPROF_CACHE_DIR": f"{caches}/kprof"}
        done = subprocess.run(
            argv, cwd=self.folder, env={**os.environ, **env}, capture_output=True, text=True
        )
        if done.returncode:
            sys.exit(f"{' '.join(argv)} failed:\n{done.stderr}")

    def times_s(self, rounds: int, **commands: Sequence[str]) -> dict[str, float]:
        actions = {
            name: functools.partial(self.run, argv, "kept" if name == "again" else None)
            for name, argv in commands.items()
        }
        return medians_s(actions, rounds)


def softmax(runner: Runner, rounds: int) -> None:
    command = [*KPROF, "ir", "softmax", "--arch", "h100"]
    runner.run(command, "kept")
    bare = [sys.executable, runner.script("softmax.py", BARE + SOFTMAX)]
    took = runner.times_s(rounds, bare=bare, first=command, again=command, help=[*KPROF, "--help"])
    report("first kprof ir softmax / bare script", took["first"], took["bare"], 1.25)
    report("the same again / bare script", took["again"], took["bare"], 0.15)
    report("kprof --help / bare script", took["help"], took["bare"], 0.07)


def script(runner: Runner, rounds: int) -> None:
    def program(device: str) -> str:
        formulas = zip(range(20), itertools.cycle(FORMULAS))
        kernels = (KERNEL.format(index=i, formula=body, device=device) for i, body in formulas)
        return "import torch, triton, triton.language as tl\n" + "".join(kernels)

    took = runner.times_s(
        rounds,
        bare=[sys.executable, runner.script("bare.py", BARE + program("cpu"))],
        ours=[*KPROF, "ir", runner.script("twenty.py", program("cuda")), "--arch", "h100"],
    )
    report("kprof ir on 20 kernels / bare script", took["ours"], took["bare"], 1.5)


def sweep(runner: Runner, rounds: int) -> None:
    configs = [*KPROF, *GEMM, "--block", ",".join(TILES), "--warps", "4,8", "--stages", "2,3"]
    took = runner.times_s(
        rounds,
        # It loads all that a sweep does, and compiles nothing.
        startup=[sys.executable, runner.script("startup.py", STARTUP)],
        serial=[*configs, "--jobs", "1"],
        parallel=configs,
    )
    cores = len(os.sched_getaffinity(0))
    report(
        f"24 GEMM configs on {cores} cores / --jobs 1, less {took['startup']:.2f} s of start-up",
        took["parallel"] - took["startup"],
        took["serial"] - took["startup"],
        0.25 if cores >= 16 else 0.6,
    )


def estimates(runner: Runner, rounds: int) -> None:
    targets = {
        "softmax": ["ir", "softmax", "--arch", "h100"],
        "12 GEMM configs": [*GEMM, "--block", ",".join(TILES), "--stages", "2,3"],
        "48 GEMM configs": [
            *GEMM,
            "--block",
            ",".join(TILES),
            "--warps",
            "4,8",
            "--stages",
            "1,2,3,4",
        ],
    }
    program = [sys.executable, runner.script("timed.py", TIMED_ESTIMATES)]
    for name, argv in targets.items():
        runs = []
        for _ in range(rounds):
            whole_s = runner.times_s(1, ours=[*program, *argv])["ours"]
            runs.append((whole_s, whole_s - float((runner.folder / "estimates_s").read_text())))
        middle = sorted(runs, key=lambda run: run[0] / run[1])[rounds // 2]
        report(f"kprof ir on {name} / the same run, less its estimates", *middle, 1.1)


def many(runner: Runner, rounds: int) -> None:
    """Compare CPU time, as more cores would hide a start of nvdisasm for each kernel."""

    def cpu_s(file: str) -> float:
        started = os.times()
        runner.run([*KPROF, "ir", file, "--arch", "h100"])
        return sum(os.times()[2:4]) - sum(started[2:4])

    for few, more, at_most in ((5, 100, 3), (100, 1000, 10)):
        files = _small_kernels(runner, few), _small_kernels(runner, more)
        for kind in files[0]:
            runs = [[cpu_s(named[kind]) for named in files] for _ in range(rounds)]
            few_s, more_s = map(statistics.median, zip(*runs, strict=True))
            report(f"CPU time of {kind} with {more:,} kernels / {few}", more_s, few_s, at_most)


@functools.cache
def _small_kernels(runner: Runner, count: int) -> dict[str, str]:
    """Write files of each kind. The second library has a source file for each five, up to 20."""
    kernels = [SMALL_CUDA.format(index=index) for index in range(count)]
    whole, files = runner.script(f"{count}.cu", "".join(kernels)), min(count // 5, 20)
    parts = [runner.script(f"{count}-{at}.cu", "".join(kernels[at::files])) for at in range(files)]
    shared = ("-shared", "-Xcompiler=-fPIC")
    outputs = {
        "a cubin": (f"{count}.cubin", "-cubin", whole),
        "a fatbin": (f"{count}.fatbin", "-fatbin", whole),
        "a library": (f"{count}.so", *shared, whole),
        "a library of many files": (f"{count}-parts.so", *shared, *parts),
    }
    nvcc = [str(require_tool("nvcc")), "-arch=sm_90", "-lineinfo", "--threads=0", "-o"]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda words: runner.run([*nvcc, *words], "nvcc"), outputs.values()))
    return {"a .cu": whole, **{kind: words[0] for kind, words in outputs.items()}}


def main() -> None:
    parts = {part.__name__: part for part in (softmax, script, sweep, estimates, many)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append", help="run this part alone")
    parser.add_argument("--rounds", type=int, default=5, help="runs to take the median of")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in given.only or parts:
            parts[name](Runner(Path(folder)), given.rounds)


if __name__ == "__main__":
    main()
