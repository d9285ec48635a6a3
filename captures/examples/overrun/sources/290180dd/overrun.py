"""A store without its mask. The result is right, and 24 elements past `y` are overwritten."""

import torch
import triton
import triton.language as tl


@triton.jit
def double(x, y, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + at, mask=at < n)
    tl.store(y + at, 2 * values)


x = torch.randn(1000, device="cuda")
y = torch.empty_like(x)
double[(triton.cdiv(1000, 256),)](x, y, 1000, BLOCK=256)
torch.cuda.synchronize()
