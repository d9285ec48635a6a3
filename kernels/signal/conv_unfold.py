"""Turn a convolution of few channels and many taps into one that `conv_wgmma` runs well.

A copy lays the taps of a filter's row side by side, as the channels of a filter one pixel wide.
"""

import math
from typing import no_type_check

import torch
import triton
import triton.language as tl

from ..sizes import cdiv, next_power_of_2
from . import conv_wgmma
from .conv_flat import DEEP, vector_length
from .conv_plan import Plan
from .images import Convolution, Geometry

_BLOCK, _MOST_DEPTH, _MOST_GROWTH = 2048, 512, 4
_MANY_PIXELS = 1 << 15


@triton.jit
@no_type_check
def unfold_rows(
    x, y, height, width, out_width, x_image, x_channel, x_row, x_col,
    CHANNELS: tl.constexpr, COLS: tl.constexpr, STRIDE: tl.constexpr, PAD: tl.constexpr,
    DEPTH: tl.constexpr, BLOCK_W: tl.constexpr, BLOCK_D: tl.constexpr,
):  # fmt: skip
    across = tl.cdiv(out_width, BLOCK_W)
    line = (tl.program_id(0) // across).to(tl.int64)
    out_col = tl.program_id(0) % across * BLOCK_W + tl.arange(0, BLOCK_W)[:, None]
    inner = tl.arange(0, BLOCK_D)[None, :]
    col = out_col * STRIDE - PAD + inner // CHANNELS
    inside = (col.to(tl.uint32) < width) & (inner < COLS * CHANNELS)
    x += line // height * x_image + line % height * x_row
    taps = tl.load(x + (col * x_col + inner % CHANNELS * x_channel), inside, other=0)
    y += (line * out_width + out_col) * DEPTH + inner
    tl.store(y, taps, (out_col < out_width) & (inner < DEPTH))


def plan_for(c: Convolution) -> Plan | None:
    """Return `conv_wgmma`'s plan for the copy, if that is faster than `conv_flat_kernel`."""
    g, (filters, channels, rows, cols) = _unfolded(c.geometry), c.weight.shape
    pixels, terms = c.y.numel() // filters, rows * cols * channels
    # Read from 200 first layers timed both ways. The other kernel gathers anew for each 64 filters.
    if vector_length(c.x) >= 4:
        pays = terms >= DEEP and filters > 32 and pixels * cdiv(filters, 64) >= 4 * _MANY_PIXELS
    else:
        pays = terms >= (DEEP // 2 if pixels >= _MANY_PIXELS else DEEP)
    is_in_proportion = math.prod(g.x_shape) <= _MOST_GROWTH * (c.x.numel() + c.y.numel())
    if not (pays and is_in_proportion and cols > 1 and g.x_shape[1] <= _MOST_DEPTH):
        return None
    return conv_wgmma.choose_plan(c._replace(geometry=g), {})


def launch(c: Convolution, plan: Plan) -> torch.Tensor:
    g, cols = _unfolded(c.geometry), c.weight.shape[3]
    x = _unfold(c.x, g.x_shape, cols, c.stride[1], c.padding[1])
    weight = _unfold(c.weight, g.weight_shape, cols, 1, 0)
    return conv_wgmma.launch(Convolution(x, weight, c.bias, c.y, g), plan)


def _unfolded(g: Geometry) -> Geometry:
    (batch, channels, height, _), (filters, _, rows, cols) = g.x_shape, g.weight_shape
    depth = cdiv(cols * channels, 16) * 16
    return g._replace(
        x_shape=(batch, depth, height, g.y_shape[3]),
        weight_shape=(filters, depth, rows, 1),
        stride=(g.stride[0], 1),
        padding=(g.padding[0], 0),
    )


def _unfold(
    x: torch.Tensor, shape: tuple[int, ...], cols: int, stride: int, pad: int
) -> torch.Tensor:
    (batch, depth, height, out_width), (_, channels, _, width) = shape, x.shape
    y = x.new_empty((batch, height, out_width, depth))
    block_d = next_power_of_2(depth)
    block_w = min(next_power_of_2(out_width), _BLOCK // block_d)
    unfold_rows[(batch * height * cdiv(out_width, block_w),)](
        x, y, height, width, out_width, *x.stride(), channels, cols, stride, pad, depth,
        block_w, block_d,
    )  # fmt: skip
    return y.permute(0, 3, 1, 2)
