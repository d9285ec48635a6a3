"""Ops that read a tensor and write almost nothing."""

from kprof.ops import Op, Tensor, Variant

from ..params import BLOCK, ROWS, THREADS, WARPS

_HERE = "kprof_kernels.reductions"
_SHAPE = (32768, 4096)
_TEST_SHAPES = ((5, 77), (3, 1031), (2, 16411), (1, 1))
_BENCH_SHAPES = ((4096, 1024), _SHAPE, (32771, 4099), (1 << 20, 128), (128, 1 << 20))


def _cuda(function: str) -> Variant:
    return Variant(
        "cuda",
        f"{_HERE}.cuda_reductions:{function}",
        kind="cuda",
        summary="warp shuffles, then one value a warp through shared memory",
        params=(THREADS,),
        block=("BLOCK",),
    )


def _search(name: str, summary: str) -> Op:
    return Op(
        name,
        family="reductions",
        summary=summary,
        dims=("rows", "cols"),
        shape=_SHAPE,
        inputs=lambda rows, cols: (Tensor((rows, cols)), -1),
        reference=f"{_HERE}.peers:{name}",
        bytes=lambda size, rows, cols: rows * (size * cols + 8),
        flops=lambda rows, cols: rows * cols,
        test_shapes=_TEST_SHAPES,
        bench_shapes=_BENCH_SHAPES,
        variants=(
            Variant(
                "tuned",
                f"{_HERE}.extremes:{name}",
                summary="a running best in each lane; wide rows are split across programs",
                params=(BLOCK, ROWS, WARPS),
                block=("BLOCK",),
            ),
            _cuda(name),
            Variant("torch", f"{_HERE}.peers:{name}", kind="torch", summary=f"torch.{name}"),
        ),
    )


SUM = Op(
    "sum",
    family="reductions",
    summary="the sum of all elements",
    dims=("n",),
    shape=(1 << 27,),
    inputs=lambda n: (Tensor((n,)),),
    reference=f"{_HERE}.peers:total",
    bytes=lambda size, n: size * (n + 1),
    flops=lambda n: n,
    test_shapes=((16411,), (77,), (1,)),
    bench_shapes=((1 << 22,), (1 << 25,), (1 << 27,), (200_000_033,), (1 << 28,)),
    variants=(
        Variant(
            "tuned",
            f"{_HERE}.sums:total",
            summary="partial sums, then a second launch: the same result on every run",
            params=(BLOCK, WARPS),
            block=("BLOCK",),
        ),
        _cuda("total"),
        Variant("torch", f"{_HERE}.peers:total", kind="torch", summary="torch.sum"),
    ),
)

ROW_SUM = Op(
    "row_sum",
    family="reductions",
    summary="the sum of each row",
    dims=("rows", "cols"),
    shape=_SHAPE,
    inputs=lambda rows, cols: (Tensor((rows, cols)),),
    reference=f"{_HERE}.peers:row_sum",
    bytes=lambda size, rows, cols: size * rows * (cols + 1),
    flops=lambda rows, cols: rows * cols,
    test_shapes=_TEST_SHAPES,
    bench_shapes=_BENCH_SHAPES,
    variants=(
        Variant(
            "tuned",
            f"{_HERE}.sums:row_sum",
            summary="narrow rows share a program; wide rows are split across programs",
            params=(BLOCK, ROWS, WARPS),
            block=("BLOCK",),
        ),
        Variant("torch", f"{_HERE}.peers:row_sum", kind="torch", summary="x.sum(-1)"),
    ),
)

ARGMAX = _search("argmax", "the index of each row's largest value")
ARGMIN = _search("argmin", "the index of each row's smallest value")

OPS = (SUM, ROW_SUM, ARGMAX, ARGMIN)
