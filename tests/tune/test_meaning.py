"""Another tile may touch all the right addresses, and still compute something else."""

import kprof
from kprof.analyse.code import code_of
from kprof.analyse.tuning.checks import full_check


def test_only_tiles_that_keep_the_result_are_safe(cli, programs):
    capture = kprof.load(cli("ir", programs / "meanings.py", "--json").json["capture"])
    pairs = {}
    for build in capture.builds:
        pairs.setdefault(build.params.get("KIND", build.kernel), []).append(code_of(capture, build))
    verdicts = {name: full_check(*pair).verdict for name, pair in pairs.items()}
    assert len(verdicts) == 32 and not any(build.error for build in capture.builds)
    assert verdicts == {name: "unsafe" if name.startswith("bad") else "safe" for name in pairs}
