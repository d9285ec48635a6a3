"""Choose how the CUDA convolution divides its work, from the sizes alone."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..sizes import cdiv, clamp, next_power_of_2, soft_max

_SM_SHARED_BYTES, _RESERVED_BYTES, _MOST_STAGES = 228 * 1024, 1024, 50
_WIDTHS = (16, 32, 48, 64, 80, 96, 128, 160, 192, 256)
_MOST_SUMS = 192 * 128  # that the registers of four warps hold


@dataclass(frozen=True)
class Sizes:
    """What a plan depends on."""

    lines: int  # rows of the result, through all images
    width: int  # of the result
    pitch: int  # positions in a row if its taps share their pixels, or 0 if they cannot
    channels: int
    filters: int
    rows: int
    cols: int
    stride: int  # along a row
    stores_vectors: bool

    def positions(self, plan: Plan) -> int:
        return self.lines * (self.pitch if plan.shifts > 1 else self.width)

    def tiles(self, plan: Plan) -> int:
        return cdiv(self.positions(plan), plan.m) * cdiv(self.filters, plan.n)

    def phases(self, plan: Plan) -> int:
        """Return how many copies of pixels a filter's row takes, for each slice of channels."""
        return self.stride if plan.shifts > 1 else self.cols

    def copies(self, plan: Plan) -> int:
        """Return how many copies of pixels a tile takes."""
        return self.rows * self.phases(plan) * cdiv(self.channels, plan.k)


@dataclass(frozen=True)
class Plan:
    """The settings of `cuda/conv_wgmma.cu`, and the blocks that are `resident` on each SM."""

    m: int
    n: int
    k: int
    groups: int = 1
    teams: int = 1
    shifts: float = 1  # taps that share a copy of pixels, on average
    splits: int = 1
    parts: int = 1
    resident: int = 1
    stages: int = 3
    pads_weights: bool = False  # to rows of whole sectors, which load faster

    @property
    def sharers(self) -> int:
        """The blocks that share a tile: `splits` in a cluster, or `parts` through memory."""
        return self.splits * self.parts

    @property
    def threads(self) -> int:
        return 160 if self.groups * self.teams == 1 else 384

    @property
    def slots(self) -> int:
        return cdiv(self.stages - 1, math.floor(self.shifts)) + 1

    @property
    def shared_bytes(self) -> int:
        rows = self.stages * self.n + self.slots * cdiv(self.m + math.ceil(self.shifts) - 1, 8) * 8
        if self.splits > 1:
            return 1024 + max(2 * rows * self.k, 4 * self.m * (self.n + 8))
        return 1024 + 8192 * self.groups * self.teams * (self.parts == 1) + 2 * rows * self.k

    @property
    def fits(self) -> bool:
        return self.resident * (self.shared_bytes + _RESERVED_BYTES) <= _SM_SHARED_BYTES


def fastest_plan(sizes: Sizes, sms: int, has_clusters: bool, **given: int) -> Plan | None:
    """Return the best plan with the `given` values of m, n, k and stages, if there is one."""
    plans = (
        replace(plan, stages=given.get("stages", plan.stages), pads_weights=pads_weights)
        for plan in candidates(sizes, sms, given.get("n"), given.get("k"))
        for pads_weights in {False, sizes.channels % 16 > 0}
        if plan.m == given.get("m", plan.m) and (has_clusters or plan.splits == 1)
    )
    usable = (plan for plan in plans if plan.stages > 1 and plan.fits)
    return min(usable, key=lambda plan: time_ns(sizes, plan, sms), default=None)


