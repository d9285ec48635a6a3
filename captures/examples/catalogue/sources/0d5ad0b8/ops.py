"""Ops that compute nothing, so that the pattern of their accesses is all that there is to see."""

from kprof.ops import Op, Param, Tensor, Variant

from ..params import WARPS

_HERE = "kprof_kernels.movement"
_TILE = tuple(Param(name, power_of_two=True, maximum=4096) for name in ("BLOCK_M", "BLOCK_N"))


def _cuda(name: str, function: str, summary: str, teaches: str | None = None) -> Variant:
    return Variant(
        name, f"{_HERE}.cuda_transpose:{function}", kind="cuda", summary=summary, teaches=teaches
    )


TRANSPOSE = Op(
    "transpose",
    family="movement",
    summary="swap the last two dimensions, into a contiguous tensor",
    dims=("rows", "cols"),
    shape=(8192, 8192),
    dtypes=("fp32", "fp16", "bf16"),
    inputs=lambda rows, cols: (Tensor((rows, cols)),),
    reference=f"{_HERE}.peers:transpose",
    bytes=lambda size, rows, cols: 2 * size * rows * cols,
    test_shapes=((67, 131), (40, 3), (1, 1)),
    bench_shapes=((2048, 2048), (8192, 8192), (16384, 4096), (8191, 8209), (1 << 20, 64)),
    variants=(
        Variant(
            "tuned",
            f"{_HERE}.tiles:transpose",
            summary="tiles, turned in shared memory by the compiler",
            params=(*_TILE, WARPS),
            block=("BLOCK_M", "BLOCK_N"),
        ),
        _cuda("cuda_naive", "naive", "reads rows and writes columns", "uncoalesced"),
        _cuda("cuda_tiled", "tiled", "turns a tile in shared memory", "bank-conflict"),
        _cuda("cuda", "padded", "pads the tile, so that a column spans all the banks"),
        Variant("torch", f"{_HERE}.peers:transpose", kind="torch", summary="x.mT.contiguous()"),
    ),
)

OPS = (TRANSPOSE,)
