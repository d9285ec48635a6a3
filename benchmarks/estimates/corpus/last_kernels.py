"""Triton kernels that were written after the estimator's last change, most for ragged shapes."""

import triton
import triton.language as tl


@triton.jit
def blend(x, y, weight, out, n, B: tl.constexpr):
    at = tl.program_id(0) * B + tl.arange(0, B)
    left, right = tl.load(x + at, at < n), tl.load(y + at, at < n)
    tl.store(out + at, left + tl.load(weight + at, at < n) * (right - left), at < n)


@triton.jit
def softmax_gradient(y, dy, out, n, C: tl.constexpr):
    row, total = tl.program_id(0) * n, tl.zeros([C], tl.float32)
    for start in range(0, n, C):
        cols = start + tl.arange(0, C)
        total += tl.load(y + row + cols, cols < n, 0) * tl.load(dy + row + cols, cols < n, 0)
    mean = tl.sum(total)
    for start in range(0, n, C):
        cols = start + tl.arange(0, C)
        moved = tl.load(dy + row + cols, cols < n) - mean
        tl.store(out + row + cols, tl.load(y + row + cols, cols < n) * moved, cols < n)


@triton.jit
def outer_sum(x, y, out, m, n, R: tl.constexpr, C: tl.constexpr):
    rows, cols = tl.program_id(0) * R + tl.arange(0, R), tl.program_id(1) * C + tl.arange(0, C)
    total = tl.load(x + rows, rows < m)[:, None] + tl.load(y + cols, cols < n)[None, :]
    inside = (rows[:, None] < m) & (cols[None, :] < n)
    tl.store(out + rows[:, None] * n + cols[None, :], tl.maximum(total, 0), inside)


@triton.jit
def largest_magnitude(x, out, n, B: tl.constexpr):
    at = tl.program_id(0) * B + tl.arange(0, B)
    tl.atomic_max(out, tl.max(tl.abs(tl.load(x + at, at < n, other=0).to(tl.float32))))


@triton.jit
def vector_product(x, w, out, k, n, K: tl.constexpr, C: tl.constexpr):
    cols, total = tl.program_id(0) * C + tl.arange(0, C), tl.zeros([C], tl.float32)
    for start in range(0, k, K):
        depth = start + tl.arange(0, K)
        tile = tl.load(w + depth[:, None] * n + cols[None, :]).to(tl.float32)
        total += tl.sum(tile * tl.load(x + depth)[:, None], 0)
    tl.store(out + cols, total)


@triton.jit
def embedding_gradient(dy, tokens, table, n, C: tl.constexpr):
    cols, token = tl.program_id(1) * C + tl.arange(0, C), tl.load(tokens + tl.program_id(0))
    tl.atomic_add(table + token * n + cols, tl.load(dy + tl.program_id(0) * n + cols))


@triton.jit
def shuffle_pixels(x, out, side, B: tl.constexpr):
    at = tl.program_id(0) * B + tl.arange(0, B)
    col, row, plane = at % (2 * side), at // (2 * side) % (2 * side), at // (4 * side * side)
    channel = plane * 4 + row % 2 * 2 + col % 2
    tl.store(out + at, tl.load(x + (channel * side + row // 2) * side + col // 2))


@triton.jit
def linear(x, w, bias, out, m, n, k, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    rows, cols = tl.program_id(0) * M + tl.arange(0, M), tl.program_id(1) * N + tl.arange(0, N)
    total = tl.zeros([M, N], tl.float32)
    for start in range(0, k, K):
        depth = start + tl.arange(0, K)
        left = tl.load(x + rows[:, None] * k + depth, (rows[:, None] < m) & (depth < k), other=0)
        right = tl.load(w + depth[:, None] * n + cols, (depth[:, None] < k) & (cols < n), other=0)
        total += tl.dot(left, right)
    total = tl.maximum(total + tl.load(bias + cols, cols < n), 0)
    tl.store(out + rows[:, None] * n + cols, total, (rows[:, None] < m) & (cols < n))


@triton.jit
def ragged_matmul(a, b, out, m, n, k, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    row, col, total = tl.program_id(0) * M, tl.program_id(1) * N, tl.zeros([M, N], tl.float32)
    for start in range(0, k, K):
        rows, cols, depth = row + tl.arange(0, M), col + tl.arange(0, N), start + tl.arange(0, K)
        left = tl.load(a + rows[:, None] * k + depth, (rows[:, None] < m) & (depth < k), other=0)
        right = tl.load(b + cols * k + depth[:, None], (cols < n) & (depth[:, None] < k), other=0)
        total = tl.dot(left, right, total)
    rows, cols = row + tl.arange(0, M)[:, None], col + tl.arange(0, N)
    tl.store(out + rows * n + cols, total, (rows < m) & (cols < n))


@triton.jit
def biased_attention(q, k, v, bias, out, n, M: tl.constexpr, N: tl.constexpr):
    head, dims = tl.program_id(1) * n * 64, tl.arange(0, 64)
    rows = tl.program_id(0) * M + tl.arange(0, M)[:, None]
    query = tl.load(q + head + rows * 64 + dims)
    top, total = tl.full([M], -1e30, tl.float32), tl.zeros([M], tl.float32)
    result = tl.zeros([M, 64], tl.float32)
    for start in range(0, n, N):
        cols = start + tl.arange(0, N)
        scores = tl.dot(query, tl.load(k + head + cols * 64 + dims[:, None])) * 0.125
        scores += tl.load(bias + rows * n + cols)
        higher = tl.maximum(top, tl.max(scores, 1))
        weights, shrink = tl.exp(scores - higher[:, None]), tl.exp(top - higher)
        values = tl.load(v + head + cols[:, None] * 64 + dims)
        result = tl.dot(weights.to(values.dtype), values, result * shrink[:, None])
        total, top = total * shrink + tl.sum(weights, 1), higher
    tl.store(out + head + rows * 64 + dims, result / total[:, None])


@triton.jit
def best_match(x, codes, out, count, M: tl.constexpr, N: tl.constexpr):
    rows, dims = tl.program_id(0) * M + tl.arange(0, M), tl.arange(0, 64)
    own = tl.load(x + rows[:, None] * 64 + dims)
    best, index = tl.full([M], -1e30, tl.float32), tl.zeros([M], tl.int32)
    for start in range(0, count, N):
        scores = tl.dot(own, tl.load(codes + (start + tl.arange(0, N)) * 64 + dims[:, None]))
        top, place = tl.max(scores, 1, return_indices=True)
        best, index = tl.maximum(best, top), tl.where(top > best, start + place, index)
    tl.store(out + rows, index)


@triton.jit
def moving_average(x, out, steps, n, C: tl.constexpr):
    cols, state = tl.program_id(0) * C + tl.arange(0, C), tl.zeros([C], tl.float32)
    for step in range(steps):
        state = 0.9 * state + 0.1 * tl.load(x + step * n + cols)
        tl.store(out + step * n + cols, state)
