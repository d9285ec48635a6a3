"""Run a few blocks of two configs of a CUDA kernel on the CPU, and compare what they write."""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kprof.analyse.code import Code
from kprof.analyse.trace.launch import base_address, element_bytes, span_bytes
from kprof.emulator.launch import LaunchState, PtxLaunch
from kprof.emulator.memory import DeviceBuffer
from kprof.emulator.steps import AbortedError
from kprof.emulator.values import CannotFollowError
from kprof.emulator.variables import lay_out
from kprof.records.build import Argument

_PERIOD = 65521  # of the inputs: a prime, so that no tile sees the same values as its neighbour
_MOST_BYTES, _MOST_COST, _MOST_BLOCKS = 1 << 30, 2e9, 4096
_BATCH_THREADS = 1 << 15
_TOLERANCE = {2: 3e-2, 4: 1e-3, 8: 1e-3}  # by an element's bytes, for sums in another order


class _ChangedElements(NamedTuple):
    indexes: NDArray[np.intp]
    values: NDArray[np.float64]


class _Emulated(NamedTuple):
    tensors: dict[Argument, _ChangedElements]
    defects: set[str]


def result_fault(before: Code, after: Code) -> str | None:
    """A clause on how the results differ. `CannotFollowError` if they cannot be compared."""
    old_grid, new_grid = before.build.grid, after.build.grid
    assert old_grid and new_grid
    is_summed = any(re.match(r"(atom|red)\.(?!.*shared)", s.opcode) for s in before.ptx.statements)
    blocks = _same_share(old_grid, new_grid) if is_summed else map(_corners, (old_grid, new_grid))
    old, new = map(_emulate, (before, after), blocks)
    defects = new.defects - old.defects
    if defects and (share := math.prod(old_grid) // math.prod(new_grid)) > 1:
        # The original may have them too, in the blocks that do the work of the first two new ones.
        defects -= _emulate(before, [*range(min(2 * share, _MOST_BLOCKS))]).defects
    for kind in defects:
        return f"it would have a defect ({kind})"
    compared = 0
    for tensor, was in old.tensors.items():
        now = next((own for other, own in new.tensors.items() if other.name == tensor.name), None)
        # The last block ends where the data does.
        if now is None or (old_grid != new_grid and was.indexes[-1] != now.indexes[-1]):
            return f"it would write other elements of `{tensor.name}`"
        _, at_old, at_new = np.intersect1d(was.indexes, now.indexes, True, return_indices=True)
        tolerance = _TOLERANCE.get(element_bytes(tensor) or 0, 0) * _is_float(tensor)
        scale = tolerance * np.nan_to_num(np.abs(was.values), posinf=0).mean()
        if not np.allclose(was.values[at_old], now.values[at_new], tolerance, scale, True):
            return f"`{tensor.name}` would get other values"
        compared += len(at_old)
    if not compared:
        raise CannotFollowError("its sampled blocks write nothing in common")
    return None


def _corners(grid: tuple[int, int, int]) -> list[int]:
    last = math.prod(grid) - 1
    return sorted({min(block, last) for block in (0, 1, grid[0], grid[0] * grid[1], last)})


def _same_share(*grids: tuple[int, int, int]) -> Iterator[list[int]]:
    """The first blocks of each grid that do the same part of the work, for atomics to add up."""
    counts = [math.prod(grid) for grid in grids]
    parts = math.gcd(*counts) if all(grid[1:] == (1, 1) for grid in grids) else 1
    parts = parts if counts[0] != counts[1] else 1
    if max(counts) // parts > _MOST_BLOCKS:
        raise CannotFollowError("its atomics add up too many blocks")
    return ([*range(count // parts)] for count in counts)


def _emulate(code: Code, blocks: list[int]) -> _Emulated:
    build, ptx = code.build, "\n".join(row.text for row in code.rows("ptx"))
    assert build.grid and build.block
    tensors = {at: a for at, a in enumerate(build.arguments) if span_bytes(a)}
    if sum(span_bytes(tensor) or 0 for tensor in tensors.values()) > _MOST_BYTES:
        raise CannotFollowError("its tensors are too large")
    data = {at: _input(tensor, at) for at, tensor in tensors.items()}
    buffers = {at: DeviceBuffer(own.view(np.uint8), own.nbytes) for at, own in data.items()}
    variables = lay_out(ptx, {})
    state = LaunchState(
        PtxLaunch(
            name=build.kernel,
            ptx=ptx,
            symbol=build.symbol or build.kernel,
            grid=build.grid,
            block=build.block,
            shared_bytes=build.dynamic_shared_bytes or 0,
            parameters=[*_parameters(code, ptx)],
            buffers=[
                *((base_address(at, tensors[at]), buffer) for at, buffer in buffers.items()),
                *variables.values(),
            ],
            variables={name: address for name, (address, _) in variables.items()},
        )
    )
    with contextlib.suppress(AbortedError):
        size = _BATCH_THREADS // math.prod(build.block)
        for first in range(0, len(blocks), size):
            state.run(blocks[first : first + size], _MOST_COST - state.cost)
    written = {}
    for at in (at for at, buffer in buffers.items() if buffer in state.accessor.written):
        if len(indexes := np.flatnonzero(data[at] != _input(tensors[at], at))):
            written[tensors[at]] = _ChangedElements(
                indexes, _numbers(tensors[at], data[at][indexes])
            )
    return _Emulated(written, {defect.kind for defect in state.reports.by_level["defect"].values()})


def _parameters(code: Code, ptx: str) -> Iterator[bytes]:
    if len(code.ptx.params) != len(code.build.arguments):
        raise CannotFollowError("its arguments are not known")
    for at, (symbol, argument) in enumerate(
        zip(code.ptx.params, code.build.arguments, strict=True)
    ):
        declared = re.search(rf"\.param \.([usbf])(\d+)[^\n]* {re.escape(symbol)}\b(?!\[)", ptx)
        value = argument.value if argument.shape is None else base_address(at, argument)
        if not declared or not isinstance(value, (int, float)):
            raise CannotFollowError(f"`{argument.name}` is not known")
        is_float = declared[1] == "f" or isinstance(value, float)
        yield np.array(value).astype(f"{'f' if is_float else 'i'}{int(declared[2]) // 8}").tobytes()


def _is_float(tensor: Argument) -> bool:
    return tensor.type in ("*fp16", "*bf16", "*fp32", "*fp64")


def _input(tensor: Argument, seed: int) -> NDArray[Any]:
    """A tensor's bits. Integers are small, as they may be indexes."""
    size, random = element_bytes(tensor) or 1, np.random.default_rng(seed)
    pattern: NDArray[Any] = random.integers(0, 4, _PERIOD).astype(f"i{min(size, 8)}")
    if tensor.type == "*bf16":
        pattern = random.uniform(0.1, 1, _PERIOD).astype("f4").view("i2")[1::2]
    elif _is_float(tensor):
        pattern = random.uniform(0.1, 1, _PERIOD).astype(f"f{size}").view(f"i{size}")
    count = (span_bytes(tensor) or 0) // pattern.itemsize
    return np.tile(pattern, count // _PERIOD + 1)[:count]


def _numbers(tensor: Argument, bits: NDArray[Any]) -> NDArray[np.float64]:
    if tensor.type == "*bf16":
        bits = (bits.astype("i4") << 16).view("f4")
    return (bits.view(f"f{bits.itemsize}") if _is_float(tensor) else bits).astype(np.float64)
