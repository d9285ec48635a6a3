"""The fp32 product on tensor cores: each of its plans, and its accuracy beside cuBLAS's."""

import runpy
from pathlib import Path

import pytest
import torch
from kprof_kernels import gemm
from kprof_kernels.matmul import fp32, fp32_plan
from kprof_kernels.matmul.operands import product

BENCHMARK = Path(__file__).parent.parent.parent / "benchmarks" / "fp32_accuracy.py"
TILES = (
    fp32_plan._PLAIN,
    *fp32_plan._TILES,
    fp32_plan._ROW_ALONG_K,
    *fp32_plan._ROWS_ALONG_K,
    fp32_plan._WIDE_ROW_ALONG_N,
    fp32_plan._ROW_ALONG_N,
    *fp32_plan._ROWS_ALONG_N,
)


@pytest.mark.gpu
@pytest.mark.parametrize("tile", TILES, ids=lambda t: f"{t.method}-{t.m}x{t.n}-{t.stages}")
def test_every_tile_is_exact_on_whole_numbers(tile):
    """Each tile gets another mix of alignment, orientation and splitting."""
    at = TILES.index(tile)
    m, n, k = ((132, 76, 200), (131, 77, 203), (130, 78, 202))[at % 3]
    a, b, bias = (
        torch.randint(-280, 280, shape, device="cuda").float()
        for shape in ((2, m, k), (2, k, n), (n,))
    )
    a, b = (x.mT.contiguous().mT if at % 5 in (side, 2) else x for side, x in enumerate((a, b)))
    plan = fp32_plan.Plan(tile, at % 2 == 1, (1, 3)[at // 2 % 2], at % 6 == 1, at % 6 == 4)
    result = fp32.run(product(a, b, bias, "relu"), plan)
    assert torch.equal(result.double(), (a.double() @ b.double() + bias).relu())


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["normal", "positive", "scattered", "subnormal"])
@pytest.mark.parametrize("shape", [(2048, 2048, 160), (2048, 2048, 4096), (256, 256, 65536)])
def test_the_error_is_no_more_than_that_of_cublas(kind, shape):
    if torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("needs sm_90")
    error_ratios = runpy.run_path(str(BENCHMARK))["error_ratios"]
    assert max(error_ratios(kind, *shape)) <= 1


def test_all_24_bits_of_any_number_come_through(device):
    a = torch.randn(40, 48, device=device) * torch.logspace(-44, 25, 48, device=device)
    identity = torch.eye(48, device=device)
    assert torch.equal(gemm(a, identity), a)
    assert torch.equal(gemm(identity, a.T), a.T)


def test_infinities_nan_and_numbers_too_large_to_scale(device):
    a, b = torch.randn(20, 20, device=device), torch.randn(20, 12, device=device) / 8
    a[3, 19], a[19, 0], a[10, 7], b[0, 5] = torch.nan, torch.inf, 3.4e38, -torch.inf
    want = (a.double() @ b.double()).float()
    torch.testing.assert_close(gemm(a, b), want, equal_nan=True)
