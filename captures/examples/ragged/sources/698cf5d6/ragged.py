"""One kernel at two sizes. The ragged one loses its vector loads: `kprof explain` says why."""

import torch
import triton
import triton.language as tl


@triton.jit
def scale(x, y, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + at, mask=at < n)
    tl.store(y + at, 3 * values, mask=at < n)


for n in (50_000_000, 50_000_001):
    x = torch.randn(n, device="cuda", dtype=torch.float16)
    y = torch.empty_like(x)
    for _ in range(20):
        scale[(triton.cdiv(n, 1024),)](x, y, n, BLOCK=1024)
    torch.testing.assert_close(y, 3 * x)
