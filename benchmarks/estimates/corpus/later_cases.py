"""Launches of the later kernels. Each has every config of a space, and starts from a poor one."""

import itertools

import torch

from benchmarks.estimates.corpus.case import (
    BF16,
    DOUBLE,
    HALF,
    MI,
    case,
    real,
    shuffled,
    whole,
)

_THREADS = (32, 64, 128, 256, 512, 1024)


def bf16(*shape):
    return real(*shape, dtype=BF16)


def rows():
    x = bf16(16384, 1024)
    for r, w in itertools.product((1, 4, 16, 32), (16, 4, 1)):
        yield case("residual_norm", 16384 // r, x, x, bf16(1024), x, 16384, N=1024, R=r, w=w)
    x = bf16(1024, 50257)
    for c, w in itertools.product((128, 1024, 4096, 16384), (2, 8, 32)):
        yield case("divergence", 1024, x, x, real(1024), 50257, C=c, w=w)
    tensors = bf16(2048, 32000), whole(32000, 2048), real(2048)
    for c, w in itertools.product((256, 2048, 8192, 32768), (4, 16, 32)):
        yield case("label_loss", 2048, *tensors, 32000, C=c, w=w)
    x = real(2048, 8192)
    for c, w in itertools.product((64, 512, 2048), (8, 4, 1)):
        yield case("gated_scan", 2048, x, x, x, 8192, C=c, w=w)
    tensors = real(65536, 64), whole(1, 65536, 4), real(65536, 4)
    for r, w in itertools.product((1, 8, 32, 128), (8, 4, 1)):
        yield case("route", 65536 // r, *tensors, R=r, w=w)


def tiles():
    x = bf16(16384, 1024)
    for c, w in itertools.product((64, 256, 1024), (8, 4, 1)):
        yield case("cache_write", (16384, 1024 // c), x, shuffled(16384), x, 1024, C=c, w=w)
    x, taps = bf16(8192, 4096), real(4, 4096)
    for r, c, w in itertools.product((1, 8, 64), (32, 256), (8, 2)):
        yield case("short_convolution", (4096 // c, 8192 // r), x, taps, x, 4096, R=r, C=c, w=w)
    tensors = bf16(131072, 256), real(256), real(256)
    for r, c, w in itertools.product((8, 64, 256), (16, 128), (8, 2)):
        yield case("channel_moments", (131072 // r, 256 // c), *tensors, 256, R=r, C=c, w=w)
    tensors = whole(255, 16 * MI, dtype=torch.uint8), real(MI // 2), real(16), bf16(32 * MI)
    for b, w in itertools.product((64, 512, 4096), (8, 4, 1)):
        yield case("dequantize", 16 * MI // b, *tensors, B=b, w=w)
        yield case("upsample", 16 * MI // b, real(256, 128, 128), real(16 * MI), 128, B=b, w=w)


def products():
    tensors = bf16(4096, 2048), bf16(8, 1024, 2048), shuffled(4096), bf16(4096, 1024)
    for m, n, k, w in itertools.product((16, 64, 128), (64, 256), (32, 64), (4, 8)):
        grid = 4096 // m, 1024 // n
        yield case("expert_matmul", grid, *tensors, 512, 1024, 2048, M=m, N=n, K=k, w=w)
    tensors = bf16(2048, 1024), bf16(1024, 4096), bf16(1024, 4096), bf16(2048, 4096)
    for m, n, w, s in itertools.product((32, 128), (32, 64, 128), (4, 8), (1, 3)):
        grid = 2048 // m, 4096 // n
        yield case("gated_matmul", grid, *tensors, 4096, 1024, M=m, N=n, K=64, w=w, s=s)
    tensors = bf16(16384, 768), bf16(16384, 768), real(768, 768), 16384, 768, 768
    for m, n, k, s in itertools.product((128, 64, 32), (128, 64), (32, 128), (2, 4)):
        yield case("weight_gradient", (768 // m, 768 // n), *tensors, M=m, N=n, K=k, s=s)
    q, shared = bf16(32, 4096, 128), bf16(8, 4096, 128)
    for m, n, w, s in itertools.product((16, 64, 128), (32, 128), (4, 8), (1, 3)):
        tensors = q, shared, shared, q
        yield case("window_attention", (4096 // m, 32), *tensors, 4096, 512, M=m, N=n, w=w, s=s)
    tensors = q, q, bf16(32, 64, 128, 128)
    for m, n, w, s in itertools.product((128, 64, 16), (128, 32), (8, 2), (1, 3)):
        yield case("chunk_states", (128 // m, 128 // n, 32), *tensors, 4096, M=m, N=n, w=w, s=s)
    h = real(4096, 4096, dtype=HALF)
    for n, s in itertools.product((64, 128, 256), (2, 3)):
        yield case("specialised_matmul", (32, 4096 // n), h, h, h, 4096, M=128, N=n, K=64, s=s)


def cuda():
    n, x, h = 16 * MI, real(16 * MI), real(8192, 4096, dtype=HALF)
    for items, t in itertools.product((1, 4, 16, 64), (32, 128, 512)):
        options = {"ITEMS": items, "threads": t}
        yield case("squared_norm<0>", n // 4 // items // t, x, real(1), **options)
        yield case("biased_tanh<0>", n // items // t, h, real(4096, dtype=HALF), h, 2048, **options)
    wide = real(8 * MI, dtype=DOUBLE)
    for items, t in itertools.product((32, 8, 2, 1), (32, 256)):
        yield case("scale_runs<0>", 8 * MI // items // t, wide, wide, ITEMS=items, threads=t)
    for t in _THREADS:
        yield case("standardise<0>", 8192, h, h, 4096, threads=t)
        yield case("unfold<0>", 2 * MI // t, real(128, 128, 128), real(18 * MI), 128, threads=t)
        tensors = x, whole(MI // 2, n), real(MI // 2), real(MI // 2)
        yield case("padded_product<0>", MI // 2 // t, *tensors, MI // 2, 32, threads=t)
        yield case("to_records<0>", MI // t, real(12, MI), real(MI, 12), MI, 12, threads=t)
        yield case("row_by_thread<0>", 131072 // t, x, x, 128, threads=t)
        tensors = whole(MI, n), real(MI // 2)
        yield case("lookup_on_stack<0>", MI // 2 // t, *tensors, MI // 2, 32, threads=t)
        yield case("shortest_paths<0>", n // t, real(4096, 4096), 4096, 77, threads=t)
        yield case("mix_bits<0>", 4 * MI // t, whole(MI, 4 * MI), whole(1, 4 * MI), 40, threads=t)
    for t in reversed(_THREADS):
        yield case("fourier<0>", 8192 // t, real(8192), real(8192, 2), 8192, threads=t)
    for t in _THREADS[:0:-1]:
        yield case("handed_over<0>", 1024, x, real(1024), 16, threads=t)
    square = real(1024, 1024, dtype=DOUBLE)
    for t in (4, 8, 16, 32):
        yield case("jacobi<0>", (4096 // t, 4096 // t), x, x, 4096, TILE=t, threads=(t, t))
        yield case("double_gemm<0>", (1024 // t,) * 2, *[square] * 3, 1024, TILE=t, threads=(t, t))
