"""What kprof and its preloaded library, `worker/sources/native`, say to each other.

The library reads its settings from the environment, and writes into one folder:

- `TIME-THREAD.launch` for each kernel and block size: a `TALLY`, a `NativeLaunch` as one line of
  JSON, then the Python stack as `faulthandler` prints it;
- `HASH.image` for what was loaded, and `HASH.ptx` for what NVRTC made that image from.

The Python hook adds `PROCESS-THREAD.held`, a link to a lock of torch's that it is building under.

The times of torch's ops go into another: `PROCESS-TIME.ops` holds `OP_RECORD`s and then zeros, and
`HASH.name` an op's name. A record without a name spans an NVTX mark, `CLOCK_MARK`, whose payload is
that record's start.
"""

from __future__ import annotations

import stat
import struct
from dataclasses import dataclass

FOLDER_VARIABLE = "KPROF_NATIVE_FOLDER"
OPS_VARIABLE = "KPROF_NATIVE_OPS"  # the folder for ops
SOURCES_VARIABLE = "KPROF_NATIVE_SOURCES"  # a folder for sources that are in no file
LIBRARIES_VARIABLE = "KPROF_NATIVE_LIBRARIES"  # globs for `OWNER:SYMBOL`, with spaces between
WANTED_VARIABLE = "KPROF_NATIVE_WANTED"  # if set, save libraries' kernels whose names hold this
# Any of `ranges` (for NVTX) and `queries` (of the driver).
OPTIONS_VARIABLE = "KPROF_NATIVE_OPTIONS"
LOST_MODE = stat.S_ISVTX  # set on a folder when something could not be written
TALLY = struct.Struct("QQ")  # its launches, and the status of the last that the driver refused
# As a numpy type. An op that never ended has 0 for its end, and a thread's id holds its process's.
OP_RECORD = (("start_ns", "i8"), ("end_ns", "i8"), ("name", "u8"), ("thread", "i8"))
CLOCK_MARK = "kprof clock"
MARK_EVERY_NS = 5_000_000  # no op starts or ends later than this after a mark of its thread


@dataclass(frozen=True, kw_only=True)
class NativeLaunch:
    """The first launch of a kernel with one block size and amount of dynamic shared memory."""

    id: str  # of its build, and in its NVTX range
    symbol: str  # empty if the driver would not tell
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    shared_bytes: int
    pattern: str | None = None  # the glob of the library that it belongs to
    image: str | None = None
    built_s: int | None = None  # the modification time of the binary that holds the image
    arch: str | None = None  # of the GPU that it ran on
    registers: int | None = None  # as the driver counts them
    # Each is its bytes, then after spaces the addresses of GPU memory among them; in hexadecimal.
    arguments: tuple[str, ...] = ()
