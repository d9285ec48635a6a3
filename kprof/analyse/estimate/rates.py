"""How fast each GPU's parts are. Adding a GPU is one row.

A name in brackets is the microbenchmark in benchmarks/estimates/micro.cu that a figure comes from.
"""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

from kprof.records.gpus import ARCHS, GPUS, KIB

SECTOR_BYTES, DRAM_ACCESS_BYTES, LINE_BYTES = 32, 64, 128
SCHEDULERS = 4
L1_LINES_PER_CYCLE = 4  # [words<1>]
SM_READ_SECTORS_PER_CYCLE = 2.8  # [together]
SM_PEAK_BYTES_PER_CYCLE = 128  # the width of its L1
L2_USABLE = 0.65  # the part of the L2 that data can count on [vectors<0>]
L2_USABLE_BY_ALL = 0.45  # less, for data that both of its halves keep [scattered<0>]
L2_DIRTY = 0.11  # the part that holds written data when a launch ends [stream<1>]
L2_MOST_DIRTY = 0.5  # each half of the L2 may hold its own copy of a line
STRAGGLING = 0.15  # the last of many lines is so much later than one [stream_steps, bulk_chain]
TMA_NS = 40  # [bulk_chain less chain<0>]
FIRST_ACCESS_NS = 400  # what a launch's first loads take longer than later ones [stream, 1 MiB]
INSTRUCTION_CACHE = 8000  # more are fetched from DRAM, at so many ns each [straight]
INSTRUCTION_FETCH_NS = 3.5
WARP_START_CYCLES = 3  # [nothing]
ATOMIC_UNIT_BYTES = 512  # atomics on so many adjacent bytes share one unit of the L2 [words<3>]
QUEUEING_NORM = 2.5  # latency and throughput add as this norm [stream_steps]
L1_LATENCY_CYCLES = 33  # shared memory's too [chain<1>]
BARRIER_CYCLES, BARRIER_WARP_CYCLES = 6, 1.6  # on top of what ptxas schedules [chain<4>]


@dataclass(frozen=True, kw_only=True)
class Rates:
    """One GPU's throughputs and latencies. The defaults were measured on an H100."""

    clock_ghz: float = 1.98
    peak_clock_ghz: float = 1.98
    tensor_clock_ghz: float = 1.755  # while every SM's tensor cores work [products]
    dram_peak_bytes_per_ns: float = 3352  # the datasheet's
    dram_read_bytes_per_ns: float = 3210  # [stream<0>]
    dram_mixed_bytes_per_ns: float = 3040  # half reads and half writes [stream<2>]
    lone_read_ns: float = 0.031  # of DRAM's time, for an access with no neighbour [scattered<0>]
    lone_write_ns: float = 0.042  # the same for a sector written back [scattered<3> less <0>]
    l2_read_sectors_per_ns: float = 255  # [vectors<0>]
    l2_read_lines_per_ns: float = 138  # [words<0>]
    l2_write_sectors_per_ns: float = 127  # [vectors<2>]
    peak_tensor_flops_per_ns: float = 1_070_000  # dense fp16, at `clock_ghz`
    wgmma_flops_per_ns: float = 877_000  # [products]
    mma_flops_per_ns: float = 640_000  # [arithmetic<1>]
    fp32_lanes: int = 128  # of one SM
    fp64_lanes: int = 64
    l1_bytes: int = 256 * KIB  # with shared memory
    launch_ns: float = 3100  # an empty kernel between two events [nothing]
    block_start_ns: float = 0.605  # from one block to the next, across the GPU [nothing]
    block_turnover_ns: float = 130  # from a block's end until the next runs in its place [nothing]
    l2_latency_ns: float = 145  # [chain<0>]
    dram_latency_ns: float = 357  # [chain<0>]
    fence_ns: float = 335  # [chain<3> less chain<2>]
    float_atomic_ns: float = 1.76  # between two on one address [words<3>]
    integer_atomic_ns: float = 0.735  # [words<4>]
    atomic_sector_ns: float = 0.63  # between two on sectors in one unit [words<3>]
    measured: bool = True

    @property
    def lone_bytes(self) -> tuple[float, float]:
        """What a lone read and a lone write cost DRAM, in bytes of a stream."""
        rate = self.dram_read_bytes_per_ns
        return self.lone_read_ns * rate, self.lone_write_ns * rate

    def with_tensor_cores(self) -> Rates:
        return dataclasses.replace(self, clock_ghz=self.tensor_clock_ghz)


_H100 = Rates()
_H200 = Rates(
    dram_peak_bytes_per_ns=4814,
    dram_read_bytes_per_ns=4630,
    dram_mixed_bytes_per_ns=4290,
    lone_read_ns=0.025,
    lone_write_ns=0.036,
    l2_read_sectors_per_ns=301,
    l2_read_lines_per_ns=163,
    l2_write_sectors_per_ns=145,
    launch_ns=2700,
    l2_latency_ns=143,
    dram_latency_ns=346,
    fence_ns=250,
)
_H100_DATASHEET_TFLOPS = 989


