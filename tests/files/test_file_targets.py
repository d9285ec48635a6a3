"""`kprof ir` on files. Expected resources come from cuobjdump, which kprof does not ask."""

import re
import shutil
import subprocess

import pytest

import kprof
from kprof.compile.disassemble import disassemble
from kprof.errors import InputError
from kprof.processes.programs import find_tool
from kprof.read.cubin import read_cubin

KERNELS = """#include "tile.cuh"
namespace blas {
template <typename T, int N>
__global__ void scale(T* x, T a) { x[threadIdx.x * N] *= a; }
template __global__ void scale<float, 4>(float*, float);
}
// __global__ void in_a_comment(int x) {}
extern "C" __global__ void __launch_bounds__(128) flip(float* x) {
  __shared__ float tile[TILE * COPIES];
  tile[threadIdx.x * COPIES] = x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = tile[(TILE - 1 - threadIdx.x) * COPIES];
}
template <int N> __global__ void unused(int* x) { *x = N; }
__global__ void staged(float* x) {
  extern __shared__ float room[];
  room[threadIdx.x] = *x; __syncthreads(); *x = room[1];
}
"""
HEADER = "#ifndef TILE\n#define TILE 128\n#endif\n"
PROGRAM = """#include <cstdio>
template <typename T> __global__ void fill(T* x) { x[threadIdx.x] = 1; }
int main() { fill<double><<<1, 32>>>(nullptr); std::puts("done"); }
"""
OVERLOADS = """extern __shared__ float s[];
__device__ __noinline__ float swap(float v) { s[threadIdx.x] = v; __syncthreads(); return s[0]; }
__global__ void put(float* x) { *x = swap(*x); }
__global__ void put(int* x) { *x = __shfl_xor_sync(~0u, *x, 1); }
"""
needs_nvcc = pytest.mark.skipif(not find_tool("nvcc"), reason="needs nvcc")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("files")
    (made / "include").mkdir()
    (made / "include" / "tile.cuh").write_text(HEADER)
    (made / "kernels.cu").write_text(KERNELS)
    (made / "program.cu").write_text(PROGRAM)
    return made


@pytest.fixture(scope="module")
def ir(folder):
    return lambda name, **options: kprof.ir(folder / name, out=folder / "captures", **options)


@pytest.fixture(scope="module")
def cuda(ir, folder):
    return ir("kernels.cu", arch="sm_80", include=[folder / "include"], define=["COPIES=2"])


@pytest.fixture(scope="module")
def triton(kprof_in, folder):
    """A spilling build, and the cache in which Triton left it."""
    env = {"TRITON_CACHE_DIR": str(folder / "cache"), "KPROF_CACHE_DIR": str(folder / "own")}
    kprof_in(folder, "ir", "softmax/one_block", "--shape", "8x32768", "--arch", "sm_86", env=env)
    return kprof.load("latest", out=folder / "captures")


def by_name(capture):
    return {build.kernel: build for build in capture.builds}


def test_every_kernel_of_a_cuda_file(cuda):
    builds = by_name(cuda)
    assert {name: build.line for name, build in builds.items()} == {
        "blas::scale<float, 4>": 4,
        "flip": 8,
        "staged": 15,
    }
    cubin = cuda.path / builds["flip"].files["cubin"]
    usage = subprocess.check_output([find_tool("cuobjdump"), "-res-usage", cubin], text=True)
    for build in builds.values():
        assert build.registers == int(re.search(rf"{build.symbol}:\s+REG:(\d+)", usage)[1])
    assert (builds["flip"].shared_bytes, builds["flip"].threads) == (128 * 2 * 4, 128)
    assert "LDS" in cuda.text(builds["flip"], "sass")
    assert "LDS" not in cuda.text(builds["blas::scale<float, 4>"], "sass")


def test_what_a_file_cannot_tell_is_null_with_a_note(cuda):
    builds, notes = by_name(cuda), " ".join(cuda.manifest.notes)
    assert builds["blas::scale<float, 4>"].occupancy is None and "--threads" in notes
    assert builds["staged"].shared_bytes is None and "shared_bytes=N" in notes
    assert "unused is a template" in notes


