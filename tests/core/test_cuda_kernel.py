import contextlib
import ctypes
import struct
from unittest.mock import Mock

import pytest
import torch

import kprof
from kprof.errors import UnsupportedError
from kprof.worker import launches
from kprof.worker.compat.guard import ANY_HOOK
from kprof.worker.cuda import build_cache, nvrtc, parameters

SOURCE = """
#include <cuda_fp16.h>
template <typename U>
__global__ void scale(const U* x, U* y, bool on, float a, int n, long long shift, double b) {
  extern __shared__ float staged[];
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  staged[threadIdx.x + SKIP] = i < n ? float(x[i]) : 0;
  if (on && i < n) y[i] = U(a * staged[threadIdx.x + SKIP] + shift + b);
}
"""


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("cuda") / "scale.cu"
    path.write_text(SOURCE)
    return path


@pytest.fixture(scope="module")
def declared(source):
    built = nvrtc.compile_file(str(source), "sm_90", names=["scale<float>"], options=["-DSKIP=0"])
    return parameters.declared(built.ptx, built.symbols["scale<float>"])


def test_parameters_have_their_c_types(declared):
    packed = parameters.pack("scale", declared, [None, None, True, 2, -5, 2**40, 0.5])
    assert packed == list(map(struct.pack, "PP?fiqd", [0, 0, True, 2.0, -5, 2**40, 0.5]))
    exact = [None, None, True, 2, ctypes.c_uint32(2**31), 0, 0]
    assert parameters.pack("scale", declared, exact)[4] == b"\0\0\0\x80"


@pytest.mark.parametrize(("n", "error"), [(2**31, UnsupportedError), (1.5, TypeError)])
def test_a_value_that_would_change_is_refused(declared, n, error):
    with pytest.raises(error, match="rgument 5 of scale"):
        parameters.pack("scale", declared, [None, None, True, 2, n, 0, 0])


def test_a_cpu_tensor_is_refused(source):
    x = torch.zeros(4)
    with pytest.raises(UnsupportedError, match="on one GPU"):
        kprof.CudaKernel(source, "scale<float>")[1](x, x, True, 1, 4, 0, 0, threads=32, SKIP=0)


@pytest.mark.gpu
def test_it_runs_on_the_current_stream_and_in_a_graph(source):
    kernel = kprof.CudaKernel(source, "scale<U_>")
    x = torch.randn(1000, device="cuda", dtype=torch.half)
    y = torch.zeros_like(x)

    def launch():
        # More shared memory than a kernel gets without opting in.
        options = {"threads": 256, "shared_bytes": 60_000, "SKIP": 14_000, "U_": x.dtype}
        kernel[4](x, y, True, 2, 1000, 3, 0.5, **options)

    launch()
    torch.testing.assert_close(y, (2 * x.double() + 3.5).half())
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        launch()
    x.neg_()
    graph.replay()
    torch.testing.assert_close(y, (2 * x.double() + 3.5).half())


@pytest.mark.gpu
def test_observers_see_triton_and_cuda_launches():
    from kprof.request.sweep import points
    from kprof.request.targets import resolve
    from kprof.worker.calls import prepare

    seen = []
    with contextlib.ExitStack() as undo:
        launches.observe(undo, launches.LaunchLayer.RECORD, ANY_HOOK, seen.append)
        for name in ("softmax/online", "softmax/cuda"):
            target = resolve(name, kinds=["op"])
            result = prepare(target, points(target, {"block": 256, "dtype": "fp32"})[0])()
            assert result.sum(-1).sub(1).abs().max() < 1e-4
    sources = [type(launch.kernel.source).__name__ for launch in seen]
    assert sources == ["TritonSource", "CudaSource"]
    assert all("BLOCK=256" in launch.kernel.label for launch in seen)


@pytest.fixture
def in_a_new_process(tmp_path, monkeypatch):
    """Return a function that builds `k.cu` with only the disk's cache, and tells if NVRTC ran."""
    monkeypatch.setenv("KPROF_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "inner.cuh").write_text("#define VALUE 1001\n")
    (tmp_path / "outer.cuh").write_text('#include "inner.cuh"\n')
    compiler = Mock(wraps=nvrtc.compile_file)
    monkeypatch.setattr(nvrtc, "compile_file", compiler)

    def build(include='#include "outer.cuh"', add=0, arch="sm_90"):
        (tmp_path / "k.cu").write_text(
            include + "\n__global__ void k(int* x) { *x = VALUE + ADD; }"
        )
        compiler.reset_mock()
        build_cache.compiled.cache_clear()
        built = build_cache.compiled(str(tmp_path / "k.cu"), "k", arch, (f"-DADD={add}",))
        return built, compiler.called

    return build


def test_a_build_is_kept_until_what_decides_it_changes(in_a_new_process, tmp_path):
    first, _ = in_a_new_process()
    assert in_a_new_process() == (first, False)
    assert "1006" in in_a_new_process(add=5)[0].ptx
    assert ".target sm_80" in in_a_new_process(arch="sm_80")[0].ptx
    (tmp_path / "inner.cuh").write_text("#define VALUE 2002\n")
    assert "2002" in in_a_new_process()[0].ptx


def test_a_header_behind_a_macro_is_read_anew(in_a_new_process, tmp_path):
    hidden = '#define HEADER "inner.cuh"\n#include HEADER'
    assert "1001" in in_a_new_process(hidden)[0].ptx
    (tmp_path / "inner.cuh").write_text("#define VALUE 2002\n")
    assert "2002" in in_a_new_process(hidden)[0].ptx


def test_a_damaged_entry_is_built_again(in_a_new_process, tmp_path):
    first, _ = in_a_new_process()
    (entry,) = (tmp_path / "cache" / "nvrtc").iterdir()
    entry.write_bytes(entry.read_bytes()[:-9])
    again, was_compiled = in_a_new_process()
    assert was_compiled
    assert again.cubin == first.cubin
