"""Launch the CUDA C++ products."""

from __future__ import annotations

import dataclasses
import functools
import math
from typing import Any

import torch

from kprof.ops import UnsupportedError
from kprof.worker.cuda.kernel import CudaKernel

from ..device import CUDA_SOURCES, capability, sm_count
from ..shared_memory import shared_limit
from ..sizes import cdiv
from .operands import Product, product, strides

_FP32 = (torch.float32,)
_HALVES = (torch.float16, torch.bfloat16)


def gemm(a: torch.Tensor, b: torch.Tensor, **config: int) -> torch.Tensor:
    """The fastest kernel that takes these operands on this GPU."""
    return _fastest(product(a, b), config)


def gemm_bias_relu(
    a: torch.Tensor, b: torch.Tensor, bias: torch.Tensor, **config: int
) -> torch.Tensor:
    return _fastest(product(a, b, bias, "relu"), config)


def naive(a: torch.Tensor, b: torch.Tensor, *, BLOCK: int = 32) -> torch.Tensor:
    return _thread_per_element("gemm_naive", a, b, BLOCK)


def coalesced(a: torch.Tensor, b: torch.Tensor, *, BLOCK: int = 32) -> torch.Tensor:
    return _thread_per_element("gemm_coalesced", a, b, BLOCK)


def tiled(a: torch.Tensor, b: torch.Tensor, *, BLOCK: int = 32) -> torch.Tensor:
    return _thread_per_element("gemm_shared", a, b, BLOCK)


def blocked(a: torch.Tensor, b: torch.Tensor, **config: int) -> torch.Tensor:
    return _blocked(product(a, b, dtypes=_FP32), **config)


def wmma(a: torch.Tensor, b: torch.Tensor, **config: int) -> torch.Tensor:
    return _wmma(product(a, b, dtypes=_HALVES), **config)


def _fastest(p: Product, config: dict[str, int]) -> torch.Tensor:
    if p.a.dtype == torch.float32:
        return _blocked(p, **config)
    suits_wgmma = (
        config.get("BLOCK_M", 128) in (64, 128)
        and config.get("BLOCK_N", 256) in (128, 256)
        and config.get("BLOCK_K", 64) == 64
    )
    if capability(p.a) == 90 and suits_wgmma:
        if _is_large(p) and not _is_aligned(p):
            p = dataclasses.replace(p, a=_padded(p.a), b=_padded(p.b))
        if _gains_from_whole_lines(p):
            p = dataclasses.replace(p, b=_on_cache_lines(p.b))
        if _has_aligned_rows(p.a) and _has_aligned_rows(p.b):
            return _wgmma(p, **config)
    return _wmma(p, **config)


def _is_large(p: Product) -> bool:
    """Enough to win back a copy that lets it load whole vectors."""
    return math.prod(p.sizes) >= 1 << 28 and min(p.sizes[1:3]) >= 256


def _gains_from_whole_lines(p: Product) -> bool:
    """Rows that straddle 32-byte sectors slow the loads, and B's are two thirds of them."""
    long_enough = math.prod(p.sizes) >= 1 << 32 and p.sizes[1] >= 1024
    straddles = p.b.stride(-2) * p.b.element_size() % 32 != 0
    return long_enough and straddles and _has_whole_rows(p.b) and 0 not in p.b.stride()


def _padded(x: torch.Tensor) -> torch.Tensor:
    """The same values, in aligned rows that zeros fill to a whole vector."""
    return x if _has_whole_rows(x) else _on_cache_lines(x)


def _on_cache_lines(x: torch.Tensor) -> torch.Tensor:
    cols = x.shape[-1]
    wide = torch.empty((*x.shape[:-1], cdiv(cols, 64) * 64), dtype=x.dtype, device=x.device)
    y = wide[..., :cols]
    if _has_whole_rows(x) and x.storage_offset() * x.element_size() % 16 == 0:
        # PyTorch copies a strided tensor by the element, so it is shown elements of 16 bytes.
        y.view(torch.complex128).copy_(x.view(torch.complex128))
    else:
        wide[..., cols:].zero_()
        y.copy_(x)
    return y


def _width(p: Product, height: int, widest: int, half_rate: float) -> int:
    """Half the widest tile, if that fills the last wave well enough to make up for its rate."""
    batch, m, n, _ = p.sizes

    def waves(width: int) -> int:
        return cdiv(batch * cdiv(m, height) * cdiv(n, width), sm_count(p.a))

    return widest // 2 if waves(widest // 2) / (2 * half_rate) < waves(widest) else widest


def _thread_per_element(name: str, a: torch.Tensor, b: torch.Tensor, side: int) -> torch.Tensor:
    return _launch(name, product(a, b, dtypes=_FP32), side, side, threads=side * side, BLOCK=side)


