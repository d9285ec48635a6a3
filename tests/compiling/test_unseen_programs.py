"""With no GPU, what cannot be seen is named or counted, and what can go on does."""

import sys
from importlib.machinery import PathFinder

import pytest

import kprof
from kprof.views.check import verdict
from kprof.worker.compat.imports import when_imported

CUPY = """
class RawKernel:
    def __init__(self, code, name):
        pass

    def __call__(self):
        raise RuntimeError("cudaErrorInsufficientDriver")

ElementwiseKernel = ReductionKernel = RawModule = RawKernel
"""


@pytest.fixture(scope="module")
def ran(kprof_in, programs):
    (programs / "cupy.py").write_text(CUPY)
    return kprof_in(programs, "ir", "unseen.py", "--json", code=4)


def rows(ran, library):
    return {row["kernel"]: row["reason"] for row in ran.json["unseen"] if row["library"] == library}


def test_operators_that_launch_are_counted_and_views_and_copies_are_not(ran):
    names = {name.removeprefix("torch.") for name in rows(ran, "PyTorch")}
    assert names == {"randn", "contiguous", "add", "sum", "gt"}


def test_tritons_cublas_and_proton_are_passed_over(ran, programs):
    assert list(rows(ran, "cuBLAS")) == ["CublasLt.matmul"]
    assert "Proton recorded nothing" in " ".join(ran.json["notes"])
    assert not list(programs.glob("*.hatchet"))


def test_a_repeated_launch_tries_one_config_and_another_tries_all(ran):
    assert "configs tried 6" in ran.err
    fills = [build for build in ran.json["builds"] if build["kernel"] == "fill"]
    assert len(fills) == 4 and {build["autotune"] for build in fills} == {"candidate"}


def test_kernels_behind_a_branch_and_of_other_compilers_are_named(ran):
    own = rows(ran, None)
    assert own.keys() == {"repair", "raw"}
    assert "branch at unseen.py" in own["repair"] and "CuPy" in own["raw"]


def test_a_package_that_needs_a_gpu_gives_one_message(ran, programs):
    lines = (programs / "unseen.py").read_text().splitlines()
    assert ran.json["error"] == (
        f"CuPy needs a GPU, so unseen.py stopped at unseen.py:{len(lines)} "
        "(RuntimeError: cudaErrorInsufficientDriver). `--run` records its kernels on one."
    )
    assert "Traceback" not in ran.err


def test_check_counts_them_all(ran, programs):
    checked = kprof.check(programs / ran.json["capture"], no_spills=True)
    assert verdict(checked).plain.endswith("Not checked: 8 kernels, 6 from libraries.")


def test_an_import_is_seen_past_a_finder_that_comes_first_as_pytests_does(tmp_path, monkeypatch):
    (tmp_path / "rewritten.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    seen = []
    when_imported("rewritten", lambda: seen.append(True))
    monkeypatch.setattr(sys, "meta_path", [PathFinder, *sys.meta_path])
    __import__("rewritten")
    assert seen == [True]


def test_aotinductor_gives_that_message_too(cli, tmp_path):
    (tmp_path / "ahead.py").write_text(
        "import torch\n"
        "model = torch.export.export(torch.nn.Softmax(-1), (torch.ones(8, 8, device='cuda'),))\n"
        "torch._inductor.aoti_compile_and_package(model)\n"
    )
    said = cli("ir", "ahead.py", code=4).err
    assert "AOTInductor needs a GPU" in said and "ahead.py:3" in said and "Traceback" not in said
