"""The few calls into the CUDA driver that load a cubin and launch its kernel."""

from __future__ import annotations

import ctypes
import functools
import struct
from ctypes import byref, c_char_p, c_int, c_uint, c_uint64, c_void_p

from kprof.errors import TargetError

_MAX_DYNAMIC_SHARED_BYTES = 8  # a CUfunction_attribute
_UNSIGNED_TYPES = {1: 0, 2: 1, 4: 2, 8: 4}  # a CUtensorMapDataType for each size in bytes
_SWIZZLES = {0: 0, 32: 1, 64: 2, 128: 3}  # CUtensorMapSwizzle
_PROMOTE_TO_128_BYTES = 2  # a CUtensorMapL2promotion
_MAP_BYTES = 128
_LAUNCH_CONFIG = struct.Struct("7IPPI4x")  # CUlaunchConfig
_START_EARLY = (c_uint64 * 9)(6, 1)  # a CUlaunchAttribute: programmatic stream serialisation


class LoadedFunction:
    """A kernel loaded on one device."""

    def __init__(self, cubin: bytes, symbol: str, device: int) -> None:
        driver, module, handle = _library(), c_void_p(), c_int()
        self._function, self._context, self._allowed_shared_bytes = c_void_p(), c_void_p(), 0
        _check(driver.cuInit(0), "start the driver")
        _check(driver.cuDeviceGet(byref(handle), device), "find the device")
        _check(driver.cuDevicePrimaryCtxRetain(byref(self._context), handle), "open the device")
        driver.cuCtxSetCurrent(self._context)
        _check(driver.cuModuleLoadData(byref(module), cubin), f"load {symbol}")
        _check(
            driver.cuModuleGetFunction(byref(self._function), module, symbol.encode()),
            f"find {symbol}",
        )
        self._symbol = symbol

    def set_context(self) -> None:
        """A thread that has made no CUDA call yet, such as a new one of autograd's, has none."""
        _library().cuCtxSetCurrent(self._context)

    def launch(
        self,
        grid: tuple[int, int, int],
        block: tuple[int, int, int],
        shared_bytes: int,
        stream: int,
        parameters: ctypes.Array[c_void_p],
        starts_early: bool,
    ) -> None:
        """Launch in the current context. The driver lays out what `parameters` point to."""
        driver = _library()
        if shared_bytes > self._allowed_shared_bytes:
            _check(
                driver.cuFuncSetAttribute(self._function, _MAX_DYNAMIC_SHARED_BYTES, shared_bytes),
                f"give {self._symbol} {shared_bytes} bytes of shared memory",
            )
            self._allowed_shared_bytes = shared_bytes
        attributes = ctypes.addressof(_START_EARLY), int(starts_early)
        config = _LAUNCH_CONFIG.pack(*grid, *block, shared_bytes, stream, *attributes)
        if status := driver.cuLaunchKernelEx(config, self._function, parameters, None):
            _check(status, f"launch {self._symbol} with grid {grid} and block {block}")


@functools.lru_cache(maxsize=16384)
def encode_tensor_map(
    element_bytes: int,
    sizes: tuple[int, ...],
    strides_bytes: tuple[int, ...],
    box: tuple[int, ...],
    swizzle_bytes: int,
    address: int,
) -> bytes:
    """Return a `CUtensorMap`. Axes come innermost first."""
    rank = len(sizes)
    tile = ((c_uint * rank)(*box), (c_uint * rank)(*[1] * rank))
    return _encode("Tiled", address, element_bytes, sizes, strides_bytes, tile, swizzle_bytes)


@functools.lru_cache(maxsize=16384)
def encode_im2col_map(
    element_bytes: int,
    sizes: tuple[int, ...],
    strides_bytes: tuple[int, ...],
    box: tuple[int, ...],
    swizzle_bytes: int,
    walk: tuple[tuple[int, ...], ...],
    address: int,
) -> bytes:
    """Return a `CUtensorMap` in im2col mode. `walk` is the two corners and the steps."""
    first, last, steps = walk
    corners = ((c_int * len(corner))(*corner) for corner in (first, last))
    run = (*corners, *box, (c_uint * len(sizes))(1, *steps, 1))
    return _encode("Im2col", address, element_bytes, sizes, strides_bytes, run, swizzle_bytes)


def _encode(
    mode: str,
    address: int,
    element_bytes: int,
    sizes: tuple[int, ...],
    strides_bytes: tuple[int, ...],
    tile: tuple[object, ...],
    swizzle_bytes: int,
) -> bytes:
    driver, rank, version = _library(), len(sizes), c_int()
    room = ctypes.create_string_buffer(2 * _MAP_BYTES)
    start = -ctypes.addressof(room) % _MAP_BYTES
    status = getattr(driver, f"cuTensorMapEncode{mode}")(
        byref(room, start), _UNSIGNED_TYPES[element_bytes], rank, c_void_p(address),
        (c_uint64 * rank)(*sizes), (c_uint64 * rank)(*strides_bytes[1:]), *tile,
        0, _SWIZZLES[swizzle_bytes], _PROMOTE_TO_128_BYTES, 0,
    )  # fmt: skip
    _check(status, f"describe tiles of a tensor of {sizes[::-1]} to TMA")
    # Drivers up to CUDA 13.1 set a bit that is safe only in tensors of 128 KiB and more.
    driver.cuDriverGetVersion(byref(version))
    axes = zip(sizes, strides_bytes, strict=True)
    span_bytes = element_bytes + sum((size - 1) * stride for size, stride in axes)
    if span_bytes < 128 * 1024 and version.value <= 13010:
        (c_uint64 * 2).from_buffer(room, start)[1] &= ~(1 << 21)
    return room.raw[start : start + _MAP_BYTES]


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _check(status: int, action: str) -> None:
    if status:
        text = c_char_p()
        _library().cuGetErrorString(status, byref(text))
        raise TargetError(f"Cannot {action}: {(text.value or b'unknown error').decode()}.")
