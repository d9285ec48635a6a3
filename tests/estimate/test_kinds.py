"""Launches whose traffic can be worked out by hand, and those that must get no estimate."""

import dataclasses
from pathlib import Path

import pytest

import kprof
from kprof.analyse import estimate
from kprof.analyse.code import code_of
from kprof.analyse.estimate import model
from kprof.records.gpus import GPUS

N = 1 << 24
H100_BYTES_PER_NS = 3352


@pytest.fixture(scope="module")
def capture(kprof_in, tmp_path_factory):
    program = Path(__file__).parent / "programs" / "launches.py"
    ran = kprof_in(tmp_path_factory.mktemp("kinds"), "ir", program, "--arch", "h100", "--json")
    return kprof.load(ran.json["capture"])


@pytest.fixture(scope="module")
def builds(capture):
    return {build.kernel: build for build in capture.builds}


@pytest.fixture(scope="module")
def parts(capture, builds):
    return lambda kernel: estimate.breakdown(code_of(capture, builds[kernel]))


@pytest.mark.parametrize(
    ("kernel", "bound"),
    [
        ("copy<1>", "DRAM"),
        ("transpose<32>", "shared memory"),
        ("one_address", "atomics"),
        ("histogram", "atomics"),
        ("locked_add", "atomics"),
        ("tiny_blocks", "block starts"),
        ("serial_sum", "latency"),
        ("described", "DRAM"),
    ],
)
def test_what_bounds_it(builds, kernel, bound):
    assert builds[kernel].estimate.bound == bound
    assert 0 <= builds[kernel].estimate.floor_ns < builds[kernel].estimate.ns


@pytest.mark.parametrize(
    ("kernel", "read_bytes"),
    [
        ("copy<1>", 4 * N),
        ("copy<16>", 64 * N),
        ("resize", 2 * N),
        ("optional_bias", 4 * N),
        ("segments", 4 * N),
        ("cosine", 4 * N),
        ("described", 4 * N),
        ("elected_load", 64 * N // 1024),
    ],
)
def test_bytes_read_from_dram(parts, kernel, read_bytes):
    loads = [tensor for tensor in parts(kernel).tensors if tensor.kind == "load"]
    assert sum(tensor.dram_bytes for tensor in loads) == pytest.approx(read_bytes, rel=0.02)
    assert not any(tensor.is_guessed for tensor in loads)


def test_copies_in_im2col_mode_skip_what_their_stride_does(parts):
    loads = [tensor for tensor in parts("conv_wgmma").tensors if tensor.kind == "load"]
    assert sum(tensor.dram_bytes for tensor in loads) == pytest.approx(8 * N / 4, rel=0.05)


def test_the_floor_counts_only_what_must_be_moved(builds):
    floor_ns = builds["copy<1>"].estimate.floor_ns
    assert 4 * N < floor_ns * H100_BYTES_PER_NS < 8 * N
    assert builds["copy<16>"].estimate.floor_ns == floor_ns == builds["cosine"].estimate.floor_ns
    assert builds["tiny_blocks"].estimate.floor_ns > 0
    assert builds["may_skip"].estimate.floor_ns < floor_ns / 100
    assert builds["may_skip"].estimate.ns > floor_ns


def test_the_floor_has_what_both_sides_of_a_branch_move(builds):
    written_bytes = 4 * N - (25 << 20)  # half of the L2 may keep the rest
    floor_ns = builds["may_clear"].estimate.floor_ns
    assert floor_ns == pytest.approx(written_bytes / H100_BYTES_PER_NS, rel=0.02)


def test_lines_that_leave_the_l2_half_used_are_moved_again(parts):
    assert all(t.dram_bytes > 4 * t.distinct_bytes for t in parts("long_runs").tensors)


def test_a_floats_maximum_is_one_atomic_for_each_block(parts):
    atomics = [access for access in parts("largest").accesses if access.kind == "atomic"]
    assert [access.requests * access.lanes for access in atomics] == [N // 1024]


def test_specialised_warps_do_the_whole_product(builds):
    peak_flops_per_ns = 1_070_000
    floor_ns = builds["specialised"].estimate.floor_ns
    assert floor_ns == pytest.approx(2 * 4096**3 / peak_flops_per_ns, rel=0.02)


def test_padding_removes_a_bank_conflict(parts):
    for pitch, passes in [(32, 32), (33, 1)]:
        shared = [a for a in parts(f"transpose<{pitch}>").accesses if a.space == "shared"]
        assert max(access.wavefronts for access in shared) == passes


def test_nested_loops_of_uneven_length_are_counted(parts):
    loads = [access for access in parts("triangle").accesses if access.kind == "load"]
    steps = 3 * sum(range(1, 101))
    assert sum(access.requests for access in loads) == pytest.approx(8 * steps, rel=0.1)


@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        ("gather", "indexes that come from memory"),
        ("segments", "lengths that it loads"),
        ("may_skip", "takes its longer side"),
        ("copy<2>", "a real run passes tensors of the same shapes"),
    ],
)
def test_what_is_assumed_is_said(builds, kernel, words):
    assert words in " ".join(builds[kernel].estimate.assumptions)
    assert builds["copy<1>"].estimate.assumptions == builds["resize"].estimate.assumptions == ()


@pytest.mark.parametrize(
    "kernel", ["linked_list", "until_small", "escapes", "retried", "told", "repeat<0>"]
)
def test_a_length_that_only_a_run_gives_has_no_estimate(builds, kernel):
    assert builds[kernel].estimate is None
    assert "only a run would give" in builds[kernel].no_estimate_reason


def test_a_loop_on_an_unknown_argument_has_no_estimate(capture, builds):
    *tensors, steps = builds["serial_sum"].arguments
    arguments = (*tensors, dataclasses.replace(steps, value=None))
    build = dataclasses.replace(builds["serial_sum"], arguments=arguments)
    assert estimate.with_estimate(code_of(capture, build)).estimate is None


def test_faster_memory_gives_a_faster_copy(capture, builds):
    build = dataclasses.replace(builds["copy<16>"], gpu=GPUS["h200"].name)
    faster = estimate.with_estimate(code_of(capture, build)).estimate
    assert builds["copy<16>"].estimate.ns / faster.ns == pytest.approx(4800 / 3352, rel=0.05)


def test_a_fault_in_the_estimator_costs_only_the_estimate(capture, builds, monkeypatch):
    monkeypatch.delenv("KPROF_STRICT")
    monkeypatch.setattr(model, "work_of", lambda *_: 1 / 0)
    build = estimate.with_estimate(code_of(capture, builds["copy<1>"]))
    assert build.estimate is None and "ZeroDivisionError" in build.no_estimate_reason
