"""The kernels that only the default attention has, at shapes that reach each of their paths."""

import dataclasses

import pytest
import torch
from support.placed import placed
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

on_gpu = placed("attention", "tuned", devices=("cuda",))
either_mask = pytest.mark.parametrize("causal", [False, True])


def formula(q, k, v, causal=False):
    with sdpa_kernel(SDPBackend.MATH):
        return scaled_dot_product_attention(
            q.double(), k.double(), v.double(), is_causal=causal, enable_gqa=True
        )


def check(run, q, k, v, causal=False, **config):
    """Each query's error is measured against its own result, so one wrong row cannot hide."""
    expected = formula(q, k, v, causal)
    torch.full_like(q, torch.nan)  # the result reuses this memory
    result = run(q, k, v, causal, **config)
    assert torch.equal(result.isnan(), expected.isnan())
    error = (result - expected).nan_to_num().norm(dim=-1)
    limit = max(4 * torch.finfo(run.dtype).eps, 1e-3)
    assert (error <= limit * expected.nan_to_num().norm(dim=-1)).all()


def inputs(run, batch, heads, key_heads, queries, keys, dim):
    k, v = (run.random(batch, key_heads, keys, dim) for _ in range(2))
    return run.random(batch, heads, queries, dim), k, v


@on_gpu
@either_mask
@pytest.mark.parametrize(
    ("dim", "rows"),
    [(64, 64), (64, 128), (64, 192), (64, 256), (128, 64), (128, 128), (128, 192)],
)
def test_persistent_blocks_reach_every_tile(run, causal, dim, rows):
    for heads, length in [(1, 77), (131, 128), (700, 130), (97, 640), (53, 1100), (3, 4999)]:
        check(run, *inputs(run, 1, heads, heads, length, length, dim), causal, BLOCK_M=rows)
    check(run, *inputs(run, 3, 24, 6, 900, 333, dim), causal, BLOCK_M=rows)
    check(run, *inputs(run, 3, 24, 3, 333, 900, dim), causal, BLOCK_M=rows)


@on_gpu
@pytest.mark.parametrize("dim", [8, 32, 72, 96, 160, 192, 256])
def test_head_widths(run, dim):
    check(run, *inputs(run, 2, 40, 20, 700, 700, dim), dim % 64 == 32)


@on_gpu
@pytest.mark.parametrize("dtype", ["fp16", "bf16"])
@either_mask
@pytest.mark.parametrize("dim", [64, 128])
@pytest.mark.parametrize("queries", [1, 1000])
def test_large_and_shifted_logits(run, dtype, causal, dim, queries):
    run = dataclasses.replace(run, dtype_name=dtype)
    q, k, v = inputs(run, 2, 12, 12, queries, 1000, dim)
    q[..., 0] = dim**0.5  # so that a key's first element is added to its logit
    ramp = torch.linspace(0, 1, 1000, device=q.device)
    for head, shift in enumerate([500, -500, 30 * ramp, -30 * ramp, 900 * ramp, -900 * ramp]):
        k[:, head, :, 0] = shift
    k[:, 6, 0, 0], k[:, 7, 500, 0], k[:, 8, 999, 0] = 12, 70, 300
    q[:, 9] *= 30
    check(run, q, k, v, causal)


@on_gpu
@either_mask
@pytest.mark.parametrize("queries", [2, 700])
def test_nan_and_infinite_scores_in_any_block(run, causal, queries):
    q, k, v = inputs(run, 1, 6, 6, queries, 700, 64)
    q = q.abs()
    q[0, 0, 1, 5] = torch.nan
    k[0, 1, :400, 0] = k[0, 2, 300:, 0] = k[0, 3, :, 0] = -torch.inf
    k[0, 4, 0, 0], k[0, 5, 0, 0] = torch.inf, torch.nan
    check(run, q, k, v, causal)


@on_gpu
@pytest.mark.parametrize(
    "sizes",
    [
        (1, 32, 8, 1, 9001, 128),
        (70, 16, 16, 1, 700, 64),
        (25, 16, 4, 1, 900, 64),  # about a tile for each of 132 SMs
        (13, 16, 16, 1, 333, 128),
        (50, 8, 8, 1, 3000, 128),  # a few tiles past a wave
        (3, 12, 2, 5, 3000, 80),
        (2, 64, 1, 1, 40000, 256),
    ],
)
def test_decoding(run, sizes):
    check(run, *inputs(run, *sizes))


@placed("multi_head_attention", devices=("cuda",))
@pytest.mark.parametrize("queries", [1, 700])
def test_heads_that_are_split_by_strides(run, queries):
    q, k, v = run.random(25, queries, 1024), run.random(25, 700, 256), run.random(25, 700, 256)
    split = (x.unflatten(2, (-1, 64)).transpose(1, 2) for x in (q, k, v))
    run.assert_close(run(q, k, v, 16), formula(*split).transpose(1, 2).flatten(2))


@placed("attention", "tuned")
def test_decoding_merges_the_parts_of_a_strided_cache(run):
    k, v = run.random(1, 400, 2, 1, 24)[:, :270].permute(2, 0, 3, 1, 4)
    check(run, run.random(1, 2, 3, 24).transpose(1, 2), k, v)
