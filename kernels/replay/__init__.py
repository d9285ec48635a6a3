"""Spare an op its checks and its planning when it is called again with like arguments.

Those take 40 to 100 µs of Python, far longer than a small kernel runs. So the second call with
a signature is recorded, and later ones only allocate and launch.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

import torch

from ..device import TRITON_ONLY
from .recorder import is_observed, record
from .steps import Replay

F = TypeVar("F", bound=Callable[..., Any])

_MOST_SIGNATURES = 4096  # a decoder's keys grow, so each of its steps has new ones
_ALIGNMENT_BYTES = 256
_SCALARS = frozenset((int, float, bool, str, type(None)))
_TENSORS = (torch.Tensor, torch.nn.Parameter)

# None: seen once. False: it does something that cannot be replayed.
_replays: dict[Hashable, Replay | bool | None] = {}


def replayed(setting: Callable[[torch.Tensor], Hashable] | None = None) -> Callable[[F], F]:
    """Decorate an op, whose launches must follow from its signature and from `setting`.

    A signature has the plain arguments, and each tensor's shape, strides, dtype, device and
    address modulo 256. `setting` is given the first tensor, and returns any switch that is read.
    """

    def decorate(op: F) -> F:
        @functools.wraps(op)
        def call(*args: Any, **kwargs: Any) -> Any:
            if torch.compiler.is_compiling() or is_observed():
                return op(*args, **kwargs)
            tensors, addresses, signature = _signature((*args, *kwargs.values()))
            if not tensors:
                return op(*args, **kwargs)
            switches = os.environ.get(TRITON_ONLY), setting and setting(tensors[0])
            key = (op, torch.cuda.current_device(), *switches, *kwargs, *signature)
            if isinstance(replay := _replays.get(key), Replay):
                return replay.run(addresses)
            if replay is None and key in _replays:
                result, recorded = record(op, args, kwargs)
                _replays[key] = recorded
                return result
            if len(_replays) >= _MOST_SIGNATURES:
                _replays.clear()
            _replays[key] = replay
            return op(*args, **kwargs)

        return cast(F, call)

    return decorate


def _signature(values: tuple[Any, ...]) -> tuple[list[torch.Tensor], list[int], list[object]]:
    """Return the tensors, their addresses and the signature. With no tensors, there is none."""
    tensors, addresses = [], []
    signature: list[object] = []
    for value in values:
        if (kind := type(value)) in _TENSORS:
            if value.requires_grad and torch.is_grad_enabled():
                return [], [], []
            try:
                address, strides, device = value.data_ptr(), value.stride(), value.get_device()
            except RuntimeError:  # sparse, nested, or under `vmap`: the op says what is wrong
                return [], [], []
            if not address or device < 0:
                return [], [], []
            tensors.append(value)
            addresses.append(address)
            signature += value.shape, strides, value.dtype, device, address % _ALIGNMENT_BYTES
        elif kind in _SCALARS or (kind is tuple and all(type(size) is int for size in value)):
            signature += kind, value
        else:
            return [], [], []
    return tensors, addresses, signature
