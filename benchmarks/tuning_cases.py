"""Plain kernels at poor configs, and the spaces in which their best configs are looked for.

`python -m benchmarks.tuning_cases NAME...` launches those cases once, as a user's script would.
With `--autotune`, Triton's autotuner searches each one's space. `--time` prints how long each
launch took to return, which is the search alone.
"""

import functools
import itertools
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
import triton
import triton.language as tl
from triton import cdiv


@triton.jit
def add(x, y, out, n, SIZE: tl.constexpr):
    at = tl.program_id(0) * SIZE + tl.arange(0, SIZE)
    tl.store(out + at, tl.load(x + at, at < n) + tl.load(y + at, at < n), at < n)


@triton.jit
def atomic_sum(x, out, n, SIZE: tl.constexpr):
    at = tl.program_id(0) * SIZE + tl.arange(0, SIZE)
    tl.atomic_add(out, tl.sum(tl.load(x + at, at < n, other=0)))


@triton.jit
def softmax(x, out, n, WIDTH: tl.constexpr):
    at = tl.arange(0, WIDTH)
    row = tl.load(x + tl.program_id(0) * n + at, at < n, other=-float("inf")).to(tl.float32)
    weights = tl.exp(row - tl.max(row))
    tl.store(out + tl.program_id(0) * n + at, weights / tl.sum(weights), at < n)


@triton.jit
def rms_norm(x, weight, out, n, STEP: tl.constexpr):
    row, squares = tl.program_id(0) * n, tl.zeros([STEP], tl.float32)
    for start in range(0, n, STEP):
        at = start + tl.arange(0, STEP)
        values = tl.load(x + row + at, at < n, other=0).to(tl.float32)
        squares += values * values
    scale = tl.rsqrt(tl.sum(squares) / n + 1e-5)
    for start in range(0, n, STEP):
        at = start + tl.arange(0, STEP)
        scaled = tl.load(x + row + at, at < n) * scale * tl.load(weight + at, at < n)
        tl.store(out + row + at, scaled, at < n)


@triton.jit
def transpose(x, out, m, n, ROWS: tl.constexpr, COLS: tl.constexpr):
    rows = (tl.program_id(0) * ROWS + tl.arange(0, ROWS))[:, None]
    cols = (tl.program_id(1) * COLS + tl.arange(0, COLS))[None, :]
    inside = (rows < m) & (cols < n)
    tl.store(out + cols * m + rows, tl.load(x + rows * n + cols, inside), inside)


@triton.jit
def gemv(a, x, out, m, n, ROWS: tl.constexpr, COLS: tl.constexpr):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    total = tl.zeros([ROWS, COLS], tl.float32)
    for start in range(0, n, COLS):
        cols = start + tl.arange(0, COLS)
        tile = tl.load(a + rows[:, None] * n + cols[None, :]).to(tl.float32)
        total += tile * tl.load(x + cols)[None, :]
    tl.store(out + rows, tl.sum(total, 1))


@triton.jit
def column_sum(x, out, m, n, ROWS: tl.constexpr, COLS: tl.constexpr):
    cols = tl.program_id(0) * COLS + tl.arange(0, COLS)
    total = tl.zeros([ROWS, COLS], tl.float32)
    for start in range(0, m, ROWS):
        total += tl.load(x + (start + tl.arange(0, ROWS))[:, None] * n + cols[None, :])
    tl.store(out + cols, tl.sum(total, 0))


