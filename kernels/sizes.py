"""Arithmetic for grids and blocks. Triton's own versions cost microseconds on the host."""

from __future__ import annotations

import math


def cdiv(size: int, block: int) -> int:
    return -(-size // block)


def next_power_of_2(size: int) -> int:
    return 1 << max(size - 1, 0).bit_length()


def clamp(value: int, low: int, high: int) -> int:
    return max(low, min(value, high))


def soft_max(*times: float) -> float:
    """Return a little more than the longest, as limits that are close do not overlap fully."""
    return math.sqrt(math.hypot(*(time * time for time in times)))
