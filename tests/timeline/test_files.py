"""Files as people have them: the right answer, or one clear line."""

import contextlib
import gzip
import json
import os
import shutil
import sqlite3
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.nsys_file import NsysFile

import kprof
from kprof.errors import InputError
from kprof.importers.timeline import totals_only
from kprof.read import tracing


def event(category, name, ts, dur, **args):
    return {
        "ph": "X",
        "cat": category,
        "name": name,
        "pid": 5,
        "tid": 5,
        "ts": ts,
        "dur": dur,
        "args": args,
    }


EVENTS = [
    event("user_annotation", "step é", 0, 100),
    event("cpu_op", "aten::mm", 5, 20),
    event("cuda_runtime", "cudaLaunchKernel", 10, 2, correlation=1),
    event("kernel", "gemm", 30, 1.503, correlation=1, device=0, stream=7),
    event("gpu_user_annotation", "step é", 30, 2),
    event("gpu_memcpy", "Memcpy DtoH (Device -> Pinned)", 40, 2, device=0, stream=7, bytes=4),
]
TRACE = json.dumps({"schemaVersion": 1, "traceEvents": EVENTS}, indent=1, ensure_ascii=False)


def refusal(path):
    with pytest.raises(InputError) as caught:
        kprof.load(path)
    assert "\n" not in str(caught.value) and path.name in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    ("file", "kernels", "graphs"),
    [
        ("nsys_torch_compile.sqlite", (30, 78_270), (10, 7_811_141_695)),
        ("nsys_mpi_saxpy.sqlite", (5, 88_573_480), (0, 0)),
        ("nsys_2gpu.sqlite", (3_442, 44_829_522), (0, 0)),
        ("torch_alexnet.json.gz", (79, 10_692_000), (0, 0)),
    ],
)
def test_public_samples(samples, file, kernels, graphs):
    capture = kprof.load(samples / file)
    for rows, expected in ((capture.kernels, kernels), (capture.graphs, graphs)):
        assert (sum(r.launches for r in rows), sum(r.total_ns for r in rows)) == expected


def test_graphs_lead_where_they_outweigh_the_kernels(samples, cli):
    headline = cli("show", samples / "nsys_torch_compile.sqlite").out.splitlines()[0]
    assert "10 graph launches in 7.81 s and 30 kernel launches in 78.27 µs" in headline


@pytest.mark.parametrize(
    "data",
    [
        TRACE.encode(),
        TRACE.encode("utf-8-sig"),
        TRACE.replace("\n", "\r\n").encode("utf-16"),
        TRACE.encode("utf-16-be"),
        gzip.compress(TRACE.encode("utf-16")),
        json.dumps(EVENTS).encode(),
        TRACE.replace('"kernel"', '"Kernel"').replace("cuda_runtime", "Runtime").encode(),
        TRACE.replace('"tid": 5', '"tid": "5"').replace('"ts": 30', '"ts": "30.0"').encode(),
    ],
    ids=["plain", "bom", "powershell", "big-endian", "gzip", "bare-list", "old", "quoted"],
)
def test_each_form_of_a_trace_gives_the_same(tmp_path, data):
    (path := tmp_path / "no suffix").write_bytes(data)
    capture = kprof.load(path)
    assert [(k.name, k.total_ns, k.op) for k in capture.kernels] == [("gemm", 1503, "aten::mm")]
    assert {r.name: r.total_ns for r in capture.ranges} == {"step é": 1503, "aten::mm": 1503}
    assert [(c.name, c.bytes) for c in capture.section("copies")] == [("device to host", 4)]


def test_the_catalogues_torch_ops_are_not_taken_for_kprofs_own_ranges(tmp_path, export, read):
    (path := tmp_path / "trace.json").write_text(TRACE.replace("aten::mm", "kprof::gemm"))
    export.range("kprof::gemm, op_id = 1", 0, 100)
    export.kernel("gemm", at=5, start=10, ns=20)
    for capture in (kprof.load(path), read(export)):
        assert [kernel.op for kernel in capture.kernels] == ["kprof::gemm"]


def test_times_since_1970_keep_their_nanoseconds(tmp_path):
    text = json.dumps([event("kernel", "k", "A", 0.001), event("kernel", "k", "B", 0.001)])
    text = text.replace('"A"', "1695835542514261.001").replace('"B"', "1695835542514261.012")
    (path := tmp_path / "trace.json").write_text(text)
    assert kprof.load(path).section("devices")[0].idle_ns == 10


