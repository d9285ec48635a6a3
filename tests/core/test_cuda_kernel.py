import contextlib
import ctypes
import struct

import pytest
import torch

import kprof
from kprof.errors import UnsupportedError
from kprof.worker import launches
from kprof.worker.compat.guard import ANY_HOOK
from kprof.worker.cuda import nvrtc, parameters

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