@triton.jit
def matmul(a, b, out, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    program, across = tl.program_id(0), 8 * tl.cdiv(n, BN)
    first = program // across * 8
    height = min(tl.cdiv(m, BM) - first, 8)
    rows = (first + program % across % height) * BM + tl.arange(0, BM)
    cols, depth = program % across // height * BN + tl.arange(0, BN), tl.arange(0, BK)
    a += (rows % m)[:, None] * k + depth[None, :]
    b += depth[:, None] * n + (cols % n)[None, :]
    total = tl.zeros([BM, BN], tl.float32)
    for start in range(0, k, BK):
        left = tl.load(a, depth[None, :] < k - start, other=0)
        total = tl.dot(left, tl.load(b, depth[:, None] < k - start, other=0), total)
        a += BK
        b += BK * n
    inside = (rows[:, None] < m) & (cols[None, :] < n)
    tl.store(out + rows[:, None] * n + cols[None, :], total, inside)


@triton.jit
def square_matmul(a, b, out, n, T: tl.constexpr):
    rows, cols = tl.program_id(0) * T + tl.arange(0, T), tl.program_id(1) * T + tl.arange(0, T)
    total = tl.zeros([T, T], tl.float32)
    for start in range(0, n, T):
        depth = start + tl.arange(0, T)
        left = tl.load(a + rows[:, None] * n + depth[None, :])
        total += tl.dot(left, tl.load(b + depth[:, None] * n + cols[None, :]))
    tl.store(out + rows[:, None] * n + cols[None, :], total)


@triton.jit
def attention(
    q, k, v, out, n, BM: tl.constexpr, BN: tl.constexpr, D: tl.constexpr, CAUSAL: tl.constexpr
):
    head, dims = tl.program_id(1) * n * D, tl.arange(0, D)
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    query = tl.load(q + head + rows[:, None] * D + dims[None, :])
    top, total = tl.full([BM], -1e30, tl.float32), tl.zeros([BM], tl.float32)
    result = tl.zeros([BM, D], tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * BM if CAUSAL else n, BN):
        cols = start + tl.arange(0, BN)
        scores = tl.dot(query, tl.load(k + head + cols[None, :] * D + dims[:, None])) * 0.1
        if CAUSAL:
            scores = tl.where(rows[:, None] >= cols[None, :], scores, -1e30)
        higher = tl.maximum(top, tl.max(scores, 1))
        weights, shrink = tl.exp2(scores - higher[:, None]), tl.exp2(top - higher)
        values = tl.load(v + head + cols[:, None] * D + dims[None, :])
        result = tl.dot(weights.to(values.dtype), values, result * shrink[:, None])
        total, top = total * shrink + tl.sum(weights, 1), higher
    tl.store(out + head + rows[:, None] * D + dims[None, :], result / total[:, None])


@dataclass(frozen=True)
class Case:
    kernel: triton.JITFunction
    arguments: tuple  # a shape and a dtype stand for a tensor
    grid: Callable[[dict], tuple]
    start: dict  # the launch's keywords
    space: dict  # the values of each name, as `kprof tune` names them

    def configs(self) -> list[dict]:
        values = itertools.product(*self.space.values())
        return [dict(zip(self.space, chosen, strict=True)) for chosen in values]

    def values(self, make: Callable = torch.randn) -> list:
        return [
            make(value[0], dtype=value[1], device="cuda") if isinstance(value, tuple) else value
            for value in self.arguments
        ]

    def keywords(self, config: dict) -> dict:
        return self.start | {
            f"num_{name}" if name in ("warps", "stages") else name: value
            for name, value in config.items()
        }

    def call(self, values: list, config: dict) -> Callable[[], object]:
        return functools.partial(self.kernel[self.grid], *values, **self.keywords(config))

    def autotune(self, values: list) -> None:
        configs = []
        for keywords in map(self.keywords, self.configs()):
            options = {name: keywords.pop(name) for name in [*keywords] if name.startswith("num_")}
            configs.append(triton.Config(keywords, **options))
        triton.autotune(configs, key=[])(self.kernel)[self.grid](*values)


def half(*shape):
    return shape, torch.float16


def single(*shape):
    return shape, torch.float32


def powers(least, most):
    return [1 << bits for bits in range(least.bit_length() - 1, most.bit_length())]


def _matmul(m, n, k, **narrower):
    tiles = {"BM": powers(32, 256), "BN": powers(32, 256), "BK": powers(32, 128)}
    return Case(
        matmul,
        (half(m, k), half(k, n), half(m, n), m, n, k),
        lambda meta: (cdiv(m, meta["BM"]) * cdiv(n, meta["BN"]),),
        {"BM": 32, "BN": 32, "BK": 32},
        tiles | {"warps": [4, 8], "stages": [2, 3, 4]} | narrower,
    )


def _attention(heads, n, d, causal):
    return Case(
        attention,
        (*[half(heads, n, d)] * 4, n),
        lambda meta: (n // meta["BM"], heads),
        {"BM": 16, "BN": 16, "D": d, "CAUSAL": causal},
        {"BM": powers(32, 256), "BN": powers(32, 128), "warps": [4, 8], "stages": [1, 2, 3, 4]},
    )


N = 1 << 25
_FLAT = {"SIZE": powers(128, 16384), "warps": powers(1, 16)}
CASES = {
    "add": Case(add, (*[single(N)] * 3, N), lambda meta: (N // meta["SIZE"],), {"SIZE": 32}, _FLAT),
    "atomic_sum": Case(
        atomic_sum,
        (single(N), single(1), N),
        lambda meta: (N // meta["SIZE"],),
        {"SIZE": 128},
        _FLAT,
    ),
    "softmax": Case(
        softmax,
        (half(4096, 8000), half(4096, 8000), 8000),
        lambda meta: (4096,),
        {"WIDTH": 8192, "num_warps": 1},
        {"warps": powers(1, 32)},
    ),
    "rms_norm": Case(
        rms_norm,
        (half(4096, 8192), half(8192), half(4096, 8192), 8192),
        lambda meta: (4096,),
        {"STEP": 64},
        {"STEP": powers(128, 8192), "warps": powers(1, 16)},
    ),
    "transpose": Case(
        transpose,
        (single(4096, 8192), single(8192, 4096), 4096, 8192),
        lambda meta: (4096 // meta["ROWS"], 8192 // meta["COLS"]),
        {"ROWS": 4, "COLS": 4},
        {"ROWS": powers(16, 128), "COLS": powers(16, 128), "warps": powers(2, 16)},
    ),
    "gemv": Case(
        gemv,
        (half(8192, 8192), half(8192), half(8192), 8192, 8192),
        lambda meta: (8192 // meta["ROWS"],),
        {"ROWS": 128, "COLS": 16},
        {"ROWS": powers(1, 32), "COLS": powers(128, 1024), "warps": powers(2, 8)},
    ),
    "column_sum": Case(
        column_sum,
        (single(8192, 4096), single(4096), 8192, 4096),
        lambda meta: (4096 // meta["COLS"],),
        {"ROWS": 4, "COLS": 256},
        {"ROWS": powers(32, 512), "COLS": powers(8, 64), "warps": powers(4, 16)},
    ),
    "square_matmul": Case(
        square_matmul,
        (*[half(2048, 2048)] * 3, 2048),
        lambda meta: (2048 // meta["T"], 2048 // meta["T"]),
        {"T": 16, "num_warps": 1},
        {"T": powers(16, 128), "warps": powers(2, 8), "stages": [1, 2, 3, 4]},
    ),
    "matmul": _matmul(4096, 4096, 4096),
    "usual_matmul": _matmul(4096, 4096, 4096, BM=[32, 64, 128], BK=[32, 64], stages=[3, 4]),
    "small_matmul": _matmul(1024, 1024, 1024),
    "flat_matmul": _matmul(64, 8192, 4096),
    "attention": _attention(64, 2048, 64, False),
    "causal_attention": _attention(32, 4096, 128, True),
}

if __name__ == "__main__":
    for _name in [name for name in sys.argv[1:] if not name.startswith("--")] or CASES:
        _case = CASES[_name]
        _values, _started_s = _case.values(), time.perf_counter()
        if "--autotune" in sys.argv:
            _case.autotune(_values)
        else:
            _case.call(_values, {})()
        if "--time" in sys.argv:
            print(f"The launch took {time.perf_counter() - _started_s:.3f} s.", file=sys.stderr)
