"""Pack Python values as a kernel's parameters, by the types that its PTX declares."""

from __future__ import annotations

import ctypes
import itertools
import operator
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from kprof.errors import UnsupportedError
from kprof.read.ptx import read_module
from kprof.worker.cuda.tensor_map import TensorMap

_ADDRESS = operator.methodcaller("data_ptr")
_FLOATS = {4: "f", 8: "d"}
# PTX calls `int` unsigned too, so only what means the same either way is taken.
_INTEGERS = {1: "b", 2: "h", 4: "i", 8: "q"}


@dataclass(frozen=True)
class ParameterSlot:
    """The type of one of a kernel's parameters."""

    kind: str  # `f`, `u`, `s` or `b` as in PTX, or `struct`
    size_bytes: int


def declared(ptx: str, symbol: str, floating: Sequence[bool] = ()) -> tuple[ParameterSlot, ...]:
    """A kernel's parameters. `floating` is from the source: some PTX has a float as plain bits."""
    slots: list[ParameterSlot] = []
    for param in read_module(ptx).functions[symbol].params:
        kind = "f" if param.type[0] == "b" and any(floating[len(slots) :][:1]) else param.type[0]
        slots.append(ParameterSlot("struct" if param.is_array else kind, param.size_bytes))
    return tuple(slots)


def pack(kernel: str, slots: Sequence[ParameterSlot], values: Sequence[Any]) -> list[bytes]:
    """Return each value's bytes."""
    packer = Packer(kernel, slots, values)
    packer.fill(values)
    places = zip(packer.pointers, slots, strict=True)
    return [ctypes.string_at(address, slot.size_bytes) for address, slot in places]


class Packer:
    """A buffer for a kernel's parameters, which takes any values of the same types as `first`.

    What follows from the types is worked out once, as a launch should cost a few microseconds.
    """

    def __init__(self, kernel: str, slots: Sequence[ParameterSlot], first: Sequence[Any]) -> None:
        if len(first) != len(slots):
            raise TypeError(f"{kernel} takes {len(slots)} arguments, not {len(first)}")
        self._kernel = kernel
        self._conversions: list[tuple[int, Callable[[Any], object]]] = []
        self._codes = [self._code(at, slot, first[at]) for at, slot in enumerate(slots)]
        self._layout = struct.Struct("<" + "".join(self._codes))
        self._buffer = ctypes.create_string_buffer(self._layout.size)
        sizes = (slot.size_bytes for slot in slots)
        starts = [*itertools.accumulate(sizes, initial=ctypes.addressof(self._buffer))]
        self.pointers = (ctypes.c_void_p * len(slots))(*starts[:-1])

    def fill(self, values: Sequence[Any]) -> None:
        plain = [*values]
        for at, convert in self._conversions:
            plain[at] = convert(plain[at])
        try:
            self._layout.pack_into(self._buffer, 0, *plain)
        except (struct.error, OverflowError):
            for at, (code, value) in enumerate(zip(self._codes, plain, strict=True)):
                try:
                    struct.pack("<" + code, value)
                except (struct.error, OverflowError):
                    raise UnsupportedError(
                        f"Argument {at + 1} of {self._kernel} is {value}, "
                        f"which does not fit its {struct.calcsize('<' + code) * 8} bits."
                    ) from None

    def _code(self, at: int, slot: ParameterSlot, value: Any) -> str:
        """Return how `struct` packs a value, and note any conversion that must come first."""
        size = slot.size_bytes
        refusal = f"argument {at + 1} of {self._kernel} cannot be a {type(value).__name__}"

        def own_bytes(given: Any) -> bytes:
            # A ctypes or numpy value says its own type.
            data = given.encoded() if isinstance(given, TensorMap) else bytes(memoryview(given))
            if len(data) != size:
                raise TypeError(refusal)
            return data

        if value is None or hasattr(value, "data_ptr"):
            self._conversions.append((at, _null if value is None else _ADDRESS))
            code = "Q" if size == 8 else None
        elif not isinstance(value, (int, float)):
            self._conversions.append((at, own_bytes))
            code = f"{size}s"
        elif slot.kind == "f" or (slot.kind == "b" and isinstance(value, float)):
            code = _FLOATS.get(size)
        else:
            code = None if isinstance(value, float) or slot.kind == "struct" else _INTEGERS[size]
        if code is None:
            raise TypeError(refusal)
        return code


def _null(_: None) -> int:
    return 0
