"""The tiled kernel for rows that TMA cannot load, with k split between blocks if tiles are few."""

from __future__ import annotations

import dataclasses
import functools
import math
from typing import no_type_check

import torch
import triton
import triton.language as tl

from ..device import sm_count
from ..sizes import cdiv, clamp, next_power_of_2
from .operands import Product
from .padding import row_alignment
from .parts import add_parts
from .tiled import arguments, gemm_tiled
from .tiles import Tile

_GROUP = 8
_LAUNCH_US, _SECOND_KERNEL_US = 6.5, 1.2
_DRAM_BYTES_PER_US = 2.6e6
_LOADS_PER_US = {1: 9e3, 2: 12e3, 4: 19e3, 8: 38e3}  # elements on one SM, by those in a load


@triton.jit(do_not_specialize=["m", "size"])
@no_type_check
def gemm_split(
    a, b, c, a_scale, b_scale, bias, m, n, k,
    a_matrix, a_row, a_col, b_matrix, b_row, b_col,
    ACTIVATION: tl.constexpr, PRECISION: tl.constexpr, span, size,
    A_UNIT: tl.constexpr, B_UNIT: tl.constexpr, B_ALONG_N: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, GROUP_M: tl.constexpr,
):  # fmt: skip
    # Triton knows only whether an argument is a multiple of 16. This shows it a smaller factor.
    a_matrix, b_matrix = a_matrix // A_UNIT * A_UNIT, b_matrix // B_UNIT * B_UNIT
    part = tl.program_id(1)
    first = (part * span).to(tl.int64)
    k = tl.minimum(k - part * span, span)
    k, a_row = k // A_UNIT * A_UNIT, a_row // A_UNIT * A_UNIT
    if B_ALONG_N:
        n, b_row = n // B_UNIT * B_UNIT, b_row // B_UNIT * B_UNIT
    else:
        k, b_col = k // B_UNIT * B_UNIT, b_col // B_UNIT * B_UNIT
    gemm_tiled(
        a + first * a_col, b + first * b_row, c + part * size, a_scale, b_scale, bias, m, n, k,
        a_matrix, a_row, a_col, b_matrix, b_row, b_col,
        ACTIVATION, PRECISION, BLOCK_M, BLOCK_N, BLOCK_K, GROUP_M,
    )  # fmt: skip


@dataclasses.dataclass(frozen=True)
class Plan:
    tile: Tile
    parts: int
    time_us: float


def plan(p: Product) -> Plan:
    return _plan(*p.sizes, *_units(p), sm_count(p.a))


@functools.lru_cache(maxsize=1024)
def _plan(batch: int, m: int, n: int, k: int, a_unit: int, b_unit: int, sms: int) -> Plan:
    """Narrow loads bound this kernel. They each take a register, so its tiles are small."""
    height, width = clamp(next_power_of_2(m), 16, 128), clamp(next_power_of_2(n), 32, 128)
    fills = batch * cdiv(m, height) * cdiv(n, width) >= sms
    if fills and min(a_unit, b_unit) > 1 and min(height, width) >= 64:
        tile = Tile(height, width, 32, 8 if height == width == 128 else 4, 4, _GROUP)
    else:
        side = 64 if batch * cdiv(m, 64) * cdiv(n, 64) * cdiv(k, 128) >= sms or m <= 16 else 32
        height, width = min(height, side), min(width, side)
        if height == width == 64 and a_unit == b_unit == 1:
            tile = Tile(height, width, 32, 4, 3, _GROUP)
        else:
            warps = 8 if height == width == 64 and (a_unit == 1 or not fills) else 4
            tile = Tile(height, width, 64, warps, 3, _GROUP)
    tiles = batch * cdiv(m, height) * cdiv(n, width)
    parts = clamp(sms * 16 // tile.warps // tiles, 1, max(k // 128, 1)) if tiles < sms else 1
    steps = cdiv(tiles * parts, sms) * cdiv(k, parts * tile.k)  # on the busiest SM
    loads_us = steps * tile.k * (height / _LOADS_PER_US[a_unit] + width / _LOADS_PER_US[b_unit])
    dram_us = 2 * batch * (m * k + k * n + m * n) / _DRAM_BYTES_PER_US
    busy_us = max(loads_us, dram_us)
    return Plan(tile, parts, _LAUNCH_US + busy_us + _SECOND_KERNEL_US * (parts > 1))


def _units(p: Product) -> tuple[int, int]:
    """Return how many elements of each operand one load can take."""
    a_unit, b_unit = (
        math.gcd(8, x.shape[-1], row_alignment(x) // x.element_size()) if x.stride(-1) == 1 else 1
        for x in (p.a, p.b if p.b.stride(-1) == 1 else p.b.mT)
    )
    return a_unit, b_unit


def launch(p: Product, plan: Plan) -> torch.Tensor:
    k, tile = p.sizes[3], plan.tile
    span = cdiv(k, plan.parts * tile.k) * tile.k
    parts, first = cdiv(k, span), p
    if parts > 1:
        sums = p.c.new_empty((parts, *p.c.shape), dtype=torch.float32)
        first = dataclasses.replace(p, c=sums, bias=None, activation=None)
    gemm_split[(tile.count(p), parts)](
        *arguments(first), span, p.c.numel() if parts > 1 else 0, *_units(p), p.b.stride(-1) == 1,
        tile.m, tile.n, tile.k, tile.group, num_warps=tile.warps, num_stages=tile.stages,
    )  # fmt: skip
    if parts > 1:
        add_parts(p, first.c)
    return p.c
