"""Join cubins into a single ELF file that only nvdisasm reads.

nvdisasm takes 0.4 s of CPU to start and reads one file a run, which would double a sweep's time.
The file keeps what a listing needs: the code, each kernel's attributes and the line tables. Every
name from the cubin at index 3 gets the mark `kprof3_`, as a sweep's kernels all have one name.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence
from dataclasses import dataclass, field

from kprof.read.cubin import (
    SECTION,
    STRING_TABLE,
    SYMBOL,
    SYMBOL_TABLE,
    Cubin,
    attributes,
)

_HEADER_BYTES = 64
_RELA, _REL = 4, 9  # types of section that hold relocations
_NAMES, _STRINGS, _SYMBOLS = 1, 2, 3  # the indexes of the three tables
_ALIGNMENT = 128
# Attributes that name symbols which are left out: the parameters' bank, and external functions.
_NAMING_SYMBOLS = (0x0A, 0x0F)
_DEBUG_SECTIONS = (".debug_line", ".nv_debug_line_sass", ".debug_str", ".nv_debug_ptx_txt")


@dataclass
class _OutputSection:
    index: int
    name: str
    type: int
    flags: int = 0
    link: int = 0
    info: int = 0
    entry_bytes: int = 0
    data: bytearray = field(default_factory=bytearray)


def mark(index: int) -> str:
    return f"kprof{index}_"


def family(data: bytes, cubin: Cubin) -> bytes | None:
    """Return a key that cubins share if they can be joined. Code with relocations has none."""
    relocated = {
        section.info for section in cubin.sections if section.type in (_RELA, _REL) and section.size
    }
    texts = {at for at, section in enumerate(cubin.sections) if section.name.startswith(".text.")}
    if len(texts) != len(cubin.kernels) or texts & relocated:
        return None
    return data[:24] + data[48:52]  # the ABI's version and the architecture


def join(first: bytes, cubins: Sequence[Cubin]) -> bytes:
    """Return the joined file. It takes its header from `first`, the first cubin's bytes."""
    linker = _Linker()
    for section in cubins[0].sections:
        if section.name.startswith((".note.", ".nv.compat")):
            linker.section(section.name, section.type, section.flags).data += section.data
    for index, cubin in enumerate(cubins):
        linker.add(cubin, mark(index))
    return linker.file(first[:_HEADER_BYTES])


class _Linker:
    def __init__(self) -> None:
        self._sections: dict[str, _OutputSection] = {}
        self.section("", 0)
        self.section(".shstrtab", STRING_TABLE).data += b"\0"
        self.section(".strtab", STRING_TABLE).data += b"\0"
        symbols = self.section(".symtab", SYMBOL_TABLE)
        symbols.link, symbols.info, symbols.entry_bytes = _STRINGS, 1, SYMBOL.size
        symbols.data += bytes(SYMBOL.size)

    def section(self, name: str, type: int, flags: int = 0) -> _OutputSection:
        return self._sections.setdefault(
            name, _OutputSection(len(self._sections), name, type, flags)
        )

    def add(self, cubin: Cubin, mark: str) -> None:
        named = {section.name: section for section in cubin.sections}
        texts = {
            at: self.section(f".text.{mark}{old.name[len('.text.') :]}", old.type, old.flags)
            for at, old in enumerate(cubin.sections)
            if old.name.startswith(".text.")
        }
        symbols = {}
        for index, symbol in enumerate(cubin.symbols):
            if text := texts.get(symbol.section):
                is_section = symbol.name == cubin.sections[symbol.section].name
                name = text.name if is_section else mark + symbol.name
                symbols[index] = self._symbol(name, symbol._replace(section=text.index)[1:])
        for kernel in cubin.kernels.values():
            old = named[f".text.{kernel.symbol}"]
            text = self._sections[f".text.{mark}{kernel.symbol}"]
            text.data += old.data
            # The top byte may hold the register count.
            text.link, text.info = _SYMBOLS, old.info & 0xFF000000 | symbols[kernel.symbol_index]
            if info := named.get(f".nv.info.{kernel.symbol}"):
                own = self.section(f".nv.info.{mark}{kernel.symbol}", info.type, info.flags)
                own.link, own.info = _SYMBOLS, text.index
                kept = (entry for entry in attributes(info) if entry.kind not in _NAMING_SYMBOLS)
                own.data += b"".join(entry.encoded for entry in kept)
        for name in _DEBUG_SECTIONS:
            if name in named:
                self._append(cubin, name, symbols)

    def _append(self, cubin: Cubin, name: str, symbols: dict[int, int]) -> None:
        at, old = next(
            (at, section) for at, section in enumerate(cubin.sections) if section.name == name
        )
        table = self.section(name, old.type, old.flags)
        for section in cubin.sections:
            if section.type in (_RELA, _REL) and section.info == at:
                entry = struct.Struct("<QIIq" if section.type == _RELA else "<QII")
                moved = self.section(section.name, section.type, section.flags)
                moved.link, moved.info, moved.entry_bytes = _SYMBOLS, table.index, entry.size
                for offset, kind, symbol, *addend in entry.iter_unpack(section.data):
                    if symbol in symbols:
                        start = len(table.data) + offset
                        moved.data += entry.pack(start, kind, symbols[symbol], *addend)
        table.data += old.data

    def _symbol(self, name: str, fields: tuple[object, ...]) -> int:
        strings, table = self._sections[".strtab"].data, self._sections[".symtab"].data
        table += SYMBOL.pack(len(strings), *fields)
        strings += name.encode() + b"\0"
        return len(table) // SYMBOL.size - 1

    def file(self, header: bytes) -> bytes:
        names, starts = self._sections[".shstrtab"].data, []
        for name in self._sections:
            starts.append(len(names))
            names += name.encode() + b"\0"
        out, table = bytearray(header), bytearray(SECTION.size)
        for start, section in list(zip(starts, self._sections.values(), strict=True))[1:]:
            out += bytes(-len(out) % _ALIGNMENT)
            alignment = _ALIGNMENT if section.name.startswith(".text.") else 4
            place = (
                0,
                len(out),
                len(section.data),
                section.link,
                section.info,
                alignment,
                section.entry_bytes,
            )
            table += SECTION.pack(start, section.type, section.flags, *place)
            out += section.data
        out += bytes(-len(out) % _ALIGNMENT)
        struct.pack_into("<QQ", out, 32, 0, len(out))
        struct.pack_into("<HHHH", out, 56, 0, SECTION.size, len(self._sections), _NAMES)
        return bytes(out + table)
