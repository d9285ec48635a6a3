"""Where a launch's global accesses are served from, and how busy they keep the L2 and DRAM."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from kprof.analyse.estimate import rates as gpu
from kprof.analyse.estimate.accesses import MemoryOperation
from kprof.analyse.estimate.footprint import TensorFootprint, read_back
from kprof.analyse.estimate.rates import DRAM_ACCESS_BYTES, LINE_BYTES, SECTOR_BYTES, Rates
from kprof.analyse.estimate.sample import LaunchShape

_PAST_L1 = (".cg", ".bulk", ".cv", ".volatile", ".acquire", ".relaxed")


class Service(NamedTuple):
    """How one warp's access is served."""

    port_cycles: float  # of its SM's link to the L2
    l1_misses: float = 1  # the share of such loads that wait for more than the L1
    miss_ns: float = 0
    tensor: int = -1


@dataclass
class MemoryTraffic:
    """A launch's traffic past the L1."""

    l2_read_ns: float = 0
    l2_write_ns: float = 0
    atomic_ns: float = 0  # at the busiest tensor
    read_bytes: float = 0  # of DRAM
    written_bytes: float = 0
    step_bytes: tuple[float, float] = (0, 0)  # that a step brings into an L1, and into the L2
    services: dict[int, Service] = field(default_factory=dict)  # by row of the PTX
    moved: dict[TensorFootprint, tuple[float, float]] = field(
        default_factory=dict
    )  # L2 and DRAM bytes


@dataclass(frozen=True, kw_only=True)
class Caches:
    rates: Rates
    shape: LaunchShape
    l1_bytes: float  # what shared memory leaves
    l2_bytes: float

    @property
    def usable_l2_bytes(self) -> float:
        return self.l2_bytes * gpu.L2_USABLE

    def latency_ns(self, from_dram: float) -> float:
        rates = self.rates
        return rates.l2_latency_ns + min(from_dram, 1) * (
            rates.dram_latency_ns - rates.l2_latency_ns
        )

    def dram_ns(self, read_bytes: float, written_bytes: float) -> float:
        """Writes that are still in the L2 at the end cost nothing. Turning the bus around does."""
        written = max(written_bytes - self.l2_bytes * gpu.L2_DIRTY, 0)
        mixed = 2 * min(read_bytes, written)
        alone = read_bytes + written - mixed
        return (
            alone / self.rates.dram_read_bytes_per_ns + mixed / self.rates.dram_mixed_bytes_per_ns
        )


def overflow(size: float, capacity: float) -> float:
    """The share of reuses that miss: none while the data fits, and all at twice the capacity."""
    return min(max(size / capacity - 1, 0), 1)


def traffic_of(footprints: list[TensorFootprint], caches: Caches, scale: float) -> MemoryTraffic:
    """`scale` is an average block's work over that of the block that was traced."""
    traffic, shape = MemoryTraffic(), caches.shape
    blocks = shape.blocks * scale
    loads = [footprint for footprint in footprints if footprint.kind == "load"]
    cached = [footprint for footprint in loads if not _passes_l1(footprint.operations[0])]
    l1_step_bytes = sum(f.step_lines * _copies(f, shape) for f in cached)
    step_misses = overflow(l1_step_bytes, caches.l1_bytes)
    loop_misses = overflow(
        sum(f.block_sectors * _copies(f, shape) for f in cached), caches.l1_bytes
    )
    wave_bytes = sum(footprint.wave for footprint in footprints)
    loaded = {footprint.operations[0].tensor for footprint in loads}
    own = read_back(footprints)
    l2_step_bytes = sum(f.wave * min(f.step_lines / f.block, 1) for f in footprints)
    traffic.step_bytes = l1_step_bytes, l2_step_bytes
    lone_read_bytes, lone_write_bytes = caches.rates.lone_bytes
    evicted = overflow(_open_lines_bytes(footprints), caches.usable_l2_bytes)
    for footprint in footprints:
        dram = _dram_bytes(footprint, caches, wave_bytes, blocks)
        dram -= own.get(footprint, 0) * (1 - overflow(wave_bytes, caches.usable_l2_bytes))
        is_load, l2_bytes = footprint.kind == "load", footprint.requested
        if is_load:
            l2_bytes = _l2_bytes(footprint, caches, step_misses, loop_misses)
        lone = _lone_sectors(footprint, caches, dram, l2_bytes * blocks, evicted)
        if is_load:
            dram = max(dram, lone * DRAM_ACCESS_BYTES)
            _add_loads(traffic, footprint, caches, l2_bytes, dram / blocks, blocks)
            traffic.read_bytes += dram + lone * (lone_read_bytes - DRAM_ACCESS_BYTES)
        else:
            dram = max(dram, lone * SECTOR_BYTES)
            _add_writes(traffic, footprint, caches, blocks)
            traffic.written_bytes += dram + lone * (lone_write_bytes - SECTOR_BYTES)
            # The L2 must read what it changes only in part.
            in_part = footprint.kind == "atomic" or footprint.useful < 0.9 * footprint.launch
            in_part |= footprint.guessed and footprint.is_strided
            if in_part and footprint.operations[0].tensor not in loaded:
                traffic.read_bytes += dram + lone * (lone_read_bytes - SECTOR_BYTES)
        traffic.moved[footprint] = l2_bytes * blocks, dram
    return traffic


