"""A recorded launch to compile again, with something changed."""

from __future__ import annotations

from dataclasses import dataclass, field

from kprof.records.build import Argument, Build, Scalar


@dataclass(frozen=True, kw_only=True)
class Trial:
    build: Build
    params: dict[str, Scalar] = field(default_factory=dict)  # only those that change
    arguments: tuple[Argument, ...] = ()  # only those that change
    block: tuple[int, int, int] | None = None  # a CUDA launch's, if it changes
    shared_bytes: int = 0  # the dynamic shared memory of that block
