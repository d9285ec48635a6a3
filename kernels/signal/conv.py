"""The default convolutions, which pick the kernel that suits the inputs and the GPU."""

from __future__ import annotations

from collections.abc import Callable

import torch

from ..checks import check_block, check_inputs, require
from ..device import capability, may_use_cuda
from ..matmul import tuned
from ..matmul.operands import Product
from ..replay import replayed
from . import conv_flat, conv_gather, conv_tma, conv_wgmma
from .images import Convolution, Pair, convolution, precision


@replayed(precision)
def conv2d(
    x: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None = None,
    stride: Pair = 1,
    padding: Pair = 0,
    **config: int,
) -> torch.Tensor:
    """`torch.nn.functional.conv2d` without dilation or groups. Channels-last saves a copy."""
    return _launch(convolution("conv2d", x, weight, bias, stride, padding), config, _fastest)


@replayed(precision)
def conv1d(
    x: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None = None,
    stride: int = 1,
    padding: int = 0,
    **config: int,
) -> torch.Tensor:
    """`torch.nn.functional.conv1d` without dilation or groups: an image one pixel high."""
    check_inputs("conv1d", x, weight, bias)
    require(
        x.ndim == weight.ndim == 3, "conv1d", "takes an input and a weight with three axes each"
    )
    x, weight = x.unsqueeze(2), weight.unsqueeze(2)
    c = convolution("conv1d", x, weight, bias, (1, stride), (0, padding))
    return _launch(c, config, _fastest).squeeze(2)


def boxed(
    x: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None = None,
    stride: Pair = 1,
    padding: Pair = 0,
    **config: int,
) -> torch.Tensor:
    """`conv2d` by Triton's TMA boxes, where they apply."""
    return _launch(convolution("conv2d", x, weight, bias, stride, padding), config, _by_boxes)


def gathered(
    x: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None = None,
    stride: Pair = 1,
    padding: Pair = 0,
    **config: int,
) -> torch.Tensor:
    """`conv2d` by masked loads, even on Hopper."""
    return _launch(
        convolution("conv2d", x, weight, bias, stride, padding), config, conv_gather.launch
    )


def _launch(
    c: Convolution, config: dict[str, int], run: Callable[..., torch.Tensor]
) -> torch.Tensor:
    check_block("conv", **{name: size for name, size in config.items() if name != "stages"})
    return run(c, **config) if c.y.numel() else c.y


def _fastest(c: Convolution, **config: int) -> torch.Tensor:
    if _is_for_hopper(c):
        if not config and conv_flat.suits(c):
            return conv_flat.launch(c)
        if not config and (product := _as_product(c)):
            tuned.launch(product)
            return c.y
        if may_use_cuda(c.x) and (plan := conv_wgmma.choose_plan(c, config)):
            return conv_wgmma.launch(c, plan)
    return _by_boxes(c, **config)


def _by_boxes(c: Convolution, **config: int) -> torch.Tensor:
    module = conv_tma if _is_for_hopper(c) and c.stride == (1, 1) else conv_gather
    result: torch.Tensor = module.launch(c, **config)
    return result


def _is_for_hopper(c: Convolution) -> bool:
    return capability(c.x) == 90 and c.x.element_size() == 2


def _as_product(c: Convolution) -> Product | None:
    """Return the matrix product that a 1x1 filter is, if the input is a matrix as it lies."""
    if not (c.weight.shape[2:] == c.stride == (1, 1) and c.padding == (0, 0)):
        return None
    weight, x, y = c.weight.flatten(1), c.x.permute(0, 2, 3, 1), c.y.permute(0, 2, 3, 1)
    filters, channels = weight.shape
    is_narrow = filters <= 32 and channels < 128 and channels % 8 == 0  # suits conv_wgmma's tiles
    if x.is_contiguous() and y.is_contiguous() and not is_narrow:
        return Product(x.flatten(0, 2), weight.T, y.flatten(0, 2), c.bias)
    if c.x.is_contiguous() and c.y.is_contiguous() and c.bias is None:
        return Product(weight.expand(len(x), -1, -1), c.x.flatten(2), c.y.flatten(2))
    return None
