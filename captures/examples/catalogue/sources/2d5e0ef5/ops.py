"""Ops whose every output element depends on one element, or one pair, of each input."""

from kprof.ops import Op, Tensor, Variant

from ..params import BLOCK, ROWS, THREADS, WARPS

_HERE = "kprof_kernels.elementwise"
_LENGTH = (1 << 26,)
_TEST_LENGTHS = ((4099,), (77,), (1,))
_BENCH_LENGTHS = ((1 << 22,), (1 << 24,), (1 << 26,), (100_000_007,), (1 << 28,))


def _tuned(run: str, summary: str = "16-byte accesses; only the last block is masked") -> Variant:
    return Variant(
        "tuned", f"{_HERE}.{run}", summary=summary, params=(BLOCK, WARPS), block=("BLOCK",)
    )


def _cuda(name: str) -> Variant:
    return Variant(
        "cuda",
        f"{_HERE}.cuda_elementwise:{name}",
        kind="cuda",
        summary="16 bytes a thread: a float4, or eight 16-bit values",
        params=(THREADS,),
        block=("BLOCK",),
    )


def _torch(name: str, summary: str) -> Variant:
    return Variant("torch", f"{_HERE}.peers:{name}", kind="torch", summary=summary)


def _activation(name: str, summary: str, flops: int, *others: Variant) -> Op:
    return Op(
        name,
        family="elementwise",
        summary=summary,
        dims=("n",),
        shape=_LENGTH,
        inputs=lambda n: (Tensor((n,)),),
        reference=f"{_HERE}.peers:{name}",
        bytes=lambda size, n: 2 * size * n,
        flops=lambda n: flops * n,
        test_shapes=_TEST_LENGTHS,
        bench_shapes=_BENCH_LENGTHS,
        variants=(_tuned(f"activations:{name}"), *others, _torch(name, f"F.{name}")),
    )


ADD = Op(
    "add",
    family="elementwise",
    summary="x + y",
    dims=("n",),
    shape=_LENGTH,
    inputs=lambda n: (Tensor((n,)), Tensor((n,))),
    reference=f"{_HERE}.peers:add",
    bytes=lambda size, n: 3 * size * n,
    flops=lambda n: n,
    test_shapes=_TEST_LENGTHS,
    bench_shapes=_BENCH_LENGTHS,
    variants=(_tuned("binary:add"), _cuda("add"), _torch("add", "x + y")),
)

SAXPY = Op(
    "saxpy",
    family="elementwise",
    summary="a * x + y",
    dims=("n",),
    shape=_LENGTH,
    inputs=lambda n: (2.5, Tensor((n,)), Tensor((n,))),
    reference=f"{_HERE}.peers:saxpy",
    bytes=lambda size, n: 3 * size * n,
    flops=lambda n: 2 * n,
    test_shapes=_TEST_LENGTHS,
    bench_shapes=_BENCH_LENGTHS,
    variants=(_tuned("binary:saxpy"), _cuda("saxpy"), _torch("saxpy", "torch.add with alpha")),
)

RELU = _activation("relu", "max(x, 0)", 1)
SILU = _activation("silu", "x * sigmoid(x)", 4)
GELU = _activation(
    "gelu",
    "GELU, by the error function",
    5,
    _cuda("gelu"),
    Variant(
        "unfused",
        f"{_HERE}.peers:gelu_unfused",
        kind="torch",
        summary="the formula written out in PyTorch: five kernels",
        shape=(1 << 20,),
        teaches="unfused",
    ),
)

BIAS_ACT = Op(
    "bias_act",
    family="elementwise",
    summary="a bias for each column, then GELU, ReLU or SiLU",
    dims=("rows", "cols"),
    shape=(16384, 4096),
    inputs=lambda rows, cols: (Tensor((rows, cols)), Tensor((cols,))),
    reference=f"{_HERE}.peers:bias_act",
    bytes=lambda size, rows, cols: size * (2 * rows + 1) * cols,
    flops=lambda rows, cols: 6 * rows * cols,
    test_shapes=((5, 77), (3, 2051), (1, 1)),
    bench_shapes=((4096, 1024), (16384, 4096), (16381, 4099), (8192, 14336)),
    variants=(_tuned("bias:bias_act", "one kernel for both"), _torch("bias_act", "two kernels")),
)

DROPOUT = Op(
    "dropout",
    family="elementwise",
    summary="dropout whose mask comes from a seed",
    dims=("n",),
    shape=_LENGTH,
    inputs=lambda n: (Tensor((n,)), 0.1, 1234),
    reference=f"{_HERE}.peers:dropout_reference",
    bytes=lambda size, n: 2 * size * n,
    flops=lambda n: n,
    test_shapes=_TEST_LENGTHS,
    bench_shapes=_BENCH_LENGTHS,
    variants=(
        _tuned("seeded_dropout:dropout", "Philox in registers; no mask is stored"),
        _torch("dropout", "F.dropout"),
    ),
)

ROPE = Op(
    "rope",
    family="elementwise",
    summary="rotary position embedding, by halves",
    dims=("batch", "seq", "heads", "dim"),
    shape=(4, 4096, 32, 128),
    inputs=lambda batch, seq, heads, dim: (
        Tensor((batch, seq, heads, dim)),
        Tensor((seq, dim // 2), scale=0.7),
        Tensor((seq, dim // 2), scale=0.7),
    ),
    reference=f"{_HERE}.peers:rope",
    bytes=lambda size, batch, seq, heads, dim: size * seq * dim * (2 * batch * heads + 1),
    flops=lambda batch, seq, heads, dim: 3 * batch * seq * heads * dim,
    test_shapes=((2, 7, 3, 80), (3, 5, 1, 6), (1, 1, 1, 2)),
    bench_shapes=((1, 2048, 32, 128), (4, 4096, 32, 128), (16, 8192, 8, 64), (7, 4099, 31, 80)),
    variants=(
        Variant(
            "tuned",
            f"{_HERE}.rotary:rope",
            summary="both halves of each head in one program",
            params=(ROWS, WARPS),
            block=("ROWS",),
        ),
        _torch("rope", "slices, products and a concatenation"),
    ),
)

OPS = (ADD, SAXPY, RELU, GELU, SILU, BIAS_ACT, DROPOUT, ROPE)
