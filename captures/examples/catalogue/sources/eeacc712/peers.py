"""The scans family in PyTorch. In float64 these are the references."""

from __future__ import annotations

import torch


def cumsum(x: torch.Tensor) -> torch.Tensor:
    return torch.cumsum(x, dim=-1)


def cummax(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    values, indices = torch.cummax(x, dim=-1)
    return values, indices
