"""Disassemble many kernels in one run of nvdisasm, which takes 0.4 s to start."""

from __future__ import annotations

import re
import struct
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from kprof.compile.disassemble import disassemble
from kprof.errors import KprofError
from kprof.read.cubin import CubinKernel, read_cubin
from kprof.read.joined_cubin import join, mark

_HEADING = re.compile(r"^(?=//-{21} )", re.M)
_COMMENTS = re.compile(r"(?:\t//## File .*\n)+")
_SOURCE_PLACE = re.compile(r'(?:\t//## File "(?!\.nv_debug).*\n)+')
_LABEL = re.compile(r"\.L_x_(\d+)")


def disassemble_together(cubins: Sequence[Path]) -> dict[tuple[Path, str], str]:
    """Return the SASS of cubins of one `family`, by cubin and symbol.

    Any kernel that is left out must be disassembled alone.
    """
    files = [path.read_bytes() for path in cubins]
    with tempfile.NamedTemporaryFile(suffix=".cubin") as joined:
        try:
            modules = [read_cubin(data) for data in files]
            joined.write(join(files[0], modules))
            joined.flush()
            listings = _by_symbol(disassemble(Path(joined.name)))
        except (KprofError, KeyError, struct.error):  # a damaged cubin, which fails alone too
            return {}
    return {
        (path, symbol): listing.replace(mark(index), "")
        for index, (path, module) in enumerate(zip(cubins, modules, strict=True))
        for symbol in module.kernels
        if (listing := listings.get(mark(index) + symbol))
    }


def disassemble_kernels(cubin: Path, kernels: Iterable[CubinKernel]) -> dict[str, str]:
    """Return the SASS of some kernels of one cubin, by their symbols."""
    return _by_symbol(disassemble(cubin, sorted({kernel.symbol_index for kernel in kernels})))


def _by_symbol(whole: str) -> dict[str, str]:
    """Split a listing into one for each kernel."""
    head, *parts = _HEADING.split(whole)
    listings, last_place = {}, ""
    for part in parts:
        listing = head + _from_zero(part)
        # nvdisasm does not name a line again if the kernel before this one ended on it.
        if (start := _COMMENTS.search(listing)) and not _SOURCE_PLACE.search(start[0]):
            listing = listing[: start.start()] + last_place + listing[start.start() :]
        last_place = (_SOURCE_PLACE.findall(listing) or [last_place])[-1]
        listings[part.split(maxsplit=2)[1].removeprefix(".text.")] = listing
    return listings


def _from_zero(listing: str) -> str:
    """Number a kernel's labels from 0, so that they do not depend on the other kernels."""
    ranks = {old: new for new, old in enumerate(sorted({*map(int, _LABEL.findall(listing))}))}
    return _LABEL.sub(lambda label: f".L_x_{ranks[int(label[1])]}", listing)
