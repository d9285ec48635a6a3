"""The real launch hook under kprof's commands, on the stand-in driver."""

import json
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from kprof.protocol import hooks
from kprof.protocol.events import BuildChosen, BuildSaved, HookFailed, KernelCovered, LaunchChecked
from kprof.protocol.jobs import STRICT_VARIABLE
from kprof.records.profile import SKIP_RANGE
from kprof.worker import events
from kprof.worker.hooks import profiling
from kprof.worker.launches import Launch

pytestmark = pytest.mark.each_triton

FAILURE = "RuntimeError('Triton Error [CUDA]: invalid argument'), from None\n"


@pytest.fixture(scope="module")
def hooked(stand_in, programs):
    """One run of the program with the hooks of ncu and of the sanitizer, innermost first."""
    order = (
        hooks.DescribeLaunches(log="sanitizer.log", rank=None, under=()),
        hooks.ChooseLaunches(range=None, rank=None, launches=1),
        hooks.LaunchRanges(),
        hooks.RecordBuilds(hooks.BuildOptions()),
    )
    ran, sent = stand_in.run_hooked(order, programs / "kernels.py")
    builds = {event.build.id: event.build for event in sent if isinstance(event, BuildSaved)}
    return ran, sent, builds, stand_in.launches()


def test_each_launch_happens_once_and_a_failure_passes_through(hooked):
    ran, _, _, launches = hooked
    assert ran.stdout == FAILURE
    symbols = [launch["symbol"].lower() for launch in launches]
    assert symbols == ["fill"] * 3 + ["tuned"] * 3 + ["_z3addpf"] * 2 + ["fill"] * 2


def test_a_launchs_range_names_its_build(hooked):
    _, _, builds, launches = hooked
    labels = [next(name for name in launch["ranges"] if "#" in name) for launch in launches]
    configs, ids = zip(*(label.split(" #") for label in labels), strict=True)
    first, second = (f"fill[VALUE={value} warps=4 stages=3]" for value in (1, 2))
    tuned = [f"tuned[warps={warps} stages=3]" for warps in (2, 1, 1)]
    assert list(configs) == [
        first,
        second,
        first,
        *tuned,
        "add[STEP=1]",
        "add[STEP=2]",
        first,
        first,
    ]
    assert set(ids) == set(builds) and len(builds) == 6
    assert [builds[id].kernel for id in ids] == [config.partition("[")[0] for config in configs]


def test_builds_have_their_files_launch_and_role(hooked, stand_in, programs):
    _, _, builds, _ = hooked
    roles = [(build.language, build.autotune) for build in builds.values()]
    triton = [("triton", role) for role in (None, None, "candidate", "winner")]
    assert roles == [*triton, ("cuda", None), ("cuda", None)]
    for build in builds.values():
        assert "registers" in (stand_in.folder / build.files["ptxas"]).read_text()
        assert build.file == str(programs / ("add.cu" if build.kernel == "add" else "kernels.py"))
        assert build.launched_at and build.grid and build.gpu == "NVIDIA H100"


def test_ncu_is_left_one_launch_of_each_build_under_a_name_of_its_own(hooked):
    _, sent, _, launches = hooked
    profiled = [launch["symbol"] for launch in launches if SKIP_RANGE not in launch["ranges"]]
    assert profiled == ["fill", "Fill", "tuned", "_Z3addPf", "_Z3AddPf"]
    assert sum(isinstance(event, BuildChosen) for event in sent) == len(profiled)


def test_ranges_nest_by_their_layers_and_not_by_the_order_of_hooks(hooked):
    *_, launches = hooked
    repeated, trial = ([name.partition("[")[0] for name in launches[at]["ranges"]] for at in (2, 3))
    assert repeated == ["step", "fill", SKIP_RANGE]
    assert trial == ["autotune tuned", SKIP_RANGE, "tuned"]


def test_the_sanitizer_hears_of_every_launch_and_its_tensors(hooked):
    _, sent, _, launches = hooked
    assert sum(e.launches for e in sent if isinstance(e, KernelCovered)) == len(launches)
    first = next(event.launch for event in sent if isinstance(event, LaunchChecked))
    assert [(extent.name, extent.elements) for extent in first.extents] == [("out", 8)]
    assert first.launched_at.file.endswith("kernels.py")


def test_a_build_that_cannot_be_saved_costs_the_program_nothing(stand_in, programs):
    (stand_in.folder / "taken").touch()
    record = (hooks.RecordBuilds(hooks.BuildOptions()),)
    options = {"root": "taken", "env": {STRICT_VARIABLE: "0"}}
    ran, sent = stand_in.run_hooked(record, programs / "kernels.py", **options)
    assert (ran.stdout, ran.stderr, len(stand_in.launches())) == (FAILURE, "", 10)
    [failed] = [event for event in sent if isinstance(event, HookFailed)]
    assert failed.loses_checks and "NotADirectoryError" in failed.text
    errors = [event.build.error for event in sent if isinstance(event, BuildSaved)]
    assert len(errors) >= 6 and all("NotADirectoryError" in error for error in errors)


def test_recording_a_block_on_the_gpu_leaves_triton_as_it_was(stand_in, programs):
    ran = stand_in.run(programs / "recorded_block.py", env={STRICT_VARIABLE: "0"})
    whole, partial = map(json.loads, ran.stdout.splitlines())
    assert whole == {"builds": ["fill", "fill", "tuned", "tuned", "add", "add"], "notes": []}
    assert partial["builds"] == ["fill", "fill", "tuned"]
    assert [note.partition(":")[0] for note in partial["notes"]] == [
        "Some kernels that ran have no build"
    ]
    assert len(stand_in.launches()) == 10 + 8


def test_a_launch_into_a_graph_leaves_ncu_the_next_one_that_runs(monkeypatch):
    observers, sent, capturing = [], [], iter([True, True, False])
    monkeypatch.setattr(profiling.launches, "observe", lambda *given: observers.append(given[-1]))
    monkeypatch.setattr(profiling, "is_capturing", lambda: next(capturing))
    monkeypatch.setattr(profiling, "_skip", lambda: "skipped")
    profiling.keep_first_launches(ExitStack(), 1)
    launch = Launch(SimpleNamespace(id="fill"), (1, 1, 1), (), print, autotuning=False)
    with events.diverted(sent.append):
        assert [observers[0](launch) for _ in range(4)] == [None, None, None, "skipped"]
    assert {event.build for event in sent} == {"fill"}
