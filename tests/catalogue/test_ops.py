"""What is particular to one memory-bound op."""

import math

import kprof_kernels as ops
import numpy as np
import pytest
import torch
from kprof_kernels.rows import shifted
from support.catalogue import BY_NAME, assert_right, cases

from kprof.ops import UnsupportedError
from kprof.ops.registry import function
from kprof.worker import accuracy
from kprof.worker.calls import make_inputs


def variants_of(*names):
    return pytest.mark.parametrize(("op", "variant", "device"), cases(map(BY_NAME.get, names)))


def philox(seed, counters):
    """Philox4x32-10 from the paper (Salmon et al., 2011): four numbers for each counter."""
    low = np.uint64(0xFFFFFFFF)
    c0, c1, c2, c3 = counters, *[np.zeros_like(counters)] * 3
    k0, k1 = np.uint64(seed & 0xFFFFFFFF), np.uint64(seed >> 32)
    for _ in range(10):
        p0, p1 = c0 * np.uint64(0xD2511F53), c2 * np.uint64(0xCD9E8D57)
        c0, c2 = p1 >> np.uint64(32) ^ c1 ^ k0, p0 >> np.uint64(32) ^ c3 ^ k1
        c1, c3 = p1 & low, p0 & low
        k0, k1 = (k0 + np.uint64(0x9E3779B9)) & low, (k1 + np.uint64(0xBB67AE85)) & low
    return np.stack([c0, c1, c2, c3], axis=1).ravel()


@pytest.mark.parametrize("seed", [0, 1, (1 << 40) + 7])
def test_dropout_draws_its_mask_from_philox_whatever_the_block(device, seed):
    kept = philox(seed, np.arange(1025, dtype=np.uint64))[:4099] >= 1 << 30
    for block in (None, 256):
        y = ops.dropout(torch.ones(4099, device=device), 0.25, seed, BLOCK=block)
        torch.testing.assert_close(y.cpu(), torch.from_numpy(kept) / 0.75)


def test_dropout_at_its_limits(device):
    x = torch.tensor([1.0, -2.0, math.nan, math.inf], device=device)
    for p in (0.0, 1.0):
        expected = torch.nn.functional.dropout(x, p)
        torch.testing.assert_close(ops.dropout(x, p, 3), expected, equal_nan=True)


def test_dropouts_reference_fails_a_wrong_rate_and_a_wrong_scale():
    x = torch.randn(4099)
    reference = accuracy.expected(BY_NAME["dropout"], (x, 0.1, 0))
    assert accuracy.max_error(x / 0.9, reference) == math.inf
    assert accuracy.max_error(torch.nn.functional.dropout(x, 0.1) * 0.9, reference) > 0.01


@pytest.mark.parametrize("activation", ["relu", "gelu", "silu"])
def test_bias_act_takes_each_activation(device, activation):
    op, x = BY_NAME["bias_act"], torch.randn(2, 3, 48, device=device)
    assert_right(op, op.variant(), (x, torch.randn(48, device=device), activation), "fp32")


@variants_of("add")
def test_add_broadcasts(op, variant, device):
    x, y = torch.randn(4, 1, 5, device=device), torch.randn(3, 1, device=device)
    assert_right(op, variant, (x, y), "fp32")


@variants_of("argmax", "argmin")
def test_the_first_of_equal_values_wins_along_any_dim(op, variant, device):
    x = torch.randint(-1, 2, (2, 3, 6001), device=device).float()
    x[1] *= 0  # both zeros
    for dim in (None, 0, 1, -1):
        assert_right(op, variant, (x, dim), "fp32")


@variants_of("cummax")
def test_the_last_of_equal_values_wins_in_cummax(op, variant, device):
    x = torch.randint(-1, 2, (2, 700), device=device).float()
    x[1] *= 0
    assert_right(op, variant, (x,), "fp32", BLOCK=64)


