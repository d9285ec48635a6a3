"""What every convolution checks and allocates, and the copy that puts channels last."""

from __future__ import annotations

import functools
from typing import NamedTuple, no_type_check

import torch
import triton
import triton.language as tl

from kprof.errors import UnsupportedError

from ..checks import check_inputs, require
from ..sizes import cdiv, clamp, next_power_of_2

Pair = int | tuple[int, int]


class Geometry(NamedTuple):
    """A convolution's sizes, by which its plan is cached. Shapes have PyTorch's axes."""

    x_shape: tuple[int, ...]
    weight_shape: tuple[int, ...]
    y_shape: tuple[int, ...]
    y_strides: tuple[int, ...]
    stride: tuple[int, int]
    padding: tuple[int, int]


class Convolution(NamedTuple):
    """`x` and `y` are (batch, channels, height, width), as in PyTorch, with any strides in `x`."""

    x: torch.Tensor
    weight: torch.Tensor
    bias: torch.Tensor | None
    y: torch.Tensor
    geometry: Geometry

    @property
    def stride(self) -> tuple[int, int]:
        return self.geometry.stride

    @property
    def padding(self) -> tuple[int, int]:
        return self.geometry.padding

    @property
    def y_strides(self) -> tuple[int, int, int]:
        """Between images, channels and pixels."""
        image, channel, _, pixel = self.geometry.y_strides
        return image, channel, pixel


def convolution(
    op: str,
    x: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None,
    stride: Pair,
    padding: Pair,
    *,
    depthwise: bool = False,
) -> Convolution:
    """Check the operands and allocate the result, which has its channels last if `x` has."""
    check_inputs(op, x, weight, bias)
    require(x.ndim == weight.ndim == 4, op, "takes an input and a weight with four axes each")
    stride, padding = _pair(op, "stride", stride, 1), _pair(op, "padding", padding, 0)
    g = _geometry(op, x.shape, weight.shape, stride, padding, x.stride(1) == 1, depthwise)
    if bias is not None:
        filters = g.y_shape[1]
        require(bias.shape == (filters,), op, f"needs a bias of shape ({filters},)")
        bias = bias.contiguous()
    return Convolution(x, weight, bias, x.new_empty_strided(g.y_shape, g.y_strides), g)


@functools.lru_cache(maxsize=1024)
def _geometry(
    op: str,
    x_shape: tuple[int, ...],
    weight_shape: tuple[int, ...],
    stride: tuple[int, int],
    padding: tuple[int, int],
    has_channels_last: bool,
    depthwise: bool,
) -> Geometry:
    batch, channels, height, width = x_shape
    filters, depth, rows, cols = weight_shape
    require(
        0 not in weight_shape
        and ((filters, depth) == (channels, 1) if depthwise else depth == channels),
        op,
        f"cannot apply a weight of {tuple(weight_shape)} to {channels} channels",
    )
    out_height = (height + 2 * padding[0] - rows) // stride[0] + 1
    out_width = (width + 2 * padding[1] - cols) // stride[1] + 1
    require(
        min(height, width, out_height, out_width) > 0,
        op,
        f"cannot fit a {rows}x{cols} filter in a {height}x{width} input with padding {padding}",
    )
    pixels = out_height * out_width
    require(batch * max(pixels, height * width) < 2**31 - 2**16, op, "takes under 2^31 pixels")
    if has_channels_last and channels > 1:
        y_strides = (pixels * filters, 1, out_width * filters, filters)
    else:
        y_strides = (pixels * filters, pixels, out_width, 1)
    y_shape = (batch, filters, out_height, out_width)
    return Geometry(x_shape, weight_shape, y_shape, y_strides, stride, padding)


def _pair(op: str, name: str, value: Pair, least: int) -> tuple[int, int]:
    match value:
        case int() if value >= least:
            return value, value
        case [int(down), int(across)] if min(down, across) >= least:
            return down, across
    raise UnsupportedError(f"{op} takes a {name} of whole numbers from {least} up, not {value!r}.")


def rows_of(x: torch.Tensor) -> torch.Tensor:
    """View a tensor with its channels last as a matrix with a row for each pixel."""
    return x.permute(0, 2, 3, 1).view(-1, x.shape[1])


def precision(x: torch.Tensor) -> str | None:
    """fp32 is rounded to TF32 when PyTorch's convolutions would be, which is its default."""
    if x.dtype != torch.float32:
        return None
    cudnn = torch.backends.cudnn
    conv = getattr(cudnn, "conv", None)  # the switch of PyTorch 2.9 and later
    return "tf32" if (conv.fp32_precision == "tf32" if conv else cudnn.allow_tf32) else "ieee"


@triton.jit
@no_type_check
def to_channels_last(
    x, y, channels, pixels, depth, x_image, x_channel, x_pixel,
    BLOCK_P: tl.constexpr, BLOCK_C: tl.constexpr,
):  # fmt: skip
    tile, across, down = tl.program_id(0), tl.cdiv(depth, BLOCK_C), tl.cdiv(pixels, BLOCK_P)
    image = (tile // (across * down)).to(tl.int64)
    pixel = tile // across % down * BLOCK_P + tl.arange(0, BLOCK_P)[:, None]
    channel = tile % across * BLOCK_C + tl.arange(0, BLOCK_C)[None, :]
    x += image * x_image + pixel.to(tl.int64) * x_pixel + channel.to(tl.int64) * x_channel
    values = tl.load(x, (pixel < pixels) & (channel < channels), other=0)
    y += (image * pixels + pixel) * depth + channel
    tl.store(y, values, (pixel < pixels) & (channel < depth))


def channels_last(x: torch.Tensor, unit: int = 16) -> torch.Tensor:
    """A contiguous (batch, height, width, depth): the channels, with zeros up to a multiple of 16.

    A filter's taps shift the pixels but not the channels, so only loads along channels stay
    aligned. An input that is laid out so already is not copied, and then needs only a multiple of
    `unit` channels.
    """
    batch, channels, height, width = x.shape
    moved = x.permute(0, 2, 3, 1)
    if channels % unit == 0 and moved.is_contiguous() and x.data_ptr() % 16 == 0:
        return moved
    x, pixels, depth = x.flatten(2), height * width, cdiv(channels, 16) * 16
    y = torch.empty((batch, height, width, depth), dtype=x.dtype, device=x.device)
    block_p, block_c = clamp(next_power_of_2(pixels), 16, 64), min(next_power_of_2(depth), 64)
    to_channels_last[(batch * cdiv(pixels, block_p) * cdiv(depth, block_c),)](
        x, y, channels, pixels, depth, *x.stride(), block_p, block_c
    )
    return y
