from pathlib import Path

import torch
import triton
import triton.language as tl
from kprof_kernels import conv2d
from triton.tools.tensor_descriptor import TensorDescriptor

import kprof

N = 1 << 24


@triton.jit
def described(source, target):
    at = [tl.program_id(1), tl.program_id(0) * 32, 0]
    target.store(at, source.load(at))


@triton.jit
def histogram(values, bins):
    tl.atomic_add(bins + tl.load(values + tl.program_id(0) * 1024 + tl.arange(0, 1024)), 1)


@triton.jit
def largest(values, out):
    tl.atomic_max(out, tl.max(tl.load(values + tl.program_id(0) * 1024 + tl.arange(0, 1024))))


@triton.jit
def specialised(a, b, out, n):
    a = tl.make_tensor_descriptor(a, [n, n], [n, 1], [128, 64])
    b = tl.make_tensor_descriptor(b, [n, n], [n, 1], [64, 64])
    out = tl.make_tensor_descriptor(out, [n, n], [n, 1], [128, 64])
    row, col, total = tl.program_id(0) * 128, tl.program_id(1) * 64, tl.zeros([128, 64], tl.float32)
    for step in tl.range(n // 64, warp_specialize=True):
        total = tl.dot(a.load([row, step * 64]), b.load([col, step * 64]).T, total)
    out.store([row, col], total.to(tl.float16))


def launch(name, grid, *arguments, threads=256):
    kernel = kprof.CudaKernel(Path(__file__).with_name("kernels.cu"), name)
    kernel[grid](*arguments, threads=threads)


def empty(count, dtype=torch.float32):
    return torch.empty(count, dtype=dtype, device="cuda")


x, y, index = empty(N), empty(N), empty(N, torch.int32)
launch("copy<1>", N // 512, x, y, threads=512)
launch("copy<16>", N // 256, empty(16 * N), y)
for pitch in (32, 33):
    launch(f"transpose<{pitch}>", (128, 128), x, y, 4096, threads=(32, 32))
launch("one_address", 4096, empty(1 << 20), y)
launch("tiny_blocks", 1 << 20, y, threads=1)
launch("serial_sum", 1, x, y, 10_000)
launch("triangle", 100, x, y)
launch("resize", N // 256, empty(N // 2), y, 0.5)
launch("gather", N // 256, x, index, y)
launch("optional_bias", N // 256, x, None, y)
launch("segments", 4096, x, empty(4097, torch.int32), y)
launch("may_skip", N // 256, x, index, y)
launch("may_clear", N // 1024, index, x)
launch("long_runs", N // 64 // 256, x, y)
launch("cosine", N // 256, x, y)
launch("linked_list", N // 256, index, index)
launch("until_small", N // 256, x)
launch("escapes", N // 256, index)
launch("retried", 1024, index)
launch("told", 132, y)
launch("elected_load", N // 1024, x, y, threads=32)
launch("locked_add", 1024, index, x, threads=1)
views = (TensorDescriptor(t, [128, 2048, 64], [2048 * 64, 64, 1], [1, 32, 64]) for t in (x, y))
described[64, 128](*views)
histogram[(N // 1024,)](index, empty(16, torch.int32))
largest[(N // 1024,)](x, y[:1])
triton.set_allocator(lambda size, *_: empty(size, torch.int8))
specialised[32, 64](*(empty(N, torch.float16) for _ in range(3)), 4096)
images = empty(4 * N, torch.float16).view(64, 128, 128, 64).permute(0, 3, 1, 2)
conv2d(images, empty(64 * 64, torch.float16).view(64, 64, 1, 1), stride=2)

# From here on, no build is exact.
if steps := 777 + int(index.max()):
    launch("copy<2>", N // 512, x, y)
    launch("repeat<0>", N // 256, x, steps)
