"""Ops in which each output element depends on all the elements before it in its row."""

from kprof.ops import Op, Tensor, Variant

from ..params import BLOCK, ROWS, WARPS

_HERE = "kprof_kernels.scans"

CUMSUM = Op(
    "cumsum",
    family="scans",
    summary="the running sum along each row",
    dims=("rows", "cols"),
    shape=(64, 1 << 20),
    dtypes=("fp32", "fp16", "bf16"),
    inputs=lambda rows, cols: (Tensor((rows, cols)),),
    reference=f"{_HERE}.peers:cumsum",
    bytes=lambda size, rows, cols: 2 * size * rows * cols,
    flops=lambda rows, cols: rows * cols,
    test_shapes=((5, 77), (3, 1031), (2, 16411), (1, 1)),
    bench_shapes=((4096, 1024), (16384, 4096), (16381, 4099), (64, 1 << 20), (67, 1_000_003)),
    variants=(
        Variant(
            "tuned",
            f"{_HERE}.prefix_sums:cumsum",
            summary="decoupled look-back, unless there are rows enough to fill the GPU",
            params=(BLOCK, WARPS),
            block=("BLOCK",),
        ),
        Variant(
            "rowwise",
            f"{_HERE}.prefix_sums:cumsum_rowwise",
            summary="one program walks a whole row, carrying its sum",
            params=(BLOCK, ROWS, WARPS),
            block=("BLOCK",),
            shape=(16384, 4096),
        ),
        Variant("torch", f"{_HERE}.peers:cumsum", kind="torch", summary="torch.cumsum"),
    ),
)

CUMMAX = Op(
    "cummax",
    family="scans",
    summary="the running maximum along each row, with its index",
    dims=("rows", "cols"),
    shape=(8192, 4096),
    inputs=lambda rows, cols: (Tensor((rows, cols)),),
    reference=f"{_HERE}.peers:cummax",
    bytes=lambda size, rows, cols: (2 * size + 8) * rows * cols,
    flops=lambda rows, cols: rows * cols,
    test_shapes=((3, 77), (1, 2051), (1, 1)),
    bench_shapes=((4096, 1024), (8192, 4096), (8191, 4099), (512, 65536)),
    variants=(
        Variant(
            "tuned",
            f"{_HERE}.running_max:cummax",
            summary="value and index in one integer, with decoupled look-back",
            params=(BLOCK, WARPS),
            block=("BLOCK",),
        ),
        Variant("torch", f"{_HERE}.peers:cummax", kind="torch", summary="torch.cummax"),
    ),
)

OPS = (CUMSUM, CUMMAX)
