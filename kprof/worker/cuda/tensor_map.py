"""A kernel argument that describes a tensor to Hopper's copy engine, the TMA."""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from kprof.worker.cuda import driver

if TYPE_CHECKING:
    import torch


@dataclass
class TensorMap:
    """Passed as a `const __grid_constant__ CUtensorMap`, for copies of tiles of shape `box`.

    `box` has the tensor's axes, and the last must be contiguous. A kernel gives coordinates in the
    opposite order. What lies outside the tensor is read as zeros, and is not written.
    """

    base: torch.Tensor
    box: tuple[int, ...]
    swizzle_bytes: int = 128  # 0, 32, 64 or 128

    def encoded(self) -> bytes:
        """Return the map as the driver writes it for a GPU."""
        return self.encoder()(self.base.data_ptr())

    def encoder(self) -> Callable[[int], bytes]:
        """Return a function that encodes this map for a like tensor at any address."""
        layout = (self.base.element_size(), *self._axes(), self.swizzle_bytes)
        return functools.partial(driver.encode_tensor_map, *layout)

    def emulated(self) -> bytes:
        """Return the map as `kprof.emulator.tensor_maps` reads it."""
        sizes, strides_bytes, box = ((*values, 0, 0, 0, 0)[:5] for values in self._axes())
        kind = (self.base.ndim, self.base.element_size(), self.swizzle_bytes, 1)
        return struct.pack("<6q10I4B36x", self.base.data_ptr(), *strides_bytes, *sizes, *box, *kind)

    def _axes(self) -> tuple[tuple[int, ...], tuple[int, ...], tuple[int, ...]]:
        """Return the sizes, the strides in bytes and the box, innermost axis first."""
        base = self.base
        return _innermost_first(base.shape, base.stride(), base.element_size(), tuple(self.box))


@dataclass
class Im2colMap(TensorMap):
    """A map of (batch, height, width, channels), whose `box` is a run's pixels and its channels.

    A run walks over each image in `steps`: from `first`, which counts from the top left pixel, to
    `last`, which counts from the bottom right one. All three are (down, across).
    """

    first: tuple[int, int] = (0, 0)
    last: tuple[int, int] = (0, 0)
    steps: tuple[int, int] = (1, 1)

    def encoder(self) -> Callable[[int], bytes]:
        layout = (self.base.element_size(), *self._axes(), self.swizzle_bytes)
        walk = (self.first[::-1], self.last[::-1], self.steps[::-1])
        return functools.partial(driver.encode_im2col_map, *layout, walk)

    def emulated(self) -> bytes:
        walk = struct.pack("<6h24x", *self.first[::-1], *self.last[::-1], *self.steps[::-1])
        return super().emulated()[: -len(walk)] + walk


@functools.lru_cache(maxsize=1024)
def _innermost_first(
    shape: tuple[int, ...], strides: tuple[int, ...], width: int, box: tuple[int, ...]
) -> tuple[tuple[int, ...], tuple[int, ...], tuple[int, ...]]:
    sizes = tuple(shape)[::-1]
    # An axis of length 1 may have any stride in PyTorch, but the hardware checks it.
    outer = zip(sizes[1:], strides[-2::-1], strict=True)
    strides_bytes = (width, *(16 if size == 1 else stride * width for size, stride in outer))
    return sizes, strides_bytes, box[::-1]
