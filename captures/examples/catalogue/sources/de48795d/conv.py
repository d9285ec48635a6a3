"""The default convolutions, which pick the kernel that suits the inputs and the GPU."""

from __future__ import annotations

from collections.abc import Callable

import torch

from ..checks import check_block, check_inputs, require
from ..device import capability, may_use_cuda
from ..replay import replayed
from . import conv_flat, conv_gather, conv_pointwise, conv_tma, conv_unfold, conv_wgmma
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
    if config:
        check_block("conv", **{name: size for name, size in config.items() if name != "stages"})
    return run(c, **config) if c.y.numel() else c.y


def _fastest(c: Convolution, **config: int) -> torch.Tensor:
    if _is_for_hopper(c):
        if not config and conv_flat.suits(c):
            if may_use_cuda(c.x) and (plan := conv_unfold.plan_for(c)):
                return conv_unfold.launch(c, plan)
            return conv_flat.launch(c)
        if not config and conv_pointwise.suits(c):
            return conv_pointwise.launch(c)
        if may_use_cuda(c.x) and (plan := conv_wgmma.choose_plan(c, config)):
            return conv_wgmma.launch(c, plan)
    return _by_boxes(c, **config)


def _by_boxes(c: Convolution, **config: int) -> torch.Tensor:
    module = conv_tma if _is_for_hopper(c) and c.stride == (1, 1) else conv_gather
    result: torch.Tensor = module.launch(c, **config)
    return result


def _is_for_hopper(c: Convolution) -> bool:
    return capability(c.x) == 90 and c.x.element_size() == 2
