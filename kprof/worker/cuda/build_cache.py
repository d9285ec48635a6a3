"""Keep a `CudaKernel`'s builds on disk, as NVRTC takes about half a second for a large kernel."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import hashlib
import json
import re
from pathlib import Path

from kprof import __version__
from kprof.capture.cache import read_entry, write_entry
from kprof.errors import KprofError
from kprof.read.cuda_source import included_files
from kprof.read.text import read_text
from kprof.worker.cuda import nvrtc

# Only the preprocessor knows which files these stand for.
_HIDDEN_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include(?![ \t]*["<])|__has_include', re.M)


@functools.cache
def compiled(file: str, name: str, arch: str, options: tuple[str, ...]) -> nvrtc.Compiled:
    """Return one kernel's build, from the cache if no source and no compiler has changed."""
    key = _key(file, name, arch, options)
    if key and (entry := read_entry("nvrtc", key)):
        head, _, cubin = entry.partition(b"\n")
        return nvrtc.Compiled(**json.loads(head), cubin=cubin)
    built = nvrtc.compile_file(file, arch, names=[name], options=options)
    if key and key == _key(file, name, arch, options):  # or a file was saved meanwhile
        fields = dataclasses.asdict(built)
        cubin = fields.pop("cubin")
        write_entry("nvrtc", key, json.dumps(fields).encode() + b"\n" + cubin)
    return built


def _key(file: str, name: str, arch: str, options: tuple[str, ...]) -> str | None:
    """Return a digest of all that decides a build, or None where that cannot be known."""
    with contextlib.suppress(OSError, KprofError):  # compiling will say what is wrong
        files = included_files(Path(file), [Path(file).parent])
        texts = {str(path): read_text(path) for path in files}
        if not any(map(_HIDDEN_INCLUDE.search, texts.values())):
            decisive = (__version__, name, arch, options, texts, nvrtc.installation(arch))
            return hashlib.sha256(ascii(decisive).encode()).hexdigest()[:32]
    return None
