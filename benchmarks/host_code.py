"""On a GPU: compare the launches and machine code found with no GPU with those of a real run.

python -m benchmarks.host_code extension.py
python -m benchmarks.host_code program.cu "-O3 --use_fast_math -lcublas" ARGS...

The real side is plain nvcc or torch's own build, under plain nsys.
"""

from __future__ import annotations

import contextlib
import os
import shlex
import sqlite3
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kprof.commands.ir import ir
from kprof.compile.unpack import unpack
from kprof.processes.programs import require_tool
from kprof.read.cubin import read_cubin

_LAUNCHES = """
SELECT DISTINCT value, gridX, gridY, gridZ, blockX, blockY, blockZ, dynamicSharedMemory
FROM CUPTI_ACTIVITY_KIND_KERNEL JOIN StringIds ON id = mangledName"""


def real_run(
    target: str, flags: str, args: list[str], folder: Path
) -> tuple[set[tuple[object, ...]], set[bytes]]:
    """Return the distinct launches, and the machine code of every kernel that was compiled."""
    command, program = [sys.executable, target], folder / "program.so"
    if target.endswith(".cu"):
        nvcc = [str(require_tool("nvcc")), "-arch=native", target, *shlex.split(flags)]
        subprocess.run([*nvcc, "-o", program], check=True)
        command = [str(program)]
    nsys = [str(require_tool("nsys")), "profile", "-t", "cuda", "-s", "none", "--cpuctxsw=none"]
    nsys += ["--cuda-graph-trace=node", "--export", "sqlite", "-o", str(folder / "run")]
    env = {**os.environ, "TORCH_EXTENSIONS_DIR": str(folder)}
    subprocess.run([*nsys, *command, *args], env=env, stdout=sys.stderr, check=False)
    with contextlib.closing(sqlite3.connect(folder / "run.sqlite")) as database:
        launches = set(database.execute(_LAUNCHES))
    code: set[bytes] = set()
    for binary in list(folder.rglob("*.so")):
        for cubin in unpack(binary, Path(tempfile.mkdtemp(dir=folder)))[0]:
            code.update(kernel.code for kernel in read_cubin(cubin.read_bytes()).kernels.values())
    return launches, code


def main(target: str, flags: str, args: list[str]) -> int:
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor() as pool:
        real = pool.submit(real_run, target, flags, args, Path(tempfile.mkdtemp(dir=scratch)))
        is_program = target.endswith(".cu") or None
        capture = ir(target, args, main=is_program, nvcc_flag=[flags] if flags else (), out=scratch)
        launches, code = real.result()
        builds = [b for b in capture.builds if b.language == "cuda" and not b.error]
        cubins = {
            b.id: read_cubin(Path(capture.path or "", b.files["cubin"]).read_bytes())
            for b in builds
        }
    own_code = {b.symbol: cubins[b.id].kernels[b.symbol or ""].code for b in builds}
    same = [symbol for symbol, data in own_code.items() if data in code]
    print(f"{target}: {len(same)} of {len(own_code)} kernels have the same machine code")
    wrong, seen = own_code.keys() - same, set()
    for exact in (True, False):
        chosen = (b for b in builds if b.exact == exact and b.grid and not b.launch_error)
        found = {(b.symbol, *b.grid, *b.block, b.dynamic_shared_bytes) for b in chosen}  # type: ignore[misc]
        print(f"  exact={exact}: {len(found & launches)} of {len(found)} launches were made")
        wrong |= {str(launch) for launch in found - launches if exact}
        seen |= found
    missed = [launch for launch in launches - seen if launch[0] in own_code]
    print(f"  {len(missed)} more launches of those kernels were made only on the GPU")
    for difference in wrong:
        print(f"  differs: {difference}")
    return int(bool(wrong))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], "".join(sys.argv[2:3]), sys.argv[3:]))
