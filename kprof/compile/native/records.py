"""Read the launches that the preloaded library wrote down."""

from __future__ import annotations

import dataclasses
import json
import re
from dataclasses import dataclass
from pathlib import Path

from kprof.compile.native.libraries import LIBRARIES
from kprof.protocol.native import TALLY, NativeLaunch
from kprof.read.demangle import kernel_name
from kprof.records.build import Location
from kprof.records.codec import decode
from kprof.records.unseen import UNCOUNTED

_FRAME = re.compile(r'^  File "(.*)", line (\d+) in ', re.M)
_ESCAPE = re.compile(r"\\(x[0-9a-f]{2}|u[0-9a-f]{4}|U[0-9a-f]{8})")
_LAUNCHERS = r"torch|triton|cupyx?|numba\w*|cuda|pycuda|cutlass|nvidia\w*|jax\w*|tvm_ffi|warp"
_NOT_THE_USERS = re.compile(
    rf"^<(frozen|string)|[-_]packages/({_LAUNCHERS})/|/python3[.\dt]+/\w+\.py$"
    rf"|^{re.escape(str(Path(__file__).parents[2]))}/"
)


@dataclass(frozen=True)
class LaunchedKernel:
    first: NativeLaunch
    name: str
    launches: int  # by every process. A graph's replays are not among them.
    launched_at: Location | None
    refusal: int = 0  # the CUresult of a launch that failed

    @property
    def library(self) -> str | None:
        return LIBRARIES.get(self.first.pattern or "")


def read_launches(folder: Path) -> tuple[list[LaunchedKernel], bool]:
    """Return the kernels in the order of their first launches, and whether all could be read."""
    kernels: dict[str, LaunchedKernel] = {}
    is_whole = True
    for path in sorted(folder.glob("*.launch")):
        data = path.read_bytes()
        line, _, stack = data[TALLY.size :].decode(errors="replace").partition("\n")
        try:
            launch = decode(NativeLaunch, json.loads(line))
        except ValueError:  # the disk was full, or the process was killed
            is_whole = False
            continue
        name = kernel_name(launch.symbol) or UNCOUNTED
        kernel = kernels.get(launch.id) or LaunchedKernel(launch, name, 0, _users_line(stack))
        launches, refusal = TALLY.unpack_from(data)
        kernels[launch.id] = dataclasses.replace(
            kernel, launches=kernel.launches + launches, refusal=refusal or kernel.refusal
        )
    return list(kernels.values()), is_whole


def _users_line(stack: str) -> Location | None:
    for escaped, line in _FRAME.findall(stack):
        file = _ESCAPE.sub(lambda match: chr(int(match[0][2:], 16)), escaped)
        if not _NOT_THE_USERS.search(file):
            return Location(file, int(line))
    return None
