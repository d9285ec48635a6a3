"""What a register holds: an array with a value for each thread, or one value for them all.

A result keeps the type that its instruction gave it, and is turned into another as it is read.
So a narrow load is widened with its own sign, and no register's declared size is needed.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from kprof.emulator.floats import Array

DType = np.dtype[Any]
PRED, U8, U16, U32, U64, I32, I64, F32, F64 = (
    np.dtype(name) for name in ("?", "u1", "u2", "u4", "u8", "i4", "i8", "f4", "f8")
)
ALL = np.ones(1, PRED)  # a mask of every thread
_TYPE = re.compile(r"pred|[sub](8|16|32|64)|(b?f16|f32)(x2)?|f64|tf32|e[45]m[32]x2")
_STORAGE = {"pred": PRED, "f32": F32, "f64": F64, "f32x2": U64, "tf32": U32}
_STORAGE |= {"f16": U16, "bf16": U16, "f16x2": U32, "bf16x2": U32, "e4m3x2": U16, "e5m2x2": U16}


class CannotFollowError(Exception):
    """The launch cannot be checked beyond this point. The message follows "because"."""


class Formula(NamedTuple):
    """What an instruction computes from registers alone."""

    function: Callable[..., Any]  # gives an array, or a tuple of them
    sources: Sequence[DType]  # the instruction may leave out the last ones


def types_in(modifiers: Sequence[str]) -> list[str]:
    return [word for word in modifiers if _TYPE.fullmatch(word)]


def dtype_of(kind: str) -> DType:
    """Return the numpy type for a PTX type. Floats of 16 bits or less are held as their bits."""
    return _STORAGE.get(kind) or np.dtype(f"{'i' if kind[0] == 's' else 'u'}{int(kind[1:]) // 8}")


def read_as(values: Array, dtype: DType) -> Array:
    """Return the same bits in another type, cut or widened as a register would be."""
    if values.itemsize == dtype.itemsize and dtype is not PRED:
        return values.view(dtype)
    if values.dtype.kind == "f":
        values = values.view(f"u{values.itemsize}")
    if dtype.kind == "f":
        return values.astype(f"u{dtype.itemsize}").view(dtype)
    return values.astype(dtype)


def literal(text: str, dtype: DType) -> Array | None:
    """Return a number that is written in an instruction, or None for a name."""
    if re.fullmatch(r"~\d+", text):
        text = str(~int(text[1:]))
    if not re.match(r"-?\d", text):
        return None
    if text[:2].lower() in ("0f", "0d"):
        value = np.frombuffer(bytes.fromhex(text[2:])[::-1], F32 if len(text) == 10 else F64)
    elif re.fullmatch(r"-?\d+(\.\d*)?e[-+]?\d+|-?\d+\.\d*", text):
        value = np.array([float(text)], F64 if dtype.itemsize == 8 else F32)
    else:
        number = int(re.sub(r"^(-?)0(?=\d)", r"\g<1>0o", text.rstrip("U")), 0)
        value = np.array([number % 2**64], U64).view(I64)
    return value.astype(dtype) if dtype.kind == "f" else read_as(value, dtype)


def each(values: Array, count: int) -> Array:
    """Return a value for each of `count` threads."""
    return values if len(values) == count else values.repeat(count, axis=0)


def pack(parts: Sequence[Array], dtype: DType) -> Array:
    """Join equal parts into wider values, the first part lowest."""
    return np.stack(np.broadcast_arrays(*parts), axis=1).view(dtype)[:, 0]


def unpack(values: Array, dtype: DType) -> Array:
    """Split values into parts: a row for each thread, its lowest part first."""
    return np.ascontiguousarray(values).view(dtype).reshape(len(values), -1)
