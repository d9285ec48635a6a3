"""TMA's copies of a tile between a tensor and shared memory. Each is made at once."""

from __future__ import annotations

import numpy as np

from kprof.emulator import mbarriers
from kprof.emulator.floats import Array
from kprof.emulator.group import ThreadGroup, refuse, unknown_error
from kprof.emulator.instructions import PtxInstruction
from kprof.emulator.values import I32, I64, U8, U16

# As `cuTensorMapEncodeTiled` in the stand-in runtime writes it. A GPU's own is opaque.
_MAP = np.dtype(
    [
        *(("address", "i8"), ("strides_bytes", "i8", 5), ("sizes", "u4", 5), ("box", "u4", 5)),
        *(("rank", "u1"), ("element_bytes", "u1"), ("swizzle_bytes", "u1"), ("is_plain", "u1")),
        *(("first", "i2", 2), ("last", "i2", 2), ("steps", "i2", 2)),  # of `Im2colMap`
    ]
)
_CHUNK_BYTES = 16  # what a swizzle moves as one


def copy_tile(instruction: PtxInstruction, group: ThreadGroup) -> None:
    """Elements outside the tensor are loaded as zeros, and are not stored."""
    modifiers = instruction.modifiers
    if any(word.startswith(("multicast", "im2col:", "im2col_", "tile::")) for word in modifiers):
        refuse(instruction, group)
    accessor, is_load = group.batch.accessor, instruction.spaces[0] == "shared"
    tiles = group.addresses(instruction, instruction.addresses[not is_load], "shared")
    maps = group.addresses(instruction, instruction.addresses[is_load], "")
    names = instruction.operands[-1]
    corners = np.stack([group.known(instruction, name, I32, "the tile") for name in names], axis=1)
    offsets = instruction.operands[0] if "im2col" in modifiers else []
    taps = [group.known(instruction, name, U16, "the tap") for name in offsets]
    sizes = np.zeros(len(tiles), I64)
    for at, lane in enumerate(group.lanes):
        data, lost = accessor.load(instruction, maps[at] + np.arange(128), lane.repeat(128), U8)
        tensor = data[: _MAP.itemsize, 0].view(_MAP)[0]
        if lost is not None or not tensor["is_plain"] or tensor["rank"] != len(names):
            raise unknown_error(instruction, "the tensor map")
        if bool(taps) != tensor["steps"].all():
            raise unknown_error(instruction, "the tensor map")
        corner, tap = corners[at].astype(I64), [int(offset[at]) for offset in taps]
        rows = _run(tensor, corner, tap) if tap else _rows(tensor, corner)
        width, addresses, inside = _pieces(tensor, corner[0], rows)
        row_bytes = int(tensor["box"][0]) * int(tensor["element_bytes"])
        rows, within = np.divmod(np.arange(len(addresses)) * width, row_bytes)
        # A row that is shorter than the swizzle still takes all of its bytes.
        places = tiles[at] + rows * max(row_bytes, int(tensor["swizzle_bytes"])) + within
        places ^= (places >> 7 & max(int(tensor["swizzle_bytes"]) // _CHUNK_BYTES - 1, 0)) << 4
        lanes, kind = lane.repeat(len(places)), np.dtype(f"u{tensor['element_bytes']}")
        count, sizes[at] = width // kind.itemsize, len(places) * width
        if is_load:
            values = np.zeros((len(places), count), kind)
            unknown = np.zeros(values.shape, bool)
            values[inside], lost = accessor.load(
                instruction, addresses[inside], lanes[inside], kind, count
            )
            unknown[inside] = False if lost is None else lost
            accessor.store(instruction, places, lanes, values, None if lost is None else unknown)
        else:
            loaded = accessor.load(instruction, places[inside], lanes[inside], kind, count)
            accessor.store(instruction, addresses[inside], lanes[inside], *loaded)
    if is_load:
        mbarriers.complete_bytes(instruction, group, sizes)


def _rows(tensor: np.void, corner: Array) -> Array:
    """Return the coordinates of a tile's rows, along each axis but the innermost."""
    sides = tensor["box"][1 : len(corner)][::-1]
    return np.indices(sides, I64).reshape(len(sides), sides.prod())[::-1].T + corner[1:]


def _run(tensor: np.void, corner: Array, tap: list[int]) -> Array:
    """Return the column, row and image of each pixel that a copy in im2col mode visits."""
    ends = tensor["sizes"][1:3].astype(I64) + tensor["last"]
    pixel, pixels = corner[1:].copy(), []
    for _ in range(tensor["box"][1]):
        pixels.append(pixel.copy())
        for axis in range(2):
            pixel[axis] += tensor["steps"][axis]
            if pixel[axis] < ends[axis]:
                break
            pixel[axis] = tensor["first"][axis]
        else:
            pixel[2] += 1
    return np.add(pixels, [*tap, 0])


def _pieces(tensor: np.void, first: int, rows: Array) -> tuple[int, Array, Array]:
    """Return the width of the rows' pieces, their addresses, and which are inside the tensor."""
    sizes, strides = (tensor[name][: tensor["rank"]] for name in ("sizes", "strides_bytes"))
    step = _CHUNK_BYTES // int(tensor["element_bytes"])
    step = 1 if first % step or sizes[0] % step else step
    along = first + np.arange(0, int(tensor["box"][0]), step)
    addresses = (tensor["address"] + rows @ strides[1:])[:, None] + along * strides[0]
    inside = ((rows >= 0) & (rows < sizes[1:])).all(1)[:, None] & (along >= 0) & (along < sizes[0])
    return step * int(tensor["element_bytes"]), addresses.ravel(), inside.ravel()
