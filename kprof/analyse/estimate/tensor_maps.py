"""TMA's tensor maps, which turn a tile's coordinates into addresses."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kprof.analyse.estimate.rates import SECTOR_BYTES
from kprof.analyse.trace.arithmetic import Values
from kprof.analyse.trace.launch import base_address, element_bytes
from kprof.analyse.trace.registers import ADDRESS, Registers
from kprof.read.ptx import Statement
from kprof.records.build import Argument
from kprof.records.estimate import NoEstimateError

_ELEMENT_BYTES = (1, 2, 4, 4, 8, 8, 2, 4, 4, 8, 2, 4, 4)  # by PTX's `elemtype`
_MOST_BOX_SIDE, _SWIZZLE_BYTES, _SWIZZLE_ROWS = 256, 128, 8


@dataclass
class _TensorMap:
    """Dimensions count from the innermost."""

    base: Any = 0
    element_bytes: int = 1
    box: dict[int, int] = field(default_factory=dict)
    stride_bytes: dict[int, Any] = field(default_factory=dict)  # from dimension 1 on
    run_bytes: Values | None = None  # in im2col mode, how far each pixel is from the first


class TensorMaps:
    def __init__(self, arguments: Sequence[Argument], registers: Registers) -> None:
        self._registers, self._draft = registers, _TensorMap()
        self._maps = {
            base_address(at, argument): _from_host(argument, base_address(at, argument))
            for at, argument in enumerate(arguments)
            if argument.type.startswith("tensordesc") and argument.strides
        }

    def set_up(self, statement: Statement) -> None:
        """Follow a kernel that makes its own map in shared memory, and then publishes it."""
        _, *operands = map(self._read, statement.operands.split(","))
        words, draft = statement.opcode.split("."), self._draft
        if "cp_fenceproxy" in words:
            self._maps[_first(self._read(statement.operands))] = draft
            self._draft = _TensorMap()
        elif "global_address" in words:
            draft.base = operands[0]
        elif "elemtype" in words:
            draft.element_bytes = (*_ELEMENT_BYTES, 1, 1, 1)[_first(operands[0])]
        elif "box_dim" in words:
            draft.box[_first(operands[0])] = _first(operands[1])
        elif "global_stride" in words:
            draft.stride_bytes[_first(operands[0]) + 1] = operands[1]

    def copied(self, statement: Statement) -> tuple[Values, Values, bool]:
        """Where a bulk copy starts, its sectors' offsets, and whether that is a guess."""
        guessed = self._registers.guessed
        tile = re.search(r"\[\s*(%\w+),\s*\{([^}]*)\}", statement.operands)
        if ".tensor" not in statement.opcode or not tile:
            places = list(ADDRESS.finditer(statement.operands))
            place = places[statement.opcode.find(".global") > statement.opcode.find(".shared")]
            size = self._read(statement.operands[places[1].end() :].split(",")[1])
            return (
                self._read(place[0]),
                np.arange(0, _first(size), SECTOR_BYTES),
                place[1] in guessed,
            )
        if (tensor := self._maps.get(_first(self._read(tile[1])))) is None:
            raise NoEstimateError("one of its tensor maps is not known")
        names = [word.strip() for word in tile[2].split(",")]
        corner = [self._read(name) for name in names]
        strides = {0: tensor.element_bytes, **tensor.stride_bytes}
        offsets = np.arange(0, tensor.box[0] * tensor.element_bytes, SECTOR_BYTES)
        if ".im2col" in statement.opcode:
            if tensor.run_bytes is None:
                raise NoEstimateError("the steps of its copies in TMA's im2col mode are not known")
            taps = statement.operands.rpartition("{")[2].partition("}")[0].split(",")
            for at, tap in enumerate(taps, 1):
                corner[at] = np.maximum(corner[at] + self._read(tap), 0)  # padding has no address
            offsets = (tensor.run_bytes[:, None] + offsets).ravel()
        else:
            for at in range(1, len(corner)):
                rows = np.arange(tensor.box[at]) * _first(strides[at])
                offsets = (rows[:, None] + offsets).ravel()
        start = tensor.base + sum(x * strides[at] for at, x in enumerate(corner))
        return np.asarray(start), offsets, not guessed.isdisjoint(names)

    def _read(self, operand: str) -> Values:
        if (value := self._registers.read(operand.strip())) is None:
            raise NoEstimateError("one of its bulk copies could not be followed")
        return value


def _first(values: Any) -> int:
    return int(np.ravel(values)[0])


def _from_host(argument: Argument, base: int) -> _TensorMap:
    """Triton cuts a block into boxes no wider than shared memory's swizzle."""
    size = element_bytes(argument) or 1
    block = re.findall(r"\d+", argument.type.partition("[")[2].partition("]")[0])
    box = [min(int(side), _MOST_BOX_SIDE) for side in reversed(block)]
    if len(box) > 1 and box[1] >= _SWIZZLE_ROWS:
        box[0] = min(box[0], _SWIZZLE_BYTES // size)
    strides = [stride * size for stride in reversed(argument.strides or ())]
    tensor = _TensorMap(base, size, dict(enumerate(box)), dict(enumerate(strides)))
    if (steps := re.search(r"im2col steps (\d+)x(\d+)", argument.type)) and argument.shape:
        tensor.run_bytes = _run_bytes(box[1], argument.shape, strides, *map(int, steps.groups()))
    return tensor


def _run_bytes(
    count: int, shape: Sequence[int], strides_bytes: Sequence[int], down: int, across: int
) -> Values:
    """Return the offsets of a run of pixels from the corner of an image with no padding."""
    line, col = np.divmod(np.arange(count), -(-shape[2] // across))
    image, row = np.divmod(line, -(-shape[1] // down))
    return np.asarray(np.stack([col * across, row * down, image], 1) @ strides_bytes[1:])