@pytest.mark.parametrize(
    ("data", "why"),
    [
        (TRACE.encode()[:-40], "cut off"),
        (gzip.compress(TRACE.encode())[:-30], "cut off"),
        (b'{"name": "a package"}', "no `traceEvents`"),
        (b'{"traceEvents": [{"ph": "X", "cat": "v8"}]}', "no event of PyTorch"),
        (TRACE.replace("1.503", "1e999999").encode(), "not a time"),
        (TRACE.replace("1.503", "NaN").encode(), "not a time"),
        (TRACE.replace("1.503", "9" * 5000).encode(), "too large"),
        (b'{"traceEvents": ' + b"[" * 100_000, "limit of 100 levels"),
        (gzip.compress(b'{"traceEvents": [' + b" " * (70 << 20)), "unpacks to over"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_trace_gets_one_line(tmp_path, data, why):
    (path := tmp_path / "trace.json").write_bytes(data)
    assert why in refusal(path)


def test_brackets_in_a_name_are_not_nesting(tmp_path):
    name = '\\"' + "[" * 500
    (path := tmp_path / "trace.json").write_text(json.dumps([event("kernel", name, 0, 1)]))
    assert kprof.load(path).kernels[0].name == name


def test_a_huge_file_is_refused_unread(tmp_path):
    (path := tmp_path / "trace.json").write_text(TRACE)
    os.truncate(path, 3 << 30)
    assert "limit of 2 GiB" in refusal(path)


def small_export(path, *statements):
    export = NsysFile()
    export.range("step", 0, 100, domain="mine")
    export.thread("pt_autograd_0", tid=101)
    export.kernel("k", at=5, start=10, ns=20)
    export.copy(1, 64, at=6, start=30, ns=5)
    with contextlib.closing(sqlite3.connect(export.write(path))) as database:
        database.executescript(";".join(statements))
    return path


@pytest.mark.parametrize(
    ("statement", "why"),
    [
        ("DROP TABLE StringIds", "not an export of Nsight Systems"),
        ("UPDATE CUPTI_ACTIVITY_KIND_KERNEL SET start = 'soon'", "not always a whole number"),
        ("UPDATE CUPTI_ACTIVITY_KIND_KERNEL SET end = NULL", "not always a whole number"),
        ("UPDATE CUPTI_ACTIVITY_KIND_KERNEL SET end = 1 << 60", "spans over 30 days"),
        ("ALTER TABLE CUPTI_ACTIVITY_KIND_KERNEL RENAME streamId TO s", "no column `streamId`"),
        (
            "DROP TABLE CUPTI_ACTIVITY_KIND_KERNEL; CREATE VIEW CUPTI_ACTIVITY_KIND_KERNEL AS "
            "WITH RECURSIVE n(start) AS (SELECT 1 UNION ALL SELECT 1 FROM n) SELECT * FROM n",
            "not a plain table",
        ),
    ],
)
def test_a_bad_export_gets_one_line(tmp_path, statement, why):
    assert why in refusal(small_export(tmp_path / "report.sqlite", statement))


def test_a_cut_off_export_and_a_false_report(tmp_path):
    path = small_export(tmp_path / "report.sqlite")
    os.truncate(path, path.stat().st_size - 4096)
    assert "cut off" in refusal(path)
    (report := tmp_path / "report.nsys-rep").write_text("<html>")
    assert "not a report" in refusal(report)


def test_reading_changes_nothing_beside_the_file(tmp_path):
    (folder := tmp_path / "a %20?#é").mkdir()
    path = small_export(folder / "r.sqlite", "PRAGMA journal_mode = WAL")
    before = path.read_bytes(), folder.stat().st_mtime_ns
    assert kprof.load(path).kernels[0].total_ns == 20
    assert (path.read_bytes(), folder.stat().st_mtime_ns) == before


def test_a_large_file_is_remembered_until_it_changes(tmp_path, monkeypatch):
    padding = "CREATE TABLE padding AS SELECT zeroblob(9000000)"
    path = small_export(tmp_path / "r.sqlite", padding)
    first = kprof.load(path)
    with monkeypatch.context() as patch:
        patch.delattr(sqlite3, "connect")
        again = kprof.load(path)
    assert (again.kernels, again.ranges) == (first.kernels, first.ranges)
    assert again.timeline.kernels["end_ns"].tolist() == [30]
    small_export(tmp_path / "other", padding, "UPDATE CUPTI_ACTIVITY_KIND_KERNEL SET end = 31")
    shutil.copyfile(tmp_path / "other", path)
    assert kprof.load(path).kernels[0].total_ns == 21


def test_a_file_that_was_read_for_its_totals_still_gives_its_calls(tmp_path):
    path = small_export(tmp_path / "r.sqlite", "CREATE TABLE padding AS SELECT zeroblob(9000000)")
    with totals_only(True):
        capture = kprof.load(path)
    assert capture.kernels[0].total_ns == 20 and len(capture.timeline.calls["name"]) == 2


@pytest.mark.parametrize("name", ["train", "ranks", "graphs_by_node"])
def test_each_kernel_gets_the_call_that_sqlite_joins_it_to(recorded, monkeypatch, name):
    monkeypatch.setattr(tracing, "_STRETCH_ROWS", 3)
    monkeypatch.setattr(tracing, "_TABLE_KEYS", 64)
    kernels = kprof.load(path := recorded(name)).timeline.kernels
    with contextlib.closing(sqlite3.connect(path)) as database:
        joined = database.execute(
            "SELECT k.start, c.start, globalTid & 0xFFFFFF FROM CUPTI_ACTIVITY_KIND_KERNEL k "
            "JOIN CUPTI_ACTIVITY_KIND_RUNTIME c ON k.correlationId = c.correlationId "
            "AND globalPid >> 24 = globalTid >> 24 GROUP BY k.rowid HAVING min(c.rowid)"
        ).fetchall()
    columns = (kernels[column].tolist() for column in ("start_ns", "launch_ns", "thread"))
    assert sorted(zip(*columns, strict=True)) == sorted(joined)


edits = st.lists(st.tuples(st.floats(0, 0.999), st.binary(min_size=1, max_size=4)), max_size=4)


def survives(path, data, edits):
    data = bytearray(data)
    used = [at for at, byte in enumerate(data) if byte not in b"\0 "]
    for place, new in edits:
        at = used[int(place * len(used))]
        data[at : at + len(new)] = new
    path.write_bytes(data)
    with contextlib.suppress(InputError):
        assert all(k.launches > 0 and k.total_ns >= 0 for k in kprof.load(path).kernels)


@settings(max_examples=200)
@given(edits)
def test_damage_to_a_file_never_escapes_as_a_crash(tmp_path_factory, edits):
    folder = tmp_path_factory.getbasetemp()
    survives(folder / "damaged.json", TRACE.encode(), edits)
    survives(folder / "damaged.sqlite", small_export(folder / "whole.sqlite").read_bytes(), edits)


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["id", "rank"]), inner)
    ),
    max_leaves=3,
)
FIELDS = [*EVENTS[0], "correlation", "device", "stream", "bytes", "domain"]


