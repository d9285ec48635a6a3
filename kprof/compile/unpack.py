"""Write out the cubins and the PTX files inside a library or an executable."""

from __future__ import annotations

import mmap
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from kprof.capture.scratch import scratch_folder
from kprof.compile.compilers import beside_nvcc
from kprof.processes import process
from kprof.processes.programs import require_tool

# The magic number, the version, the size of this header, and then that of the rest.
_FATBIN = re.compile(rb"\x50\xed\x55\xba\x01\x00\x10\x00(.{8})", re.S)
_EXTRACTED = re.compile(r"^Extracting .*? \d+: (.+?\.(?:cubin|ptx))(?: |$)", re.M)


def unpack(binary: Path, folder: Path) -> tuple[list[Path], list[Path]]:
    """Return the cubins and the PTX files, which are written into `folder`."""
    for tool in (require_tool("cuobjdump"), *beside_nvcc("cuobjdump")):
        names = Counter(_extract(tool, binary, folder))
        if repeated := {name for name, count in names.items() if count > 1}:
            _extract_apart(tool, binary, folder, repeated)
        if any(folder.iterdir()):
            break
    return sorted(folder.glob("*.cubin")), sorted(folder.glob("*.ptx"))


def _extract(tool: Path, binary: Path, folder: Path) -> list[str]:
    """Return the name of each file that cuobjdump wrote."""
    said: list[str] = []
    for option in ("-xelf", "-xptx"):
        process.run([str(tool), option, "all", str(binary)], folder=folder, on_output=said.append)
    return _EXTRACTED.findall("".join(said))


def _extract_apart(tool: Path, binary: Path, folder: Path, names: set[str]) -> None:
    """Get back the files that overwrote each other, as their sources have one name."""
    stems = {name.rsplit(".", 2)[0].encode() for name in names}
    for index, fatbin in enumerate(_fatbins(binary)):
        if not any(stem in fatbin for stem in stems):
            continue
        with scratch_folder() as scratch:
            (scratch / "fatbin").write_bytes(fatbin)
            for name in names.intersection(_extract(tool, scratch / "fatbin", scratch)):
                (folder / name).unlink(missing_ok=True)
                (folder / f"{index}.{name}").write_bytes((scratch / name).read_bytes())


def _fatbins(binary: Path) -> Iterator[bytes]:
    """Yield the fatbin of each source file."""
    with binary.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        spans = [(head.start(), head.end(), head[1]) for head in _FATBIN.finditer(data)]
        for start, body, size in spans:
            if (end := body + int.from_bytes(size, "little")) <= len(data):
                yield data[start:end]
