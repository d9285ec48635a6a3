"""A CUDA launch's block is part of its config, for `explain` too."""

import math
import re

import kprof

N = 2048 * 2048


def test_explain_gives_a_block_and_a_grid_that_cover_the_same_elements(programs, tmp_path):
    capture = kprof.explain(programs / "blocks.py", arch="h100", out=tmp_path)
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
