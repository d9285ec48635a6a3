"""Predict the times of configs from those of others.

A Gaussian process learns by how much the prior is off near each config. A config is worth trying
while it may be the best, because it is predicted to be fast or because little is known near it.
"""

from __future__ import annotations

import math
import statistics
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kprof.analyse.tuning.space import Params

SLOWEST = math.log(2.5)  # how much worse than that a config is tells nothing about the best
_REACH = 1.6  # in doublings of a value: how far one config's time tells of its neighbours'
_SPREAD, _NOISE = 0.25, 0.01  # of the log of a time, about the prior
_FEWEST_FOR_SPREAD = 7
_OPTIMISM = 2.0  # standard deviations
_LEAST_GAIN = 0.01


class TimeModel:
    """The log of each config's time over the best so far. Configs are told by their indexes."""

    def __init__(
        self, points: NDArray[np.float64], costs: Sequence[float], times_ns: Mapping[int, float]
    ) -> None:
        self._points, prior, timed = points, np.minimum(costs, 2 * SLOWEST), sorted(times_ns)
        logs = np.log([times_ns[at] for at in timed])
        logs = np.minimum(logs - logs.min(initial=np.inf), np.maximum(prior[timed], SLOWEST))
        misses = logs - prior[timed]
        self._mean = prior + (statistics.median(misses) if timed else -prior.min())
        # Where the prior has been far off, so may it be for the configs that are left.
        self._spread = max(_SPREAD, float(misses.std()) if len(timed) >= _FEWEST_FOR_SPREAD else 0)
        self._variance = np.full(len(points), self._spread**2)
        self._columns: list[NDArray[np.float64]] = []
        for at, log in zip(timed, logs, strict=True):
            self._learn(at, log)

    def may_win(self, at: int, optimism: float = _OPTIMISM) -> bool:
        return bool(self._hopes(optimism)[at] <= -_LEAST_GAIN)

    def expect(self, at: int) -> None:
        """Take a config's time to be as predicted, so that the next one is tried elsewhere."""
        self._learn(at, self._mean[at])

    def choose(self, is_open: ArrayLike, count: int, *, is_thorough: bool) -> list[int]:
        """Up to `count` of the open configs. Unless `is_thorough`, only those that may win."""
        chosen: list[int] = []
        may_try = np.array(is_open)
        while len(chosen) < count and may_try.any():
            at = int(np.where(may_try, self._hopes(), np.inf).argmin())
            if not (is_thorough or self.may_win(at)):
                break
            chosen.append(at)
            may_try[at] = False
            self.expect(at)
        return chosen

    def _hopes(self, optimism: float = _OPTIMISM) -> NDArray[np.float64]:
        hopes: NDArray[np.float64] = self._mean - optimism * np.sqrt(self._variance)
        return hopes

    def _learn(self, at: int, log: float) -> None:
        distance = np.sqrt(3 * ((self._points - self._points[at]) ** 2).sum(1)) / _REACH
        column = self._spread**2 * (1 + distance) * np.exp(-distance)
        column -= sum(earlier * earlier[at] for earlier in self._columns)
        scale = math.sqrt(self._variance[at] + _NOISE**2)
        self._columns.append(column / scale)
        self._mean = self._mean + self._columns[-1] * (log - self._mean[at]) / scale
        self._variance = np.maximum(self._variance - self._columns[-1] ** 2, 0)


def coordinates(configs: Sequence[Params]) -> NDArray[np.float64]:
    """Sizes by their logs. Any other value is one step from those beside it in order."""
    columns = []
    for name in dict.fromkeys(name for config in configs for name in config):
        values = [config.get(name) for config in configs]
        if all(type(value) is int and value > 0 for value in values):
            columns.append(np.log2(np.array(values, float)))
        else:
            columns.append(np.unique([*map(str, values)], return_inverse=True)[1].astype(float))
    return np.array(columns).T.reshape(len(configs), len(columns))