def _open_lines_bytes(footprints: list[TensorFootprint]) -> float:
    """The lines that a wave's threads are working through, each at one of its own."""
    by_tensor = {
        f.operations[0].tensor: max(op.lines for op in f.operations) * f.groups
        for f in footprints
        if f.is_strided and not f.guessed
    }
    return sum(by_tensor.values()) * LINE_BYTES


def _lone_sectors(
    footprint: TensorFootprint, caches: Caches, dram_bytes: float, l2_bytes: float, evicted: float
) -> float:
    """How many sectors DRAM moves with no neighbour, each at the cost of opening a row.

    `evicted` is the share of lines that leave the L2 before their thread comes back to them.
    """
    if not footprint.is_strided:
        return 0
    if not (footprint.guessed or footprint.is_sparse):
        own = footprint.groups / caches.shape.wave_blocks
        return evicted * own * l2_bytes / SECTOR_BYTES
    if footprint.kind == "load":
        return dram_bytes / DRAM_ACCESS_BYTES
    kept = caches.usable_l2_bytes / (SECTOR_BYTES if footprint.guessed else LINE_BYTES)
    return max(dram_bytes / SECTOR_BYTES - kept, 0)


def _passes_l1(operation: MemoryOperation) -> bool:
    return any(word in operation.statement.opcode for word in _PAST_L1)


def _copies(footprint: TensorFootprint, shape: LaunchShape) -> float:
    """How many different footprints the blocks on one SM have, if they were dealt at random."""
    if footprint.groups >= shape.wave_blocks:
        return shape.resident
    return float(footprint.groups * (1 - (1 - 1 / footprint.groups) ** shape.resident))


def _l2_bytes(
    footprint: TensorFootprint, caches: Caches, step_misses: float, loop_misses: float
) -> float:
    """What a block's loads fetch from the L2."""
    shape = caches.shape
    asked = SECTOR_BYTES * sum(op.count * op.sectors for op in footprint.operations)
    if _passes_l1(footprint.operations[0]):
        return asked
    once_an_sm = footprint.launch * min(shape.sms / shape.blocks, 1)
    if footprint.guessed:
        return max(asked * (1 - caches.l1_bytes / footprint.launch), min(asked, once_an_sm))
    fetched = footprint.block_sectors + loop_misses * (footprint.fresh - footprint.block_sectors)
    fetched *= _copies(footprint, shape) / shape.resident
    if footprint.launch < caches.l1_bytes / 2:
        fetched = min(fetched, once_an_sm)
    return fetched + step_misses * (footprint.requested - fetched)


