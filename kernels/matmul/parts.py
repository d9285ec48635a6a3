"""Add up the fp32 parts of a product whose k was split, always in the same order."""

from typing import no_type_check

import torch
import triton
import triton.language as tl
from triton.language.extra import cuda

from kprof.worker.cuda.kernel import DependentKernel

from ..device import CUDA_SOURCES, capability, sm_count
from ..sizes import cdiv, clamp, next_power_of_2
from .operands import Product
from .steps import finish

_KERNEL = DependentKernel(CUDA_SOURCES / "gemm_add_parts.cu", "gemm_add_parts")
ACTIVATIONS = (None, "relu", "gelu")  # by the number in the macro ACTIVATION
_MOST_THREADS, _LOADS_AT_ONCE = 512, 8
# A block asks for over half an SM's, and uses none. If several fitted, they would all crowd onto
# the few SMs that the kernel before leaves first.
_SHARED_BYTES = 116 * 1024


@triton.jit(do_not_specialize=["count"])
@no_type_check
def gemm_add_parts(
    parts, c, bias, count, size, n,
    ACTIVATION: tl.constexpr, PARTS: tl.constexpr, BLOCK: tl.constexpr, CHAINED: tl.constexpr,
):  # fmt: skip
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    part = tl.arange(0, PARTS)[:, None]
    inside = (at < size)[None, :]
    if CHAINED:  # it was started early, by programmatic dependent launch
        cuda.gdc_wait()
    terms = tl.load(parts + part * size + at[None, :], (part < count) & inside, other=0.0)
    sums = tl.sum(terms, 0, keep_dims=True)
    result = finish(sums, None, at % n, None, n, None, None, bias, ACTIVATION, c.dtype.element_ty)
    tl.store(c + at[None, :], result, inside)


def store_macros(p: Product, *, finished: bool) -> dict[str, int]:
    """Return the macros of `gemm_stores.cuh`. Parts get no bias and no activation."""
    return {
        "BF16": int(p.c.dtype == torch.bfloat16),
        "BIAS": int(finished and p.bias is not None),
        "ACTIVATION": ACTIVATIONS.index(p.activation if finished else None),
    }


def add_parts(p: Product, parts: torch.Tensor) -> None:
    """Fill `p.c` from `parts`, a stack of tensors of its shape. A 16-bit result needs sm_90."""
    if p.c.dtype == torch.float32:
        _add_with_triton(p, parts)
        return
    count, n, sms = len(parts), p.c.shape[-1], sm_count(parts)
    aligned = n % 4 == 0
    vectors = p.c.numel() // (4 if aligned else 1)
    sharers = min(cdiv(count, _LOADS_AT_ONCE), cdiv(sms * _MOST_THREADS, vectors), 16)
    sharing = (sharers - 1).bit_length()
    threads = clamp(next_power_of_2(cdiv(vectors << sharing, sms)), 64, _MOST_THREADS)
    _KERNEL[min(cdiv(vectors << sharing, threads), sms)](
        parts, p.c, p.bias, count, vectors, n, sharing,
        threads=threads, shared_bytes=_SHARED_BYTES,
        ALIGNED=int(aligned), **store_macros(p, finished=True),
    )  # fmt: skip


def _add_with_triton(p: Product, parts: torch.Tensor) -> None:
    count, size = len(parts), p.c.numel()
    rows = next_power_of_2(count)
    block = clamp(8192 // rows, 32, 512)
    chained = capability(parts) >= 90
    gemm_add_parts[(cdiv(size, block),)](
        parts, p.c, p.bias, count, size, p.sizes[2], p.activation, rows, block, chained,
        launch_pdl=chained,
    )  # fmt: skip
