"""Attention in plain PyTorch: the peers, and the formula itself as the reference."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention


def reference(q: Tensor, k: Tensor, v: Tensor, causal: bool = False) -> Tensor:
    """One head at a time, so that only one matrix of scores is ever held."""
    out = torch.empty(q.shape, dtype=q.dtype, device=q.device)
    future = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool, device=q.device).triu(1)
    for batch in range(q.shape[0]):
        for head in range(q.shape[1]):
            shared = head * k.shape[1] // q.shape[1]
            scores = q[batch, head] @ k[batch, shared].T / q.shape[3] ** 0.5
            if causal:
                scores.masked_fill_(future, -torch.inf)
            out[batch, head] = scores.softmax(-1) @ v[batch, shared]
    return out


def sdpa(q: Tensor, k: Tensor, v: Tensor, causal: bool = False) -> Tensor:
    return scaled_dot_product_attention(q, k, v, is_causal=causal)


def sdpa_flash(q: Tensor, k: Tensor, v: Tensor, causal: bool = False) -> Tensor:
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        return sdpa(q, k, v, causal)


def sdpa_cudnn(q: Tensor, k: Tensor, v: Tensor, causal: bool = False) -> Tensor:
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        return sdpa(q, k, v, causal)


def multi_head(q: Tensor, k: Tensor, v: Tensor, head_count: int) -> Tensor:
    return _by_head(sdpa, head_count, q, k, v)


def multi_head_reference(q: Tensor, k: Tensor, v: Tensor, head_count: int) -> Tensor:
    return _by_head(reference, head_count, q, k, v)


def _by_head(attend: Callable[..., Tensor], head_count: int, *tensors: Tensor) -> Tensor:
    split = (torch.unflatten(x, 2, (head_count, x.shape[2] // head_count)) for x in tensors)
    return attend(*(x.transpose(1, 2) for x in split)).transpose(1, 2).flatten(2)
