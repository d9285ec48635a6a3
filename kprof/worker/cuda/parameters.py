"""Pack Python values as a kernel's parameters, by the types that its PTX declares."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from kprof.errors import UnsupportedError
from kprof.read.ptx import read_module
from kprof.worker.cuda.tensor_map import TensorMap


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


def pack(kernel: str, parameters: Sequence[ParameterSlot], values: Sequence[Any]) -> list[bytes]:
    if len(values) != len(parameters):
        raise TypeError(f"{kernel} takes {len(parameters)} arguments, not {len(values)}")
    packed = []
    for position, (parameter, value) in enumerate(zip(parameters, values, strict=True), 1):
        try:
            if type(value) is int and parameter.kind in ("u", "s", "b"):
                # PTX calls `int` unsigned too, so only what means the same either way is taken.
                packed.append(value.to_bytes(parameter.size_bytes, "little", signed=True))
                continue
            data = _bytes(parameter, value)
        except OverflowError:
            raise UnsupportedError(
                f"Argument {position} of {kernel} is {value}, "
                f"which does not fit its {parameter.size_bytes * 8} bits."
            ) from None
        if data is None or len(data) != parameter.size_bytes:
            raise TypeError(f"argument {position} of {kernel} cannot be a {type(value).__name__}")
        packed.append(data)
    return packed


def _bytes(parameter: ParameterSlot, value: Any) -> bytes | None:
    if value is None or hasattr(value, "data_ptr"):
        return struct.pack("<Q", 0 if value is None else value.data_ptr())
    if isinstance(value, TensorMap):
        return value.encoded()
    if not isinstance(value, (int, float)):
        return bytes(memoryview(value))  # a ctypes or numpy value says its own type
    if parameter.kind == "f" or (parameter.kind == "b" and isinstance(value, float)):
        return struct.pack("<f" if parameter.size_bytes == 4 else "<d", value)
    if isinstance(value, float) or parameter.kind == "struct":
        return None
    return value.to_bytes(parameter.size_bytes, "little", signed=True)  # a bool, or an enum
