"""Launch the CUDA convolution for Hopper, `cuda/conv_wgmma.cu`."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from kprof.worker.cuda.kernel import CudaKernel
from kprof.worker.cuda.tensor_map import Im2colMap, TensorMap

from ..checks import is_interpreted
from ..device import CUDA_SOURCES, sm_count
from ..matmul.operands import Product
from ..matmul.parts import add_parts
from ..sizes import cdiv
from .conv_plan import Plan, Sizes, fastest_plan
from .images import Convolution, Geometry, channels_last, rows_of

_FIELDS = {"BLOCK_M": "m", "BLOCK_N": "n", "BLOCK_K": "k", "stages": "stages"}
# A tensor map holds its corners in 8 bits, and its steps in 3.
_MOST_REACH, _MOST_STRIDE = 127, 8
_UNUSED_MAPS = (bytes(128),) * 2


class _Setup(NamedTuple):
    """All of a launch that follows from its sizes and its plan."""

    launch: Callable[..., None]
    # For a whole slice of channels and for the rest, where there is one: the arguments of the
    # maps of pixels and of weights, after their tensors.
    maps: list[tuple[tuple[Any, ...], tuple[Any, ...]] | None]
    numbers: tuple[int, ...]


def choose_plan(c: Convolution, config: dict[str, int]) -> Plan | None:
    """Return None if the kernel cannot run this convolution, or has no plan with this config."""
    # kprof's emulator, which `kprof sanitize` uses with no GPU, has no clusters.
    return _plan_for(c.geometry, sm_count(c.x), not is_interpreted(), **config)


@functools.lru_cache(maxsize=1024)
def _plan_for(g: Geometry, sms: int, has_clusters: bool, /, **config: int) -> Plan | None:
    given = {_FIELDS.get(name, ""): size for name, size in config.items() if size is not None}
    reach, sizes = max(*g.weight_shape[2:], *g.padding), sizes_of(g)
    if "" in given or reach > _MOST_REACH or max(g.stride) > _MOST_STRIDE:
        return None
    if sizes.lines * sizes.pitch >= 2**31 - 2**16:
        return None
    return fastest_plan(sizes, sms, has_clusters, **given)


def sizes_of(g: Geometry) -> Sizes:
    batch, filters, out_height, out_width = g.y_shape
    _, channels, rows, cols = g.weight_shape
    stride, pitch = g.stride[1], 0
    if stride == 1 < cols:  # a row's padding on the left is also the previous row's on the right
        pitch = max(out_width, g.x_shape[3] + g.padding[1])
    elif stride == 2 < cols:
        pitch = out_width + cdiv(cols, 2) - 1
    is_copied = g.y_strides[1] != 1 or channels % 8
    lines, depth = batch * out_height, cdiv(channels, 16) * 16 if is_copied else channels
    stores_vectors = g.y_strides[1] == 1 and filters % 8 == 0
    return Sizes(lines, out_width, pitch, depth, filters, rows, cols, stride, stores_vectors)


def launch(c: Convolution, plan: Plan) -> torch.Tensor:
    x, weight = channels_last(c.x, 8), channels_last(c.weight, 16 if plan.pads_weights else 8)
    setup = _setup(c.geometry, plan, sm_count(x), x.dtype, c.bias is not None)
    maps: list[TensorMap | bytes] = []
    for pair in setup.maps:
        maps += (Im2colMap(x, *pair[0]), TensorMap(weight, *pair[1])) if pair else _UNUSED_MAPS
    if plan.parts == 1:
        setup.launch(*maps, c.bias, c.y, *setup.numbers)
    else:
        parts = c.y.new_empty((plan.parts, c.y.numel()), dtype=torch.float32)
        setup.launch(*maps, None, parts, *setup.numbers)
        add_parts(Product(x.flatten(0, 2), weight.flatten(1).T, rows_of(c.y), c.bias), parts)
    return c.y


@functools.lru_cache(maxsize=1024)
def _setup(g: Geometry, plan: Plan, sms: int, dtype: torch.dtype, has_bias: bool) -> _Setup:
    sizes, (pad_y, pad_x) = sizes_of(g), g.padding
    pitch, last_col = sizes.width, pad_x - sizes.cols + 1
    if plan.shifts > 1:
        pitch, last_col = sizes.pitch, (sizes.pitch - 1) * sizes.stride + 1 - g.x_shape[3] - pad_x
    shifts = math.ceil(plan.shifts), math.floor(plan.shifts)
    run = min(plan.m, sizes.positions(plan)) + shifts[0] - 1
    corners = (-pad_y, -pad_x), (pad_y - sizes.rows + 1, last_col)
    tiles, is_parted, rest = sizes.tiles(plan), plan.parts > 1, sizes.channels % plan.k
    blocks = tiles * plan.splits if plan.sharers > 1 else min(tiles, plan.resident * sms)
    kernel = functools.partial(
        _kernel()[(blocks, plan.parts)], threads=plan.threads, shared_bytes=plan.shared_bytes,
        BF16=int(dtype == torch.bfloat16), BLOCK_M=plan.m, BLOCK_N=plan.n, BLOCK_K=plan.k,
        GROUPS=plan.groups, TEAMS=plan.teams, SPLITS=plan.splits, PARTED=int(is_parted),
        WHOLE=int(sizes.stores_vectors), BIASED=int(has_bias and not is_parted),
        REST=int(rest > 0), CLEARS=min(cdiv(sizes.channels, plan.k), 2) if rest % 16 else 0,
    )  # fmt: skip
    numbers = (
        sizes.positions(plan), pitch, *g.y_shape[2:], sizes.filters, sizes.channels,
        sizes.phases(plan), *g.stride, *g.padding, sizes.copies(plan), *shifts, plan.stages,
        plan.slots, *g.y_strides[:2],
    )  # fmt: skip
    filters, row_bytes = min(plan.n, sizes.filters), 2 * plan.k
    maps = [
        (((run, depth), row_bytes, *corners, g.stride), ((filters, 1, 1, depth), row_bytes))
        if depth else None
        for depth in (plan.k * (sizes.channels >= plan.k), rest)
    ]  # fmt: skip
    return _Setup(kernel, maps, numbers)


@functools.cache
def _kernel() -> CudaKernel:
    return CudaKernel(CUDA_SOURCES / "conv_wgmma.cu", "conv_wgmma")
