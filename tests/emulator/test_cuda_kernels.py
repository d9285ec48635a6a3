"""`kprof.CudaKernel` with no GPU: tensors go in and out of the emulator."""

import re
from pathlib import Path

import pytest

SCRIPT = Path(__file__).with_name("launches.py")


@pytest.fixture(scope="module")
def ran(kprof_in, tmp_path_factory):
    folder = tmp_path_factory.mktemp("launches")
    return kprof_in(folder, "sanitize", SCRIPT, "--json", code=1, env={"KPROF_STRICT": "1"})


def test_only_the_faulty_launches_have_defects(ran):
    rows = enumerate(SCRIPT.read_text().splitlines(), 1)
    planted = {(at, kind[1]) for at, row in rows if (kind := re.search(r"  # ([a-z-]+)$", row))}
    assert {(x["launched_at"]["line"], x["kind"]) for x in ran.json["defects"]} == planted
    first = ran.json["defects"][0]
    assert (first["argument"], first["index"], first["count"]) == ("y", 1000, 24)
    assert first["source"].endswith("// add_one")


def test_the_script_sees_the_results_and_compares_only_those_that_were_computed(ran):
    printed = ["whole True", "sampled 0.0 True", "sampled 1.0 False", "table 20.0", "calls 42"]
    assert ran.err.splitlines()[: len(printed)] == printed


def test_what_cannot_be_followed_is_named(ran):
    rows = {row["kernel"]: row for row in ran.json["coverage"]}
    assert rows["row_sums"]["status"] == "sampled"
    assert "depends on a value that is not known" in rows["pick"]["reason"]
    assert "`tex." in rows["textured"]["reason"] and "textured was not" in ran.json["error"]


def test_the_catalogues_hardest_kernels_are_clean_and_agree_with_float64(cli):
    variants = ["gemm/cuda", "causal_attention/cuda", "causal_attention/tuned", "conv2d/tuned"]
    ran = cli("sanitize", SCRIPT.with_name("catalogue.py"), "--json", "--", *variants)
    errors = dict(line.split() for line in ran.err.splitlines()[: len(variants)])
    assert errors.keys() == {*variants} and max(map(float, errors.values())) < 1e-3
    assert {row["status"] for row in ran.json["coverage"]} == {"checked"} and not ran.json["noise"]
