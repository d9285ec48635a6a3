import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import kprof
from kprof.compile.disassemble import disassemble
from kprof.compile.disassemble_together import disassemble_together
from kprof.processes.programs import require_tool

# The JIT's own path to a cubin, with no part of kprof in it.
PLAIN_JIT = """
import sys, torch, triton
from triton.backends.compiler import GPUTarget
from own_kernels import scale

class Driver:
    get_current_device = get_current_stream = lambda *_: 0
    get_current_target = lambda _: GPUTarget("cuda", 80, 32)

triton.runtime.driver.set_active(Driver())
x = torch.empty(1000004)[1:]
kernel = scale.warmup(x, torch.empty_like(x), x.numel(), 2.0, BLOCK=256, TAG="t", grid=(1,))
open("plain.cubin", "wb").write(kernel.asm["cubin"])
"""


@pytest.fixture(scope="module")
def sweep(kprof_in, tmp_path_factory):
    options = (
        "--block",
        "256,1024",
        "--arch",
        "a100,h100",
        "--shape",
        "64x256",
        "--jobs",
        "4",
        "--json",
    )
    return kprof_in(tmp_path_factory.mktemp("sweep"), "ir", "softmax", *options).json


def test_a_sweep_has_a_build_for_each_point_in_order(sweep):
    points = [(build["arch"], build["params"]["BLOCK"]) for build in sweep["builds"]]
    assert points == [("sm_80", 256), ("sm_80", 1024), ("sm_90", 256), ("sm_90", 1024)]
    assert len({build["id"] for build in sweep["builds"]}) == 4


def test_every_stage_is_saved(sweep):
    for build in sweep["builds"]:
        files = {stage: Path(sweep["capture"], path) for stage, path in build["files"].items()}
        assert {"source", "ttir", "ttgir", "llir", "ptx", "sass", "cubin"} <= files.keys()
        assert f".target {build['arch']}" in files["ptx"].read_text()
        assert f"def {build['kernel']}(" in files["source"].read_text()
        assert build["exact"] and build["shape"] == [64, 256]


def test_registers_are_those_in_the_cubin(sweep):
    for build in sweep["builds"]:
        cubin = Path(sweep["capture"], build["files"]["cubin"])
        usage = subprocess.check_output([require_tool("cuobjdump"), "-res-usage", cubin], text=True)
        assert f"REG:{build['registers']} " in usage
        log = Path(sweep["capture"], build["files"]["ptxas"]).read_text()
        assert f"Used {build['registers']} registers" in log


@pytest.mark.each_triton
def test_cubins_read_together_give_the_listings_that_they_give_alone(sweep):
    def lines(listing):
        code = listing.partition("//--------------------- SYMBOLS")[0]
        return [line.split() for line in code.splitlines() if line and "//---" not in line]

    for pair in (sweep["builds"][:2], sweep["builds"][2:]):
        cubins = [Path(sweep["capture"], build["files"]["cubin"]) for build in pair]
        together = disassemble_together(cubins)
        assert [cubin for cubin, _ in together] == cubins
        for (cubin, _), listing in together.items():
            assert lines(listing) == lines(disassemble(cubin))


@pytest.mark.each_triton
def test_the_cubin_is_the_one_that_tritons_own_jit_makes(cli, script, tmp_path):
    name = script("doubled(torch.empty(1000004, device='cuda')[1:], 't')")
    result = cli("ir", name, "--arch", "sm_80", "--json").json
    env = {**os.environ, "TRITON_CACHE_DIR": str(tmp_path / "triton")}
    subprocess.run([sys.executable, "-c", PLAIN_JIT], cwd=tmp_path, env=env, check=True)
    ours = Path(result["capture"], result["builds"][0]["files"]["cubin"])
    assert ours.read_bytes() == (tmp_path / "plain.cubin").read_bytes()


def test_a_cuda_variant_prints_one_stage(cli):
    ran = cli("ir", "softmax/cuda", "--stage", "ptx")
    assert re.search(r"^\.visible \.entry", ran.out, re.M)
    assert "has no ttgir" in cli("ir", "softmax/cuda", "--stage", "ttgir", code=2).err


def test_a_value_out_of_range_is_a_row_while_another_is_left(cli):
    refused, built = cli("ir", "softmax", "--block", "1000,1024", "--json").json["builds"]
    assert "power of two, not 1000" in refused["error"] and built["registers"]
    assert "power of two" in cli("ir", "softmax", "--block", "1000,1001", code=2).err


def test_python_gets_a_row_for_a_config_that_fails(tmp_path, monkeypatch):
    monkeypatch.setenv("KPROF_CACHE_DIR", str(tmp_path / "cache"))
    capture = kprof.ir("gemm/persistent", arch=["t4", "h100"], shape=(256, 256, 256), out=tmp_path)
    failed, built = capture.builds
    assert "sm_90" in failed.error and failed.registers is None
    assert built.error is None and capture.manifest.exit_code == 0
    assert json.loads((capture.path / "manifest.json").read_text())["parameters"]["shape"] == [
        "256x256x256"
    ]


@pytest.mark.parametrize(
    ("options", "code", "said"),
    [
        (("softmax", "-D", "N=1"), 2, "`-D` belongs to `.cu` files"),
        (("softmax", "--threads", "64"), 2, "`--threads` belongs to `.cu` files"),
        (("softmax", "--stage", "sass", "--json"), 2, "--stage prints text"),
        (("softmax", "--run"), 3, "Leave `--run` out"),
        (("softmax", "--python", "true"), 2, "without starting kprof's worker"),
        (("softmax/torch",), 2, "launched no Triton or CUDA kernel"),
    ],
)
def test_what_does_not_apply_is_refused(cli, tmp_path, options, code, said):
    assert said in cli("ir", *options, code=code).err
    assert not list(tmp_path.glob("captures/*"))


def test_a_default_that_is_cuda_still_prints_triton_ir(cli):
    ran = cli("ir", "attention", "--shape", "1x8x512x64", "--arch", "h100", "--stage", "ttgir")
    assert "tt.func public @flash_tma_kernel" in ran.out and "runs CUDA C++" in ran.err


def test_a_default_that_is_cuda_still_compares_triton_ir(tmp_path):
    sides = {"shape": (1024, 1024, 1024), "arch": ["a100", "h100"], "out": tmp_path}
    comparison = kprof.diff("gemm", stage="ttgir", **sides)
    assert "cuda:90" in repr(comparison.pairs) and "runs CUDA C++" in comparison.notes[-1]
    assert "KPROF_TRITON_ONLY" not in os.environ