def _blocked(
    p: Product,
    *,
    BLOCK_M: int = 128,
    BLOCK_N: int | None = None,
    BLOCK_K: int | None = None,
    THREAD_M: int | None = None,
    THREAD_N: int = 8,
) -> torch.Tensor:
    aligned = _is_aligned(p)
    if not aligned and _is_large(p):
        p, aligned = dataclasses.replace(p, a=_padded(p.a), b=_padded(p.b)), True
    BLOCK_N = BLOCK_N or _width(p, BLOCK_M, 128, half_rate=0.88)
    # Loads of single elements take the registers that a taller patch would.
    roomy = aligned and min(BLOCK_M, BLOCK_N) >= 128
    BLOCK_K, THREAD_M = BLOCK_K or (16 if roomy else 8), THREAD_M or (16 if roomy else 8)
    threads = BLOCK_M // THREAD_M * (BLOCK_N // THREAD_N)
    if BLOCK_M < 4 * THREAD_M or BLOCK_N < 8 * THREAD_N or threads > 1024:
        raise UnsupportedError(
            f"A {BLOCK_M}x{BLOCK_N} tile does not split into 1 to 32 warps of "
            f"{4 * THREAD_M}x{8 * THREAD_N} elements."
        )
    return _launch(
        "gemm_blocked", p, BLOCK_M, BLOCK_N,
        threads=threads, shared_bytes=2 * BLOCK_K * (BLOCK_M + 4 + BLOCK_N) * 4,
        BLOCK_M=BLOCK_M, BLOCK_N=BLOCK_N, BLOCK_K=BLOCK_K, THREAD_M=THREAD_M, THREAD_N=THREAD_N,
        ALIGNED=int(aligned), WHOLE=int(aligned and p.c.shape[-1] % 4 == 0),
        RELU=int(p.activation == "relu"),
    )  # fmt: skip


def _wmma(p: Product, *, BLOCK_M: int = 128, BLOCK_N: int = 128, BLOCK_K: int = 32) -> torch.Tensor:
    if p.a.dtype == torch.bfloat16 and capability(p.a) < 80:
        raise UnsupportedError("Tensor cores take bf16 from sm_80 on.", "Use fp16.")
    if min(BLOCK_M, BLOCK_N) < 64 or BLOCK_K < 16:
        raise UnsupportedError("The smallest tile for 16-bit operands is 64x64x16.")
    stage_bytes = 2 * (BLOCK_M * (BLOCK_K + 8) + BLOCK_K * (BLOCK_N + 8))
    stages = max(2, min(4, shared_limit(p.a) // (2 * stage_bytes)))  # two blocks an SM
    return _launch(
        "gemm_wmma", p, BLOCK_M, BLOCK_N,
        threads=32 * (BLOCK_M // 64) * (BLOCK_N // 64), shared_bytes=stages * stage_bytes,
        DTYPE=p.a.dtype, BLOCK_M=BLOCK_M, BLOCK_N=BLOCK_N, BLOCK_K=BLOCK_K, STAGES=stages,
        ALIGNED=int(_is_aligned(p)), RELU=int(p.activation == "relu"),
    )  # fmt: skip


def _wgmma(
    p: Product, *, BLOCK_M: int = 128, BLOCK_N: int | None = None, BLOCK_K: int = 64
) -> torch.Tensor:
    BLOCK_N = BLOCK_N or _width(p, BLOCK_M, 256, half_rate=0.72)
    stages, alignment = 4, 1024
    return _launch(
        "gemm_wgmma", p, BLOCK_M, BLOCK_N,
        threads=2 * BLOCK_M, shared_bytes=stages * 2 * (BLOCK_M + BLOCK_N) * BLOCK_K + alignment,
        BF16=int(p.a.dtype == torch.bfloat16), BLOCK_M=BLOCK_M, BLOCK_N=BLOCK_N,
        STAGES=stages, WHOLE=int(_is_aligned(p)), RELU=int(p.activation == "relu"),
    )  # fmt: skip


def _is_aligned(p: Product) -> bool:
    return _has_whole_rows(p.a) and _has_whole_rows(p.b)


def _has_whole_rows(x: torch.Tensor) -> bool:
    """Whether every row is a whole number of aligned 16-byte vectors."""
    return _has_aligned_rows(x) and x.shape[-1] * x.element_size() % 16 == 0


def _has_aligned_rows(x: torch.Tensor) -> bool:
    steps = (stride * x.element_size() for stride in x.stride()[:-1])
    return x.stride(-1) == 1 and math.gcd(x.data_ptr(), *steps) % 16 == 0


def _launch(name: str, p: Product, height: int, width: int, **options: Any) -> torch.Tensor:
    batch, m, n, k = p.sizes
    if p.c.numel():
        grid = (batch * cdiv(m, height) * cdiv(n, width),)
        _kernel(name)[grid](p.a, p.b, p.bias, p.c, m, n, k, *strides(p.a), *strides(p.b), **options)
    return p.c


@functools.cache
def _kernel(name: str) -> CudaKernel:
    return CudaKernel(CUDA_SOURCES / f"{name}.cu", name)
