"""Launch the CUDA kernel for many small fp32 products of one row or one column."""

from __future__ import annotations

import torch

from kprof.worker.cuda.kernel import CudaKernel

from ...device import CUDA_SOURCES
from ...sizes import cdiv, next_power_of_2
from ..operands import Product
from ..parts import ACTIVATIONS
from .problem import problem_of
from .widened_plan import operands

_KERNEL = CudaKernel(CUDA_SOURCES / "gemm_vector.cu", "gemm_vector")
_THREADS, _TERMS_PER_THREAD = 256, 8


def suits(p: Product) -> bool:
    """Whether a block for each matrix would be mostly idle. Results are counted in 31 bits."""
    batch, m, n, k = p.sizes
    return min(m, n) == 1 and m * n <= 32 and k <= 256 and 2000 <= batch < 1 << 26


def launch(p: Product) -> torch.Tensor:
    batch, m, n, k = p.sizes
    is_swapped = m < n
    (x, layout), (y, _) = operands(problem_of(p), is_swapped)
    count, sharers = batch * x.rows, next_power_of_2(cdiv(k, _TERMS_PER_THREAD))
    _KERNEL[cdiv(count, _THREADS // sharers)](
        *((p.b, p.a) if is_swapped else (p.a, p.b)), p.c, p.bias, int(is_swapped), count, x.rows, k,
        *x.strides, y.matrix_stride, y.col_stride,
        threads=_THREADS, THREADS=_THREADS, SHARERS=sharers, ALONG_K=int(layout > 0),
        BIAS=int(p.bias is not None), ACTIVATION=ACTIVATIONS.index(p.activation),
    )  # fmt: skip
    return p.c
