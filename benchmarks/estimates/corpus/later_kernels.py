"""Triton kernels that were written after the estimator and the search."""

import triton
import triton.language as tl


@triton.jit
def residual_norm(x, skip, weight, out, m, N: tl.constexpr, R: tl.constexpr):
    rows, cols = tl.program_id(0) * R + tl.arange(0, R)[:, None], tl.arange(0, N)[None, :]
    at, inside = rows * N + cols, rows < m
    total = tl.load(x + at, inside).to(tl.float32) + tl.load(skip + at, inside).to(tl.float32)
    tl.store(skip + at, total, inside)
    scale = tl.rsqrt(tl.sum(total * total, 1, keep_dims=True) / N + 1e-6)
    tl.store(out + at, total * scale * tl.load(weight + cols), inside)


@triton.jit
def divergence(p, q, out, n, C: tl.constexpr):
    row, total = tl.program_id(0).to(tl.int64) * n, 0.0
    for start in range(0, n, C):
        cols = start + tl.arange(0, C)
        left = tl.load(p + row + cols, cols < n, other=0).to(tl.float32)
        right = tl.load(q + row + cols, cols < n, other=0).to(tl.float32)
        total += tl.sum(tl.exp(left) * (left - right))
    tl.store(out + tl.program_id(0), total)


@triton.jit
def label_loss(x, labels, losses, n, C: tl.constexpr):
    x += tl.program_id(0).to(tl.int64) * n
    label = tl.load(labels + tl.program_id(0))
    if label == -100:
        for start in range(0, n, C):
            tl.store(x + start + tl.arange(0, C), 0, start + tl.arange(0, C) < n)
        return
    top, total, own = -1e30, 0.0, tl.load(x + label).to(tl.float32)
    for start in range(0, n, C):
        cols = start + tl.arange(0, C)
        values = tl.load(x + cols, cols < n, other=-1e4).to(tl.float32)
        higher = tl.maximum(top, tl.max(values))
        top, total = higher, total * tl.exp(top - higher) + tl.sum(tl.exp(values - higher))
    for start in range(0, n, C):
        cols = start + tl.arange(0, C)
        values = tl.load(x + cols, cols < n).to(tl.float32)
        tl.store(x + cols, tl.exp(values - top) / total - (cols == label), cols < n)
    tl.store(losses + tl.program_id(0), top + tl.log(total) - own)


@triton.jit
def cache_write(keys, slots, cache, n, C: tl.constexpr):
    cols = tl.program_id(1) * C + tl.arange(0, C)
    slot = tl.load(slots + tl.program_id(0))
    tl.store(cache + slot * n + cols, tl.load(keys + tl.program_id(0) * n + cols))


