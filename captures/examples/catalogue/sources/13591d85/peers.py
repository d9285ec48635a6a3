"""The movement family in PyTorch. In float64 this is the reference."""

from __future__ import annotations

import torch


def transpose(x: torch.Tensor) -> torch.Tensor:
    return x.mT.clone(memory_format=torch.contiguous_format)
