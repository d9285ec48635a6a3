"""The tiles that the row ops choose, at widths and strides of every alignment."""

import math

import pytest
import torch
from kprof_kernels.device import sm_count
from kprof_kernels.rows.tiling import choose_tile
from support.catalogue import BY_NAME, assert_right, map_tensors

from kprof.worker.calls import make_inputs

NORMS = ("layernorm", "rmsnorm", "residual_rmsnorm")
each_op = pytest.mark.parametrize("name", ["softmax", *NORMS, "row_sum", "argmax", "cumsum"])


def check(name, shape, dtype, device, view=lambda x: x):
    op = BY_NAME[name]
    inputs = make_inputs(op, shape, dtype, device=device)
    assert_right(op, op.variant(), map_tensors(view, inputs), dtype)


def test_a_row_ends_in_the_last_chunk_and_fits_the_registers():
    """Only the last chunk is masked, and a program has at most 1,024 threads."""
    widths = [*range(1, 1100), *range(1100, 32769, 61), 32768]
    for x in (torch.empty(0, dtype=torch.bfloat16), torch.empty(0)):
        for rows, cols in ((rows, cols) for rows in (1, 100_000) for cols in widths):
            tile, warps = choose_tile(x, rows, cols, cols)
            width = cols // 16 * 16 if tile.peel else cols
            assert tile.block - tile.chunk < width <= tile.block
            assert tile.block % tile.chunk == cols % tile.align == 0
            assert 1 <= warps <= 32 and tile.block * tile.rows <= 32 * warps * (
                56 if warps == 1 else 32
            )


@each_op
def test_widths_of_each_alignment(name, device):
    """In 16 bits these have vectors of 8, 8, 4, 2 and 1, and most ops peel the last."""
    for shape in ((19, 200), (9, 384), (9, 300), (67, 10), (9, 197), (3, 2305)):
        check(name, shape, "bf16", device)


@pytest.mark.parametrize("name", ["softmax", "layernorm", "residual_rmsnorm"])
def test_many_rows_and_rows_too_wide_to_hold_their_weights(name, device):
    """Many rows get fewer threads each, and very narrow ones several rows to a thread."""
    sms = sm_count(torch.empty(0, device=device))
    for shape in ((22 * sms + 1, 440), (5 * sms, 28), (1024 * sms + 1, 2), (2, 12280)):
        check(name, shape, "fp16", device)


def test_a_warp_scans_more_narrow_rows_when_there_are_many(device):
    check("cumsum", (129 * sm_count(torch.empty(0, device=device)), 108), "fp16", device)


@each_op
def test_a_stride_that_is_less_aligned_than_the_width(name, device):
    def padded(x):
        return x.new_full((*x.shape[:-1], x.shape[-1] + 4), math.nan)[..., :-4].copy_(x)

    check(name, (7, 200), "fp16", device, padded)
