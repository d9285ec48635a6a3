"""Each way in which the CUDA convolution divides its work, and the rule that chooses among them."""

import dataclasses
import random

import pytest
import torch
from kprof_kernels import conv1d, conv2d
from kprof_kernels.signal import conv_wgmma
from kprof_kernels.signal.conv_plan import Plan, Sizes, fastest_plan
from kprof_kernels.signal.images import convolution
from torch.nn import functional

PLANS = {
    "turns": Plan(128, 160, 64, teams=2, pads_weights=True),
    "shifted-turns": Plan(256, 48, 32, teams=2, shifts=3),
    "shared-tile": Plan(128, 256, 64, groups=2, shifts=3),
    "two-blocks": Plan(64, 16, 16, shifts=3, resident=2),
    "split": Plan(64, 32, 64, splits=8, resident=2),
    "shifted-split": Plan(128, 128, 64, groups=2, shifts=3, splits=3),
    "parts": Plan(256, 128, 64, groups=2, shifts=3, parts=4),
    "kept-weights": Plan(64, 32, 64, teams=2, shifts=3, stages=24),
    "phased-turns": Plan(128, 64, 64, teams=2, shifts=1.5, stages=5),
    "phased-split": Plan(64, 32, 64, shifts=1.5, splits=3, resident=2),
    "phased-parts": Plan(128, 128, 64, groups=2, shifts=1.5, parts=5),
}


@pytest.fixture
def _on_hopper():
    if torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("needs sm_90")


def whole_numbers(*shape, dtype):
    """Their sums are exact in any order, so a result must equal the reference, rounded once."""
    return torch.randint(-2, 3, shape, device="cuda").to(dtype)


def expected(x, weight, bias, stride, padding):
    wide = [None if one is None else one.double().cpu() for one in (x, weight, bias)]
    convolve = functional.conv2d if x.ndim == 4 else functional.conv1d
    return convolve(*wide, stride, padding).to(x)


@pytest.mark.gpu
@pytest.mark.usefixtures("_on_hopper")
@pytest.mark.parametrize("plan", PLANS)
@pytest.mark.parametrize(
    ("dtype", "layout", "filters"),
    [
        (torch.bfloat16, torch.channels_last, 264),
        (torch.float16, torch.channels_last, 75),
        (torch.float16, torch.contiguous_format, 75),
    ],
    ids=["whole", "ragged", "planes"],
)
def test_every_plan_is_exact(plan, dtype, layout, filters, monkeypatch):
    monkeypatch.setattr(conv_wgmma, "sm_count", lambda _: 3)  # so blocks take several tiles
    plan = PLANS[plan]
    if plan.parts > 1 and filters % 8:
        plan = dataclasses.replace(plan, parts=1)  # parts are stored in whole vectors
    for channels, padding in [(88, (1, 1)), (112, (0, 0)), (136, (3, 4)), (plan.k - 8, (1, 1))]:
        if plan.sharers > 2 and channels < plan.k:
            continue  # too few copies to share
        x = whole_numbers(3, channels, 13, 22, dtype=dtype).contiguous(memory_format=layout)
        x[1, 5, 12, 21].fill_(torch.nan)
        x[2, channels - 1, 0, 0].fill_(torch.inf)
        weight = whole_numbers(filters, channels, 2, 3, dtype=dtype)
        bias = whole_numbers(filters, dtype=dtype) if channels != 112 or filters % 8 else None
        arguments = (x, weight, bias, (2, round(3 / plan.shifts)), padding)
        c = convolution("conv2d", *arguments)
        c.y.fill_(999)
        result = conv_wgmma.launch(c, plan)
        torch.testing.assert_close(result, expected(*arguments), rtol=0, atol=0, equal_nan=True)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("shape", "filters", "size", "stride", "padding"),
    [
        ((1, 16, 1, 1), 1, (3, 3), 1, 1),
        ((2, 256, 14, 14), 96, (1, 1), 1, 0),
        ((1, 512, 7, 7), 512, (3, 3), 1, 1),
        ((2, 1280, 8, 8), 640, (3, 3), 1, 1),
        ((40, 64, 56, 56), 64, (3, 3), 1, 1),
        ((9, 24, 57, 75), 160, (5, 5), 2, 2),
        ((16, 56, 100, 91), 120, (7, 7), 2, 3),
        ((16, 88, 64, 64), 64, (4, 4), 2, 1),
        ((7, 24, 8, 11), 48, (7, 7), 1, 3),
        ((9, 4, 31, 33), 40, (3, 3), 1, 1),
        ((9, 8, 31, 33), 40, (3, 3), 2, 1),
        ((3, 12, 31, 33), 40, (2, 3), 1, 1),
        ((20, 3, 99, 130), 24, (5, 6), (2, 3), (1, 4)),
        ((2, 8, 31, 33), 32, (7, 7), 2, 3),
        ((9, 4, 120, 130), 72, (7, 7), 2, 3),
        ((9, 8, 120, 130), 72, (5, 5), 1, 2),
        ((9, 40, 56, 57), 200, (1, 1), 1, 0),
        ((2, 1, 4000), 80, (400,), 160, 200),
        ((3, 100, 31, 1), 3, (7, 1), 1, (3, 0)),
        ((2, 32, 40, 41), 48, (8, 8), 8, 0),
        ((2, 32, 40, 41), 48, (2, 2), 9, 130),  # more than a tensor map can say
        ((4, 3, 224, 224), 64, (7, 7), 2, 3),
        ((5, 75, 18, 16), 15, (1, 1), 1, 0),
        ((3, 80, 3001), 384, (3,), 1, 1),
        ((2, 48, 500), 40, (127,), 1, 63),
    ],
)
def test_the_default_is_exact(shape, filters, size, stride, padding):
    x = whole_numbers(*shape, dtype=torch.bfloat16)
    x = x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x
    weight = whole_numbers(filters, shape[1], *size, dtype=x.dtype)
    arguments = (x, weight, whole_numbers(filters, dtype=x.dtype), stride, padding)
    result = (conv2d if x.ndim == 4 else conv1d)(*arguments)
    assert torch.equal(result, expected(*arguments))


def test_every_size_has_a_plan_that_can_run():
    rng = random.Random(0)
    for _ in range(40):
        lines, width, channels, filters = (int(2 ** rng.uniform(0, 12)) for _ in range(4))
        side, stride = rng.choice((1, 3, 7)), rng.choice((1, 2))
        pitch, is_whole = (width + side // 2) * (side > stride), filters % 8 == 0
        sizes = Sizes(lines, width, pitch, 8 * channels, filters, side, side, stride, is_whole)
        plan = fastest_plan(sizes, 132, rng.random() < 0.5)
        assert plan.shared_bytes <= 227 * 1024
        assert plan.sharers <= sizes.copies(plan)  # a block with no steps would wait for ever
        assert plan.parts == 1 or sizes.stores_vectors


def test_a_plan_keeps_what_is_given():
    sizes = Sizes(7168, 56, 57, 128, 128, 3, 3, stride=1, stores_vectors=True)
    plan = fastest_plan(sizes, 132, True, m=256, n=64, k=32, stages=4)
    assert (plan.m, plan.n, plan.k, plan.stages) == (256, 64, 32, 4)
    assert fastest_plan(sizes, 132, True, m=32) is None
