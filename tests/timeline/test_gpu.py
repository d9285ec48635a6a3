"""`kprof nsys` on a real GPU, under Nsight Systems and under PyTorch's profiler."""

import json
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.gpu
SECRET = "s3cr3t-of-this-test"


@pytest.fixture(params=["nsys", "torch.profiler"])
def record(cli, request):
    env = {"API_TOKEN": SECRET, **({} if request.param == "nsys" else {"KPROF_NSYS": "none"})}

    def run(*words, code=0):
        result = cli("nsys", "--json", *words, env=env, code=code).json
        assert ("torch.profiler" in " ".join(result["notes"])) == (request.param != "nsys")
        return result

    return run


def launches(rows, key="name"):
    return {row[key]: row["launches"] for row in rows}


def test_an_op_is_recorded_warm_and_leads_to_its_build(record):
    result = record("gemm/autotuned", "--shape", "512x512x512", "--count", "7")
    [config] = result["configs"]
    assert sum(launches(result["kernels"]).values()) == config["launches"] == 7
    assert not result["autotuning"]
    [build] = [build for build in result["builds"] if build["id"] == config["build"]]
    assert (build["op"], build["variant"], build["shape"]) == ("gemm", "autotuned", [512] * 3)
    assert Path(result["capture"], build["files"]["sass"]).stat().st_size


def test_a_script_that_fails_after_training(record):
    result = record(Path(__file__).parent / "programs/train.py", "--", "3", "fail", code=4)
    assert launches(result["kernels"])["scale_kernel"] == 6
    assert launches(result["kernels"])["tuned_kernel"] == 1 < result["autotuning"][0]["launches"]
    [backward] = [one for one in result["ranges"] if one["name"] == "backward"]
    assert backward["launches"] - 3 == backward["autograd_launches"] > 0
    files = [path for path in Path(result["capture"]).rglob("*") if path.is_file()]
    assert {path.suffix for path in files if SECRET.encode() in path.read_bytes()} <= {".nsys-rep"}


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_child_processes(record, programs, start):
    result = record(programs / "ranks.py", "--", start)
    assert sorted(launches(result["processes"], "process").values()) == [3, 4]
    assert all(config["build"] for config in result["configs"]) and len(result["configs"]) == 2


def test_one_rank_of_torchrun(record, programs):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    result = record("--rank", "1", "--", *torchrun, programs / "ranks.py")
    assert launches(result["processes"], "rank") == {1: 4}


def test_a_job_that_never_ends(record, programs, tmp_path):
    result = record(
        programs / "slow.py",
        "--duration",
        "30",
        "--trace",
        "t.json",
        "--count",
        "50",
        "--",
        "forever",
    )
    # On a busy machine, starting up can take most of that time.
    kept = sum(launches(result["kernels"]).values())
    assert 0 < kept <= 50 and result["error"] is None
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    assert sum(event.get("cat") == "kernel" for event in events) == kept


def test_a_delay_leaves_out_the_start(record, programs):
    result = record(programs / "late.py", "--delay", "40", "--", "50")
    assert launches(result["kernels"]) == {"scale_kernel": 3}
    [config] = result["configs"]
    assert "BLOCK=512" in config["config"] and config["build"]


def test_a_range_keeps_its_launches_and_those_of_its_backward_pass(record, programs):
    kernels = record(programs / "train.py", "--range", "step")["kernels"]
    kept = launches(kernels)
    assert {row["op"][:6] for row in kernels if "at::native" in row["name"]} == {"aten::"}
    assert kept["scale_kernel"] == 10 and "tuned_kernel" not in kept


def test_launches_are_skipped_after_the_other_options(record, programs):
    options = ("--range", "forward", "--kernel", "scale*", "--skip", "2")
    [config] = record(programs / "train.py", *options)["configs"]
    assert "BLOCK=256" in config["config"] and config["launches"] == 3


def test_under_pytest(record, programs, under_pytest):
    result = record("--", *under_pytest(programs / "graphs.py"))
    assert launches(result["kernels"])["scale_kernel"] == 2 + 2 * 4
    assert all(config["build"] for config in result["configs"]) and len(result["configs"]) == 2


def test_a_cuda_program_with_accents_in_the_path(cli, programs):
    [kernel] = cli("nsys", programs / "saxpy.cu", "--out", "à l'été", "--json").json["kernels"]
    assert (kernel["name"], kernel["launches"]) == ("void saxpy<float>(T1 *)", 6)
