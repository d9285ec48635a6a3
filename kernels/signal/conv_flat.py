"""Convolution of few channels, whose inner sum runs over taps and channels as one axis.

Three channels fill neither a vector nor a slice of the tensor cores. Loading them as they lie
wastes no products on padding, and needs no copy of either operand.
"""

import math
from typing import no_type_check

import torch
import triton
import triton.language as tl

from ..device import sm_count
from ..sizes import cdiv, clamp, next_power_of_2
from .images import Convolution

DEEP = 128  # terms in a sum, from which its steps outweigh the launch


@triton.jit
@no_type_check
def conv_flat_kernel(
    x, weight, bias, y, count, height, width, out_width, out_pixels, filters,
    x_image, x_channel, x_row, x_col, y_image, y_channel, y_pixel,
    CHANNELS: tl.constexpr, ROWS: tl.constexpr, COLS: tl.constexpr,
    STRIDE_Y: tl.constexpr, STRIDE_X: tl.constexpr, PAD_Y: tl.constexpr, PAD_X: tl.constexpr,
    PLANAR: tl.constexpr, UNIT: tl.constexpr, Y_UNIT: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    DEPTH: tl.constexpr = ROWS * COLS * CHANNELS
    # Triton knows only whether an argument is a multiple of 16. This shows it a smaller factor.
    x_image, x_row, x_col = x_image // UNIT * UNIT, x_row // UNIT * UNIT, x_col // UNIT * UNIT
    y_image, y_pixel = y_image // Y_UNIT * Y_UNIT, y_pixel // Y_UNIT * Y_UNIT
    filters = filters // Y_UNIT * Y_UNIT
    across = tl.cdiv(filters, BLOCK_N)
    point = tl.program_id(0) // across * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    out_channel = tl.program_id(0) % across * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    image, pixel = point // out_pixels, point % out_pixels
    top = tl.where(point < count, pixel // out_width * STRIDE_Y - PAD_Y, height)
    left = pixel % out_width * STRIDE_X - PAD_X
    corner = image * x_image + top * x_row + left * x_col

    acc = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for start in range(0, DEPTH, BLOCK_K):
        inner = start + tl.arange(0, BLOCK_K)
        if PLANAR:  # the sum runs in the order in which the weights lie
            channel, tap = inner // (ROWS * COLS), inner % (ROWS * COLS)
        else:
            tap, channel = inner // CHANNELS, inner % CHANNELS
        row = tl.where(inner < DEPTH, tap // COLS, height + PAD_Y)[None, :]
        col, channel = (tap % COLS)[None, :], channel[None, :]
        inside = ((top + row).to(tl.uint32) < height) & ((left + col).to(tl.uint32) < width)
        shift = row * x_row + col * x_col + channel * x_channel
        patch = tl.load(x + (corner + shift), inside, other=0)
        exists = (inner < DEPTH)[:, None] & (out_channel < filters)
        taps = tl.load(weight + out_channel * DEPTH + inner[:, None], exists, other=0)
        acc = tl.dot(patch, taps, acc)

    if bias is not None:
        acc += tl.load(bias + out_channel, out_channel < filters).to(tl.float32)
    y += image.to(tl.int64) * y_image + pixel.to(tl.int64) * y_pixel
    y += out_channel.to(tl.int64) * y_channel
    tl.store(y, acc, (point < count) & (out_channel < filters))


def suits(c: Convolution) -> bool:
    """Whether the channels are few, and the kernel's 32-bit offsets reach all of both operands."""
    _, channels, rows, cols = c.geometry.weight_shape
    if channels >= (16 if rows * cols > 1 else 32):
        return False
    span = sum(size * stride for size, stride in zip(c.x.shape, c.x.stride(), strict=True))
    return max(span, c.weight.numel()) < 2**31


def vector_length(x: torch.Tensor) -> int:
    """Return how many channels one load or store can take."""
    image, channel, row, col = x.stride()
    return math.gcd(8, x.shape[1], image, row, col) if channel == 1 else 1


def launch(c: Convolution) -> torch.Tensor:
    batch, channels, height, width = c.x.shape
    _, filters, out_height, out_width = c.y.shape
    count, unit = batch * out_height * out_width, vector_length(c.x)
    is_planar = unit == 1 and c.weight.is_contiguous()
    weight = c.weight if is_planar else c.weight.permute(0, 2, 3, 1).contiguous()
    n = clamp(next_power_of_2(filters), 16, 64)
    is_large = count * cdiv(filters, n) >= 256 * sm_count(c.x)
    m, k, stages = 128 if is_large else 64, 16 if is_large and channels % 4 == 0 else 32, 1
    if unit >= 4 and c.weight[0].numel() >= DEEP:  # vectors can be copied ahead
        m, k, stages = (128, 16, 3) if count >= 128 * sm_count(c.x) else (64, 32, 3)
    conv_flat_kernel[(cdiv(count, m) * cdiv(filters, n),)](
        c.x, weight, c.bias, c.y, count, height, width, out_width, out_height * out_width, filters,
        *c.x.stride(), *c.y_strides, channels, *c.weight.shape[2:], *c.stride, *c.padding,
        is_planar, unit, vector_length(c.y), m, n, k, num_stages=stages,
    )  # fmt: skip
    return c.y
