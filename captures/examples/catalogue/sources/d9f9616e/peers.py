"""The elementwise family in PyTorch. In float64 these are the references."""

from __future__ import annotations

import math
from collections.abc import Callable

import torch
from torch.nn import functional


def add(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return x + y


def saxpy(a: float, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return torch.add(y, x, alpha=a)


def relu(x: torch.Tensor) -> torch.Tensor:
    return torch.relu(x)


def gelu(x: torch.Tensor) -> torch.Tensor:
    return functional.gelu(x)


def gelu_unfused(x: torch.Tensor) -> torch.Tensor:
    """Five kernels, each of which sends the whole tensor through memory."""
    return 0.5 * x * (1 + torch.erf(x * math.sqrt(0.5)))


def silu(x: torch.Tensor) -> torch.Tensor:
    return functional.silu(x)


def bias_act(x: torch.Tensor, bias: torch.Tensor, activation: str = "gelu") -> torch.Tensor:
    return {"relu": relu, "gelu": gelu, "silu": silu}[activation](x + bias)


def dropout(x: torch.Tensor, p: float, seed: int) -> torch.Tensor:
    """PyTorch draws from its global generator, so its mask is not the seed's."""
    return functional.dropout(x, p)


def dropout_reference(
    x: torch.Tensor, p: float, seed: int
) -> Callable[[torch.Tensor], torch.Tensor]:
    """Any mask is right if it drops a likely number of elements, so this follows the result's."""

    def given(result: torch.Tensor) -> torch.Tensor:
        if result.shape != x.shape:
            return x
        kept = result != 0
        excess = abs(int(kept.sum()) - int((x != 0).sum()) * (1 - p))
        if excess > 6 * math.sqrt(x.numel() * p * (1 - p)) + 1:
            return torch.full_like(x, math.nan)
        return x * kept / (1 - p) if p < 1 else x * 0

    return given


def rope(x: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor) -> torch.Tensor:
    half = x.shape[-1] // 2
    low, high = x[..., :half], x[..., half:]
    cos, sin = cos[:, None], sin[:, None]
    return torch.cat((low * cos - high * sin, high * cos + low * sin), dim=-1)
