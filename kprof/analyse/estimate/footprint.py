"""How much of a tensor a block, a wave and a launch touch, each byte counted once."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from kprof.analyse.estimate.accesses import MemoryOperation, WarpAddresses
from kprof.analyse.estimate.rates import DRAM_ACCESS_BYTES, LINE_BYTES, SECTOR_BYTES
from kprof.analyse.estimate.sample import LaneSample, LaunchShape
from kprof.analyse.trace.arithmetic import Values

_SPARSE = 0.6


@dataclass(frozen=True, eq=False, kw_only=True)
class TensorFootprint:
    """The loads, stores or atomics on one tensor. Sizes are in bytes."""

    operations: list[MemoryOperation]
    guessed: bool
    requested: float  # by a block, in sectors, counting once what its warps ask for together
    fresh: float  # the part of it that the same or the last step of a loop did not touch
    block_sectors: float
    step_lines: float  # what one step keeps in the L1
    block: float  # in the units that DRAM moves
    wave: float
    launch: float
    useful: float  # the part of `launch` that is asked for
    groups: float  # how many different footprints a wave's blocks have
    is_sparse: bool  # each line that it touches has one sector of it, and most lines have none
    paired: float  # the share of blocks whose neighbour has the same one

    @property
    def kind(self) -> str:
        return self.operations[0].kind

    @property
    def is_strided(self) -> bool:
        """Whether each instruction takes about one sector from each of its lines."""
        return _is_strided(self.operations)

    @property
    def first_row(self) -> int:
        return min(operation.statement.row for operation in self.operations)


def footprint_of(
    operations: list[MemoryOperation],
    span_bytes: float,
    sample: LaneSample,
    shape: LaunchShape,
    scale: float,
) -> TensorFootprint:
    """`scale` is an average block's work over that of the block that `operations` are from."""
    unit = DRAM_ACCESS_BYTES if operations[0].kind == "load" else SECTOR_BYTES
    main = max(operations, key=lambda operation: operation.count * operation.sectors)
    width, guessed = min(main.width_bytes, SECTOR_BYTES), main.typical.request.guessed
    steps = _steps(operations)
    exact, _ = _touched(steps, width)
    sectors, fresh = (max(size, exact) for size in _touched(steps, SECTOR_BYTES))
    block = sectors if unit == SECTOR_BYTES else max(_touched(steps, unit)[0], sectors)
    requested = SECTOR_BYTES * sum(
        operation.count * len(_units(operation.typical.addresses.ravel(), SECTOR_BYTES))
        for operation in operations
    )
    request = main.typical.request
    firsts = request.addresses[sample.wave][request.visit.threads[sample.wave]]
    spread = request.addresses[sample.spread][request.visit.threads[sample.spread]]
    ends = [
        int(end) + skipped
        for step in steps
        for end in step.addresses[[0, -1]]
        for skipped in (0, int(step.stride_bytes * max(step.weight - 1, 0)))
    ]
    extent = unit + max(ends) - min(ends)
    apart, exactly_apart = (
        len(_units(firsts, size)) / len(firsts) if len(firsts) else 1 for size in (unit, 1)
    )
    pairs = firsts[: len(firsts) // 2 * 2].reshape(-1, 2)
    if guessed or not len(firsts) or not len(spread):
        wave = launch = span_bytes
    else:
        wave = (int(np.ptp(firsts)) * shape.wave_blocks / len(firsts)) + extent
        launch = max(int(np.ptp(spread)) + extent, wave)
        if np.ptp(spread) == 0 == np.ptp(firsts):
            launch = block
    reach = launch
    launch = min(launch, span_bytes + unit, block * scale * apart * shape.blocks)
    heaviest = max(steps, key=lambda step: step.weight * len(step.addresses))
    is_sparse = _is_strided(operations) and launch < _SPARSE * reach
    return TensorFootprint(
        operations=operations,
        guessed=guessed,
        requested=requested,
        fresh=min(fresh, requested),
        block_sectors=min(sectors, requested),
        step_lines=len(_units(heaviest.addresses, LINE_BYTES)) * LINE_BYTES,
        block=block,
        wave=min(wave, launch, block * scale * apart * shape.wave_blocks),
        launch=launch,
        useful=min(launch, exact * scale * exactly_apart * shape.blocks),
        groups=max(apart * shape.wave_blocks, 1),
        is_sparse=is_sparse and _touched(steps, LINE_BYTES)[0] > 2 * sectors,
        paired=np.count_nonzero(pairs[:, 0] == pairs[:, 1]) / max(len(pairs), 1),
    )


def _is_strided(operations: list[MemoryOperation]) -> bool:
    return all(operation.sectors < 2 * operation.lines for operation in operations)


def read_back(footprints: list[TensorFootprint]) -> dict[TensorFootprint, float]:
    """For loads that follow stores to their tensor, the bytes that the launch may have written."""
    stores = {f.operations[0].tensor: f for f in footprints if f.kind == "store"}
    return {
        load: min(store.launch, load.launch)
        for load in footprints
        if load.kind == "load" and (store := stores.get(load.operations[0].tensor))
        if store.first_row < load.first_row
    }


@dataclass(frozen=True)
class _LoopStep:
    """The accesses of one step of a loop, or of the code outside loops."""

    entry: tuple[int, int]
    addresses: Values  # sorted
    weight: float
    stride_bytes: int  # from the step before


def _steps(operations: list[MemoryOperation]) -> list[_LoopStep]:
    grouped: dict[tuple[int, int, int], list[tuple[WarpAddresses, int]]] = {}
    for operation in operations:
        for before, run in zip([operation.runs[0], *operation.runs], operation.runs, strict=False):
            visit = run.request.visit
            stride = int(run.addresses[0, 0] - before.addresses[0, 0])
            grouped.setdefault((visit.entry, visit.loop.head, visit.turn), []).append((run, stride))
    return [
        _LoopStep(
            key[:2],
            _units(np.concatenate([run.addresses.ravel() for run, _ in runs]), 1),
            sum(run.weight for run, _ in runs) / len(runs),
            runs[0][1],
        )
        for key, runs in sorted(grouped.items())
    ]


def _touched(steps: list[_LoopStep], unit: int) -> tuple[float, float]:
    """The bytes touched in whole units: each once, and then once for each loop that comes to it."""
    parts, lengths = [], []
    for step in steps:
        addresses, length = step.addresses, 1
        if step.weight > 1 and 0 < abs(step.stride_bytes) < unit:
            # Only some steps reach a new unit, so take as many as cross one.
            length = min(unit // math.gcd(unit, step.stride_bytes), int(step.weight))
            addresses = (addresses + step.stride_bytes * np.arange(length)[:, None]).ravel()
        parts.append(_units(addresses, unit))
        lengths.append(length)
    worth = np.repeat(
        [step.weight / length for step, length in zip(steps, lengths, strict=True)],
        [len(part) for part in parts],
    )
    entries = {step.entry: at for at, step in enumerate(steps)}
    entry = np.repeat([entries[step.entry] for step in steps], [len(part) for part in parts])
    units = np.concatenate(parts)
    order = np.argsort(units, kind="stable")
    units, worth, entry = units[order], worth[order], entry[order]
    first = np.ones(len(units), np.bool_)
    first[1:] = units[1:] != units[:-1]
    once = float(worth @ first)
    first[1:] |= entry[1:] != entry[:-1]
    return once * unit, float(worth @ first) * unit


def _units(addresses: Values, unit: int) -> Values:
    """The distinct units that addresses lie in, sorted. Negative ones belong to no thread."""
    units = np.sort(addresses >> unit.bit_length() - 1)
    kept = units >= 0
    kept[1:] &= units[1:] != units[:-1]
    return units[kept]
