"""`kprof nsys` with no GPU: a stand-in for nsys runs the target and hands back a real recording."""

import json
import subprocess
import sys

import pytest

import kprof
from kprof.errors import InputError, TargetError, UnavailableError
from kprof.processes import device
from kprof.processes.programs import find_tool
from kprof.records.gpus import GPUS
from kprof.tools.nsys import program as tool

STAND_IN = """\
#!{python}
import json, pathlib, shutil, subprocess, sys
flags = dict(word.split("=", 1) for word in sys.argv[2:] if word.startswith("--"))
if sys.argv[1] == "export":
    shutil.copyfile({recording!r}, flags["--output"])
    sys.exit()
pathlib.Path("flags.json").write_text(json.dumps(flags))
code = subprocess.call([word for word in sys.argv[2:] if not word.startswith("--")])
pathlib.Path(flags["--output"] + ".nsys-rep").touch()
print("Collecting data...\\nGenerating '/tmp/nsys-report-1.qdstrm'")
print("\\r[1/1] [0%                          ] report.nsys-rep")
print("Generated:\\n\\t/x/report.nsys-rep")
sys.exit(code)
"""


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    monkeypatch.setattr(device, "local_gpu", lambda: GPUS["h100"])
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def replay(gpu, monkeypatch, tmp_path, recorded):
    (path := tmp_path / "bin" / "nsys").parent.mkdir()
    path.write_text(STAND_IN.format(python=sys.executable, recording=str(recorded("train"))))
    path.chmod(0o755)
    monkeypatch.setenv("KPROF_NSYS", str(path))
    return lambda: json.loads((tmp_path / "flags.json").read_text())


def launches(capture):
    return sum(kernel.launches for kernel in capture.kernels)


def test_a_capture_opens_again_with_the_same_totals(replay, capfd):
    made = kprof.nsys("echo", ["hello"])
    assert capfd.readouterr().err == "hello\n"
    again = kprof.load("latest")
    assert (again.kernels, again.ranges, launches(again)) == (made.kernels, made.ranges, 57)
    assert len(again.timeline.kernels["name"]) == 57 + again.section("autotuning")[0].launches
    assert any("environment" in note for note in again.manifest.notes)


def test_a_note_estimates_what_the_ranges_of_ops_cost(replay):
    # Each `step` of the recording holds 36.
    said = "36 ranges for torch ops take an estimated 144.0 µs in a step of 10.2 ms"
    assert said in " ".join(kprof.nsys("true").manifest.notes)
    assert "torch ops" not in " ".join(kprof.nsys("true", torch_ops=False).manifest.notes)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"range": "step"}, 55),
        ({"range": "back*"}, 25),
        ({"kernel": "scale_*"}, 10),
        ({"kernel": "reduce_kernel"}, 5),
        ({"range": "backward", "kernel": "scale_*", "skip": 1, "count": 3}, 3),
        ({"skip": 50}, 7),
    ],
)
def test_narrowing(replay, options, expected):
    assert launches(kprof.nsys("true", **options)) == expected


def test_work_that_is_left_out_is_not_idle_time(replay):
    whole, part = kprof.nsys("true", range="step"), kprof.nsys("true", range="step", kernel="*")
    [before], [after] = whole.section("devices"), part.section("devices")
    assert after.busy_ns == before.busy_ns - whole.section("copies")[0].total_ns
    assert after.idle_ns == before.idle_ns
    assert not [one for one in kprof.explain(part).findings if one.rule == "launch-bound"]


def test_nsys_narrows_what_it_can_and_the_users_flag_wins(replay):
    kprof.nsys("true", range="step", duration=1.5, tool_arg=["--trace=cuda", "--env-var=A=secret"])
    flags = replay()
    assert (flags["--nvtx-capture"], flags["--duration"], flags["--trace"]) == (
        "step@*",
        "2",
        "cuda",
    )
    assert "secret" not in json.dumps(kprof.load("latest").manifest.parameters)


@pytest.mark.parametrize(
    ("options", "hint"),
    [
        ({"kernel": "scale_kernl"}, "`scale_kernel`"),
        ({"range": "stp*"}, "`step`"),
        ({"rank": 1}, "torchrun"),
    ],
)
def test_a_mistyped_option_loses_nothing(replay, options, hint):
    capture = kprof.nsys("true", **options)
    assert (capture.manifest.exit_code, launches(capture)) == (2, 57)
    assert hint in capture.manifest.error


def test_a_target_that_fails_leaves_a_partial_result(replay):
    capture = kprof.nsys("sh", ["-c", "exit 7"])
    assert (capture.manifest.exit_code, launches(capture)) == (4, 57)
    assert "code 7" in capture.manifest.error


@pytest.mark.parametrize(
    ("words", "code", "said"),
    [
        (["softmax"], 3, "needs an NVIDIA GPU"),
        (["softmx"], 2, "Did you mean `softmax`"),
        (["softmax", "--block", "1000"], 2, "power of two"),
        (["softmax", "--delay", "3"], 2, "is an op"),
        (["--set", "BLOCK=4", "--", "true"], 2, "does not apply"),
        (["--count", "0", "--", "true"], 2, "at least 1"),
    ],
)
def test_usage_is_checked_before_the_gpu(cli, tmp_path, words, code, said):
    assert said in cli("nsys", *words, code=code).err
    assert not (tmp_path / "captures").exists()


def test_only_python_can_do_without_nsys(gpu, monkeypatch):
    monkeypatch.setenv("KPROF_NSYS", "none")
    with pytest.raises(UnavailableError, match="Only Python targets"):
        kprof.nsys("true")


def test_a_missing_library_is_named():
    said = "error while loading shared libraries: libdw.so.1: cannot open shared object"
    assert "libdw.so.1" in tool.libraries_error(tool.libraries_named(said)).message


FORKS = """\
import multiprocessing, nvtx
from kprof.worker.hooks.nsys_exit import cover_exit

def work():
    cover_exit(lambda: True)
    with nvtx.annotate("child"):
        pass

child = multiprocessing.get_context("fork").Process(target=work)
child.start()
child.join()
assert child.exitcode == 0
"""


@pytest.mark.skipif(find_tool("nsys") is None, reason="needs nsys")
def test_a_forked_child_reaches_the_real_report(tmp_path):
    narrowing = dict.fromkeys(("range", "delay_s", "duration_s"))
    under = tool.profile_command(
        find_tool("nsys"),
        tmp_path,
        graphs="node",
        on_request=False,
        forks=True,
        extra=(),
        **narrowing,
    )
    subprocess.run([*under, sys.executable, "-c", FORKS], check=True, capture_output=True)
    assert [one.name for one in kprof.load(tmp_path / "report.nsys-rep").ranges] == ["child"]


@pytest.mark.skipif(find_tool("nsys") is None, reason="needs nsys")
def test_the_real_nsys_takes_kprofs_flags(gpu, tmp_path):
    (tmp_path / "idle.py").write_text("import pathlib; pathlib.Path('ran').touch()")
    with pytest.raises(TargetError, match="did nothing on the GPU"):
        kprof.nsys("idle.py")
    assert (tmp_path / "ran").exists() and not any((tmp_path / "captures").iterdir())
    with pytest.raises(InputError, match="nsys refused"):
        kprof.nsys("true", tool_arg="--no-such-flag")
