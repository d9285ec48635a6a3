"""Other compilers' kernels on a real driver, alone and under each of NVIDIA's tools."""

import subprocess
from pathlib import Path

import pytest

import kprof
from kprof.processes.programs import find_tool

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not find_tool("nvcc"), reason="needs nvcc")]
LAUNCHES = [
    ("saxpy<float>", (8, 1, 1), (128, 1, 1), 0),
    ("clustered", (4, 1, 1), (64, 1, 1), 256),
    ("cooperative", (2, 1, 1), (16, 2, 1), 0),
    ("node", (3, 1, 1), (96, 1, 1), 0),
    ("captured", (5, 1, 1), (32, 1, 1), 0),
    ("last", (1, 1, 1), (1, 1, 1), 0),
]
COMMANDS = {"ir": ["--run"], "nsys": [], "ncu": ["--kernel", "*by_*"]}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("native")


@pytest.fixture(scope="module")
def run(kprof_in, folder):
    def run(command, *args, code=0):
        caches = ("TORCH_EXTENSIONS_DIR", "CUPY_CACHE_DIR", "CUTE_DSL_CACHE_DIR")
        env = dict.fromkeys(caches, str(folder / "users"))
        ran = kprof_in(folder, command, "--json", *args, code=code, env=env, gpu=True)
        return kprof.load(ran.json["capture"]), ran.err

    return run


def source_line(capture, file, line):
    return capture.source(file).splitlines()[line - 1]


def check_links(command, capture):
    """What the tool measured leads to every build, and ncu's rows to lines of their source."""
    rows = {"nsys": capture.configs, "ncu": capture.profiles}.get(command)
    assert rows is None or {row.build for row in rows} == {build.id for build in capture.builds}
    for profile in capture.profiles:
        assert capture.build(profile.build).file in {row.file for row in profile.lines}


@pytest.fixture(scope="module")
def program(programs, folder):
    """With a static runtime, and no machine code for this GPU: the driver compiles its PTX."""
    argv = [find_tool("nvcc"), "-lineinfo", programs / "launches.cu", "-o", folder / "program"]
    subprocess.run(argv, check=True)
    return folder / "program"


def test_every_launch_of_a_program_is_built(run, program):
    capture, said = run("ir", "--run", program)
    assert "cudaSuccess" in said
    assert [(b.kernel, b.grid, b.block, b.shared_bytes) for b in capture.builds] == LAUNCHES
    assert all(build.exact and build.occupancy for build in capture.builds)
    saxpy = capture.builds[0]
    values = {argument.name: argument.value for argument in saxpy.arguments}
    assert values == {"n": 1024, "a": 2.5, "x": None, "y": None}
    assert "FFMA" in capture.text(saxpy, "sass")


def test_an_extension_is_built_beside_the_programs_own_profiler(run, programs, folder, line_of):
    capture, said = run("ir", "--run", programs / "extension.py", "--", "profile")
    assert "sums 64.0 16777216.0" in said and "profiled 1" in said
    fill, twice = capture.builds
    assert (fill.kernel, twice.kernel) == ("fill", "twice")
    assert twice.launched_at.line == line_of("extension.py", "extension.run")
    assert "void twice" in source_line(capture, twice.file, twice.line)
    assert {row.library for row in capture.unseen} == {"PyTorch", "cuBLAS"}
    assert not list((folder / "users").rglob("*.so"))


def test_tune_names_the_kernels_of_other_compilers(kprof_in, programs, folder):
    for module in ("cupy", "numba.cuda", "cuda.core"):
        pytest.importorskip(module)
    said = kprof_in(folder, "tune", programs / "jits.py", code=2, gpu=True).err
    assert all(name in said for name in ("by_cupy", "by_numba", "by_nvrtc", "cannot be tuned"))


def test_an_extensions_overrun_has_its_line_and_build(run, programs):
    capture, _ = run("sanitize", programs / "extension.py", "--", "overrun", code=1)
    defect = capture.defects[0]
    assert "*= 2" in defect.source
    assert capture.build(defect.build).kernel == "twice"
    assert {row.kernel for row in capture.coverage} == {"fill", "twice"}


def test_under_ncu_counters_lead_to_the_build_and_its_lines(run, program):
    capture, _ = run("ncu", program, "--kernel", "saxpy", "--timeout", "40")
    (profile,) = capture.profiles
    build = capture.build(profile.build)
    assert (build.kernel, build.grid, build.block) == ("saxpy<float>", profile.grid, profile.block)
    assert any("+= a *" in source_line(capture, row.file, row.line) for row in profile.lines)


def test_under_ncu_an_extensions_counters_lead_to_its_lines(run, programs):
    capture, _ = run("ncu", programs / "extension.py", "--kernel", "twice")
    (profile,) = capture.profiles
    assert capture.build(profile.build).kernel == "twice"
    assert any("*= 2" in source_line(capture, row.file, row.line) for row in profile.lines)


@pytest.mark.parametrize("command", COMMANDS)
def test_kernels_that_are_compiled_during_the_run_lead_to_their_source(
    run, programs, folder, command
):
    for module in ("cupy", "numba.cuda", "cuda.core"):
        pytest.importorskip(module)
    capture, said = run(command, programs / "jits.py", *COMMANDS[command])
    assert f"sum {16 * 1 + 48 * (7 + 3) + 64 * 7}.0" in said
    for name, build in zip(("by_cupy", "by_numba", "by_nvrtc"), capture.builds, strict=True):
        assert build.kernel.endswith(name) and name in capture.text(build, "source")
        assert Path(build.launched_at.file).name == "jits.py"
        assert {"ptx", "sass"} <= build.files.keys()
    check_links(command, capture)
    if command != "ncu":
        assert {row.library for row in capture.unseen} == {"CuPy"}
    if command == "nsys":
        assert len(capture.builds) + len(capture.unseen) == len(capture.kernels)
    assert not any(b"by_cupy" in file.read_bytes() for file in (folder / "users").glob("*.cubin"))


@pytest.mark.parametrize("command", COMMANDS)
def test_a_cute_kernel_leads_to_its_python_source(run, programs, folder, line_of, command):
    pytest.importorskip("cutlass.cute")
    capture, said = run(command, programs / "by_cute.py", *COMMANDS[command])
    assert f"sum {2 << 20}.0" in said
    (build,) = capture.builds
    assert "by_cute" in build.kernel and (build.grid, build.block) == ((8192, 1, 1), (128, 1, 1))
    assert build.launched_at.line == line_of("by_cute.py", "double(from_dlpack")
    assert "def by_cute" in capture.text(build, "source") and "FADD" in capture.text(build, "sass")
    check_links(command, capture)
    assert not list((folder / "users").glob("*.mlir"))


def test_a_cute_kernels_overrun_has_its_python_line(run, programs):
    pytest.importorskip("cutlass.cute")
    capture, _ = run("sanitize", programs / "by_cute.py", "--", "overrun", code=1)
    assert "y[at + shift]" in capture.defects[0].source
    assert "by_cute" in capture.build(capture.defects[0].build).kernel