def candidates(
    sizes: Sizes, sms: int, n: int | None = None, k: int | None = None
) -> Iterator[Plan]:
    """Yield the plans that are worth comparing."""
    k = k or clamp(next_power_of_2(sizes.channels), 16, 64)
    # Of the widths that take as many tiles, the least.
    least = {cdiv(sizes.filters, width): width for width in reversed(_WIDTHS)}
    widths = [n] if n else [width for width in least.values() if width > 16 or sizes.filters <= 16]
    shifts = (1, sizes.cols / sizes.stride) if sizes.pitch else (1,)
    for width, shift in itertools.product(widths, shifts) if k <= 64 else ():
        for plan in _plans(width, k, shift):
            tiles, copies = sizes.tiles(plan), sizes.copies(plan)
            if plan.parts > 1:
                parts = min(sms // tiles, copies // 2, 32)
                if parts > 1 and sizes.stores_vectors:
                    yield replace(plan, parts=parts)
            elif plan.splits > 1:
                if plan.splits <= min(copies, plan.resident * _used(plan, sms) // tiles):
                    yield plan
            else:
                # A ring that holds whole tiles keeps their weights. A small one starts sooner.
                steps, turns = round(copies * shift), cdiv(tiles, plan.resident * sms)
                if rounds := min(plan.stages // steps, turns):
                    yield replace(plan, stages=max(rounds * steps, 2))
                if rounds < turns and plan.stages % steps:
                    yield plan


@functools.cache
def _plans(n: int, k: int, shifts: float) -> list[Plan]:
    plans = [Plan(m, n, k, teams=2) for m in (64, 128, 192, 256) if m * n <= _MOST_SUMS]
    plans += [Plan(m, n, k, resident=2) for m in (64, 128, 256) if m * n <= 128 * 64]
    shared = [Plan(m, n, k, groups=2) for m in (128, 256) if m * n <= 2 * _MOST_SUMS]
    plans += shared if n >= 128 else []
    if k == 64 and n in (32, 64, 128, 160, 256):
        plans += [replace(plan, parts=2) for plan in shared if 64 <= n <= 256 * 128 // plan.m]
        plans += [Plan(64, n, k, parts=2)] if n <= 128 else []
    for splits in (2, 3, 4, 6, 8) if k >= 32 and n in (16, 32, 64, 128) else ():
        plans += [Plan(m, n, k, splits=splits, resident=2) for m in (64, 128) if m * n <= 128 * 64]
        plans += [Plan(128, n, k, groups=2, splits=splits)] if n >= 64 and splits <= 4 else []
    filled = (deepest(replace(plan, shifts=shifts)) for plan in plans)
    return [plan for plan in filled if plan]


def deepest(plan: Plan) -> Plan | None:
    """Return the plan with as many stages as fit, or None if that is under three."""
    deeper = (replace(plan, stages=count) for count in range(3, _MOST_STAGES + 1))
    return [None, *itertools.takewhile(lambda plan: plan.fits, deeper)][-1]


def _used(plan: Plan, sms: int) -> int:
    """Return the SMs that a plan can fill. A cluster lies in one GPC, so large ones leave some."""
    return sms if plan.splits <= 2 else sms * 7 // 8


def time_ns(sizes: Sizes, plan: Plan, sms: int) -> float:
    """Estimate a plan's time, less that of a launch.

    The constants are fitted to an H100's times for up to 16 plans at each of 745 random shapes,
    in bf16, as graphs with a cold L2: first by least squares on the logarithms, weighted towards
    a shape's fastest plans, then by a random search for the least time lost by the plans chosen.
    """
    blocks, positions = sizes.tiles(plan) * plan.sharers, sizes.positions(plan)
    waves, across = cdiv(blocks, _used(plan, sms)), cdiv(sizes.filters, plan.n)
    overlap = 2 if plan.resident > 1 and waves > 1 else 1
    steps = cdiv(sizes.copies(plan), plan.sharers) * plan.shifts
    slices, straddles = cdiv(sizes.channels, plan.k), sizes.channels % 16 > 0
    depth = cdiv(sizes.channels, 16) * 16 / slices

    # Rows cost more to copy if they straddle sectors or lines, or lie past the tensor's end.
    keeps = plan.stages % steps == 0 and plan.resident * sms % across == 0
    pixels = min(plan.m, positions) / plan.shifts
    filters = min(plan.n, sizes.filters) / (waves if keeps else 1)
    rows = pixels + filters
    if straddles:
        rows += 1.05 * (pixels if plan.pads_weights else rows)
    elif slices > 1 and sizes.channels % 64:
        rows += 0.242 * rows
    no_filters = 0.921 * (-sizes.filters % plan.n) * (across > 1)
    no_pixels = 0.303 * (-positions % plan.m) / plan.shifts * (positions > plan.m)
    row = 0.649 + 0.00665 * depth * min(blocks / sms, 1)

    # A step waits for the copy engine, the tensor cores, its own instructions or the ring.
    products = 0.285 * plan.m / 64 * depth / 16 * max(plan.n, 37.0 + plan.n / 2)
    instructions = 129 + 188 * (straddles and slices > 1) / slices
    others = soft_max(products, instructions / overlap, 908 / (plan.stages - 1) / overlap)
    step = soft_max(others, row * (rows + (0 if keeps else no_filters / across)))
    last_step = soft_max(others, row * (rows + no_filters + no_pixels))

    area, pixel_count = plan.m * plan.n, sizes.lines * sizes.width
    if plan.parts > 1:
        store = 1320 + 0.099 * area + 0.00124 * plan.parts * pixel_count * sizes.filters
    elif plan.splits > 1:
        store = 1100 + 0.319 * area
    else:
        store = 333 + 0.0609 * area * (1 if sizes.stores_vectors else 7.69)
    tile = steps * step + store
    later = max(tile - 0.63 * store, tile / 2) if plan.teams * overlap > 1 else tile
    tiles = steps * last_step + store + (waves - 1) * later

    weights = sizes.filters * sizes.rows * sizes.cols * sizes.channels
    read = min(sizes.stride, sizes.rows) * min(sizes.stride, sizes.cols) * sizes.channels
    memory = (weights + pixel_count * (read + 0.268 * sizes.filters)) / 1640
    start = 8.3 * min(blocks, plan.resident * sms) + plan.shared_bytes / 111
    padding = 1980 + weights / 413 if plan.pads_weights else 0
    return start + padding + soft_max(tiles, memory)
