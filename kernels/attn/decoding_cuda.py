"""Launch the decoding kernel that is CUDA C++ for sm_90.

The times in the model come from a grid search over 339 random shapes on an H100, each timed with up
to a dozen splits: they are the ones whose choices came closest to the fastest split. The rules for
many tiles were read off the same timings, and off 300 more shapes on an H200.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass

import torch

from kprof.worker.cuda.kernel import CudaKernel, DependentKernel

from ..device import CUDA_SOURCES, sm_count
from ..sizes import cdiv, clamp, next_power_of_2, soft_max
from .heads import Heads

_KERNEL = CudaKernel(CUDA_SOURCES / "attention_decoding.cu", "attention_decoding")
_MERGE = DependentKernel(CUDA_SOURCES / "attention_merge.cu", "attention_merge")
_BYTES_PER_US = 5e6  # more than memory gives, so that enough SMs work when keys are in L2
_STEP_US, _CLUSTER_US, _MERGE_US = 0.6, 0.5, 2.5


@dataclass(frozen=True)
class Plan:
    """A block's warps, and how a tile's keys are split.

    The count of keys decides only `parts`, which is an argument, and whether there are clusters.
    So a growing cache needs at most two builds, and the merge.
    """

    row_warps: int
    key_warps: int
    warp_keys: int
    stages: int = 3
    cluster: int = 1
    parts: int = 1


def decode(h: Heads) -> None:
    _, sharing, q_len, k_len = h.sizes
    batch, key_heads, _, dim = h.k.shape
    launch(h, _choose(batch * key_heads, sharing * q_len, k_len, dim, sm_count(h.q)))


@functools.lru_cache(maxsize=1024)
def _choose(tiles: int, rows: int, k_len: int, dim: int, sms: int) -> Plan:
    row_warps, step_keys = next_power_of_2(cdiv(rows, 16)), 64 if dim > 64 else 128
    key_warps = 4 if row_warps == 1 else 2
    warps = (row_warps, key_warps, step_keys // key_warps)
    if 2 * sms < tiles <= 3 * sms and row_warps == 1 and dim <= 128:
        return Plan(*warps, stages=2)  # three blocks then fit in an SM, so there is one wave
    if tiles > sms // 2:
        # Half of the SMs keep memory busy, but a few SMs with a second tile would end late.
        has_tail = sms < tiles <= 1.4 * sms and k_len >= 48 * step_keys
        return Plan(*warps, parts=3 if has_tail else 1)
    memory_us = 4 * tiles * k_len * dim / _BYTES_PER_US
    step_us = _STEP_US * (0.7 + 0.3 * row_warps) * (1.5 if dim > 128 else 1)

    def time_us(split: tuple[int, int, float]) -> float:
        cluster, parts, extra_us = split
        return soft_max(memory_us, cdiv(k_len, cluster * parts * step_keys) * step_us) + extra_us

    # A cluster lies in one GPC, so large ones reach only about nine SMs in ten.
    cluster = clamp(next_power_of_2(sms * 10 // 11 // tiles + 1) // 2, 2, 8)
    splits = (1, 1, 0), (cluster, 1, _CLUSTER_US), (1, sms // max(tiles, 2), _MERGE_US)
    cluster, parts, _ = min(splits, key=time_us)
    return Plan(*warps, cluster=cluster, parts=parts)


def launch(h: Heads, plan: Plan) -> None:
    count, sharing, q_len, k_len = h.sizes
    batch, key_heads, _, dim = h.k.shape
    width, queries = cdiv(dim, 16) * 16, batch * count * q_len
    scratch, splits = h.out, plan.parts * plan.cluster
    if plan.parts > 1:
        scratch = h.q.new_empty((queries, plan.parts, width + 8), dtype=torch.float32)
    rows, step_keys, share = (
        16 * plan.row_warps,
        plan.key_warps * plan.warp_keys,
        cdiv(k_len, splits),
    )
    # Stages that few keys never reach are left out. The warps' sums take their place at the end.
    stages_bytes = min(plan.stages, cdiv(share, step_keys)) * 4 * step_keys * h.padded_dim
    sums_bytes = 4 * plan.key_warps * rows * (width + 8)
    macros = {"BF16": int(h.q.dtype == torch.bfloat16), "DIM": dim}
    _KERNEL[(batch * key_heads * splits,)](
        h.q, h.k, h.v, h.out, scratch, *h.q.stride()[:3], *h.k.stride()[:3], *h.v.stride()[:3],
        *h.out.stride()[1:3], key_heads, sharing, q_len, k_len, share, plan.parts, h.exp2_scale,
        threads=32 * plan.row_warps * plan.key_warps,
        shared_bytes=2 * rows * h.padded_dim + max(stages_bytes, sums_bytes),
        ROW_WARPS=plan.row_warps, KEY_WARPS=plan.key_warps, WARP_KEYS=plan.warp_keys,
        STAGES=plan.stages, CLUSTER=plan.cluster, **macros,
    )  # fmt: skip
    if plan.parts > 1:
        _MERGE[(queries,)](
            scratch, h.out, *h.out.stride()[1:3], count, q_len, plan.parts,
            threads=2 * width, **macros,
        )  # fmt: skip
