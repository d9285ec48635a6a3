"""A kernel of CuTe DSL. With `overrun`, its last thread writes one element too far."""

import sys

import cutlass
import torch
from cutlass import cute
from cutlass.cute.runtime import from_dlpack


@cute.kernel
def by_cute(x: cute.Tensor, y: cute.Tensor, shift: cutlass.Int32):
    at = cute.arch.block_idx()[0] * 128 + cute.arch.thread_idx()[0]
    y[at + shift] = x[at] * 2


@cute.jit
def double(x: cute.Tensor, y: cute.Tensor, shift: cutlass.Int32):
    by_cute(x, y, shift).launch(grid=(cute.size(x) // 128, 1, 1), block=(128, 1, 1))


x = torch.ones(1 << 20, device="cuda")
y = torch.empty_like(x)
double(from_dlpack(x), from_dlpack(y), cutlass.Int32(int("overrun" in sys.argv)))
print("sum", y.sum().item())
