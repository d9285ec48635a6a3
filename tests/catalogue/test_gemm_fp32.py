"""The fp32 product on tensor cores: each plan of its kernels, and its error beside cuBLAS's."""

import random
import runpy
from pathlib import Path

import pytest
import torch
from kprof_kernels import gemm
from kprof_kernels.matmul import fp32
from kprof_kernels.matmul.fp32 import shallow, split, split_plan, vector, widened, widened_plan
from kprof_kernels.matmul.fp32.problem import Matrix, Problem, problem_of
from kprof_kernels.matmul.operands import product
from torch.nn import functional

BENCHMARK = Path(__file__).parent.parent.parent / "benchmarks" / "fp32_accuracy.py"
SPLIT_TILES = (
    split_plan._PLAIN,
    *split_plan._TILES,
    split_plan._ROW_ALONG_K,
    *split_plan._ROWS_ALONG_K,
    split_plan._WIDE_ROW_ALONG_N,
    split_plan._ROW_ALONG_N,
    *split_plan._ROWS_ALONG_N,
)


@pytest.fixture
def hopper():
    if torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("needs sm_90")


def by_splitting(a, b):
    p = product(a, b)
    return split.launch(p, split_plan.fastest_plan(split_plan.layouts_of(problem_of(p)), 132))


def whole_numbers(rows, cols, lines, transposed):
    """Two matrices with NaN around them, whose rows are aligned, odd or strided."""
    if transposed:
        return whole_numbers(cols, rows, lines, False).mT
    step, width = 1 + (lines == "strided"), cols // 4 * 4 + 4 + (lines == "odd")
    whole = torch.full((2, rows + 1, step * width), torch.nan, device="cuda")
    window = whole[:, :rows, : step * cols : step]
    return window.copy_(torch.randint(-99, 99, window.shape, device="cuda"))


@pytest.mark.gpu
@pytest.mark.parametrize("tile", SPLIT_TILES, ids=lambda t: f"{t.method}-{t.m}x{t.n}-{t.stages}")
def test_every_split_tile_is_exact_on_whole_numbers(tile):
    """Each tile gets another mix of alignment, orientation and splitting."""
    at = SPLIT_TILES.index(tile)
    m, n, k = ((132, 76, 200), (131, 77, 203), (130, 78, 202))[at % 3]
    a, b, bias = (
        torch.randint(-280, 280, shape, device="cuda").float()
        for shape in ((2, m, k), (2, k, n), (n,))
    )
    a, b = (x.mT.contiguous().mT if at % 5 in (side, 2) else x for side, x in enumerate((a, b)))
    plan = split_plan.Plan(tile, at % 2 == 1, (1, 3)[at // 2 % 2], at % 6 == 1, at % 6 == 4)
    result = split.launch(product(a, b, bias, "relu"), plan)
    assert torch.equal(result.double(), (a.double() @ b.double() + bias).relu())


@pytest.mark.gpu
@pytest.mark.parametrize("tile", widened_plan.TILES, ids=lambda t: f"{t.m}x{t.n}x{t.k}")
@pytest.mark.parametrize("lines", ["aligned", "odd", "strided"])
def test_every_widened_tile_is_exact_on_whole_numbers(hopper, tile, lines):
    rng = random.Random(f"{tile[:6]}{lines}")
    m, n, k = rng.randrange(130, 140), rng.choice((136, 137)), rng.randrange(590, 600)
    a, b = (whole_numbers(*shape, lines, rng.random() < 0.5) for shape in ((m, k), (k, n)))
    bias, activation = (
        torch.randint(-9, 9, (n,), device="cuda").float(),
        rng.choice(("relu", "gelu")),
    )
    plan = widened_plan.Plan(
        tile, rng.random() < 0.5, *rng.choice(((1, 1), (2, 1), (8, 1), (1, 3)))
    )
    p = product(a, b, bias, activation)
    vectors = {abs(x.layout) for x in widened_plan.operands(problem_of(p), False)}
    assert vectors == {4 if lines == "aligned" else 1}
    p.c.fill_(torch.nan)
    want = getattr(functional, activation)(a.double() @ b.double() + bias)
    result = widened.launch(p, problem_of(p), plan).double()
    torch.testing.assert_close(result, want, rtol=0, atol=1e-5)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("m", "n", "k"), [(33, 32, 1), (5000, 88, 8), (300, 1001, 3), (131, 260, 11), (4100, 4099, 16)]
)
@pytest.mark.parametrize("layout", ["nn", "nt", "tn"])
def test_shallow_products_are_exact_on_whole_numbers(m, n, k, layout):
    a = whole_numbers(m, k, "odd", layout[0] == "t")
    b = whole_numbers(k, n, "strided" if m % 2 else "aligned", layout[1] == "t")
    bias = torch.randint(-9, 9, (n,), device="cuda").float()
    p = product(a, b, bias, "relu")
    p.c.fill_(torch.nan)
    assert torch.equal(shallow.launch(p).double(), (a.double() @ b.double() + bias).relu())


@pytest.mark.gpu
@pytest.mark.parametrize(("m", "n", "k"), [(1, 9, 3), (1, 32, 83), (21, 1, 256), (1, 1, 70)])
@pytest.mark.parametrize("transposed", [False, True])
def test_many_small_products_with_a_vector_are_exact(hopper, m, n, k, transposed):
    sizes = (2001, m, k), (2001, k, n), (n,)
    a, b, bias = (torch.randint(-99, 99, size, device="cuda").float() for size in sizes)
    a, b = (x.mT.contiguous().mT if transposed else x for x in (a, b))
    p = product(a, b, bias, "relu")
    p.c.fill_(torch.nan)
    assert vector.suits(p)
    assert torch.equal(fp32.launch(p).double(), (a.double() @ b.double() + bias).relu())


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["normal", "positive", "scattered", "subnormal"])
@pytest.mark.parametrize(
    "shape", [(1024, 1024, 64), (128, 128, 512), (2048, 2048, 4096), (256, 256, 65536)]
)
def test_the_error_is_no_more_than_that_of_cublas(hopper, kind, shape):
    error_ratios = runpy.run_path(str(BENCHMARK))["error_ratios"]
    assert max(error_ratios(kind, *shape)) <= 1


