"""What the choice of a kernel depends on, in a form that is cheap to make and to hash."""

from __future__ import annotations

from typing import NamedTuple

import torch

from ..operands import Product, strides


class Matrix(NamedTuple):
    """The sizes and strides of an operand, and whether it starts on a multiple of 16 bytes."""

    rows: int
    cols: int
    matrix_stride: int
    row_stride: int
    col_stride: int
    is_aligned: bool

    @property
    def strides(self) -> tuple[int, int, int]:
        return self.matrix_stride, self.row_stride, self.col_stride

    def transposed(self) -> Matrix:
        rows, cols, matrix, row, col, is_aligned = self
        return Matrix(cols, rows, matrix, col, row, is_aligned)


class Problem(NamedTuple):
    batch: int
    a: Matrix
    b: Matrix


def matrix_of(x: torch.Tensor) -> Matrix:
    shape, (matrix, row, col) = x.shape, strides(x)
    return Matrix(shape[-2], shape[-1], matrix, row, col, x.data_ptr() % 16 == 0)


def problem_of(p: Product) -> Problem:
    return Problem(p.a.shape[0] if p.a.ndim == 3 else 1, matrix_of(p.a), matrix_of(p.b))
