"""Launches of the last kernels. Each has every config of a space."""

import itertools

import torch
from triton import cdiv

from benchmarks.estimates.corpus.case import DOUBLE, HALF, MI, case, real, shuffled, whole


def half(*shape):
    return real(*shape, dtype=HALF)


def streams():
    n = 20_000_003
    for b, w in itertools.product((128, 1024, 8192), (1, 4, 16)):
        yield case("blend", cdiv(n, b), *[half(n)] * 4, n, B=b, w=w)
        yield case("largest_magnitude", cdiv(n, b), half(n), real(1), n, B=b, w=w)
        yield case("shuffle_pixels", 16 * MI // b, *[real(1024, 128, 128)] * 2, 128, B=b, w=w)
    for c, w in itertools.product((128, 1024, 4096), (1, 4, 16)):
        yield case("softmax_gradient", 3000, *[real(3000, 5000)] * 3, 5000, C=c, w=w)
    for r, c, w in itertools.product((4, 64), (8, 64, 256), (2, 8)):
        grid, tensors = (cdiv(6000, r), cdiv(5001, c)), (real(6000), real(5001), real(6000, 5001))
        yield case("outer_sum", grid, *tensors, 6000, 5001, R=r, C=c, w=w)
    tensors = half(4096), half(4096, 11008), half(11008)
    for k, c, w in itertools.product((16, 128, 512), (16, 64), (2, 8)):
        yield case("vector_product", 11008 // c, *tensors, 4096, 11008, K=k, C=c, w=w)
    tensors = real(8192, 1024), whole(32000, 8192), real(32000, 1024)
    for c, w in itertools.product((32, 256, 1024), (1, 4, 8)):
        yield case("embedding_gradient", (8192, 1024 // c), *tensors, 1024, C=c, w=w)
    for c, w in itertools.product((32, 256, 2048), (1, 4, 8)):
        yield case("moving_average", 32768 // c, *[real(256, 32768)] * 2, 256, 32768, C=c, w=w)


def products():
    tensors = real(3000, 1024), real(1024, 2048), real(2048), real(3000, 2048), 3000, 2048, 1024
    for m, n, w, s in itertools.product((32, 128), (32, 64, 128), (4, 8), (2, 3)):
        yield case("linear", (cdiv(3000, m), 2048 // n), *tensors, M=m, N=n, K=32, w=w, s=s)
    tensors = half(2000, 1001), half(3001, 1001), half(2000, 3001), 2000, 3001, 1001
    for m, n, k, w in itertools.product((32, 128), (32, 128), (32, 64), (4, 8)):
        grid = cdiv(2000, m), cdiv(3001, n)
        yield case("ragged_matmul", grid, *tensors, M=m, N=n, K=k, w=w)
    q = half(48, 1024, 64)
    for m, n, w, s in itertools.product((16, 64, 128), (32, 128), (4, 8), (1, 3)):
        tensors = q, q, q, half(1024, 1024), q
        yield case("biased_attention", (1024 // m, 48), *tensors, 1024, M=m, N=n, w=w, s=s)
    tensors = half(65536, 64), half(1024, 64), whole(1, 65536)
    for m, n, w in itertools.product((16, 64, 128), (32, 128), (4, 8)):
        yield case("best_match", 65536 // m, *tensors, 1024, M=m, N=n, w=w)


def cuda():
    n, x = 16 * MI, real(16 * MI)
    for items, t in itertools.product((1, 4, 16, 64), (32, 256)):
        options = {"ITEMS": items, "threads": t}
        yield case("momentum<0>", n // items // t, x, x, x, n, **options)
        yield case("run_sums<0>", n // items // t, whole(9, n), whole(1, n), **options)
    for t in (32, 128, 256, 1024):
        yield case("column_means<0>", 16384 // t, x, real(16384), 1024, 16384, threads=t)
        yield case("place<0>", n // t, x, shuffled(n), x, threads=t)
        tensors = real(64, 66, 66), real(128, 64, 3, 3), real(128, 64, 64)
        yield case("direct_convolution<0>", MI // 2 // t, *tensors, 64, threads=t)
        yield case(
            "reverse_on_stack<0>", MI // 4 // t, *[real(12 * MI)] * 2, MI // 4, 48, threads=t
        )
        yield case("row_products<0>", 8192, x, x, real(8192), 2048, threads=t)
        yield case("pendulums<0>", 65536 // t, real(65536, dtype=DOUBLE), 2000, threads=t)
    pixels, square = whole(255, 4096, 4096, dtype=torch.uint8), real(1024, 1024)
    for t in (4, 8, 16, 32):
        yield case("edges<0>", (4096 // t,) * 2, pixels, pixels, 4096, TILE=t, threads=(t, t))
        yield case("min_plus<0>", (1024 // t,) * 2, *[square] * 3, 1024, TILE=t, threads=(t, t))
