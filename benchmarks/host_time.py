"""The host's time for one call of a default op, beside PyTorch's. It needs a GPU.

Shapes are small and calls are queued, so the GPU never holds the host up.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial

import torch

from kprof.ops.registry import function, installed
from kprof.worker.calls import make_inputs

_CALLS, _ROUNDS = 100, 15
_CASES = (
    ("gemm", (1024, 1024, 1024), "bf16"),
    ("gemm", (128, 128, 16384), "bf16"),
    ("gemm", (256, 256, 256), "fp32"),
    ("attention", (1, 8, 512, 128), "bf16"),
    ("conv2d", (4, 64, 28, 28, 64, 3), "bf16"),
    ("softmax", (512, 384), "bf16"),
    ("layernorm", (512, 384), "bf16"),
)


def _round_us(call: Callable[[], object]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(_CALLS):
        call()
    return (time.perf_counter() - start) / _CALLS * 1e6


def main() -> None:
    ops = {op.name: op for op in installed()}
    print(f"{torch.cuda.get_device_name()}; torch {torch.__version__}.\n")
    print("| op | replayed | in full | PyTorch | replayed over PyTorch |\n|---|--:|--:|--:|--:|")
    for name, shape, dtype in _CASES:
        op = ops[name]
        inputs = make_inputs(op, shape, dtype, seed=0)
        ours, peer = function(op.variant().run), function(op.variant("torch").run)
        calls = [partial(run, *inputs) for run in (ours, vars(ours)["__wrapped__"], peer)]
        rounds = [[_round_us(call) for call in calls] for _ in range(_ROUNDS)]
        best = [min(times) for times in zip(*rounds, strict=True)]
        case = f"{name} {'x'.join(map(str, shape))}, {dtype}"
        cells = (case, *(f"{us:.1f} µs" for us in best), f"{best[0] / best[2]:.2f}x")
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
