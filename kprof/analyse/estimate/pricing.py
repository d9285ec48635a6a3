"""The cost of each SASS instruction in one launch, with what its addresses add."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass

from kprof.analyse.estimate import rates as gpu
from kprof.analyse.estimate.accesses import MemoryOperation, wavefronts
from kprof.analyse.estimate.instructions import (
    InstructionCost,
    cost_of,
    operand_cycles,
    tensor_memory_cost,
)
from kprof.analyse.estimate.memory import (
    Caches,
    MemoryTraffic,
    Service,
    repeats,
)
from kprof.analyse.facts.opcodes import width_bytes
from kprof.read.sass import Instruction
from kprof.records.gpus import WARP_THREADS

_GLOBAL = {"LDG", "STG", "LDGSTS", "ATOMG", "RED", "REDG", "LD", "ST", "ATOM"}
_BULK = {"UTMALDG", "UTMASTG", "UTMAREDG", "UBLKCP", "UBLKRED"}
_SHARED = {"LDS", "STS", "LDSM", "STSM", "ATOMS", "LD", "ST", "ATOM"}
_SECTORS_IN_LINE = gpu.LINE_BYTES // gpu.SECTOR_BYTES
_RETRY_CYCLES = 20  # a float is added in shared memory by compare-and-swap [shared_atomics<1>]


@dataclass(frozen=True, kw_only=True)
class Pricing:
    caches: Caches
    operations: dict[int, MemoryOperation]  # by row of the PTX
    services: dict[int, Service]  # likewise
    product_shapes: dict[int, int]  # likewise
    stack_bytes: int
    step_bytes: tuple[float, float]  # of tensors, which push the stack out of the L1 and the L2

    @functools.cached_property
    def _stack_misses(self) -> tuple[float, float]:
        """The share of the stack that the L1 cannot hold, and the share that the L2 cannot."""
        caches, shape = self.caches, self.caches.shape
        on_sm = max(self.stack_bytes * shape.warps * WARP_THREADS * shape.resident, 1)
        in_l1 = on_sm + self.step_bytes[0]
        in_l2 = on_sm * min(shape.sms, shape.blocks) + self.step_bytes[1]
        return max(1 - caches.l1_bytes / in_l1, 0), max(1 - caches.usable_l2_bytes / in_l2, 0)

    def add_stack_traffic(
        self, traffic: MemoryTraffic, own: Mapping[str, float], blocks: float
    ) -> None:
        """Add the traffic of a block's `own` stack to the launch's."""
        rates, past_l2 = self.caches.rates, self._stack_misses[1]
        traffic.l2_read_ns += own["reads"] * blocks / rates.l2_read_sectors_per_ns
        traffic.l2_write_ns += own["writes"] * blocks / rates.l2_write_sectors_per_ns
        traffic.read_bytes += own["read bytes"] * blocks * past_l2
        traffic.written_bytes += own["written bytes"] * blocks * past_l2

    def costs(self, block: list[Instruction], in_step: bool) -> list[InstructionCost]:
        """`in_step` warps all wait for the last line that any of them has asked for."""
        rates, sms = self.caches.rates, self.caches.shape.sms
        costs = [cost_of(instruction.opcode, rates, sms) for instruction in block]
        loads: dict[int, list[tuple[int, Service]]] = {}
        lines = 0.0
        for at, instruction in enumerate(block):
            name, row = instruction.name, (instruction.ptx_line or 0) - 1
            operation, service = self.operations.get(row), self.services.get(row)
            if operation and service and operation.kind == "load":
                lines += operation.lines * service.l1_misses / (1 if in_step else operation.warps)
            if name.endswith("GMMA"):
                reading = ("l1", operand_cycles(instruction.opcode, instruction.operands))
                costs[at] = costs[at]._replace(pipes=(*costs[at].pipes, reading))
            elif name in ("LDL", "STL"):
                costs[at] = self._stack_cost(instruction, operation)
            elif name.startswith("UTC") and name.endswith("MMA"):
                shape = self.product_shapes.get(row) or max(self.product_shapes.values(), default=0)
                costs[at] = tensor_memory_cost(shape, rates, sms)
            elif operation and service and name in _BULK:
                pipes = (
                    ("l1", operation.sectors / _SECTORS_IN_LINE * operation.share),
                    ("port", service.port_cycles),
                )
                costs[at] = InstructionCost(pipes, (service.miss_ns + gpu.TMA_NS) * rates.clock_ghz)
            elif operation and service and name in _GLOBAL:
                costs[at] = self._global_cost(instruction, operation, service)
                if operation.kind == "load":
                    loads.setdefault(service.tensor, []).append((at, service))
            elif operation and operation.space == "shared" and name in _SHARED:
                costs[at] = _shared_cost(instruction, operation, costs[at])
        for group in loads.values():
            # Loads of one tensor take turns to miss, and the rest find what those fetched.
            for turn, (at, service) in enumerate(group):
                misses = max(service.l1_misses, 1e-6)
                share = min(misses * len(group), 1) * (turn % round(1 / misses) == 0)
                waited = max(share * service.miss_ns * rates.clock_ghz, gpu.L1_LATENCY_CYCLES)
                costs[at] = costs[at]._replace(latency_cycles=waited)
        late = 1 + gpu.STRAGGLING * (1 - 1 / max(lines, 1))
        return [
            cost._replace(latency_cycles=cost.latency_cycles * late) if cost.leaves_sm else cost
            for cost in costs
        ]

    def _global_cost(
        self, instruction: Instruction, operation: MemoryOperation, service: Service
    ) -> InstructionCost:
        cycles = max(operation.wavefronts, operation.lines / gpu.L1_LINES_PER_CYCLE)
        port = service.port_cycles
        if operation.statement.opcode.startswith("wmma"):
            # A fragment takes several instructions, each of which touches 8 rows.
            cycles = max(operation.wavefronts / 4, operation.lines / gpu.L1_LINES_PER_CYCLE / 2)
            port = port * width_bytes(instruction.opcode) / 16
        elif instruction.name == "LDGSTS":
            # Each pass beyond the first that its writes need comes on top of its reads.
            cycles = max(operation.lines, operation.sectors / _SECTORS_IN_LINE)
            cycles += max(operation.target_wavefronts - operation.warps, 0)
        pipes = (("l1", cycles * operation.share), ("port", port))
        return InstructionCost(pipes, service.miss_ns * self.caches.rates.clock_ghz)

    def _stack_cost(
        self, instruction: Instruction, operation: MemoryOperation | None
    ) -> InstructionCost:
        """The stack interleaves threads' words, so a warp that agrees on an index uses one line."""
        lines = max(width_bytes(instruction.opcode) / 4, 1)
        sectors = lines * _SECTORS_IN_LINE
        slots, read_bytes, written_bytes = sectors, float(gpu.SECTOR_BYTES), float(gpu.SECTOR_BYTES)
        if operation and operation.space == "local" and operation.distinct > operation.warps:
            lines *= operation.distinct / operation.warps
            sectors = max(sectors, min(lines * 2, WARP_THREADS))
            slots, (read_bytes, written_bytes) = sectors + lines, self.caches.rates.lone_bytes
        cycles = max(lines / gpu.L1_LINES_PER_CYCLE, sectors / _SECTORS_IN_LINE)
        if instruction.name == "STL":
            moved = ("writes", slots), ("written bytes", sectors * written_bytes)
            return InstructionCost((("l1", cycles), ("port", slots)), stack_traffic=moved)
        missed = sectors * self._stack_misses[0]
        waited = (
            min(missed, 1)
            * self.caches.latency_ns(self._stack_misses[1])
            * self.caches.rates.clock_ghz
        )
        port = missed / gpu.SM_READ_SECTORS_PER_CYCLE
        return InstructionCost(
            (("l1", cycles), ("port", port)),
            max(waited, gpu.L1_LATENCY_CYCLES),
            stack_traffic=(("reads", missed), ("read bytes", missed * read_bytes)),
        )


def _shared_cost(
    instruction: Instruction, operation: MemoryOperation, usual: InstructionCost
) -> InstructionCost:
    addresses, passes = operation.typical.addresses, operation.wavefronts / operation.warps
    if operation.statement.opcode.startswith("wmma"):
        passes *= usual.pipes[0][1] / 4 if instruction.name == "LDSM" else 1 / 4
    elif operation.kind == "atomic" and "POPC" not in instruction.opcode:
        passes = max(passes, repeats(addresses, 1 << 62))
        if "CAS" in instruction.opcode:
            passes += _RETRY_CYCLES * repeats(addresses, 1 << 62)
    elif instruction.name in ("LDS", "STS"):
        width = width_bytes(instruction.opcode)
        if width > max(operation.width_bytes, 4):  # ptxas joined several
            passes = float(wavefronts(addresses, width).sum()) / operation.warps
    return usual._replace(pipes=(("l1", passes * operation.warps * operation.share),))
