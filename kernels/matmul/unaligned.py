"""Launch the CUDA kernel for 16-bit operands that TMA cannot load."""

from __future__ import annotations

import torch

from kprof.worker.cuda.kernel import DependentKernel

from ..device import CUDA_SOURCES
from ..sizes import cdiv
from .operands import Product, strides
from .parts import add_parts, store_macros
from .schedule import STEP, Operand, Schedule
from .unaligned_costs import loads_pairs

_KERNEL = DependentKernel(CUDA_SOURCES / "gemm_unaligned.cu", "gemm_unaligned")


def launch(p: Product, schedule: Schedule) -> torch.Tensor:
    (batch, x, y, k, swapped, _), (down, across) = schedule.problem, schedule.units
    of_x, of_y = (p.b.mT, p.a) if swapped else (p.a, p.b.mT)
    partial = schedule.parts > 1
    out = p.c.new_empty((schedule.parts, *p.c.shape), dtype=torch.float32) if partial else p.c
    sums_bytes = (schedule.height + 4) * (schedule.width + 8) * 4 * partial
    _KERNEL[batch * down * across, schedule.parts](
        of_x, of_y, out, p.bias, *_strides_bytes(of_x, x), *_strides_bytes(of_y, y),
        *p.sizes, cdiv(k, STEP * schedule.parts),
        threads=128 * schedule.groups, shared_bytes=1024 + max(schedule.stage_bytes, sums_bytes),
        BLOCK_M=schedule.height, BLOCK_N=schedule.width, GROUPS=schedule.groups,
        PARTIAL=int(partial), SWAPPED=int(swapped),
        X_TRANSPOSED=int(x.transposed), Y_TRANSPOSED=int(y.transposed),
        X_PAIRS=int(loads_pairs(x, k)), Y_PAIRS=int(loads_pairs(y, k)),
        **store_macros(p, finished=not partial),
    )  # fmt: skip
    if partial:
        add_parts(p, out)
    return p.c


def _strides_bytes(tensor: torch.Tensor, operand: Operand) -> list[int]:
    """Between matrices, lines and elements."""
    return [2 * stride for stride in strides(tensor.mT if operand.transposed else tensor)]
