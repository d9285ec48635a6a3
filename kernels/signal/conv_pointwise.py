"""A 1x1 filter with stride 1, as the matrix product that it is."""

from typing import no_type_check

import torch
import triton
import triton.language as tl

from ..matmul import tuned
from ..matmul.operands import Product
from ..sizes import cdiv
from .images import Convolution, rows_of

_VECTOR, _BLOCK, _MANY_PIXELS = 8, 256, 25_000


@triton.jit
@no_type_check
def conv_add_bias(y, bias, count, in_plane, filters, VECTOR: tl.constexpr, BLOCK: tl.constexpr):
    vector = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)[:, None]
    y += vector * VECTOR + tl.arange(0, VECTOR)[None, :]
    values = tl.load(y, vector < count).to(tl.float32)
    tl.store(
        y, values + tl.load(bias + (vector // in_plane).to(tl.int32) % filters), vector < count
    )


def suits(c: Convolution) -> bool:
    """Whether the input is a matrix as it lies, or a batch of them, and `gemm` is the faster."""
    filters, channels, rows, cols = c.weight.shape
    if not ((rows, cols) == c.stride == (1, 1) and c.padding == (0, 0)):
        return False
    if _is_one_matrix(c):
        # Read from 145 thin layers, timed both ways on an H100. `conv_wgmma` has narrower tiles
        # and boxes, and `gemm` stores a wide result faster.
        pixels = c.y.numel() // filters
        is_thin = filters <= 112 or (channels < 48 and pixels < 2 * _MANY_PIXELS)
        gains = filters <= 32 or (is_thin and pixels >= _MANY_PIXELS)
        return not (gains and channels % 8 == filters % 8 == 0)
    # A bias takes a pass over the result. `conv_wgmma` takes one over the input instead.
    may_add = filters < 2 * channels and c.y.stride(1) % _VECTOR == 0
    return c.x.is_contiguous() and c.y.is_contiguous() and (c.bias is None or may_add)


def launch(c: Convolution) -> torch.Tensor:
    weight = c.weight[:, :, 0, 0]
    if _is_one_matrix(c):
        tuned.launch(Product(rows_of(c.x), weight.T, rows_of(c.y), c.bias))
        return c.y
    tuned.launch(Product(weight.expand(len(c.x), -1, -1), c.x.flatten(2), c.y.flatten(2)))
    if c.bias is not None:
        count = c.y.numel() // _VECTOR
        conv_add_bias[(cdiv(count, _BLOCK),)](
            c.y, c.bias, count, c.y.stride(1) // _VECTOR, len(weight), _VECTOR, _BLOCK
        )
    return c.y


def _is_one_matrix(c: Convolution) -> bool:
    return all(x.is_contiguous(memory_format=torch.channels_last) for x in (c.x, c.y))
