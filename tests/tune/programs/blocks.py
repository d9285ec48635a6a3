"""CUDA launches in poor blocks. The last two must keep theirs."""

from pathlib import Path

import torch

import kprof

source, n = Path(__file__).with_name("blocks.cu"), 2048
x, out = (torch.empty(n * n, device="cuda") for _ in range(2))
flat, image, runs, bounded, reverse = (
    kprof.CudaKernel(source, name) for name in ("flat", "image", "runs", "bounded", "reversed")
)
flat[n * n // 32](x, out, threads=32)
image[n // 2, n // 64](x, out, n, threads=(2, 64))
runs[n * n // 32 // 256](x, out, threads=256, ITEMS=32)
runs[n * n // 32 // 32](x, out, threads=32, ITEMS=32)
bounded[n * n // 32](x, out, threads=32)
reverse[n * n // 32](x, out, threads=32)
