"""The preloaded library, with real compilers and a driver that runs nothing."""

import contextlib
import os
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

import kprof
from kprof.processes.programs import find_tool
from kprof.protocol.native import OPS_VARIABLE
from kprof.read.cubin import read_cubin
from kprof.read.demangle import demangle, kernel_name
from kprof.records.symbols import matches
from kprof.tools.nsys.op_log import add_op_ranges
from kprof.worker.cuda import nvrtc

pytestmark = pytest.mark.skipif(not find_tool("nvcc"), reason="needs nvcc")
STAND_IN = Path(__file__).parent / "stand_in"
CLEAN_LOG = Path(__file__).parents[1] / "data" / "sanitize" / "clean.txt"
SANITIZER = f"""#!/bin/sh
[ "$1" = --version ] && exit
for word; do case "$word" in --log-file=*) cp "{CLEAN_LOG}" "${{word#*=}}";; esac; done
NVTX_INJECTION64_PATH=./nvtx.so ./linked plain
"""
EXPORT = """
    CREATE TABLE StringIds (id INTEGER PRIMARY KEY, value);
    CREATE TABLE NVTX_EVENTS (start, end, eventType, globalTid, uint64Value, text, textId, domainId)
"""
EVENT = "INSERT INTO NVTX_EVENTS VALUES (?, ?, ?, ?, ?, ?, NULL, 0)"


@pytest.fixture(scope="module")
def folder(programs, tmp_path_factory):
    folder, nvcc = tmp_path_factory.mktemp("native"), find_tool("nvcc")
    shared, source = "gcc -w -shared -fPIC", programs / "kernels.cu"
    script = f"""
        {shared} -Wl,-Bsymbolic,-soname,libcuda.so.1 {STAND_IN}/driver.c -o libcuda.so.1
        {shared} {programs}/linked.c libcuda.so.1 -o libcublas.so
        gcc {programs}/linked.c libcuda.so.1 -o linked
        {nvcc} -cudart=none -shared -Xcompiler=-fPIC,-w {STAND_IN}/nvtx.c -o nvtx.so
        {nvcc} -lineinfo -ptx -arch=sm_80 {source}
        {nvcc} -lineinfo -cubin -arch=sm_90 kernels.ptx
        grep -v '[.]loc' kernels.ptx > bare.ptx
        {nvcc} -cubin -arch=sm_90 bare.ptx
        {nvcc} -lineinfo -fatbin -arch=compute_80 -code=sm_80,sm_90,sm_120 kernels.ptx
    """
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True)
    return folder


@pytest.fixture(scope="module")
def run(kprof_in, folder):
    def run(*args, code=0, **env):
        env = {"LD_LIBRARY_PATH": str(folder), "KPROF_STRICT": "1", **env}
        return kprof_in(folder, args[0], "--json", *args[1:], code=code, env=env)

    return run


@pytest.fixture(scope="module")
def ran(run, programs):
    return run("ir", "--run", programs / "by_driver.py")


@pytest.fixture(scope="module")
def capture(ran):
    return kprof.load(ran.json["capture"])


def named(capture, kernel):
    return next(build for build in capture.builds if build.kernel == kernel)


def test_the_driver_gets_what_it_would_without_kprof(ran, programs, folder):
    env = {**os.environ, "LD_LIBRARY_PATH": str(folder)}
    argv = [sys.executable, programs / "by_driver.py"]
    alone = subprocess.run(argv, cwd=folder, env=env, capture_output=True, text=True, check=True)
    assert alone.stdout.count("ran ") == 14
    assert alone.stdout in ran.err


def test_each_way_to_launch_gives_a_build_with_its_real_launch(capture):
    assert [(b.kernel, b.grid, b.block, b.shared_bytes) for b in capture.builds] == [
        ("plain", (264, 1, 1), (128, 1, 1), 0),
        ("plain", (264, 1, 1), (256, 1, 1), 0),
        ("plain", (1, 1, 1), (32, 1, 1), 100_000),
        ("scale<double>", (1, 1, 1), (32, 1, 1), 0),
        ("extended", (2, 3, 4), (8, 4, 2), 4096),
        ("node", (5, 1, 1), (96, 1, 1), 0),
        *[(name, (1, 1, 1), (32, 1, 1), 0) for name in ("unlisted", "miscounted")],
        *[(name, (1, 1, 1), (32, 1, 1), 0) for name in ("threaded", "forked")],
    ]
    assert [bool(build.launch_error) for build in capture.builds[:3]] == [False, False, True]
    assert [(b.blocks_per_sm, b.waves) for b in capture.builds[:2]] == [(16, 0.125), (8, 0.25)]