def _from_datasheet(key: str, clock_ghz: float, gb_per_s: float, tflops: float) -> Rates:
    """Scale the H100's rates to a GPU's boost clock, memory bandwidth and dense fp16 TFLOP/s."""
    gpu, h100 = GPUS[key], _H100
    arch = ARCHS[gpu.arch]
    memory, clock = gb_per_s / h100.dram_peak_bytes_per_ns, clock_ghz / h100.clock_ghz
    l2 = max(clock * gpu.sms / GPUS["h100"].sms, memory)
    tensor = max(tflops, 1) / _H100_DATASHEET_TFLOPS
    has_async_products = arch.capability == 90 or arch.tensor_memory_columns
    return dataclasses.replace(
        h100,
        clock_ghz=clock_ghz,
        peak_clock_ghz=clock_ghz,
        tensor_clock_ghz=min(clock_ghz, h100.tensor_clock_ghz)
        if arch.capability == 90
        else clock_ghz,
        dram_peak_bytes_per_ns=gb_per_s,
        dram_read_bytes_per_ns=h100.dram_read_bytes_per_ns * memory,
        dram_mixed_bytes_per_ns=h100.dram_mixed_bytes_per_ns * memory,
        lone_read_ns=h100.lone_read_ns / memory,
        lone_write_ns=h100.lone_write_ns / memory,
        l2_read_sectors_per_ns=h100.l2_read_sectors_per_ns * l2,
        l2_read_lines_per_ns=h100.l2_read_lines_per_ns * l2,
        l2_write_sectors_per_ns=h100.l2_write_sectors_per_ns * l2,
        peak_tensor_flops_per_ns=h100.peak_tensor_flops_per_ns * tensor,
        wgmma_flops_per_ns=h100.wgmma_flops_per_ns * tensor,
        # Without them, mma.sync is the instruction that reaches the datasheet's figure.
        mma_flops_per_ns=tensor
        * (h100.mma_flops_per_ns if has_async_products else 1000 * _H100_DATASHEET_TFLOPS),
        fp32_lanes=64 if arch.capability in (60, 70, 72, 75, 80) else 128,
        fp64_lanes={60: 32, 70: 32, 80: 32, 90: 64, 100: 64}.get(arch.capability, 2),
        l1_bytes=max(arch.sm_shared_bytes + 28 * KIB, 96 * KIB),
        block_start_ns=h100.block_start_ns / clock,
        l2_latency_ns=h100.l2_latency_ns / clock,
        measured=False,
    )


# Boost clock in GHz, memory in GB/s, and dense fp16 TFLOP/s with sums in fp32.
_DATASHEETS = {
    "m40": (1.114, 288, 0),
    "p100": (1.303, 732, 0),
    "gtx1080ti": (1.582, 484, 0),
    "v100": (1.53, 900, 125),
    "xavier": (1.377, 137, 11),
    "t4": (1.59, 320, 65),
    "rtx2080ti": (1.545, 616, 54),
    "a100": (1.41, 2039, 312),
    "a30": (1.44, 933, 165),
    "rtx3090": (1.695, 936, 71),
    "rtx3080": (1.71, 760, 60),
    "rtx3060": (1.777, 360, 25),
    "a10": (1.695, 600, 125),
    "a10g": (1.71, 600, 70),
    "a40": (1.74, 696, 150),
    "a6000": (1.8, 768, 155),
    "orin": (1.3, 205, 43),
    "rtx4090": (2.52, 1008, 165),
    "rtx4080": (2.505, 717, 97),
    "rtx4070": (2.475, 504, 58),
    "rtx4060": (2.46, 272, 30),
    "l4": (2.04, 300, 121),
    "l40": (2.49, 864, 181),
    "l40s": (2.52, 864, 362),
    "h100pcie": (1.755, 2000, 756),
    "h100nvl": (1.785, 3900, 835),
    "h200nvl": (1.785, 4800, 835),
    "h800": (1.98, 3352, 989),
    "h800pcie": (1.755, 2000, 756),
    "h20": (1.98, 4000, 148),
    "gh200": (1.98, 4000, 989),
    "b200": (1.965, 8000, 2250),
    "gb200": (2.062, 8000, 2500),
    "b300": (2.032, 8000, 2250),
    "thor": (1.57, 273, 258),
    "rtx5090": (2.407, 1792, 210),
    "rtx5080": (2.617, 960, 113),
    "rtx5070": (2.512, 672, 62),
    "rtxpro6000": (2.617, 1792, 504),
    "gb10": (2.418, 273, 125),
}
RATES = {
    GPUS["h100"].name: _H100,
    GPUS["h200"].name: _H200,
    **{GPUS[key].name: _from_datasheet(key, *row) for key, row in _DATASHEETS.items()},
}
