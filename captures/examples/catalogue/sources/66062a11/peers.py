"""The signal ops in plain PyTorch: the peers and, in float64, the references."""

from __future__ import annotations

import torch
from torch.nn import functional


def depthwise_conv2d(
    x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None, stride: int, padding: int
) -> torch.Tensor:
    return functional.conv2d(x, weight, bias, stride, padding, groups=x.shape[1])


def fft(x: torch.Tensor) -> torch.Tensor:
    return torch.view_as_real(torch.fft.fft(torch.view_as_complex(x)))
