"""What CUDA source does with a macro, as far as its text tells, whatever it is called."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from kprof.read.cuda_source import PARENTHESES, without_comments

_CAST = re.compile(r"\((?:\s*(?:unsigned|long|int|size_t|u?int\d+_t)\b)+\s*\)")
_OPERAND = rf"(?:[\w.]+(?:{PARENTHESES})?(?:\[[^\]]*\])*|{PARENTHESES})"
_PRODUCT = re.compile(rf"{_OPERAND}(?:\s*\*\s*{_OPERAND})+")
_CONSTANT = re.compile(r"#\s*define\s+(\w+)\b([^\n]*)|\bconst(?:expr)?\s[\w\s]*?(\w+)\s*=([^;]*)")
_ASSIGNMENT = re.compile(rf"\b(\w+)\s*\+?=(?!=)((?:[^;,()]|{PARENTHESES})*)")
_HINTS = re.compile(r"#\s*pragma\s+unroll[^\n]*|(__launch_bounds__\s*\([^,()]*),[^)]*")
_SHARED = re.compile(r"__shared__[^;]*")
_GUARD = re.compile(r"#\s*(?:ifndef|define)\s+\w+")


@dataclass(frozen=True, kw_only=True)
class MacroUse:
    axes: frozenset[int]  # of the grid, whose block indexes it scales
    is_step: bool  # of a loop
    is_per_thread: bool  # it multiplies `blockDim`, so it is not the block's size itself
    is_passed_on: bool  # to a template or a function, which may do either
    is_hint: bool  # only for the compiler: an unroll count, or the blocks that an SM should hold
    is_padding: bool  # only added to the sizes of shared arrays

    @property
    def keeps_grid(self) -> bool:
        return not (self.axes or self.is_passed_on)


def macro_use(text: str, macro: str) -> MacroUse:
    """`macro` may also be `blockDim`."""
    code = _CAST.sub(" ", without_comments(text))
    aliases = {macro}
    for match in _CONSTANT.finditer(code):
        name, value = match[1] or match[3], match[2] or match[4] or ""
        if aliases & _words(value) and not {"blockIdx", "threadIdx"} & _words(value):
            aliases.add(name)
    own = rf"\b(?:{'|'.join(map(re.escape, aliases))})\b"
    indexes = _block_indexes(code)
    axes = {
        axis
        for operands in _products(code)
        for size in operands
        if re.search(own, size) and not _axes(size, indexes)
        for other in operands
        for axis in _axes(other, indexes)
    }
    used = _GUARD.sub("", code)
    unhinted = _HINTS.sub(r"\1", used)
    is_padded = bool(re.search(rf"\+\s*{own}", " ".join(_SHARED.findall(used))))
    called = rf"\b(?!(?:if|for|while|static_assert|__\w+)\b)\w+\s*\([^;()]*{own}"
    return MacroUse(
        axes=frozenset(axes),
        is_step=bool(
            re.search(rf"\bfor\s*\([^;]*;(?:[^;]*/\s*{own}|[^;]*;[^;{{)]*\+=[^;{{)]*{own})", code)
        ),
        is_per_thread=any(
            re.search(own, first) and "blockDim" in second
            for operands in _products(code)
            for first, second in itertools.permutations(operands, 2)
        ),
        is_passed_on=bool(re.search(rf"\w<[\w\s,]*{own}[\w\s,]*>|{called}", unhinted)),
        is_hint=bool(re.search(own, used)) and not re.search(own, unhinted),
        is_padding=is_padded and not re.search(own, _SHARED.sub("", used)),
    )


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))


def _block_indexes(code: str) -> dict[str, set[int]]:
    """The variables that are computed from `blockIdx`, with its axes."""
    indexes = {f"blockIdx.{letter}": {axis} for axis, letter in enumerate("xyz")}
    for name, value in _ASSIGNMENT.findall(code):
        indexes.setdefault(name, set()).update(_axes(value, indexes))
    return indexes


def _axes(text: str, indexes: dict[str, set[int]]) -> set[int]:
    """The axes that an expression's value follows. What it loads follows none."""
    names = re.findall(r"[\w.]+", re.sub(r"[\w.]+(?:\[[^\]]*\])+", "", text))
    return {axis for name in names for axis in indexes.get(name, ())}


def _products(code: str) -> Iterator[list[str]]:
    """The operands of each chain of multiplications, also inside brackets."""
    starts = (match.start() for match in re.finditer(r"(?<![\w.])[\w(]", code))
    for start in starts:
        if product := _PRODUCT.match(code, start):
            yield re.findall(_OPERAND, product[0])
