"""The default products: each picks the kernel and the tile that suit its operands and the GPU."""

from __future__ import annotations

import dataclasses
import math

import torch

from ..checks import check_inputs, require
from ..device import capability
from ..replay import replayed
from . import fp32, hopper, persistent, tiled
from .operands import Product, precision, product, vector
from .padding import padded, row_alignment
from .tiles import choose_tile

# In multiply-adds. A smaller product is over before descriptors and copies have paid off.
_LARGE = 1 << 31
_SMALL = 1 << 24


@replayed(precision)
def gemm(a: torch.Tensor, b: torch.Tensor, **config: int) -> torch.Tensor:
    """`a @ b` for two matrices or two batches, with any strides."""
    return launch(product(a, b), **config)


@replayed(precision)
def gemm_bias_relu(
    a: torch.Tensor, b: torch.Tensor, bias: torch.Tensor, **config: int
) -> torch.Tensor:
    """`relu(a @ b + bias)` in one kernel."""
    return launch(product(a, b, bias, "relu"), **config)


@replayed(precision)
def gemm_bias_gelu(
    a: torch.Tensor, b: torch.Tensor, bias: torch.Tensor, **config: int
) -> torch.Tensor:
    """`gelu(a @ b + bias)` in one kernel, with the exact GELU."""
    return launch(product(a, b, bias, "gelu"), **config)


def gemm_int8(
    a: torch.Tensor, b: torch.Tensor, a_scale: torch.Tensor, b_scale: torch.Tensor, **config: int
) -> torch.Tensor:
    """`(a @ b) * a_scale[:, None] * b_scale`, summed exactly, in the type of the scales.

    Tensor cores read 8-bit operands along k only, so `b` is fastest as the transpose of an
    `(n, k)` matrix, which is how a linear layer keeps its weights.
    """
    check_inputs("gemm_int8", a_scale, b_scale)
    p = product(a, b, dtypes=(torch.int8,), out_dtype=a_scale.dtype)
    _, m, n, k = p.sizes
    require(capability(a) >= 80, "gemm_int8", "needs sm_80 or later, for Triton's int8 product")
    require(k < 1 << 17, "gemm_int8", f"sums in 32 bits, which k = {k} could overflow")
    a_scale, b_scale = vector("row scale", a_scale, m, a), vector("column scale", b_scale, n, a)
    return launch(dataclasses.replace(p, a_scale=a_scale, b_scale=b_scale), **config)


def launch(p: Product, **config: int) -> torch.Tensor:
    if not config and fp32.suits(p):
        return fp32.launch(p)
    if hopper.suits(p) and hopper.launch(p, **config) is not None:
        return p.c
    work = math.prod(p.sizes)
    # The copy engine also takes sizes that are multiples of 8, where pointers need 16.
    gains = work >= _LARGE or (work >= _SMALL and not p.loads_vectors)
    if gains and capability(p.a) == 90 and p.a.element_size() < 4:
        # Padding would write out a broadcast, and would take longer than a thin product does.
        may_pad = work >= _LARGE and min(p.sizes[1:3]) >= 128
        may_pad &= 0 not in (*p.a.stride(), *p.b.stride())
        if may_pad or (persistent.can_load(p.a) and persistent.can_load(p.b)):
            plan = persistent.plan(p, may_pad=may_pad)
            a, b = padded(p.a) if plan.pad_a else p.a, padded(p.b) if plan.pad_b else p.b
            p = dataclasses.replace(p, a=a, b=b)
            straddles = min(row_alignment(a), row_alignment(b)) < 128
            if straddles and plan.shape == (128, 256) and p.sizes[3] >= 2048:
                config.setdefault("stages", 3)  # 2% faster than four on an H100, with such rows
            return persistent.launch(p, choose_tile(p, plan.shape, **config))
    return tiled.launch(p, choose_tile(p, **config))