@variants_of("softmax", "layernorm", "rmsnorm", "residual_rmsnorm", "cumsum", "cummax", "argmax")
def test_a_block_smaller_or_larger_than_the_row(op, variant, device):
    for block in {"one_block": (4096,)}.get(variant.name, (64, 1024)):
        # Interpreted, each part of a split row measures the whole row, so the cost is quadratic.
        cols = 581 if (variant.name, device, block) == ("split", "cpu", 64) else 2309
        inputs = make_inputs(op, (2, cols), "fp32", device=device)
        assert_right(op, variant, inputs, "fp32", BLOCK=block)


@variants_of("softmax", "row_sum", "cumsum", "cummax", "transpose")
def test_any_number_of_dimensions(op, variant, device):
    for shape in [(2, 3, 4, 5)] + ([] if op.name == "transpose" else [(), (7,)]):
        assert_right(op, variant, (torch.randn(shape, device=device),), "fp32")


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
def test_a_batch_transposes_into_skewed_rows(device, dtype):
    """Three tiles down, so that one is unmasked; the second matrix starts inside a sector."""
    x = torch.randn(2, 191, 35, device=device).to(dtype)
    assert torch.equal(ops.transpose(x), x.mT)


@variants_of("layernorm")
def test_layernorm_keeps_the_variance_under_a_large_mean(op, variant, device):
    for cols in (1031, 33001):
        x, weight, bias = make_inputs(op, (2, cols), "fp32", device=device)
        inputs = x + 1000, weight, bias
        result = function(variant.run)(*inputs)
        assert accuracy.max_error(result, accuracy.expected(op, inputs)) < 2e-3


@pytest.mark.parametrize("cols", [1025, 2063])
def test_layernorm_with_shifted_weights_at_every_alignment(device, cols, monkeypatch):
    monkeypatch.setattr(shifted, "FEWEST_ELEMENTS", 0)
    op = BY_NAME["layernorm"]
    inputs = make_inputs(op, (17, cols), "fp16", device=device)
    assert shifted.shifted(*inputs[1:], 17)[2] is not None
    assert_right(op, op.variant(), inputs, "fp16")


@variants_of("sum", "row_sum", "cumsum")
def test_sums_accumulate_in_fp32(op, variant, device):
    """In bf16, a running sum of ones stops growing at 256."""
    x = torch.ones(1, 40000, dtype=torch.bfloat16, device=device)
    assert_right(op, variant, (x,), "bf16")


def test_softmax_of_a_transposed_view_and_along_another_dim(device):
    x = torch.randn(150, 1100, device=device)
    torch.testing.assert_close(ops.softmax(x.T), x.T.softmax(-1))
    torch.testing.assert_close(ops.softmax(x, 0), x.softmax(0))


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda x: ops.add(x, x[:, :3]), r"cannot broadcast \(4, 6\) with \(4, 3\)"),
        (lambda x: ops.add(x, x.half()), "one dtype and device"),
        (lambda x: ops.add(x, 1.0), "takes tensors, not float"),
        (lambda x: ops.bias_act(x, x[0], "tanh"), "not 'tanh'"),
        (lambda x: ops.bias_act(x, x[:, 0]), r"bias of shape \(6,\)"),
        (lambda x: ops.dropout(x, 1.5, 0), "probability from 0 to 1"),
        (lambda x: ops.dropout(x, 0.5, -1), "integer seed"),
        (lambda x: ops.rope(x, x, x), "batch, seq, heads, dim"),
        (lambda x: ops.rope(x.view(1, 4, 1, 6), x, x), "4x3 cos and sin"),
        (lambda x: ops.rope(x.view(1, 4, 2, 3), x, x), "even dim"),
        (lambda x: ops.transpose(x[0]), "two dimensions"),
        (lambda x: ops.argmax(x, 2), "dim 2 of 2"),
        (lambda x: ops.argmin(x[:0]), "empty tensor"),
        (lambda x: ops.rmsnorm(x, x[0, :5]), r"weight of shape \(6,\)"),
        (lambda x: ops.residual_rmsnorm(x, x[:2], x[0]), "residual of its input's shape"),
    ],
)
def test_bad_arguments_are_refused(device, call, reason):
    with pytest.raises(UnsupportedError, match=reason):
        call(torch.randn(4, 6, device=device))