@pytest.mark.parametrize("multiply", [gemm, by_splitting], ids=["default", "split"])
def test_all_24_bits_of_any_number_come_through(device, multiply):
    a = torch.randn(40, 48, device=device) * torch.logspace(-44, 25, 48, device=device)
    identity = torch.eye(48, device=device)
    assert torch.equal(multiply(a, identity), a)
    assert torch.equal(multiply(identity, a.T), a.T)


@pytest.mark.parametrize("multiply", [gemm, by_splitting], ids=["default", "split"])
def test_infinities_nan_and_numbers_too_large_to_scale(device, multiply):
    a, b = torch.randn(20, 21, device=device), torch.randn(21, 13, device=device) / 8
    a[3, 20], a[19, 0], a[10, 7], b[0, 5] = torch.nan, torch.inf, 3.4e38, -torch.inf
    want = (a.double() @ b.double()).float()
    torch.testing.assert_close(multiply(a, b), want, equal_nan=True)


@pytest.mark.gpu
@pytest.mark.parametrize(("m", "n", "k"), [(40, 36, 3), (1500, 1501, 11), (3, 999, 4099)])
def test_infinities_and_nan_stay_in_their_rows_and_columns(m, n, k):
    a, b = torch.randn(m, k, device="cuda"), torch.randn(k, n, device="cuda") / 8
    a[1, 0], a[-1, -1], b[-1, -1], b[0, 5] = torch.nan, torch.inf, -torch.inf, 1e37
    want = (a.double() @ b.double()).float()
    torch.testing.assert_close(gemm(a, b), want, equal_nan=True)


@pytest.mark.parametrize("sms", [16, 132])
def test_every_size_gets_a_plan_that_can_run(sms):
    rng = random.Random(sms)
    for _ in range(100):
        batch, m, n, k = (int(2 ** rng.uniform(0, most)) for most in (6, 15, 15, 19))
        a, b = (Matrix(rows, cols, rows * cols, cols, 1, True) for rows, cols in ((m, k), (k, n)))
        problem, clusters = Problem(batch, a, b), rng.random() < 0.5
        assert isinstance(fp32.fastest_plan(problem, sms, False, clusters), split_plan.Plan)
        _, plan = widened_plan.fastest_plan(problem, sms, clusters)
        assert plan.cluster <= (8 if clusters else 1)
        assert (plan.parts - 1) * plan.depth(k) < k <= plan.parts * plan.cluster * plan.depth(k)