def test_tune_names_the_kernels_that_it_cannot_launch_again(run, programs):
    said = run("tune", "--run", programs / "by_driver.py", code=2).err
    assert "plain, scale, extended" in said and "cannot be tuned" in said


def test_a_fatbin_gives_the_code_for_this_gpu(capture, folder):
    build = named(capture, "scale<double>")
    expected = read_cubin((folder / "kernels.cubin").read_bytes()).kernels[build.symbol]
    saved = read_cubin((capture.path / build.files["cubin"]).read_bytes())
    assert saved.kernels[build.symbol].code == expected.code
    assert "DMUL" in capture.text(build, "sass") and "mul.f64" in capture.text(build, "ptx")


def test_arguments_have_their_names_types_and_values(capture):
    def arguments(kernel):
        return [(x.name, x.type, x.value) for x in named(capture, kernel).arguments]

    assert arguments("plain") == [("x", "*fp32", None), ("n", "i32", 7)]
    assert arguments("scale<double>") == [("x", "*fp64", None), ("factor", "i32", 7)]
    assert [argument[1:] for argument in arguments("extended")] == [("*u8", None), ("i32", -3)]


def test_line_info_that_does_not_fit_its_file_gets_a_note(ran):
    (note,) = [note for note in ran.json["notes"] if "past the end" in note]
    assert "kernels.cu" in note


def test_a_build_leads_to_its_source_and_to_the_line_that_launched_it(capture, programs, line_of):
    for kernel, text in (("extended", "cuLaunchKernelEx"), ("threaded", "return through")):
        site = named(capture, kernel).launched_at
        assert (Path(site.file).name, site.line) == ("by_driver.py", line_of("by_driver.py", text))
    build = named(capture, "scale<double>")
    assert build.line == line_of("kernels.cu", "void scale")
    assert capture.text(build, "source") == (programs / "kernels.cu").read_text()
    # nvdisasm names a line only once for kernels that share it.
    assert named(capture, "node").line == line_of("kernels.cu", "KERNEL(node)")


def test_what_is_missing_or_uncertain_is_said(capture):
    assert [(row.kernel, row.library, row.launches) for row in capture.unseen] == [
        ("gemm", "cuBLAS", 1),
        ("unused", None, 1),
    ]
    assert [build.kernel for build in capture.builds if not build.exact] == ["miscounted"]
    assert any(
        note.startswith("No source lines for miscounted:") for note in capture.manifest.notes
    )


def test_block_sizes_are_no_recompiles_and_a_gate_counts_the_rest(capture, kprof_in, folder):
    assert "recompile" not in {finding.rule for finding in kprof.explain(capture).findings}
    last = kprof_in(folder, "check", capture.path, "--no-spills", code=1).out.splitlines()[-1]
    assert last.endswith(". Not checked: 2 kernels, 1 from libraries.")


def test_a_librarys_kernel_is_built_when_it_is_named(run, programs):
    result = run("ir", "--run", programs / "by_driver.py", "--kernel", "gem*").json
    assert [(build["kernel"], build["grid"]) for build in result["builds"]] == [("gemm", [6, 1, 1])]
    assert "unseen" not in result


def test_a_program_that_is_not_python_keeps_its_builds_when_it_crashes(run):
    result = run("ir", "--run", "--", "./linked", "plain", "abort", code=4)
    assert [(x["kernel"], x["threads"]) for x in result.json["builds"]] == [("plain", 64)]
    assert "libkprof" in result.err.partition("next is ")[2].partition("\n")[0]


def test_with_no_compiler_the_program_still_runs(run, tmp_path):
    env = {"KPROF_CC": "no-such-cc", "KPROF_CACHE_DIR": str(tmp_path)}
    result = run("ir", "--run", "--", "./linked", "plain", code=2, **env)
    assert "ran plain" in result.err and "KPROF_CC names no-such-cc" in result.err
    assert "More kernels may have run unseen" in result.err


def test_nvrtc_gets_line_info_and_its_source_and_ptx_are_kept(run, programs):
    nvrtc.version()
    maps = Path("/proc/self/maps").read_text().split()
    library = next(word for word in maps if "/libnvrtc.so" in word)
    result = run("ir", "--run", programs / "by_nvrtc.py", "--", library)
    capture = kprof.load(result.json["capture"])
    (build,) = capture.builds
    assert capture.text(build, "source").startswith("// inline\n") and build.line == 2
    assert f'"{build.file}", line 3' in capture.text(build, "sass")
    assert ".loc\t" in capture.text(build, "ptx")