def test_macros_sweep_and_a_failure_is_a_row(ir, folder):
    options = {"include": [folder / "include"], "define": ["COPIES=1"], "kernel": "flip"}
    capture = ir("kernels.cu", set={"TILE": [256, 99999]}, threads=64, **options)
    good, bad = capture.builds
    assert (good.shared_bytes, good.threads, good.occupancy) == (1024, 64, 1.0)
    assert "too much shared data" in bad.error
    assert capture.manifest.exit_code == 0


def test_a_comma_sweeps_a_macro_of_d_too(ir, folder):
    options = {"include": [folder / "include"], "kernel": "flip"}
    capture = ir("kernels.cu", define=["COPIES=1,2"], **options)
    assert [build.shared_bytes for build in capture.builds] == [512, 1024]


def test_overloads_are_told_apart_and_only_users_of_dynamic_memory_lack_its_size(ir, folder):
    (folder / "twice.cu").write_text(OVERLOADS)
    builds = by_name(ir("twice.cu"))
    found = {name: (build.line, build.shared_bytes) for name, build in builds.items()}
    assert found == {"put(float*)": (3, None), "put(int*)": (4, 0)}


def test_the_stack_of_a_recursion_is_unknown(ir, folder):
    (folder / "deep.cu").write_text(
        "__device__ int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }\n"
        "__global__ void start(int* x) { *x = fib(*x); }\n"
    )
    (build,) = ir("deep.cu").builds
    assert build.registers and build.stack_bytes is None


def test_ptx_of_a_later_version_is_assembled_and_takes_a_launchs_shared_memory(ir, cuda, folder):
    text = cuda.text(by_name(cuda)["staged"], "ptx")
    (folder / "future.ptx").write_text(re.sub(r"\.version \S+", ".version 99.0", text))
    options = {"kernel": "staged", "threads": 128, "set": {"shared_bytes": 40_000}}
    (build,) = ir("future.ptx", **options).builds
    assert (build.shared_bytes, build.blocks_per_sm) == (40_000, 4)


def test_a_template_instance_on_request(ir, folder):
    options = {"include": [folder / "include"], "define": ["COPIES=1"]}
    assert list(by_name(ir("kernels.cu", kernel="unused<7>", **options))) == ["unused<7>"]


def test_a_compile_error_names_the_line(cli, folder):
    ran = cli("ir", folder / "kernels.cu", "-I", folder / "include", code=2)
    assert re.search(r'kernels.cu\(9\): error: identifier "COPIES"', ran.out + ran.err)


@pytest.mark.parametrize("stage", ["ptx", "cubin"])
def test_later_stages_of_a_cuda_file(ir, cuda, stage):
    again = ir(cuda.path / by_name(cuda)["flip"].files[stage], kernel="flip")
    (build,) = again.builds
    assert (build.arch, build.shared_bytes, build.line) == ("sm_80", 1024, 8)
    assert again.text(build, "source") == KERNELS


@pytest.mark.parametrize("stage", ["ttir", "ttgir", "ptx", "cubin", "cache"])
def test_each_triton_stage_leads_to_the_same_machine_code(ir, triton, stage):
    (first,) = triton.builds
    path = "cache" if stage == "cache" else triton.path / first.files[stage]
    (build,) = ir(path, **({"arch": "sm_86"} if stage == "ttir" else {})).builds
    assert (build.arch, build.code_hash, build.file) == ("sm_86", first.code_hash, first.file)
    assert first.spill_store_bytes > 0
    assert build.spill_store_bytes == (None if stage == "cubin" else first.spill_store_bytes)
    assert build.shared_bytes == (None if stage in ("ptx", "cubin") else first.shared_bytes)


def test_ir_that_this_triton_cannot_read_is_still_shown(ir, triton, folder):
    text = triton.text(triton.builds[0], "ttgir").replace("tt.load", "tt.fetch")
    (folder / "future.ttgir").write_text(text)
    capture = ir("future.ttgir")
    (build,) = capture.builds
    assert (capture.text(build, "ttgir"), build.registers, build.error) == (text, None, None)
    assert "tt.fetch" in " ".join(capture.manifest.notes)


