"""The reductions family in PyTorch. In float64 these are the references."""

from __future__ import annotations

import torch


def total(x: torch.Tensor) -> torch.Tensor:
    return x.sum()


def row_sum(x: torch.Tensor) -> torch.Tensor:
    return x.sum(dim=-1)


def argmax(x: torch.Tensor, dim: int | None = None) -> torch.Tensor:
    return x.argmax(dim)


def argmin(x: torch.Tensor, dim: int | None = None) -> torch.Tensor:
    return x.argmin(dim)
