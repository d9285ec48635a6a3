"""Launch the CUDA convolution for Hopper, `cuda/conv_wgmma.cu`."""

from __future__ import annotations

import functools

import torch

from kprof.worker.cuda.kernel import CudaKernel
from kprof.worker.cuda.tensor_map import Im2colMap, TensorMap

from ..checks import is_interpreted
from ..device import CUDA_SOURCES, sm_count
from ..matmul.operands import Product
from ..matmul.parts import add_parts
from ..sizes import cdiv
from .conv_plan import Plan, Sizes, fastest_plan
from .images import Convolution, channels_last

_FIELDS = {"BLOCK_M": "m", "BLOCK_N": "n", "BLOCK_K": "k", "stages": "stages"}
# A tensor map holds its corners in 8 bits, and its steps in 3.
_MOST_REACH, _MOST_STRIDE = 127, 8


def choose_plan(c: Convolution, config: dict[str, int]) -> Plan | None:
    """Return None if the kernel cannot run this convolution, or has no plan with this config."""
    given = {_FIELDS.get(name, ""): size for name, size in config.items() if size is not None}
    reach = max(*c.weight.shape[2:], *c.padding)
    sizes = sizes_of(c)
    if "" in given or reach > _MOST_REACH or max(c.stride) > _MOST_STRIDE:
        return None
    if sizes.lines * sizes.pitch >= 2**31 - 2**16:
        return None
    # kprof's emulator, which `kprof sanitize` uses with no GPU, has no clusters.
    return fastest_plan(sizes, sm_count(c.x), not is_interpreted(), **given)


def sizes_of(c: Convolution) -> Sizes:
    batch, filters, out_height, out_width = c.y.shape
    _, channels, rows, cols = c.weight.shape
    # A row's padding on the left is also the previous row's on the right.
    pitch = max(out_width, c.x.shape[3] + c.padding[1]) if c.stride[1] == 1 < cols else 0
    depth = cdiv(channels, 8) * 8
    stores_vectors = c.y.stride(1) == 1 and filters % 8 == 0
    return Sizes(batch * out_height, out_width, pitch, depth, filters, rows, cols, stores_vectors)


def launch(c: Convolution, plan: Plan) -> torch.Tensor:
    x, sizes = channels_last(c.x, 8), sizes_of(c)
    weight = channels_last(c.weight, 16 if plan.pads_weights else 8)
    pad_y, pad_x = c.padding
    pitch, last_col = sizes.width, pad_x - sizes.cols + 1
    if plan.shifts > 1:
        pitch, last_col = sizes.pitch, sizes.pitch - x.shape[2] - pad_x
    pixels = Im2colMap(
        x, (min(plan.m, sizes.positions(plan)) + plan.shifts - 1, plan.k), 2 * plan.k,
        first=(-pad_y, -pad_x), last=(pad_y - sizes.rows + 1, last_col), steps=c.stride,
    )  # fmt: skip
    tiles = sizes.tiles(plan)
    taps = TensorMap(weight, (min(plan.n, sizes.filters), 1, 1, plan.k), 2 * plan.k)
    blocks = tiles * plan.splits if plan.sharers > 1 else min(tiles, plan.resident * sm_count(x))
    is_parted = plan.parts > 1
    y = c.y.new_empty((plan.parts, c.y.numel()), dtype=torch.float32) if is_parted else c.y
    _kernel()[(blocks, plan.parts)](
        pixels, taps, c.bias, y,
        sizes.positions(plan), pitch, *c.y.shape[2:], sizes.filters, sizes.channels, sizes.cols,
        *c.stride, *c.padding, sizes.copies(plan), plan.shifts, plan.stages, plan.slots,
        *c.y_strides[:2], threads=plan.threads, shared_bytes=plan.shared_bytes,
        BF16=int(x.dtype == torch.bfloat16), BLOCK_M=plan.m, BLOCK_N=plan.n, BLOCK_K=plan.k,
        GROUPS=plan.groups, TEAMS=plan.teams, SPLITS=plan.splits, PARTED=int(is_parted),
        WHOLE=int(sizes.stores_vectors), BIASED=int(c.bias is not None and not is_parted),
    )  # fmt: skip
    if is_parted:
        add_parts(Product(x.flatten(0, 2), weight.flatten(1).T, c.y, c.bias), y)
    return c.y


@functools.cache
def _kernel() -> CudaKernel:
    return CudaKernel(CUDA_SOURCES / "conv_wgmma.cu", "conv_wgmma")
