"""Convolution with stride 1 on Hopper, where a tap is just the same box of pixels, shifted.

The copy engine fetches the box and fills what lies outside the image with zeros, which is the
padding. A box may span several images, so small ones waste none of a tile.
"""

from __future__ import annotations

import functools
from typing import no_type_check

import torch
import triton
import triton.language as tl

from ..device import sm_count
from ..shared_memory import shared_limit
from ..sizes import cdiv, clamp
from ..tma import can_describe, describe
from .images import Convolution, channels_last


@triton.jit
@no_type_check
def conv_tma_kernel(
    x, weight, bias, y, tiles, batch, out_height, out_width, filters, y_image, y_channel, y_pixel,
    SLICES: tl.constexpr, ROWS: tl.constexpr, COLS: tl.constexpr,
    PAD_Y: tl.constexpr, PAD_X: tl.constexpr, Y_DESCRIBED: tl.constexpr,
    BOX_I: tl.constexpr, BOX_H: tl.constexpr, BOX_W: tl.constexpr,
    BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    BLOCK_M: tl.constexpr = BOX_I * BOX_H * BOX_W
    # Loads run a tile ahead of stores, so the stores count tiles for themselves.
    stored = tl.program_id(0)
    counts = (tl.cdiv(out_height, BOX_H), tl.cdiv(out_width, BOX_W), tl.cdiv(filters, BLOCK_N))
    for tile in tl.range(tl.program_id(0), tiles, tl.num_programs(0), flatten=True):
        image, top, left, first = _locate(tile, counts, BOX_I, BOX_H, BOX_W, BLOCK_N)
        acc = tl.zeros((BLOCK_N, BLOCK_M), tl.float32)
        for step in range(ROWS * COLS * SLICES):
            tap, channel = step // SLICES, step % SLICES * BLOCK_K
            box = x.load([image, top + tap // COLS - PAD_Y, left + tap % COLS - PAD_X, channel])
            taps = weight.load([tap, first, channel]).reshape(BLOCK_N, BLOCK_K)
            # Triton would pass a reshaped left operand through registers, so the box is the right.
            acc = tl.dot(taps, box.reshape(BLOCK_M, BLOCK_K).T, acc)

        image, top, left, first = _locate(stored, counts, BOX_I, BOX_H, BOX_W, BLOCK_N)
        stored += tl.num_programs(0)
        result = _biased(acc.T, bias, first, filters)
        if Y_DESCRIBED:
            result = result.to(y.dtype).reshape(BOX_I, BOX_H, BOX_W, BLOCK_N)
            y.store([image, top, left, first], result)
        else:
            point = tl.arange(0, BLOCK_M)[:, None]
            out_channel = first + tl.arange(0, BLOCK_N)[None, :]
            images = image + point // (BOX_H * BOX_W)
            row, col = top + point // BOX_W % BOX_H, left + point % BOX_W
            offsets = images.to(tl.int64) * y_image + (row * out_width + col).to(tl.int64) * y_pixel
            inside = (images < batch) & (row < out_height) & (col < out_width)
            offsets += out_channel.to(tl.int64) * y_channel
            tl.store(y + offsets, result, inside & (out_channel < filters))


@triton.jit
@no_type_check
def _biased(sums, bias, first, filters):
    if bias is not None:
        out_channel = first + tl.arange(0, sums.shape[1])[None, :]
        sums += tl.load(bias + out_channel, out_channel < filters).to(tl.float32)
    return sums


@triton.jit
@no_type_check
def _locate(
    tile, counts,
    BOX_I: tl.constexpr, BOX_H: tl.constexpr, BOX_W: tl.constexpr, BLOCK_N: tl.constexpr,
):  # fmt: skip
    """A tile's first image, row, column and filter."""
    down, across, deep = counts
    box = tile // deep
    image, row = box // (across * down), box // across % down
    return image * BOX_I, row * BOX_H, box % across * BOX_W, tile % deep * BLOCK_N


@functools.lru_cache(maxsize=256)
def _box(pixels: int, batch: int, height: int, width: int) -> tuple[int, int, int]:
    """The images, rows and columns of the box that overhangs least; of equals, the widest."""
    sides = [pixels >> shift for shift in range(pixels.bit_length())]
    boxes = [(pixels // (h * w), h, w) for w in sides for h in sides if h * w <= pixels]
    return min(boxes, key=lambda box: _count(box, batch, height, width))


def _count(box: tuple[int, int, int], batch: int, height: int, width: int) -> int:
    return cdiv(batch, box[0]) * cdiv(height, box[1]) * cdiv(width, box[2])


def launch(
    c: Convolution,
    *,
    BLOCK_M: int | None = None,
    BLOCK_N: int | None = None,
    BLOCK_K: int | None = None,
    warps: int | None = None,
    stages: int | None = None,
) -> torch.Tensor:
    x, weight = channels_last(c.x), channels_last(c.weight)
    batch, filters, out_height, out_width = c.y.shape
    _, rows, cols, depth = weight.shape
    # The larger of two sizes is faster, unless it pads the problem much more.
    n = BLOCK_N or (128 if cdiv(filters, 128) * 128 <= 1.2 * cdiv(filters, 64) * 64 else 64)
    k = BLOCK_K or (64 if cdiv(depth, 64) * 64 <= 1.2 * cdiv(depth, 32) * 32 else 32)
    fills = batch * out_height * out_width * cdiv(filters, n) >= 192 * sm_count(x)
    m = BLOCK_M or (256 if fills else 64)
    y = c.y.permute(0, 2, 3, 1)
    y_described = can_describe(y) and filters % 8 == 0
    taps = weight.flatten(1, 2).transpose(0, 1)
    # A result in planes is stored along its rows, so they are kept as long as they can be.
    box = _box(m, batch if y_described else 1, out_height, out_width)
    tiles = _count(box, batch, out_height, out_width) * cdiv(filters, n)
    stage_bytes, result_bytes = 2 * (m + n) * k, 2 * m * n + 2048
    stages = stages or clamp((shared_limit(x) - result_bytes) // stage_bytes, 1, 5)
    resident = clamp(shared_limit(x) // (stages * stage_bytes + result_bytes), 1, 2)
    conv_tma_kernel[(min(tiles, resident * sm_count(x)),)](
        describe(x, *box, k), describe(taps, 1, n, k), c.bias,
        describe(y, *box, n) if y_described else c.y,
        tiles, batch, out_height, out_width, filters, *c.y_strides,
        cdiv(depth, k), rows, cols, *c.padding, y_described, *box, n, k,
        num_warps=warps or (8 if m * n > 128 * 128 else 4), num_stages=stages,
    )  # fmt: skip
    return c.y