@triton.jit
def expert_matmul(x, w, tokens, out, each, n, k, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    rows, cols = tl.program_id(0) * M + tl.arange(0, M), tl.program_id(1) * N + tl.arange(0, N)
    depth, own = tl.arange(0, K), tl.load(tokens + rows)
    x += own[:, None] * k + depth[None, :]
    w += tl.program_id(0) * M // each * n * k + cols[None, :] * k + depth[:, None]
    total = tl.zeros([M, N], tl.float32)
    for start in range(0, k, K):
        total += tl.dot(tl.load(x + start), tl.load(w + start))
    tl.store(out + rows[:, None] * n + cols[None, :], total)


@triton.jit
def gated_matmul(x, gate, up, out, n, k, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    rows, cols = tl.program_id(0) * M + tl.arange(0, M), tl.program_id(1) * N + tl.arange(0, N)
    gates, ups = tl.zeros([M, N], tl.float32), tl.zeros([M, N], tl.float32)
    for start in range(0, k, K):
        depth = start + tl.arange(0, K)
        left, at = tl.load(x + rows[:, None] * k + depth[None, :]), depth[:, None] * n + cols
        gates = tl.dot(left, tl.load(gate + at), gates)
        ups = tl.dot(left, tl.load(up + at), ups)
    tl.store(out + rows[:, None] * n + cols[None, :], gates * tl.sigmoid(gates) * ups)


@triton.jit
def weight_gradient(x, dy, out, tokens, m, n, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    rows, cols = tl.program_id(0) * M + tl.arange(0, M), tl.program_id(1) * N + tl.arange(0, N)
    total = tl.zeros([M, N], tl.float32)
    for start in range(0, tokens, K):
        depth = start + tl.arange(0, K)[:, None]
        total += tl.dot(tl.load(x + depth * m + rows).T, tl.load(dy + depth * n + cols))
    tl.store(out + rows[:, None] * n + cols[None, :], total)


@triton.jit
def window_attention(q, k, v, out, n, window, M: tl.constexpr, N: tl.constexpr):
    head, shared = tl.program_id(1) * n * 128, tl.program_id(1) // 4 * n * 128
    first, dims = tl.program_id(0) * M, tl.arange(0, 128)
    rows = first + tl.arange(0, M)[:, None]
    query = tl.load(q + head + rows * 128 + dims)
    top, total = tl.full([M], -1e30, tl.float32), tl.zeros([M], tl.float32)
    result = tl.zeros([M, 128], tl.float32)
    for start in range(tl.maximum(first - window, 0) // N * N, first + M, N):
        cols = start + tl.arange(0, N)
        scores = tl.dot(query, tl.load(k + shared + cols[:, None] * 128 + dims).T) * 0.1
        scores = tl.where((rows >= cols) & (rows - cols < window), scores, -1e9)
        higher = tl.maximum(top, tl.max(scores, 1))
        weights, shrink = tl.exp(scores - higher[:, None]), tl.exp(top - higher)
        values = tl.load(v + shared + cols[:, None] * 128 + dims)
        result = result * shrink[:, None] + tl.dot(weights.to(values.dtype), values)
        total, top = total * shrink + tl.sum(weights, 1), higher
    tl.store(out + head + rows * 128 + dims, result / total[:, None])


@triton.jit
def chunk_states(k, v, states, n, M: tl.constexpr, N: tl.constexpr):
    rows, cols = tl.program_id(0) * M + tl.arange(0, M), tl.program_id(1) * N + tl.arange(0, N)
    head, state = tl.program_id(2), tl.zeros([M, N], tl.float32)
    for chunk in range(n // 64):
        tl.store(states + ((head * (n // 64) + chunk) * 128 + rows[:, None]) * 128 + cols, state)
        times = (head * n + chunk * 64 + tl.arange(0, 64)) * 128
        keys = tl.load(k + times[None, :] + rows[:, None])
        state = 0.9 * state + tl.dot(keys, tl.load(v + times[:, None] + cols))


@triton.jit
def short_convolution(x, taps, out, n, R: tl.constexpr, C: tl.constexpr):
    rows = tl.program_id(1) * R + tl.arange(0, R)[:, None]
    cols, total = tl.program_id(0) * C + tl.arange(0, C)[None, :], tl.zeros([R, C], tl.float32)
    for tap in tl.static_range(4):
        values = tl.load(x + (rows - tap) * n + cols, rows >= tap, other=0).to(tl.float32)
        total += values * tl.load(taps + tap * n + cols)
    tl.store(out + rows * n + cols, total * tl.sigmoid(total))


@triton.jit
def channel_moments(x, sums, squares, n, R: tl.constexpr, C: tl.constexpr):
    rows, cols = tl.program_id(0) * R + tl.arange(0, R), tl.program_id(1) * C + tl.arange(0, C)
    values = tl.load(x + rows[:, None] * n + cols[None, :]).to(tl.float32)
    tl.atomic_add(sums + cols, tl.sum(values, 0), sem="relaxed")
    tl.atomic_add(squares + cols, tl.sum(values * values, 0), sem="relaxed")


@triton.jit
def dequantize(codes, scales, table, out, B: tl.constexpr):
    at = tl.program_id(0) * B + tl.arange(0, B)
    packed, scale = tl.load(codes + at), tl.load(scales + at // 32)
    both = tl.interleave(
        tl.load(table + (packed >> 4)) * scale, tl.load(table + (packed & 15)) * scale
    )
    tl.store(out + tl.program_id(0) * 2 * B + tl.arange(0, 2 * B), both)


@triton.jit
def upsample(x, out, side, B: tl.constexpr):
    at = tl.program_id(0) * B + tl.arange(0, B)
    col, row, plane = at % (2 * side), at // (2 * side) % (2 * side), at // (4 * side * side)
    left, top = col // 2, plane * side + row // 2
    right, low = tl.minimum(left + 1, side - 1), plane * side + tl.minimum(row // 2 + 1, side - 1)
    across, down = col % 2 * 0.5, row % 2 * 0.5
    upper = tl.load(x + top * side + left) * (1 - across) + tl.load(x + top * side + right) * across
    lower = tl.load(x + low * side + left) * (1 - across) + tl.load(x + low * side + right) * across
    tl.store(out + at, upper * (1 - down) + lower * down)


@triton.jit
def _chained(gate, value, next_gate, next_value):
    return gate * next_gate, value * next_gate + next_value


@triton.jit
def gated_scan(gates, x, out, n, C: tl.constexpr):
    carry = 0.0
    for start in range(0, n, C):
        at = tl.program_id(0) * n + start + tl.arange(0, C)
        pair = tl.sigmoid(tl.load(gates + at)), tl.load(x + at)
        kept, values = tl.associative_scan(pair, 0, _chained)
        values += kept * carry
        tl.store(out + at, values)
        carry = tl.sum(tl.where(tl.arange(0, C) == C - 1, values, 0))


@triton.jit
def route(logits, experts, weights, R: tl.constexpr):
    rows, cols = tl.program_id(0) * R + tl.arange(0, R), tl.arange(0, 64)[None, :]
    scores = tl.exp(tl.load(logits + rows[:, None] * 64 + cols))
    scores /= tl.sum(scores, 1, keep_dims=True)
    for rank in range(4):
        best, expert = tl.max(scores, 1, return_indices=True)
        tl.store(experts + rows * 4 + rank, expert)
        tl.store(weights + rows * 4 + rank, best)
        scores = tl.where(cols == expert[:, None], -1, scores)


@triton.jit
def specialised_matmul(a, b, out, k, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    a = tl.make_tensor_descriptor(a, [k, k], [k, 1], [M, K])
    b = tl.make_tensor_descriptor(b, [k, k], [k, 1], [N, K])
    out = tl.make_tensor_descriptor(out, [k, k], [k, 1], [M, N])
    row, col, total = tl.program_id(0) * M, tl.program_id(1) * N, tl.zeros([M, N], tl.float32)
    for step in tl.range(tl.cdiv(k, K), warp_specialize=True):
        total = tl.dot(a.load([row, step * K]), b.load([col, step * K]).T, total)
    out.store([row, col], total.to(tl.float16))
