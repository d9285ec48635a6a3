"""Each op's kinds of shape, its peers and its bars, and the ops that a seed declares from them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from random import Random
from typing import Any

from benchmarks.random_shapes import draws
from kprof.ops import Op, Tensor, Variant
from kprof.ops.cost import Workload, cost_of
from kprof.ops.declaration import Shape
from kprof.ops.registry import installed

# Larger cases are drawn again: they take long to check, and show nothing new.
_MOST_BYTES = 1200 << 20
_MOST_FLOPS = {"bf16": 1.5e12, "fp32": 1.5e11}


@dataclass(frozen=True)
class Kind:
    name: str
    op: Op
    draw: Callable[[Random], Shape]


@dataclass(frozen=True)
class Suite:
    name: str
    dtype: str
    peer: str
    kinds: tuple[Kind, ...]
    worst_bar: float
    mean_bar: float | None = None
    compiled: bool = False  # whether torch.compile is a peer too

    def op_name(self, kind: Kind) -> str:
        return f"{self.name}_{kind.name}"

    def ops(self, seed: int, count: int) -> dict[str, Op]:
        """An op for each kind, with its share of `count` shapes."""
        ops = {}
        for place, kind in enumerate(self.kinds[:count]):
            name, share = self.op_name(kind), len(range(place, count, len(self.kinds)))
            rng = Random(f"{seed} {name}")
            shapes = tuple(self._affordable(kind, rng) for _ in range(share))
            ops[name] = replace(
                kind.op, name=name, dtypes=(self.dtype,), shape=shapes[0], bench_shapes=shapes
            )
        return ops

    def _affordable(self, kind: Kind, rng: Random) -> Shape:
        while True:
            shape = kind.draw(rng)
            cost = cost_of(kind.op, Workload(kind.op.name, shape, self.dtype))
            if (cost.bytes or 0) <= _MOST_BYTES and (cost.flops or 0) <= _MOST_FLOPS[self.dtype]:
                return shape


def _catalogue(name: str) -> Op:
    return next(op for op in installed() if op.name == name)


def cudnn_attention(q: Any, k: Any, v: Any, causal: bool) -> Any:
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.nn.functional import scaled_dot_product_attention

    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        return scaled_dot_product_attention(
            q, k, v, is_causal=causal, enable_gqa=q.shape[1] != k.shape[1]
        )


def _attention(name: str, causal: bool) -> Op:
    """The catalogue's op, where keys have a length and a number of heads of their own."""
    op = _catalogue(name)
    return replace(
        op,
        dims=("batch", "heads", "key_heads", "queries", "keys", "dim"),
        inputs=lambda b, h, shared, m, n, d: (
            Tensor((b, h, m, d)),
            *(Tensor((b, shared, n, d)),) * 2,
            causal,
        ),
        variants=(op.variant(), Variant("torch", cudnn_attention, kind="torch")),
        bytes=lambda size, b, h, shared, m, n, d: 2 * size * b * d * (h * m + shared * n),
        flops=lambda b, h, shared, m, n, d: (2 if causal else 4) * b * h * m * n * d,
        test_shapes=(),
    )


def _conv2d() -> Op:
    """The catalogue's op, with a stride."""
    op = _catalogue("conv2d")

    def pixels(n: int, h: int, w: int, stride: int) -> int:
        return n * ((h - 1) // stride + 1) * ((w - 1) // stride + 1)

    return replace(
        op,
        dims=(*op.dims, "stride"),
        inputs=lambda n, c, h, w, f, k, s: (*op.inputs(n, c, h, w, f, k)[:3], s, k // 2),
        bytes=lambda size, n, c, h, w, f, k, s: (
            size * (n * c * h * w + f * pixels(n, h, w, s) + f * c * k * k)
        ),
        flops=lambda n, c, h, w, f, k, s: 2 * pixels(n, h, w, s) * f * c * k * k,
        test_shapes=(),
    )


def _gemm_kinds() -> tuple[Kind, ...]:
    """A linear layer computes `x @ w.T`, and the gradient of its weight is `dy.T @ x`."""
    plain = _catalogue("gemm")
    linear = replace(plain, inputs=lambda m, n, k: (Tensor((m, k)), Tensor((k, n), strides=(1, k))))
    dw = replace(plain, inputs=lambda m, n, k: (Tensor((m, k), strides=(1, m)), Tensor((k, n))))
    return (
        Kind("decoding", plain, draws.gemm_decoding),
        Kind("long_reduction", plain, draws.gemm_long_reduction),
        Kind("layer", plain, draws.gemm_layer),
        Kind("ragged", plain, draws.gemm_ragged),
        Kind("small", plain, draws.gemm_small),
        Kind("decoding_linear", linear, draws.gemm_decoding),
        Kind("layer_linear", linear, draws.gemm_layer),
        Kind("weight_gradient", dw, draws.gemm_long_reduction),
    )


def _kinds(op: Op, *functions: Callable[[Random], Shape]) -> tuple[Kind, ...]:
    return tuple(Kind(draw.__name__.partition("_")[2], op, draw) for draw in functions)


_BATCHES = draws.bmm_heads, draws.bmm_experts, draws.bmm_decoding, draws.bmm_ragged
_SEQUENCES = (
    draws.attention_long,
    draws.attention_ragged,
    draws.attention_grouped,
    draws.attention_short,
    draws.attention_other_dim,
)
_IMAGES = (
    draws.conv_3x3,
    draws.conv_ragged,
    draws.conv_1x1,
    draws.conv_strided,
    draws.conv_few_images,
)
_ROWS = draws.rows_narrow, draws.rows_ragged, draws.rows_hidden, draws.rows_decoding
_FULL = _kinds(_attention("attention", False), *_SEQUENCES, draws.attention_decoding)
_CAUSAL = _kinds(_attention("causal_attention", True), *_SEQUENCES)
_SOFTMAX = _kinds(_catalogue("softmax"), *_ROWS, draws.rows_vocabulary)
_LAYERNORM = _kinds(_catalogue("layernorm"), *_ROWS)

SUITES = {
    suite.name: suite
    for suite in (
        Suite("gemm", "bf16", "cuBLAS", _gemm_kinds(), 0.9, mean_bar=1.0),
        Suite("gemm_fp32", "fp32", "cuBLAS", _gemm_kinds(), 0.9),
        Suite("bmm", "bf16", "cuBLAS", _kinds(_catalogue("bmm"), *_BATCHES), 0.9),
        Suite("attention", "bf16", "cuDNN", _FULL, 0.92, mean_bar=1.0),
        Suite("causal_attention", "bf16", "cuDNN", _CAUSAL, 0.92, mean_bar=1.0),
        Suite("conv2d", "bf16", "cuDNN", _kinds(_conv2d(), *_IMAGES), 0.9),
        Suite("softmax", "bf16", "eager or compiled", _SOFTMAX, 0.97, compiled=True),
        Suite("layernorm", "bf16", "eager or compiled", _LAYERNORM, 0.97, compiled=True),
    )
}