@settings(max_examples=200)
@given(st.integers(0, len(EVENTS) - 1), st.sampled_from(FIELDS), values)
def test_any_value_in_any_field_of_an_event(tmp_path_factory, at, field, value):
    events = json.loads(json.dumps(EVENTS))
    (events[at] if field in events[at] else events[at]["args"])[field] = value
    about = dict.fromkeys(("deviceProperties", "distributedInfo", "baseTimeNanoseconds"), value)
    text = json.dumps({**about, "traceEvents": events})
    survives(tmp_path_factory.getbasetemp() / "odd.json", text.encode(), [])


@pytest.mark.parametrize("spell", [float, str])
def test_a_trace_whose_whole_numbers_were_written_another_way(tmp_path, spell):
    original = Path(__file__).parent.parent / "data" / "timeline" / "train.json.gz"
    trace = json.loads(gzip.decompress(original.read_bytes()), parse_int=lambda n: spell(int(n)))
    (tmp_path / "trace.json").write_text(json.dumps(trace))
    ours, theirs = kprof.load(tmp_path / "trace.json"), kprof.load(original)
    assert (ours.kernels, ours.copies) == (theirs.kernels, theirs.copies)


@pytest.mark.parametrize(
    ("name", "warp_size", "call", "arch"),
    [
        ("NVIDIA H100", 32, "cudaLaunchKernel", "sm_90"),
        ("AMD Radeon Graphics", 32, "cudaLaunchKernel", None),
        ("", 64, "cudaLaunchKernel", None),
        ("", 32, "hipExtModuleLaunchKernel", None),
    ],
)
def test_only_nvidias_gpus_have_an_sm_architecture(tmp_path, name, warp_size, call, arch):
    gpu = {"id": 0, "name": name, "computeMajor": 9, "computeMinor": 0, "warpSize": warp_size}
    text = json.dumps({"deviceProperties": [gpu], "traceEvents": EVENTS})
    (tmp_path / "trace.json").write_text(text.replace("cudaLaunchKernel", call))
    capture = kprof.load(tmp_path / "trace.json")
    assert capture.manifest.hardware.get("arch") == capture.timeline.devices[0].arch == arch
    assert ("AMD" in "".join(capture.manifest.notes)) == call.startswith("hip")
