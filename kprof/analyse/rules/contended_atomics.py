"""Many atomics go to a few addresses, where they take turns."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from kprof.analyse.advice import costs
from kprof.analyse.advice.rule import BuildRule
from kprof.analyse.advice.source import line_at, names_in, nodes_at, text_of
from kprof.analyse.advice.symptom import Symptom, counted, either
from kprof.analyse.code import Code
from kprof.analyse.trace.launch import element_bytes, parameters, span_bytes
from kprof.records.build import Location
from kprof.records.gpus import WARP_THREADS

if TYPE_CHECKING:
    from kprof.analyse.estimate.causes import AccessCost

_LEAST_SHARING = 8  # threads of a warp, on one address
_LEAST_UPDATES = 32  # of each element
_FEW_BINS = 0.97  # different addresses for each thread of a warp
_USUAL_GAIN = 1 / 16  # of the atomics are left, once each block does more
# Each atomic's reduction, and what a masked element must be to leave the result alone.
_FOLDS = {
    "atomic_add": ("tl.sum", "0"),
    "atomic_max": ("tl.max", "LOWEST_OF_ITS_TYPE"),
    "atomic_min": ("tl.min", "HIGHEST_OF_ITS_TYPE"),
}


def symptoms(code: Code) -> Iterator[Symptom]:
    yield from _in_shared_memory(code)
    every = costs.accesses(code, "global", "atomic")
    # Those that swap values take a lock, or publish a flag.
    atomics = [access for access in every if not re.search(r"\.(cas|exch)", _opcode(code, access))]
    if not code.build.estimate:
        atomics = [access for access in atomics if _is_piled_up(code, access)]
    worst = max(atomics, key=lambda a: a.requests * a.lanes / a.addresses, default=None)
    if worst is None:
        return
    name, place = costs.tensor_name(code, worst), costs.place_of(code, worst)
    sharing = worst.lanes / worst.addresses
    message = f"{sharing:.0f} threads of each warp update one element of `{name}`"
    if worst.is_guessed:
        message = f"every block updates the same few elements of `{name}`"
    if code.build.estimate:
        updates = sum(a.requests * a.lanes for a in atomics if a.argument == worst.argument)
        elements = _elements(code, worst)
        if updates < _LEAST_UPDATES * elements:
            return
        about = "" if elements == 1 else "about "
        message = f"{updates:,.0f} atomics go to {about}{counted(elements, 'element')} of `{name}`"
    # A block that combines its values first has one atomic in place of many.
    left = 1 / max(code.build.threads or 1, WARP_THREADS) if sharing > 1 else _USUAL_GAIN
    yield Symptom(
        place=place,
        message=message,
        cause="Atomics on one address take turns, however many SMs send them.",
        fix=_fix(code, place, worst),
        after_ns=costs.time_if(code, {"atomics": left, "block starts": left, "L2": 1 / 2}),
    )


def _in_shared_memory(code: Code) -> Iterator[Symptom]:
    """Shared memory has no atomics for floats, so each thread retries until it has had its turn."""
    piled = [
        access
        for access in costs.accesses(code, "shared", "atomic")
        if ".f" in _opcode(code, access) and not access.is_guessed and _is_piled_up(code, access)
    ]
    if (worst := costs.busiest(piled)) and not (code.build.estimate and not costs.has_room(code)):
        place = costs.place_of(code, worst)
        target = re.search(r"atomic\w+\s*\(\s*&?\s*(\w+)", line_at(code, place))
        name = f"`{target[1]}`" if target else "shared memory"
        yield Symptom(
            place=place,
            message=f"{worst.lanes / worst.addresses:.0f} threads of each warp update one element "
            f"of {name}",
            cause="A float's atomic in shared memory is a loop, which one thread passes at a time.",
            fix=f"Combine the warp's values first, with `__shfl_down_sync`, and let one lane "
            f"update {name}.",
            subject="shared",
        )


def _opcode(code: Code, access: AccessCost) -> str:
    return code.ptx.statements[costs.statement_of(code, access)].opcode


def _is_piled_up(code: Code, access: AccessCost) -> bool:
    """Whether a warp's threads share an address. ptxas merges those that only draw tickets."""
    returns = any(step.name == "ATOMG" for step in code.sass.instructions)
    if access.is_guessed:
        # Random indexes meet within a warp only if the code narrows them to a few hundred values.
        return not returns and 1 < access.addresses <= _FEW_BINS * access.lanes
    is_counter = returns and ".f" not in _opcode(code, access)
    return access.lanes >= _LEAST_SHARING * access.addresses and not is_counter


def _elements(code: Code, access: AccessCost) -> int:
    """How many different elements the launch's atomics on that tensor update."""
    breakdown, name = costs.costs_of(code), costs.tensor_name(code, access)
    assert breakdown is not None
    tensor = next((argument for argument in parameters(code) if argument.name == name), None)
    size, span = (element_bytes(tensor), span_bytes(tensor)) if tensor else (None, None)
    key = access.argument, "atomic"
    touched = sum(t.distinct_bytes for t in breakdown.tensors if (t.argument, t.kind) == key)
    if touched <= 32 and access.addresses == 1 and not access.is_guessed:
        return 1  # a footprint is no finer than a sector
    return max(round(min(touched, span or touched) / (size or access.width_bytes)), 1)


def _fix(code: Code, place: Location | None, access: AccessCost) -> str:
    name, is_triton = costs.tensor_name(code, access), bool(code.ttgir.ops)
    if access.is_guessed:
        own = "with `tl.histogram`, or in a row of its own" if is_triton else "in shared memory"
        return f"Let each block count many elements {own}, and add that to `{name}` once."
    if access.lanes == access.addresses:
        # A tile that is also the width of the result cannot grow.
        tiles = costs.larger_tiles(code) if _elements(code, access) == 1 else ""
        how = either(f"with {tiles}" * bool(tiles), "in a loop, on a smaller grid")
        return f"Let each block combine more elements before it updates `{name}`, {how}."
    if not is_triton:
        return (
            f"Combine the warp's values first, with `__shfl_down_sync`, and then the block's in "
            f"shared memory. Let one thread update `{name}`."
        )
    for call in nodes_at(code, place, ast.Call):
        fold = next((_FOLDS[f] for f in names_in(call.func) & _FOLDS.keys()), None)
        if fold and place and call.args[1:] and _elements(code, access) == 1:
            (reduce, neutral), value = fold, text_of(code, place, call.args[1])
            for mask in call.args[2:3] or [k.value for k in call.keywords if k.arg == "mask"]:
                value = f"tl.where({text_of(code, place, mask)}, {value}, {neutral})"
            once = f"`{ast.unparse(call.func)}({name}, {reduce}({value}))`"
            return f"Combine the block's values first, and update `{name}` once: {once}."
    return f"Combine the values that share an element of `{name}` first, as with `tl.sum`."


def why_unchecked(code: Code) -> str | None:
    has_atomics = any(step.opcode.startswith(("atom", "red.")) for step in code.ptx.statements)
    return costs.why_no_costs(code) if has_atomics else None


RULE = BuildRule(
    name="contended-atomics",
    summary="Atomics queue up on a few addresses.",
    symptoms=symptoms,
    stages=costs.STAGES,
    why_unchecked=why_unchecked,
    reads_estimate=True,
    priority=3,
    supersedes=("tiny-blocks", "idle-lanes"),
)
