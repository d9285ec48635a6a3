"""The default convolutions, which pick the kernel that suits the inputs and the GPU."""

from __future__ import annotations

import torch

from ..checks import check_block, check_inputs, require
from ..device import capability
from . import conv_gather, conv_tma
from .images import Convolution, Pair, convolution


def conv2d(
    x: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None = None,
    stride: Pair = 1,
    padding: Pair = 0,
    **config: int,
) -> torch.Tensor:
    """`torch.nn.functional.conv2d` without dilation or groups. Channels-last saves a copy."""
    return _launch(convolution("conv2d", x, weight, bias, stride, padding), config)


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
    return _launch(c, config).squeeze(2)


def gathered(
    x: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None = None,
    stride: Pair = 1,
    padding: Pair = 0,
    **config: int,
) -> torch.Tensor:
    """`conv2d` by masked loads, even on Hopper."""
    return _launch(convolution("conv2d", x, weight, bias, stride, padding), config, tma=False)


def _launch(c: Convolution, config: dict[str, int], *, tma: bool = True) -> torch.Tensor:
    check_block("conv", **{name: size for name, size in config.items() if name != "stages"})
    if not c.y.numel():
        return c.y
    if tma and capability(c.x) == 90 and c.x.element_size() == 2 and c.stride == (1, 1):
        return conv_tma.launch(c, **config)
    return conv_gather.launch(c, **config)
