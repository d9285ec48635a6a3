"""PTX's integer instructions, for all of a block's threads at once.

Values are 64-bit arrays. Adding and multiplying leave them unwrapped, so that an index which
outgrew 32 bits still shows what was meant; every other instruction wraps its inputs first.
"""

from __future__ import annotations

import functools
import operator
import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.int64]
Function = Callable[..., Any]

_TYPE = re.compile(r"([sub])(8|16|32|64)|pred")
_RING: dict[str, Function] = {
    "mov": lambda a: a,
    "cvta": lambda a: a,
    "add": operator.add,
    "sub": operator.sub,
    "neg": operator.neg,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": lambda a, b: a << (b & 63),
    "bfi": lambda field, base, at, bits: base ^ (base ^ field << at) & _bits(at, bits),
    "selp": lambda a, b, chosen: np.where(chosen, a, b),
}
_COMPARISONS = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}


def wrapped(values: Values, kind: str) -> Values:
    """The values as a register of type `kind`, such as `s32`, holds them."""
    if kind == "pred" or (bits := int(kind[1:])) == 64:
        return values
    half = 1 << bits - 1 if kind[0] == "s" else 0
    return (values + half & (1 << bits) - 1) - half


@functools.lru_cache(maxsize=1024)
def function_of(opcode: str, as_meant: bool) -> Function | None:
    """The function that an integer instruction computes, or None for any other instruction.

    With `as_meant`, widening to 64 bits keeps what wrapping would lose.
    """
    name, *modifiers = opcode.split(".")
    kinds = [modifier for modifier in modifiers if _TYPE.fullmatch(modifier)]
    if not kinds or any(re.fullmatch(r"b?f\d+.*|e\dm\d.*|sat|cc", word) for word in modifiers):
        return None
    kind = kinds[-1]

    def own(values: Values) -> Values:
        return wrapped(values, kind)

    widened = (lambda values: values) if as_meant and kind[1:] == "32" else own
    if name in _RING:
        return _RING[name]
    match name, modifiers[0]:
        case "not", _:
            return (lambda a: a & 1 ^ 1) if kind == "pred" else operator.invert
        case "mul" | "mad", "lo":
            return lambda a, b, c=0: a * b + c
        case "mul" | "mad", "wide":
            return lambda a, b, c=0: widened(a) * own(b) + c
        case "mul" | "mad", "hi" if kind[1:] != "64":
            return lambda a, b, c=0: (own(a) * own(b) >> int(kind[1:])) + c
        case "mul", "hi":
            return functools.partial(_high_half, kind)
        case "cvt", _ if len(kinds) == 2:
            return widened if kinds[0][1:] == "64" else own
        case "shr", _:
            return lambda a, b: own(a) >> (b & 63)
        case "min" | "max", _:
            return lambda a, b: getattr(np, f"{name}imum")(own(a), own(b))
        case "abs", _:
            return lambda a: abs(own(a))
        case "clz", "b32":
            return lambda a: 32 - np.frexp(own(a))[1].astype(np.int64)
        case "rem", _:
            return lambda a, b: np.fmod(own(a), own(b))
        case "div", _:
            return lambda a, b: (own(a) - np.fmod(own(a), own(b))) // own(b)
        case "bfe", _:
            return functools.partial(_field, kind)
        case "setp", comparison:
            compare = getattr(operator, _COMPARISONS.get(comparison, comparison), None)
            return compare and (lambda a, b: compare(own(a), own(b)).astype(np.int64))
        case "shfl", _ if "idx" in modifiers:
            return _from_lane
    return None


def _bits(at: Values, count: Values) -> Values:
    """A field's mask. One that reaches a 32-bit register's top also takes the bits above it."""
    return np.where(at + count == 32, -1, (1 << count) - 1) << at


def _high_half(kind: str, left: Values, right: Values) -> Any:
    """The top of a 128-bit product, by which a compiler divides a 64-bit index by a constant."""
    a, b = (
        side.view(np.uint64 if kind[0] == "u" else np.int64).astype(object)
        for side in (left, right)
    )
    return ((a * b >> 64) + 2**63) % 2**64 - 2**63


def _field(kind: str, values: Values, start: Values, length: Values) -> Values:
    half = 1 << length - 1 if kind[0] == "s" else 0
    extracted: Values = ((values >> start) + half & (1 << length) - 1) - half
    return extracted


def _from_lane(values: Values, lane: Values, *_: Values) -> Any:
    if values.ndim == 0:
        return values
    return values[np.minimum(np.arange(len(values)) & ~31 | lane & 31, len(values) - 1)]
