"""Fit the rates with which `gemm` ranks the schedules of its 16-bit kernels. It needs sm_90.

At random shapes, it checks and times the schedules that today's rates rank first. It fits new rates
to three shapes in four, scores both sets on the rest, and prints the new one.
Usage: python -m benchmarks.gemm_costs [--seed N] [--count N]
"""

from __future__ import annotations

import argparse
import functools
import heapq
import secrets
import statistics
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from benchmarks.random_shapes.suites import SUITES
from kprof.ops.registry import function
from kprof.worker.bench.timer import time_calls

Sweep = dict[Any, float]  # one shape's schedules, and their times in µs
Model = Callable[[Any, Any], float]  # from a schedule and rates to µs

_SCHEDULES, _SAMPLES, _ROUNDS = 12, 7, 8
# What is common to all of a shape's errors does not change the ranking, and is mostly forgiven.
_FORGIVEN = 0.8
_OPTIMISM = 2.0  # how much more an estimate that is too low counts: it gets its schedule chosen
_PULL = 0.1  # of each rate towards today's, for those that few shapes depend on


def _matmul(name: str) -> Any:
    return function(f"kprof_kernels.matmul.{name}")


def _empty(shape: Sequence[int], strides: Sequence[int] | None) -> torch.Tensor:
    x = torch.empty(tuple(shape), dtype=torch.bfloat16, device="cuda")
    return x.as_strided(shape, strides) if strides else x


def sweep(a: torch.Tensor, b: torch.Tensor, sms: int) -> tuple[str, Sweep]:
    """Return the module of the rates for this product, and the times."""
    p, want = _matmul("operands:product")(a, b), a @ b
    problem = _matmul("specialised:problem_of")(p)
    if min(problem.x.alignment, problem.y.alignment) < 16:
        costs, launch = "unaligned_costs", _matmul("unaligned:launch")
        estimates = _matmul("unaligned_costs:estimates")(problem, sms)
    else:
        costs, launch = "costs", _matmul("specialised:launch")
        estimates = _matmul("search:estimates")(problem, sms, clusters=True)
    schedules = heapq.nsmallest(_SCHEDULES, estimates, key=estimates.get)
    calls = {schedule: functools.partial(launch, p, schedule) for schedule in schedules}
    for schedule, call in calls.items():
        p.c.fill_(torch.nan)
        if not (call() - want).abs().max() <= 0.02 * want.abs().max():
            raise RuntimeError(f"{schedule} gives a wrong result.")
    timed = time_calls(calls, _SAMPLES)
    return costs, {key: statistics.median(times.device_ns) / 1e3 for key, times in timed.items()}


def fit(model: Model, start: Any, sweeps: Sequence[Sweep]) -> Any:
    """Return rates near `start`, by Gauss-Newton on the logarithms of rates and times."""

    def errors(logs: Any) -> Any:
        rates, rows = start._make((start * np.exp(logs)).tolist()), [_PULL * logs]
        for times in sweeps:
            measured = np.array([*times.values()])
            weights = (measured.min() / measured) ** 3  # the contenders matter
            error = np.log([model(schedule, rates) for schedule in times] / measured)
            error -= _FORGIVEN * np.average(error, weights=weights)
            rows.append(error * weights * np.where(error < 0, _OPTIMISM, 1))
        return np.concatenate(rows)

    logs = np.zeros(len(start))
    for _ in range(_ROUNDS):
        now = errors(logs)
        slopes = np.stack(
            [(errors(logs + nudge) - now) / 1e-4 for nudge in 1e-4 * np.eye(len(logs))]
        )
        trust = (1 + (now / 0.08) ** 2) ** -0.25  # a disturbed sample should not move much
        logs -= np.linalg.lstsq((slopes * trust).T, now * trust, rcond=None)[0].clip(-0.3, 0.3)
    return start._make(float(f"{rate:.3g}") for rate in start * np.exp(logs))


def score(model: Model, rates: Any, sweeps: Sequence[Sweep]) -> str:
    """Compare the schedule that these rates choose with the fastest that was timed."""
    chosen = [times[min(times, key=lambda key: model(key, rates))] for times in sweeps]
    ratios = [min(times.values()) / time for times, time in zip(sweeps, chosen, strict=True)]
    return f"mean {statistics.geometric_mean(ratios):.3f}x the fastest, worst {min(ratios):.2f}x"


def _report(costs: str, sweeps: list[Sweep], sms: int) -> None:
    time_us = _matmul(f"{costs}:time_us")

    def model(schedule: Any, rates: Any) -> float:
        return float(time_us(schedule, sms, rates))

    today, unseen = _matmul(f"{costs}:Rates")(), sweeps[::4]
    fitted = fit(model, today, [times for at, times in enumerate(sweeps) if at % 4])
    print(f"\nkernels/matmul/{costs}.py, on {len(unseen)} shapes that the fit has not seen")
    print(f"today's rates: {score(model, today, unseen)}")
    print(f"fitted rates: {score(model, fitted, unseen)}\n{fitted}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="repeat a run")
    parser.add_argument("--count", type=int, default=400, help="shapes of gemm, and of bmm (400)")
    given = parser.parse_args()
    gpu = torch.cuda.get_device_properties(torch.cuda.current_device())
    print(f"{gpu.name}; seed {given.seed}", flush=True)
    sweeps: dict[str, list[Sweep]] = {}
    for suite in (SUITES["gemm"], SUITES["bmm"]):
        for op in suite.ops(given.seed, given.count).values():
            for shape in op.bench_shapes:
                a, b = (_empty(x.shape, x.strides).normal_() for x in op.inputs(*shape))
                costs, times = sweep(a, b, gpu.multi_processor_count)
                sweeps.setdefault(costs, []).append(times)
    for costs, timed in sweeps.items():
        _report(costs, timed, gpu.multi_processor_count)


if __name__ == "__main__":
    main()
