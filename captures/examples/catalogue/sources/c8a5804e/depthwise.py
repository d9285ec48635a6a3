"""One filter a channel: with no sum over channels, tensor cores have nothing to do.

A thread takes a few channels of one column and walks down it. Each input row is loaded once and
added to all the output rows that it touches, whose sums stay in registers.
"""

from typing import no_type_check

import torch
import triton
import triton.language as tl

from ..checks import check_block, require
from ..sizes import cdiv, next_power_of_2
from .images import Pair, channels_last, convolution

_MOST_TAPS = 121


@triton.jit
@no_type_check
def depthwise_kernel(
    x, weight, bias, y, count, height, width, out_height, out_width, channels,
    y_image, y_channel, y_pixel,
    DEPTH: tl.constexpr, ROWS: tl.constexpr, COLS: tl.constexpr,
    STRIDE_Y: tl.constexpr, STRIDE_X: tl.constexpr, PAD_Y: tl.constexpr, PAD_X: tl.constexpr,
    BLOCK_W: tl.constexpr, BLOCK_C: tl.constexpr, RUN: tl.constexpr,
):  # fmt: skip
    across, runs = tl.cdiv(DEPTH, BLOCK_C), tl.cdiv(out_height, RUN)
    channel = tl.program_id(0) % across * BLOCK_C + tl.arange(0, BLOCK_C)[None, :]
    strip = tl.program_id(0) // across * BLOCK_W + tl.arange(0, BLOCK_W)[:, None]
    column, first = strip % out_width, strip // out_width % runs * RUN
    image = (strip // (out_width * runs)).to(tl.int64)
    top, left = first * STRIDE_Y - PAD_Y, column * STRIDE_X - PAD_X
    x += ((image * height + top) * width + left) * DEPTH + channel
    y += image * y_image + (first * out_width + column).to(tl.int64) * y_pixel
    y += channel.to(tl.int64) * y_channel
    live = (strip < count) & (channel < channels)

    # Loaded in the shape of the sums, so that they share a layout.
    spread = tl.broadcast_to(channel, (BLOCK_W, BLOCK_C))
    taps = ()
    for tap in tl.static_range(ROWS * COLS):
        taps += (tl.load(weight + tap * DEPTH + spread, spread < DEPTH).to(tl.float32),)
    start = tl.zeros((BLOCK_W, BLOCK_C), tl.float32)
    if bias is not None:
        start += tl.load(bias + spread, spread < channels).to(tl.float32)

    window = ()
    for row in tl.static_range((RUN - 1) * STRIDE_Y + ROWS):
        for col in tl.static_range(COLS):
            # As unsigned numbers, coordinates before the image lie past its end.
            inside = ((top + row).to(tl.uint32) < height) & ((left + col).to(tl.uint32) < width)
            at = x + (row * tl.cast(width, tl.int64) + col) * DEPTH
            window += (tl.load(at, live & inside, other=0).to(tl.float32),)
    for out in tl.static_range(RUN):
        acc = start
        for tap in tl.static_range(ROWS * COLS):
            acc += window[out * STRIDE_Y * COLS + tap] * taps[tap]
        at = y + out * tl.cast(out_width, tl.int64) * y_pixel
        tl.store(at, acc, live & (first + out < out_height))


def depthwise_conv2d(
    x: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None = None,
    stride: Pair = 1,
    padding: Pair = 0,
    *,
    BLOCK_W: int | None = None,
    BLOCK_C: int | None = None,
    RUN: int | None = None,
    warps: int = 4,
) -> torch.Tensor:
    """`conv2d` with `groups` equal to the channels, and a weight of (channels, 1, rows, cols)."""
    op = "depthwise_conv2d"
    check_block(op, BLOCK_W=BLOCK_W, BLOCK_C=BLOCK_C)
    c = convolution(op, x, weight, bias, stride, padding, depthwise=True)
    rows, cols = weight.shape[2:]
    require(rows * cols <= _MOST_TAPS, op, f"unrolls its filter, so takes up to {_MOST_TAPS} taps")
    if not c.y.numel():
        return c.y
    x, weight = channels_last(x), channels_last(weight.transpose(0, 1))
    batch, height, width, depth = x.shape
    _, channels, out_height, out_width = c.y.shape
    block_c = BLOCK_C or min(next_power_of_2(depth), 64)
    block_w = BLOCK_W or max(1, 32 * warps * (4 if rows * cols <= 25 else 2) // block_c)
    run = RUN or (7 if rows * cols <= 49 and c.stride[0] == 1 else 1)
    count = batch * cdiv(out_height, run) * out_width
    depthwise_kernel[(cdiv(count, block_w) * cdiv(depth, block_c),)](
        x, weight, c.bias, c.y, count, height, width, out_height, out_width, channels,
        *c.y_strides, depth, rows, cols, *c.stride, *c.padding, block_w, block_c, run,
        num_warps=warps,
    )  # fmt: skip
    return c.y