def test_under_a_tool_a_launch_is_in_a_range_that_names_its_build(run, folder):
    tool = folder / "compute-sanitizer"
    tool.write_text(SANITIZER)
    tool.chmod(0o755)
    result = run("sanitize", "--", "./linked", "plain", KPROF_COMPUTE_SANITIZER=str(tool))
    (build,) = result.json["builds"]
    label = f"plain[threads=64] #{build['id']}"
    assert f"push kprof {label}\nran plain 6,1,1 64,1,1 0 9\npop kprof\n" in result.err
    assert [(row["kernel"], row["launches"]) for row in result.json["coverage"]] == [("plain", 1)]
    assert build["arguments"] == []  # the driver is asked nothing


@pytest.fixture(scope="module")
def timed_ops(run, programs, folder):
    """The folder that the library logged a program's ops to, and the events that the tool got."""
    (log := folder / "ops").mkdir()
    env = {"NVTX_INJECTION64_PATH": "./nvtx.so", "NVTX_TABLE": "events", OPS_VARIABLE: str(log)}
    run("ir", "--run", "--", sys.executable, programs / "torch_ops.py", code=2, **env)
    rows = [line.split("\t") for line in (folder / "events").read_text().splitlines()]
    return log, [(kind, *map(int, numbers), text) for kind, *numbers, text in rows]


def op_paths(log, events, export):
    """Each range as `outer > inner`, once the ops have joined these events."""
    with contextlib.closing(sqlite3.connect(export, isolation_level=None)) as database:
        database.executescript(EXPORT)
        pops = iter(at for kind, at, *_ in events if kind == "pop")
        for kind, at, thread, payload, text in events:
            if kind != "pop":
                row = (at, *((None, 34) if kind == "mark" else (next(pops), 59)), thread)
                database.execute(EVENT, (*row, payload, text))
        add_op_ranges(export, log)
        ranges = database.execute(
            "SELECT start, end, globalTid, ifnull(text, value) FROM NVTX_EVENTS "
            "LEFT JOIN StringIds ON id = textId ORDER BY start"
        ).fetchall()
    return [
        " > ".join(
            name.partition(",")[0]
            for since, until, owner, name in ranges
            if owner == thread and since <= start and end <= until
        )
        for start, end, thread, _ in ranges
    ]


def test_torch_ops_get_ranges_on_every_thread_and_views_inside_them_do_not(timed_ops, tmp_path):
    paths = op_paths(*timed_ops, tmp_path / "export")
    backward = "autograd::engine::evaluate_function: MmBackward0 > MmBackward0 > aten::mm"
    assert {"mine > aten::mm", "aten::neg", backward} <= set(paths)
    left_out = ("aten::transpose", "aten::abs", "aten::cos", "clock")
    assert not any(name in path for path in paths for name in left_out)


def test_the_shortcuts_in_torch_keep_every_range(timed_ops, tmp_path):
    paths = op_paths(*timed_ops, tmp_path / "export")
    plain, short = ([path[5:] for path in paths if path[:5] == way] for way in ("plain", "short"))
    differing = {(one, other) for one, other in zip(plain, short, strict=True) if one != other}
    # A node whose gradient is only captured does not run, and so does not tell its name.
    node = " > autograd::engine::evaluate_function"
    assert differing == {
        (f"{node}: torch::autograd::AccumulateGrad{inner}", node + inner)
        for inner in ("", " > aten::tanh")
    }
    assert sum(node in path for path in short) > 50


def test_ops_from_before_the_tool_recorded_get_no_range(timed_ops, tmp_path):
    log, events = timed_ops
    begun = max(at for kind, at, *_ in events if kind == "pop")
    paths = op_paths(log, [event for event in events if event[1] > begun], tmp_path / "export")
    assert "aten::neg" in paths and not {"aten::t", "aten::mm"} & set(paths)


def test_a_program_that_is_stopped_while_it_builds_leaves_no_lock(run, programs, tmp_path):
    ran = run("ir", "--run", programs / "stopped.py", code=4, TORCH_EXTENSIONS_DIR=str(tmp_path))
    assert "locked: True" in ran.err
    assert {path.name for path in (tmp_path / "stopped").iterdir()} == {"main.cpp", "cuda.cu"}


def test_numbas_long_tags_are_no_part_of_a_name():
    symbol = "_ZN8__main__5scaleB2v1B8cw51cXTLE5ArrayIfLi1E1C7mutable7alignedEx"
    assert kernel_name(symbol) == "__main__::scale"
    assert matches(demangle(symbol), "scale")
