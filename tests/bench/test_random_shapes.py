"""The benchmark that draws its shapes at random."""

import importlib
from pathlib import Path

import pytest

import kprof
from kprof.analyse.timings import against_peers
from kprof.errors import UnavailableError
from kprof.ops.cost import Workload, cost_of
from kprof.processes import device
from kprof.records.timing import Timing


@pytest.fixture
def module(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    return lambda name: importlib.import_module(f"benchmarks.random_shapes.{name}")


def test_a_seed_repeats_its_shapes_and_another_does_not(module):
    for suite in module("suites").SUITES.values():
        first, again, other = (
            [shape for op in suite.ops(seed, 17).values() for shape in op.bench_shapes]
            for seed in (1, 1, 2)
        )
        assert len(first) == 17
        assert first == again != other
        for op in suite.ops(3, 200).values():
            for shape in op.bench_shapes:
                assert len(shape) == len(op.dims) and min(shape) > 0
                assert cost_of(op, Workload(op.name, shape, suite.dtype)).bytes < 1 << 31


def test_bench_takes_the_drawn_ops_and_stops_only_for_want_of_a_gpu(module, tmp_path, monkeypatch):
    monkeypatch.setattr(device, "hardware", dict)
    file = tmp_path / "drawn.py"
    file.write_text(module("__main__")._ops_file(module("suites").SUITES.values(), 1, 8))
    with pytest.raises(UnavailableError, match="GPU"):
        kprof.bench(file, variant="default", out=tmp_path)


def test_the_summary_keeps_the_cases_that_lose_or_are_wrong(module):
    def case(op, m, ours_ns, **fields):
        common = {"op": op, "shape": (m, 2, 3), "dtype": "bf16"}
        peer = Timing(**common, variant="torch", is_peer=True, median_ns=1000)
        return against_peers([Timing(**common, variant="tuned", median_ns=ours_ns, **fields), peer])

    rows = case("gemm_decoding", 1, 2000) + case("gemm_ragged", 2, 500)
    rows += case("gemm_ragged", 3, None, status="wrong", error="its error is 1")
    rows += case("gemm_fp32_ragged", 4, 9000)
    suites, summary = [module("suites").SUITES["gemm"]], module("summary")
    assert list(summary.by_op(suites, rows))[2:] == [
        "| gemm | cuBLAS | 3 (1 not timed) | 1.000x (bar 1.00x) | 0.500x (bar 0.90x, missed) at "
        "decoding 1x2x3 | 1 | decoding 0.50, ragged 2.00 |"
    ]
    assert list(summary.by_case(suites, rows, every=False))[2:] == [
        "| gemm | ragged 3x2x3 |  | wrong: its error is 1 |",
        "| gemm | decoding 1x2x3 | 2.0 µs | 0.500x torch |",
    ]
