"""Estimate the time of a schedule of the warp-specialised kernel, well enough to rank schedules.

A block's time is its steps along k and its stores, and the launch takes that or DRAM's time. The
constants were fitted to sweeps of random shapes on Hopper. An area of 1 is a tile of 128 x 256.
"""

from __future__ import annotations

import math

from ..sizes import cdiv, soft_max
from .schedule import FEW_PARTS, NEIGHBOURS, STEP, Operand, Schedule

_LAUNCH_US = 5.9
_DRAM_BYTES_PER_US = 3.3e6

# What may bound a step.
_MMA_US = 0.466  # for an area
_THROTTLED_US = 0.083  # more, when every SM draws power
_SHARED_US = 0.27e-3  # for each row that is written to shared memory or read from it
_LATENCY_US = 0.776  # of a load, which the stages in flight divide
_L2_US = 0.6e-3  # for a request from every SM
_REQUESTS_A_ROW = {128: 1.0, 64: 1.53, 32: 1.66, 16: 2.42}  # by the rows' alignment in bytes
# What adds to it.
_LOAD_POWER_US = 0.096e-3  # for each request and area
_MULTICAST_US = 0.071  # the blocks wait for each other, and the stages divide that

# Blocks that are launched one after another share a line for free. Others read it across the L2.
_FAR_DRAM, _FAR_L2, _CLUSTER_K_L2 = 0.38, 0.36, 0.37
_NEARLY = 0.38  # of that, for twice as many neighbours
_MISALIGNED_DRAM = 0.1
_LAST_WAVE = 0.15  # of the time that idle SMs would take, where DRAM is the bound

_STORE_US, _LAST_STORE_US = 1.2, 0.55  # for an area
_DRAIN_BYTES_PER_US = 7e6
_CLUSTER_US, _CLUSTER_SUM_US, _CLUSTER_SUM_AREA_US = 0.11, 0.39, 3.4
_SECOND_KERNEL_US, _PARTS_BYTES_PER_US = 1.17, 2.6e6
_MANY_PARTS_US, _NO_ROOM_US = 0.8, 3.0  # the latter where the first kernel takes every register


def usable_sms(sms: int, cluster_blocks: int) -> int:
    """A cluster must fit in one GPC, which leaves some SMs over."""
    return int(sms * {1: 1.0, 2: 1.0, 3: 0.89}.get(cluster_blocks, 0.91))


def time_us(schedule: Schedule, sms: int) -> float:
    (batch, x, y, k, _, store_cost), (down, across) = schedule.problem, schedule.units
    cluster_m, cluster_n, cluster_k = schedule.cluster
    size, parts = cluster_m * cluster_n * cluster_k, schedule.parts
    blocks = batch * down * across * size * parts
    tiles = cdiv(blocks, usable_sms(sms, size))  # on the busiest SM
    busy, area = min(blocks / sms, 1.0), schedule.height * schedule.width / (128 * 256)
    resident, band = schedule.resident, schedule.band
    far_x = _distance(across, band * across, size)
    far_y = _distance(down, down if band == down else down * across, size)

    of_x = _requests(x, down * cluster_m) / cluster_n
    of_y = _requests(y, across * cluster_n) / cluster_m
    to_l2 = (of_x + of_y) * (1 + _CLUSTER_K_L2 * (cluster_k > 1))
    to_l2 += _FAR_L2 * (of_x * far_x + of_y * far_y)
    rows_moved = schedule.height // 64 * (64 + schedule.width) + schedule.stage_bytes / 128
    stages, multicasts = schedule.stages, cluster_m * cluster_n > 1
    step = soft_max(
        area * (_MMA_US + _THROTTLED_US * busy),
        _SHARED_US * rows_moved,
        _L2_US * to_l2 * busy,
        _LATENCY_US / (stages - 1) / resident,
    )
    step += _LOAD_POWER_US * (of_x + of_y) * area + _MULTICAST_US * multicasts / stages

    sums = cdiv(k, STEP * parts * cluster_k) * step
    store = (0.06 + _STORE_US * area) * store_cost
    if schedule.pingpong:
        tile = soft_max(sums, sums / 2 + store)
    else:
        tile = sums + store * (0.64 if resident > 1 else 1.0)

    result_bytes = 2 * batch * x.rows * y.rows
    dram_bytes = result_bytes * (tiles - 1) / tiles
    for operand, far in ((x, far_x), (y, far_y)):
        waste = _FAR_DRAM * far + _MISALIGNED_DRAM * (operand.alignment < 128)
        dram_bytes += 2 * k * operand.rows * (batch if operand.is_batch else 1) * (1 + waste)
    dram = dram_bytes / _DRAM_BYTES_PER_US * (1 + _LAST_WAVE * (tiles * busy * sms / blocks - 1))

    last = result_bytes / tiles / _DRAIN_BYTES_PER_US + _CLUSTER_US * multicasts
    if parts > 1:
        last += _SECOND_KERNEL_US + 2 * parts * result_bytes / _PARTS_BYTES_PER_US
        if parts > FEW_PARTS:
            last += _MANY_PARTS_US + _NO_ROOM_US * (schedule.groups == 3 or area > 0.875)
    elif cluster_k > 1:
        last += _CLUSTER_SUM_US + _CLUSTER_SUM_AREA_US * area
    else:
        last += _LAST_STORE_US * area * store_cost
    return _LAUNCH_US + math.pow((sums + (tiles - 1) * tile) ** 3 + dram**3, 1 / 3) + last


def _requests(x: Operand, tiles: int) -> float:
    """Return the requests to L2 for one slice of an average tile."""
    rows = x.rows / tiles
    return (max(rows, 64) if x.transposed else rows) * _REQUESTS_A_ROW[x.alignment]


def _distance(sharers: int, span: int, cluster_blocks: int) -> float:
    """Return 0 to 1, for blocks that read the same lines and lie within `span` of each other."""
    if sharers == 1 or (cluster_blocks == 1 and span <= NEIGHBOURS):
        return 0.0
    return _NEARLY if cluster_blocks == 1 and span <= 2 * NEIGHBOURS else 1.0
