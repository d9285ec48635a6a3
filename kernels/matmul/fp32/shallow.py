"""Launch the CUDA kernel for fp32 products of a few terms, which storing the result bounds."""

from __future__ import annotations

import torch

from kprof.worker.cuda.kernel import CudaKernel

from ...device import CUDA_SOURCES, sm_count
from ...sizes import cdiv, clamp
from ..operands import Product, strides
from ..parts import ACTIVATIONS

_KERNEL = CudaKernel(CUDA_SOURCES / "gemm_shallow.cu", "gemm_shallow")
_SIDE = 128
_BLOCKS_PER_SM = 3


def suits(p: Product) -> bool:
    _, m, n, k = p.sizes
    return k <= 16 and min(m, n) >= 8


def launch(p: Product) -> torch.Tensor:
    batch, m, n, k = p.sizes
    across = cdiv(n, _SIDE)
    width = min(cdiv(n, 32 * across) * 32, _SIDE)
    bands = cdiv(_BLOCKS_PER_SM * sm_count(p.a), batch * across)
    height = clamp(cdiv(m, bands), 16, _SIDE)
    down = cdiv(m, height)
    _KERNEL[batch * down * across](
        p.a, p.b, p.c, p.bias, m, n, k, height, width, down, across, *strides(p.a), *strides(p.b),
        threads=128, DEPTH=cdiv(k, 4) * 4, WHOLE=int(n % 4 == 0),
        BIAS=int(p.bias is not None), ACTIVATION=ACTIVATIONS.index(p.activation),
    )  # fmt: skip
    return p.c
