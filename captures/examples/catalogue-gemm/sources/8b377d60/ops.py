"""The matmul family."""

from __future__ import annotations

import dataclasses

from kprof.ops import Op, Param, Tensor, Variant

from ..archs import FROM_AMPERE, FROM_HOPPER
from ..params import STAGES, WARPS

_HERE = "kprof_kernels.matmul"
_TILE = ("BLOCK_M", "BLOCK_N", "BLOCK_K")
_SIDES = tuple(Param(name, power_of_two=True, minimum=16, maximum=256) for name in _TILE)
_TRITON_PARAMS = (*_SIDES, Param("GROUP_M", minimum=1), WARPS, STAGES)
_CUDA_SIDES = (*_SIDES[:2], Param("BLOCK_K", power_of_two=True, minimum=4, maximum=128))
_PATCH = tuple(Param(f"THREAD_{side}", power_of_two=True, minimum=4, maximum=16) for side in "MN")


def _triton(name: str, run: str, summary: str) -> Variant:
    return Variant(name, f"{_HERE}.{run}", summary=summary, params=_TRITON_PARAMS, block=_TILE)


def _cuda(name: str, run: str, summary: str) -> Variant:
    run = f"{_HERE}.cuda:{run}"
    return Variant(name, run, kind="cuda", summary=summary, params=_CUDA_SIDES, block=_TILE)


def _first_step(name: str, summary: str, teaches: str | None = None) -> Variant:
    """A CUDA kernel with one thread an element, in a BLOCK x BLOCK square."""
    return Variant(
        f"cuda_{name}",
        f"{_HERE}.cuda:{name}",
        kind="cuda",
        summary=summary,
        params=(Param("BLOCK", power_of_two=True, minimum=8, maximum=32),),
        block=("BLOCK",),
        dtypes=("fp32",),
        teaches=teaches,
    )


_TUNED = _triton("tuned", "tuned:gemm", "planned from the shape; 16 bits on sm_90 run CUDA C++")
_TILED = _triton("tiled", "tiled:tiled", "pipelined tiles in grouped order")
_CUDA = _cuda("cuda", "gemm", "tensor cores (wgmma on Hopper); register-blocked for fp32")
_CUBLAS = Variant("torch", "torch:matmul", kind="torch", summary="cuBLAS")

GEMM = Op(
    "gemm",
    family="matmul",
    summary="a @ b",
    dims=("m", "n", "k"),
    shape=(4096, 4096, 4096),
    inputs=lambda m, n, k: (Tensor((m, k)), Tensor((k, n))),
    reference="torch:matmul",
    variants=(
        _TUNED,
        Variant(
            "naive",
            f"{_HERE}.naive:naive",
            summary="small tiles in row order, with no pipeline",
            params=(*_SIDES, WARPS, STAGES),
            block=_TILE,
            teaches="no-pipelining",
        ),
        _TILED,
        Variant("autotuned", f"{_HERE}.autotuned:autotuned", summary="tiled; the tile by timing"),
        dataclasses.replace(
            _triton("persistent", "persistent:persistent", "one block an SM, fed by TMA"),
            archs=FROM_HOPPER,
        ),
        _CUDA,
        _first_step("naive", "a thread an element, a warp down a column", "uncoalesced"),
        _first_step("coalesced", "a thread an element, a warp along a row"),
        _first_step("tiled", "squares of both operands in shared memory"),
        dataclasses.replace(
            _cuda("cuda_blocked", "blocked", "a patch of the result in each thread's registers"),
            params=(*_CUDA_SIDES, *_PATCH),
            dtypes=("fp32",),
        ),
        dataclasses.replace(
            _cuda("cuda_wmma", "wmma", "tensor cores through the portable WMMA interface"),
            dtypes=("fp16", "bf16"),
        ),
        _CUBLAS,
    ),
    bytes=lambda size, m, n, k: size * (m * k + k * n + m * n),
    flops=lambda m, n, k: 2 * m * n * k,
    test_shapes=((70, 45, 83), (136, 264, 328)),
    bench_shapes=((2048, 2048, 2048), (4096, 4096, 4096), (8192, 8192, 8192), (5000, 3000, 4040)),
)

GEMM_TRANSPOSED = dataclasses.replace(
    GEMM,
    name="gemm_transposed",
    summary="a @ b where both are transposed views, which are not copied",
    inputs=lambda m, n, k: (Tensor((m, k), strides=(1, m)), Tensor((k, n), strides=(1, k))),
    variants=(_TUNED, _TILED, _CUBLAS),
)

BMM = Op(
    "bmm",
    family="matmul",
    summary="a @ b for each pair in a batch",
    dims=("batch", "m", "n", "k"),
    shape=(32, 1024, 1024, 1024),
    inputs=lambda batch, m, n, k: (Tensor((batch, m, k)), Tensor((batch, k, n))),
    reference="torch:matmul",
    variants=(_TUNED, _CUDA, _CUBLAS),
    bytes=lambda size, batch, m, n, k: size * batch * (m * k + k * n + m * n),
    flops=lambda batch, m, n, k: 2 * batch * m * n * k,
    test_shapes=((3, 70, 45, 83), (2, 72, 136, 88)),
    bench_shapes=(
        (256, 256, 256, 256),
        (32, 1024, 1024, 1024),
        (8, 2048, 2048, 2048),
        (24, 1000, 1496, 520),
    ),
)


def _fused(activation: str, *more: Variant) -> Op:
    name = f"gemm_bias_{activation}"
    return dataclasses.replace(
        GEMM,
        name=name,
        summary=f"{activation}(a @ b + bias) in one kernel",
        inputs=lambda m, n, k: (
            Tensor((m, k)),
            Tensor((k, n), scale=max(k, 1) ** -0.5),
            Tensor((n,)),
        ),
        reference=f"{_HERE}.peers:{name}",
        variants=(
            _triton("tuned", f"tuned:{name}", "fused; 16 bits on sm_90 run CUDA C++"),
            *more,
            Variant("torch", f"{_HERE}.peers:{name}", kind="torch", summary="two kernels"),
        ),
        bytes=lambda size, m, n, k: size * (m * k + k * n + m * n + n),
        bench_shapes=((2048,) * 3, (4096,) * 3, (8192, 4096, 1024), (5000, 3000, 4040)),
    )


GEMM_INT8 = dataclasses.replace(
    GEMM,
    name="gemm_int8",
    summary="int8 a @ b, scaled by row and column; the dtype is that of the scales and the result",
    inputs=lambda m, n, k: (
        Tensor((m, k), dtype="int8"),
        Tensor((k, n), dtype="int8", strides=(1, k)),
        Tensor((m,), scale=0.01),
        Tensor((n,), scale=0.01),
    ),
    reference=f"{_HERE}.peers:gemm_int8_reference",
    variants=(
        dataclasses.replace(
            _triton("tuned", "tuned:gemm_int8", "integer tensor cores, scaled in the epilogue"),
            archs=FROM_AMPERE,
        ),
        Variant("torch", f"{_HERE}.peers:gemm_int8", kind="torch", summary="cuBLAS, then scaling"),
    ),
    bytes=lambda size, m, n, k: m * k + k * n + size * (m * n + m + n),
    bench_shapes=((2048,) * 3, (4096,) * 3, (8192,) * 3, (5000, 3008, 4048)),
)

OPS = (
    GEMM,
    GEMM_TRANSPOSED,
    BMM,
    _fused("relu", _cuda("cuda", "gemm_bias_relu", _CUDA.summary)),
    _fused("gelu"),
    GEMM_INT8,
)
