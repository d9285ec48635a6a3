"""The products in plain PyTorch: the peers and, in float64, the references."""

from __future__ import annotations

import torch
from torch.nn import functional

from kprof.worker.compat.torch.cuda import int8_matmul

# Looked up here, as `torch.compile` would break its graph on a look-up inside the peer.
_multiply_int8 = int8_matmul()


def gemm_bias_relu(a: torch.Tensor, b: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    return torch.addmm(bias, a, b).relu()


def gemm_bias_gelu(a: torch.Tensor, b: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    return functional.gelu(torch.addmm(bias, a, b))


def gemm_int8(
    a: torch.Tensor, b: torch.Tensor, a_scale: torch.Tensor, b_scale: torch.Tensor
) -> torch.Tensor:
    (m, k), n = a.shape, b.shape[1]
    if m <= 16 or k % 16 or n % 16:  # cuBLAS takes no other int8 sizes
        a = functional.pad(a, (0, -k % 16, 0, -m % 32))
        b = functional.pad(b.T, (0, -k % 16, 0, -n % 16)).contiguous().T
    sums: torch.Tensor = _multiply_int8(a, b)[:m, :n]
    return (sums * a_scale.float()[:, None] * b_scale).to(a_scale.dtype)


def gemm_int8_reference(
    a: torch.Tensor, b: torch.Tensor, a_scale: torch.Tensor, b_scale: torch.Tensor
) -> torch.Tensor:
    return a.double() @ b.double() * a_scale[:, None] * b_scale
