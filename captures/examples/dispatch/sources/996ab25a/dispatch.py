"""The same hundred small launches from Python, and replayed as a CUDA graph."""

import torch
from kprof_kernels import silu


def chain(x: torch.Tensor) -> torch.Tensor:
    for _ in range(100):
        x = silu(x)
    return x


x = torch.randn(4096, device="cuda", dtype=torch.float16)
chain(x)
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    chain(x)
graph.replay()
torch.cuda.synchronize()

for _ in range(5):
    with torch.cuda.nvtx.range("python"):
        chain(x)
        torch.cuda.synchronize()
for _ in range(5):
    with torch.cuda.nvtx.range("graph"):
        graph.replay()
        torch.cuda.synchronize()
