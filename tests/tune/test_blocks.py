"""A CUDA launch's block is part of its config, for `explain` too."""

import math
import re

import pytest

import kprof
from kprof.analyse.code import code_of
from kprof.analyse.tuning.space import block_with, tunables, with_block_names

N = 2048 * 2048


@pytest.fixture(scope="module")
def capture(programs, tmp_path_factory):
    return kprof.explain(programs / "blocks.py", arch="h100", out=tmp_path_factory.mktemp("blocks"))


@pytest.mark.parametrize(("kernel", "block"), [("flat", (256, 1, 1)), ("image", (4, 64, 1))])
def test_given_warps_set_the_block(capture, kernel, block):
    build = next(build for build in capture.builds if build.kernel == kernel)
    every = tunables(code_of(capture, build))
    assert block_with(build, with_block_names(build, {"warps": 8}, every), every) == block


def test_explain_gives_a_block_and_a_grid_that_cover_the_same_elements(capture):
    findings = [finding for finding in capture.findings if finding.rule == "slow-config"]
    assert sorted(finding.kernel for finding in findings) == ["flat", "image", "runs", "runs"]
    for finding in findings:
        build = capture.build(finding.build)
        patterns = (r"threads=(\d+|\(.*?\))", r"ITEMS=(\d+)", r"must then be (\(.*?\))")
        olds = (build.threads, build.params.get("ITEMS", 1), math.prod(build.grid))
        counts = [
            math.prod(map(int, re.findall(r"\d+", said[1]))) if said else old
            for said, old in zip((re.search(p, finding.fix) for p in patterns), olds, strict=True)
        ]
        assert finding.verified and finding.speedup >= 2 and math.prod(counts) == N, finding.fix