def _dram_bytes(
    footprint: TensorFootprint, caches: Caches, wave_bytes: float, blocks: float
) -> float:
    shape, capacity = caches.shape, caches.usable_l2_bytes
    if footprint.guessed:
        again = footprint.block * blocks * footprint.groups / shape.wave_blocks - footprint.launch
        missed = 1 - caches.l2_bytes * gpu.L2_USABLE_BY_ALL / footprint.launch
        return footprint.launch + max(again, 0) * max(missed, 0)
    every_wave = max(footprint.wave * shape.blocks / shape.wave_blocks, footprint.launch)
    misses = overflow(max(wave_bytes, footprint.launch), capacity)
    total = footprint.launch + (every_wave - footprint.launch) * misses
    passes = footprint.fresh / footprint.block_sectors
    return total * (
        1
        + max(passes - 1, 0)
        * overflow(wave_bytes, capacity)
        * overflow(footprint.wave, capacity / 4)
    )


def _add_loads(
    traffic: MemoryTraffic,
    footprint: TensorFootprint,
    caches: Caches,
    l2_bytes: float,
    dram_bytes: float,
    blocks: float,
) -> None:
    rates, operations = caches.rates, footprint.operations
    sectors = l2_bytes / SECTOR_BYTES
    missed = sectors / sum(operation.count * operation.sectors for operation in operations)
    lines = missed * sum(operation.count * operation.lines for operation in operations)
    busy_ns = max(sectors / rates.l2_read_sectors_per_ns, lines / rates.l2_read_lines_per_ns)
    # Neighbouring SMs that ask for one line at once get it from one read [together].
    traffic.l2_read_ns += busy_ns * blocks * (1 - footprint.paired / 2)
    # Blocks that share a line come to it together, so they all wait while DRAM sends it.
    sharers = (
        1 if footprint.guessed else footprint.block * caches.shape.wave_blocks / footprint.wave
    )
    from_dram = max(dram_bytes / l2_bytes, dram_bytes * sharers / max(footprint.fresh, l2_bytes))
    for operation in operations:
        cycles = max(operation.sectors / gpu.SM_READ_SECTORS_PER_CYCLE, operation.lines)
        traffic.services[operation.statement.row] = Service(
            cycles * missed * operation.share,
            min(l2_bytes / footprint.requested, 1),
            caches.latency_ns(from_dram),
            operation.tensor,
        )


def _add_writes(
    traffic: MemoryTraffic, footprint: TensorFootprint, caches: Caches, blocks: float
) -> None:
    rates, contended_ns = caches.rates, 0.0
    for operation in footprint.operations:
        is_atomic = operation.kind == "atomic"
        slots = operation.sectors + operation.lines * (is_atomic or operation.is_partial)
        traffic.l2_write_ns += slots * operation.count * blocks / rates.l2_write_sectors_per_ns
        traffic.services[operation.statement.row] = Service(
            slots * operation.share, miss_ns=rates.l2_latency_ns
        )
        if is_atomic:
            contended_ns += _atomic_ns(operation, rates) * operation.count * blocks
    units = max(footprint.wave / gpu.ATOMIC_UNIT_BYTES, 1)
    traffic.atomic_ns = max(traffic.atomic_ns, contended_ns / units)


def _atomic_ns(operation: MemoryOperation, rates: Rates) -> float:
    """How long one run keeps the L2's atomic units busy: a pass for each repeat of an address."""
    opcode, typical = operation.statement.opcode, operation.typical
    is_float = "f16" in opcode or "f32" in opcode or "f64" in opcode
    if operation.is_combined:
        return operation.warps * rates.integer_atomic_ns
    each_ns = rates.float_atomic_ns if is_float else rates.integer_atomic_ns
    return max(
        operation.lines * repeats(typical.addresses, LINE_BYTES) * each_ns,
        operation.sectors * repeats(typical.addresses, SECTOR_BYTES) * rates.atomic_sector_ns,
    )


def repeats(addresses: np.ndarray[tuple[int, ...], np.dtype[np.int64]], unit: int) -> float:
    """How many threads of a warp share the most wanted address in a unit, on average."""
    warp = addresses[int(np.argmax((addresses >= 0).sum(-1)))]
    places, counts = np.unique(warp[warp >= 0], return_counts=True)
    starts = np.flatnonzero(np.diff(places // unit, prepend=-1))
    return float(np.maximum.reduceat(counts, starts).mean())
