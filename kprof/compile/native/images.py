"""Find the machine code that the driver ran, in a cubin, a fatbin or PTX that a program loaded."""

from __future__ import annotations

import dataclasses
import functools
import re
import sys
from pathlib import Path

from kprof.compile import compilers
from kprof.compile.compilers import CompiledModule
from kprof.compile.files.ptx import target_of
from kprof.compile.unpack import unpack
from kprof.errors import InputError
from kprof.read.cubin import read_cubin

_FATBIN = b"\x50\xed\x55\xba"
_DRIVER_JIT = Path(__file__).parents[2] / "processes" / "driver_jit.py"


class LoadedImage:
    """One image, on a GPU of one architecture. Its files go beside it."""

    def __init__(self, path: Path, arch: str, timeout_s: float | None) -> None:
        self._path, self._arch, self._timeout_s = path, arch, timeout_s
        self._modules: dict[Path, CompiledModule] = {}

    def module_with(self, symbol: str) -> CompiledModule:
        """Choose as the driver does: the newest cubin that this GPU runs, else the newest PTX."""
        cubins, listings = self._parts
        entry = re.compile(rf"\.entry\s+{re.escape(symbol)}(?![\w$])")
        ptx = [path for path, text in listings.items() if entry.search(text)]
        cubin = next((path for path, symbols in cubins.items() if symbol in symbols), None)
        if (chosen := cubin or next(iter(ptx), None)) is None:
            raise InputError(f"its binary holds no code for {self._arch} that kprof can read")
        if chosen not in self._modules:
            text = listings[ptx[0]] if ptx else ""
            self._modules[chosen] = self._from_cubin(cubin, text) if cubin else self._jit(ptx[0])
        return self._modules[chosen]

    @functools.cached_property
    def _parts(self) -> tuple[dict[Path, set[str]], dict[Path, str]]:
        """The cubins' kernels and the PTX that fit the GPU, each with the best first."""
        head, beside = self._path.read_bytes()[:4], self._path.with_suffix(".ptx")
        cubins, listings = [self._path], [beside] if beside.exists() else []
        if head == _FATBIN:
            (folder := self._path.with_suffix("")).mkdir()
            cubins, listings = unpack(self._path, folder)
        elif head != b"\x7fELF":
            cubins, listings = [], [self._path]
        own, _ = _rank(self._arch)
        ranked = []
        for path in cubins:
            cubin = read_cubin(path.read_bytes())
            # Only the name that cuobjdump gives a file tells sm_90a from sm_90.
            rank = _rank(cubin.arch + "a" * path.stem.endswith("a"))
            if rank[0] // 10 == own // 10 and rank[0] <= own:
                ranked.append((rank, path, set(cubin.kernels)))
        texts = {path: path.read_text(errors="replace") for path in listings}
        targets = {path: _rank(target_of(text) or "sm_0") for path, text in texts.items()}
        fitting = [path for path in texts if targets[path][0] <= own]
        return (
            {path: symbols for _, path, symbols in sorted(ranked, reverse=True)},
            {path: texts[path] for path in sorted(fitting, key=targets.__getitem__, reverse=True)},
        )

    def _from_cubin(self, path: Path, ptx: str) -> CompiledModule:
        data = path.read_bytes()
        cubin = read_cubin(data)
        if _rank(target_of(ptx) or "sm_0")[0] != _rank(cubin.arch)[0]:
            ptx = ""  # it was compiled for another GPU, so this code did not come from it
        # With line info, a cubin holds its PTX, less the lines that point to the source.
        kept = (section for section in cubin.sections if section.name == ".nv_debug_ptx_txt")
        ptx = ptx or "".join(s.data.decode(errors="replace").replace("\0", "\n") for s in kept)
        return self._with_log(CompiledModule(data, ptx))

    def _jit(self, listing: Path) -> CompiledModule:
        cubin = listing.with_suffix(".jit")
        try:
            argv = [sys.executable, "-IS", str(_DRIVER_JIT), str(listing), str(cubin)]
            compilers.run_compiler(argv, self._timeout_s)
        except InputError as error:
            said = error.message.splitlines()[-1].rstrip(".")
            raise InputError(f"the driver did not compile its PTX again ({said})") from None
        ptx = self._parts[1][listing]
        return self._with_log(CompiledModule(cubin.read_bytes(), ptx, compiler="the driver's JIT"))

    def _with_log(self, module: CompiledModule) -> CompiledModule:
        """Only ptxas's log tells how much of a stack is spills."""
        kernels = read_cubin(module.cubin).kernels.values()
        if module.ptx and any(kernel.usage.stack_bytes for kernel in kernels):
            return dataclasses.replace(module, log=compilers.log_of(module, self._timeout_s))
        return module


def _rank(arch: str) -> tuple[int, bool]:
    """Return (90, True) for sm_90a, which the driver prefers to sm_90."""
    return int(re.sub(r"\D", "", arch)), arch.endswith("a")
