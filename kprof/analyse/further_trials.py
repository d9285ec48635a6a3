"""Go on with the search of a launch whose first trials show that its config is not the best."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence

from kprof.analyse.advice.costs import costs_of, gains
from kprof.analyse.advice.evidence import intact_code
from kprof.analyse.cases import Case, trial_key
from kprof.analyse.code import Code
from kprof.capture.capture import Capture

_SLOPE = 1.15  # a launch that no trial beats by so much is taken to be at a good config
_TRIALS = 9
_WASTE = 1.5


def relaunched(
    capture: Capture, cases: Sequence[Case], tried: Mapping[str, Code]
) -> dict[str, Code]:
    """The new trials that only change a CUDA block, and so need no compiler, by their keys."""
    codes = {}
    for case in cases:
        for remedy, trial in case.trials:
            if remedy.block and not remedy.params and trial_key(trial) not in tried:
                from kprof.analyse.tuning.quick import with_block

                if code := with_block(intact_code(capture, case.build), remedy):
                    codes[trial_key(trial)] = code
    return codes


def with_further_trials(capture: Capture, case: Case, tried: Mapping[str, Code]) -> Case:
    """The case with more remedies, if it has a gain but not yet one that is large and safe."""
    codes = [(remedy, tried.get(trial_key(trial))) for remedy, trial in case.trials]
    if not (case.rule.needs_trial and case.build.estimate and any(code for _, code in codes)):
        return case
    from kprof.analyse.tuning.quick import fastest, launched, promising_remedies

    before = intact_code(capture, case.build)
    results = [(remedy, code and launched(before, code)) for remedy, code in codes]
    times_ns = [code.build.estimate.ns for _, code in results if code and code.build.estimate]
    has_gain = min(times_ns, default=0) * _SLOPE <= case.build.estimate.ns
    if not (has_gain or (len(codes) < _TRIALS and _is_wasteful(before))):
        return case
    best = fastest(before, (code for _, code in codes if code), _SLOPE)
    after = best[0].build.estimate if best and best[1].verdict != "unsafe" else None
    if after and gains(before, after.ns):
        return case
    if not (more := promising_remedies(before, _TRIALS, results)):
        return case
    remedies = (*case.symptom.remedies, *more)
    return dataclasses.replace(case, symptom=dataclasses.replace(case.symptom, remedies=remedies))


def _is_wasteful(code: Code) -> bool:
    """Whether a launch is held up by something that a sound one has little of."""
    if (costs := costs_of(code)) is None:
        return False
    known = [tensor for tensor in costs.tensors if not tensor.is_guessed]
    return (
        costs.estimate.bound in ("atomics", "block starts")
        or sum(t.l2_bytes for t in known) > _WASTE * sum(t.asked_bytes for t in known)
        or sum(t.dram_bytes for t in known) > _WASTE * sum(t.distinct_bytes for t in known)
    )
