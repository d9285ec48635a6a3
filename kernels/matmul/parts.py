"""Add up the fp32 parts of a product whose k was split, always in the same order."""

from typing import no_type_check

import torch
import triton
import triton.language as tl
from triton.language.extra import cuda

from ..device import capability
from ..sizes import cdiv, clamp, next_power_of_2
from .operands import Product
from .steps import finish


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


def add_parts(p: Product, parts: torch.Tensor) -> None:
    """Fill `p.c` from `parts`, which is a stack of tensors of its shape."""
    count, size = len(parts), p.c.numel()
    rows = next_power_of_2(count)
    block = clamp(8192 // rows, 32, 512)
    chained = capability(parts) >= 90
    gemm_add_parts[(cdiv(size, block),)](
        parts, p.c, p.bias, count, size, p.sizes[2], p.activation, rows, block, chained,
        launch_pdl=chained,
    )  # fmt: skip
