"""See a tensor of any shape and strides as the rows, or the flat run, that a kernel walks."""

from __future__ import annotations

import torch

from kprof.errors import UnsupportedError


def empty(like: torch.Tensor) -> torch.Tensor:
    """A contiguous result. `empty_like` would keep a view's strides."""
    return torch.empty(like.shape, dtype=like.dtype, device=like.device)


def dense(x: torch.Tensor) -> torch.Tensor:
    return x if x.is_contiguous() else x.contiguous()


def dense_pair(op: str, x: torch.Tensor, y: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Both contiguous and of one shape. One that has to be broadcast is copied."""
    if x.shape != y.shape:
        try:
            x, y = torch.broadcast_tensors(x, y)  # type: ignore[no-untyped-call]
        except RuntimeError:
            shapes = f"{tuple(x.shape)} with {tuple(y.shape)}"
            raise UnsupportedError(f"{op} cannot broadcast {shapes}.") from None
    return dense(x), dense(y)


def as_rows(x: torch.Tensor) -> tuple[torch.Tensor, int, int, int]:
    """`x`, its rows, its columns and its row stride. It is copied only if no stride will do."""
    cols = x.shape[-1] if x.ndim else 1
    if x.is_contiguous():
        return x, x.shape[:-1].numel(), cols, cols
    x = x.reshape(-1, cols)
    if x.stride(1) != 1:
        x = x.contiguous()
    return x, x.shape[0], cols, x.stride(0)


def vector_width(length: int, *tensors: torch.Tensor) -> int:
    """The elements in a 16-byte access if every row of that length starts on one, else 1."""
    width = 16 // tensors[0].element_size()
    aligned = length % width == 0 and all(tensor.data_ptr() % 16 == 0 for tensor in tensors)
    return width if aligned else 1
