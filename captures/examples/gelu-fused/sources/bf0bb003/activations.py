"""Activations. Their arithmetic hides behind the loads, so each runs at the speed of a copy."""

from __future__ import annotations

from typing import Any, no_type_check

import torch
import triton
import triton.language as tl

from ..checks import check_inputs
from ..tensors import dense, empty
from .blocks import blocks, this_block

ACTIVATIONS = ("relu", "gelu", "silu")


@triton.jit
@no_type_check
def _normal_cdf(x):
    """Within 1e-7, in half the instructions of `tl.erf`, which cannot keep up with 16-bit loads.

    The polynomial is a minimax fit of log2 of the tail. It falls for ever, so it needs no clamp.
    """
    z = tl.abs(x)
    power = 2.81449618e-05 - 1.83660287e-06 * z
    power = power * z - 1.36640880e-04
    power = power * z - 2.46168907e-04
    power = power * z + 7.19058763e-03
    power = power * z - 5.25718475e-02
    power = power * z - 4.59187917e-01
    power = power * z - 1.15110694
    tail = tl.exp2(power * z - 1)
    return tl.where(x > 0, 1 - tail, tail)


@triton.jit
@no_type_check
def activate(x, NAME: tl.constexpr):
    if NAME == "relu":
        y = tl.where(x < 0, 0.0, x)  # `tl.maximum` would turn NaN into 0
    elif NAME == "gelu":
        y = x * _normal_cdf(x)
    else:
        y = x / (1 + tl.exp(-x))
    return y


@triton.jit
@no_type_check
def _activate_block(x_ptr, y_ptr, n, NAME: tl.constexpr, BLOCK: tl.constexpr):
    at, whole = this_block(n, BLOCK)
    if whole:
        tl.store(y_ptr + at, activate(tl.load(x_ptr + at).to(tl.float32), NAME))
    else:
        tl.store(y_ptr + at, activate(tl.load(x_ptr + at, at < n).to(tl.float32), NAME), at < n)


@triton.jit
@no_type_check
def relu_kernel(x_ptr, y_ptr, n, BLOCK: tl.constexpr):
    _activate_block(x_ptr, y_ptr, n, "relu", BLOCK)


@triton.jit
@no_type_check
def gelu_kernel(x_ptr, y_ptr, n, BLOCK: tl.constexpr):
    _activate_block(x_ptr, y_ptr, n, "gelu", BLOCK)


@triton.jit
@no_type_check
def silu_kernel(x_ptr, y_ptr, n, BLOCK: tl.constexpr):
    _activate_block(x_ptr, y_ptr, n, "silu", BLOCK)


def relu(x: torch.Tensor, *, BLOCK: int | None = None, warps: int = 8) -> torch.Tensor:
    """`max(x, 0)`."""
    return _launch("relu", relu_kernel, x, BLOCK, warps)


def gelu(x: torch.Tensor, *, BLOCK: int | None = None, warps: int = 8) -> torch.Tensor:
    """The exact GELU, which is PyTorch's default, and not its tanh approximation."""
    return _launch("gelu", gelu_kernel, x, BLOCK, warps)


def silu(x: torch.Tensor, *, BLOCK: int | None = None, warps: int = 8) -> torch.Tensor:
    """`x * sigmoid(x)`."""
    return _launch("silu", silu_kernel, x, BLOCK, warps)


def _launch(op: str, kernel: Any, x: torch.Tensor, block: int | None, warps: int) -> torch.Tensor:
    check_inputs(op, x)
    y = empty(x)
    grid, n, block = blocks(op, y, block)
    kernel[grid](dense(x), y, n, block, num_warps=warps)
    return y
