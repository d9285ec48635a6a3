"""What each SASS instruction costs one warp: cycles of each pipe, and the wait for its result.

Throughputs are those of the table of arithmetic instructions in NVIDIA's programming guide.
"""

from __future__ import annotations

import functools
import re
from typing import NamedTuple

from kprof.analyse.estimate.rates import L1_LATENCY_CYCLES, SCHEDULERS, Rates
from kprof.analyse.facts.opcodes import class_of, width_bytes
from kprof.records.gpus import WARP_THREADS

# Each scheduler has the first of these to itself, and an SM's schedulers share the rest.
SCHEDULER_PIPES = ("issue", "fp32", "integer", "multiply", "special", "fp64", "tensor")
_FULL_RATE = ("FADD", "FMUL", "FFMA", "HADD2", "HMUL2", "HFMA2")
_SLOW_UNIT = ("MUFU", "F2F", "F2I", "I2F", "FRND", "POPC", "FLO", "BREV")
_INTEGER_CYCLES, _SPECIAL_CYCLES = 2, 8
_MOST_CYCLES_IN_SM = 100
_RESULT_CYCLES = 20  # a special function, a conversion or a special register


class InstructionCost(NamedTuple):
    pipes: tuple[tuple[str, float], ...] = ()
    latency_cycles: float = _RESULT_CYCLES  # matters only where ptxas waits on a scoreboard
    least_ns: float = 0  # its arithmetic, at the whole GPU's peak rate
    stack_traffic: tuple[tuple[str, float], ...] = ()  # past the L1

    @property
    def leaves_sm(self) -> bool:
        """Whether its result comes from the L2 or beyond."""
        return self.latency_cycles > _MOST_CYCLES_IN_SM and bool(self.pipes)


@functools.lru_cache(maxsize=4096)
def cost_of(opcode: str, rates: Rates, sms: int) -> InstructionCost:
    """The cost of an instruction, but for what depends on its addresses."""
    name, kind = opcode.partition(".")[0], class_of(opcode)
    scheduler_ns = 1 / (rates.clock_ghz * sms * SCHEDULERS)
    if kind == "tensor":
        return _tensor_cost(opcode, rates, scheduler_ns)
    scheduler_ns *= rates.clock_ghz / rates.peak_clock_ghz
    if name.startswith(_FULL_RATE):
        cycles = WARP_THREADS * SCHEDULERS / rates.fp32_lanes
        is_work = name in ("FFMA", "HFMA2") and "MMA" not in opcode
        return InstructionCost((("fp32", cycles),), least_ns=cycles * scheduler_ns * is_work)
    if kind == "fp64":
        cycles = WARP_THREADS * SCHEDULERS / rates.fp64_lanes
        return InstructionCost((("fp64", cycles),), _RESULT_CYCLES + cycles, cycles * scheduler_ns)
    if name in _SLOW_UNIT:
        return InstructionCost((("special", _SPECIAL_CYCLES),))
    if name in ("IMAD", "IDP"):
        cycles = _INTEGER_CYCLES * (2 if "WIDE" in opcode or ".HI" in opcode else 1)
        return InstructionCost((("multiply", cycles), ("fp32", cycles / 2)))
    if name in ("S2R", "S2UR", "R2UR", "VIADD"):
        return InstructionCost()
    if kind in ("integer", "move", "convert", "fp32", "fp16"):
        return InstructionCost((("integer", _INTEGER_CYCLES),))
    if name in ("SHFL", "REDUX", "MATCH"):
        return InstructionCost((("l1", 1),), L1_LATENCY_CYCLES - 8)
    if kind in ("shared", "stack"):
        words = int(opcode[-1]) if re.search(r"SM.*\.[24]$", opcode) else width_bytes(opcode) / 4
        return InstructionCost(
            (("l1", 1 if name.endswith("SM") and words < 1 else max(words, 1)),),
            L1_LATENCY_CYCLES - 8,
        )
    if name == "MEMBAR" and ("GPU" in opcode or "SYS" in opcode):
        return InstructionCost(latency_cycles=rates.fence_ns * rates.clock_ghz)
    return InstructionCost()


def _tensor_cost(opcode: str, rates: Rates, scheduler_ns: float) -> InstructionCost:
    name = opcode.partition(".")[0]
    shape = re.search(r"\.(64)x(\d+)x(\d+)|\.(16|8)x?(8)x?(\d+)", opcode)
    m, n, k = (int(size) for size in shape.groups() if size) if shape else (16, 8, 16)
    is_async = name.endswith("GMMA")
    flops = 2 * m * n * k / (SCHEDULERS if is_async else 1)
    # In units of fp16's work: narrower types go faster, and wider ones slower.
    flops *= {"I": 0.5, "Q": 0.5, "B": 1 / 16, "D": 16}.get(name[0], 2 if "TF32" in opcode else 1)
    flops /= 2 if ".SP" in opcode else 1
    rate = rates.wgmma_flops_per_ns if is_async else rates.mma_flops_per_ns
    cycles = flops / rate / scheduler_ns
    # GeForce cards go twice as fast as their datasheet's figure where sums are in fp16.
    peak = rates.peak_tensor_flops_per_ns * (2 if ".F16" in opcode and not rates.measured else 1)
    return InstructionCost((("tensor", cycles),), 2 * L1_LATENCY_CYCLES, flops / peak)


def operand_cycles(opcode: str, operands: str) -> float:
    """A warp's share of the cycles in which a `wgmma` reads its tiles from shared memory."""
    columns = int(re.findall(r"64x(\d+)", opcode)[0])
    rows = 64 if operands.split(", ")[1].startswith("gdesc") else 0
    return (rows + columns) * 32 / 128 / SCHEDULERS


def tensor_memory_cost(descriptor: int, rates: Rates, sms: int) -> InstructionCost:
    """The cost of a `tcgen05.mma`, which one thread starts for all of an SM's tensor cores."""
    rows, columns = (descriptor >> 24 & 31) * 16 or 128, (descriptor >> 17 & 63) * 8 or 128
    # Each takes 32 bytes along K whatever their type, which is the work of 16 halves.
    flops = 2 * min(rows, 128) * columns * 16
    cycles = flops / rates.wgmma_flops_per_ns * rates.clock_ghz * sms
    pipes = ("tensor", cycles * SCHEDULERS), ("l1", (rows + columns) * 32 / 128)
    return InstructionCost(pipes, least_ns=flops / rates.peak_tensor_flops_per_ns)