def test_ir_from_triton_3_3(ir, samples):
    (build,) = ir(samples / "triton330_sm90_add.ttgir").builds
    assert (build.arch, build.threads) == ("sm_90", 128)


@needs_nvcc
def test_host_code_and_its_executable(ir, folder):
    (build,) = ir("program.cu", arch="sm_80", threads=32).builds
    assert (build.kernel, build.line, build.compiler[:4]) == ("fill<double>", 2, "nvcc")
    subprocess.run([find_tool("nvcc"), "-arch=sm_80", "program.cu"], cwd=folder, check=True)
    capture = ir("a.out")
    assert [one.code_hash for one in capture.builds] == [build.code_hash]
    assert "-lineinfo" in " ".join(capture.manifest.notes)
    assert [one.arch for one in ir("a.out", arch="h100").builds] == ["sm_90"]


def test_host_code_without_nvcc_says_what_to_install(cli, folder):
    assert "cuda-nvcc" in cli("ir", folder / "program.cu", code=3, env={"KPROF_NVCC": "none"}).err


@pytest.mark.parametrize(
    ("name", "content", "options", "said"),
    [
        ("a.cu", b"", {}, "is empty"),
        ("a.cu", b"int x;", {}, "holds no kernel"),
        ("a.cu", b"int x;", {"warps": 4}, "does not apply"),
        ("a.cu", b"int BLOCK;", {"set": {"BLOK": 4}}, "Did you mean `BLOCK`"),
        ("a.ptx", b"hello", {}, "not PTX"),
        ("a.ttir", b"hello", {}, "not Triton IR"),
        ("a.ttir", b"module { tt.func public @k() {", {}, "cut short"),
        ("a.cubin", b"\x7fELF\x02", {}, "cut short"),
        ("a.txt", b"hello", {}, "cannot read"),
    ],
)
def test_bad_files(ir, folder, name, content, options, said):
    (folder / name).write_bytes(content)
    with pytest.raises(InputError, match=said):
        ir(name, **options)


def test_a_binary_or_folder_without_kernels(ir):
    with pytest.raises(InputError, match="no CUDA code"):
        ir(shutil.which("sh"))
    with pytest.raises(InputError, match="no compiled Triton kernel"):
        ir("include")


def assert_listed_as_alone(capture, builds):
    def code(listing):
        listing = re.sub(r"\.L_x_\d+", "", listing.partition("- SYMBOLS")[0])
        return [line.split() for line in listing.splitlines() if line and "//---" not in line]

    for build in builds:
        cubin = capture.path / build.files["cubin"]
        index = read_cubin(cubin.read_bytes()).kernels[build.symbol].symbol_index
        assert code(capture.text(build, "sass")) == code(disassemble(cubin, [index]))


def test_one_run_of_nvdisasm_gives_each_kernel_the_listing_that_it_has_alone(ir, folder):
    capture = ir("kernels.cu", include=[folder / "include"], define=["COPIES=1"], jobs=1)
    assert_listed_as_alone(capture, capture.builds[:2])


@needs_nvcc
def test_a_library_whose_source_files_have_one_name_keeps_all_its_kernels(ir, tmp_path):
    for part in "ab":
        (tmp_path / part).mkdir()
        kernels = (f"__global__ void {part}{n}(int* x) {{ *x = {n}; }}" for n in (1, 2))
        (tmp_path / part / "k.cu").write_text(" ".join(kernels))
        command = [find_tool("nvcc"), "-arch=sm_80", "-lineinfo", "-c", "k.cu"]
        subprocess.run(command, cwd=tmp_path / part, check=True)
    subprocess.run(["ar", "qc", "both.a", "a/k.o", "b/k.o"], cwd=tmp_path, check=True)
    capture = ir(tmp_path / "both.a")
    files = {build.kernel: build.file for build in capture.builds}
    assert files == {name: f"{tmp_path}/{name[0]}/k.cu" for name in ("a1", "a2", "b1", "b2")}
    assert all(build.kernel in capture.text(build, "ptx") for build in capture.builds)
    assert_listed_as_alone(capture, capture.builds[2:])
