"""The attention family."""

from __future__ import annotations

import dataclasses

from kprof.ops import Op, Param, Tensor, Variant

from ..archs import FROM_AMPERE
from ..params import BLOCK, STAGES, WARPS

_HERE = "kprof_kernels.attn"
_TILE = ("BLOCK_M", "BLOCK_N")
_SIDES = tuple(Param(name, power_of_two=True, minimum=16, maximum=256) for name in _TILE)
_HALVES = ("fp16", "bf16")


def _flash(name: str, run: str, summary: str) -> Variant:
    params = (*_SIDES, WARPS, STAGES)
    return Variant(name, f"{_HERE}.{run}", summary=summary, params=params, block=_TILE)


def _peer(name: str, run: str, summary: str, dtypes: tuple[str, ...] | None = None) -> Variant:
    return Variant(name, f"{_HERE}.peers:{run}", kind="torch", summary=summary, dtypes=dtypes)


_TUNED = "flash v3 in CUDA C++ on Hopper, v2 elsewhere; split keys for decoding"
_OTHERS = (
    Variant(
        "naive",
        f"{_HERE}.naive:naive",
        summary="three kernels, with the scores in memory between them",
        params=(BLOCK, WARPS),
        block=("BLOCK",),
    ),
    Variant(
        "flash_v1",
        f"{_HERE}.flash_v1:flash_v1",
        summary="online softmax; a block a head, with the keys in the outer loop",
        params=(*_SIDES, WARPS),
        block=_TILE,
        teaches="no-pipelining",
    ),
    _flash("flash_v2", "flash_v2:flash_v2", "a block for each run of queries, kept in registers"),
    Variant(
        "cuda",
        f"{_HERE}.cuda:flash",
        kind="cuda",
        summary="flash v2 on mma.sync, with the scores kept in registers",
        params=_SIDES,
        block=_TILE,
        dtypes=_HALVES,
        archs=FROM_AMPERE,
    ),
    _peer("torch", "sdpa", "scaled_dot_product_attention, on the backend that it picks"),
    _peer("torch_flash", "sdpa_flash", "PyTorch's flash backend", _HALVES),
    _peer("torch_cudnn", "sdpa_cudnn", "PyTorch's cuDNN backend", _HALVES),
)

ATTENTION = Op(
    "attention",
    family="attn",
    summary="softmax(q @ k.T / sqrt(dim)) @ v",
    dims=("batch", "heads", "length", "dim"),
    shape=(4, 16, 4096, 128),
    inputs=lambda *shape: (Tensor(shape),) * 3,
    reference=f"{_HERE}.peers:reference",
    variants=(_flash("tuned", "tuned:attention", _TUNED), *_OTHERS),
    bytes=lambda size, batch, heads, length, dim: 4 * size * batch * heads * length * dim,
    flops=lambda batch, heads, length, dim: 4 * batch * heads * length * length * dim,
    test_shapes=((2, 2, 37, 24), (1, 1, 150, 64)),
    bench_shapes=(
        (8, 16, 2048, 128),
        (4, 16, 4096, 128),
        (1, 16, 8192, 128),
        (2, 32, 4096, 64),
        (4, 16, 3001, 128),
    ),
    # The weights are rounded before their product with v, and the result after it.
    tolerance={"fp16": 6e-3, "bf16": 5e-2},
)

CAUSAL_ATTENTION = dataclasses.replace(
    ATTENTION,
    name="causal_attention",
    summary="attention in which a query sees no later key",
    inputs=lambda *shape: (*(Tensor(shape),) * 3, True),
    variants=(_flash("tuned", "tuned:causal_attention", _TUNED), *_OTHERS),
    flops=lambda batch, heads, length, dim: 2 * batch * heads * length * (length + 1) * dim,
    # The first queries average few values, so their results are many times the typical one.
    tolerance={"fp16": 2e-2, "bf16": 1.5e-1},
)

MULTI_HEAD_ATTENTION = dataclasses.replace(
    ATTENTION,
    name="multi_head_attention",
    summary="attention on (batch, length, heads * dim), with heads split by strides alone",
    inputs=lambda batch, heads, length, dim: (*(Tensor((batch, length, heads * dim)),) * 3, heads),
    reference=f"{_HERE}.peers:multi_head_reference",
    variants=(
        _flash("tuned", "tuned:multi_head_attention", _TUNED),
        _peer("torch", "multi_head", "scaled_dot_product_attention on transposed views"),
    ),
)

OPS = (ATTENTION, CAUSAL_ATTENTION, MULTI_HEAD_ATTENTION)
