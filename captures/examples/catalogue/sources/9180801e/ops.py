"""The signal family. Convolutions are declared with stride 1, padded to keep their size."""

from __future__ import annotations

from kprof.ops import Op, Param, Tensor, Variant

from ..params import BLOCK, ROWS, STAGES, WARPS

_HERE = "kprof_kernels.signal"
_TILE = ("BLOCK_M", "BLOCK_N", "BLOCK_K")
_SIDES = tuple(Param(name, power_of_two=True, minimum=16, maximum=256) for name in _TILE)
# PyTorch lets cuDNN round fp32 to TF32 unless told not to, and these kernels follow its switch.
_TF32 = 6e-3
_TUNED = "an implicit matrix product; on Hopper, CUDA C++ with TMA in im2col mode"


def _channels_last(count: int, channels: int, height: int, width: int, scale: float = 1) -> Tensor:
    strides = (height * width * channels, 1, width * channels, channels)
    return Tensor((count, channels, height, width), strides=strides, scale=scale)


def _implicit_gemm(name: str, run: str, summary: str) -> Variant:
    return Variant(
        name,
        f"{_HERE}.conv:{run}",
        summary=summary,
        params=(*_SIDES, WARPS, STAGES),
        block=_TILE,
    )


def _padded(size: int, kernel: int) -> int:
    """The size of the result: an even kernel adds one."""
    return size + 1 - kernel % 2


CONV1D = Op(
    "conv1d",
    family="signal",
    summary="1-D convolution of (batch, channels, length)",
    dims=("batch", "channels", "length", "filters", "kernel"),
    shape=(32, 256, 4096, 256, 5),
    inputs=lambda batch, channels, length, filters, kernel: (
        Tensor((batch, channels, length)),
        Tensor((filters, channels, kernel), scale=max(channels * kernel, 1) ** -0.5),
        None,
        1,
        kernel // 2,
    ),
    reference="torch.nn.functional:conv1d",
    variants=(
        _implicit_gemm("tuned", "conv1d", _TUNED),
        Variant("torch", "torch.nn.functional:conv1d", kind="torch", summary="cuDNN"),
    ),
    bytes=lambda size, n, c, length, f, k: (
        size * (n * (c * length + f * _padded(length, k)) + f * c * k)
    ),
    flops=lambda n, c, length, f, k: 2 * n * _padded(length, k) * f * c * k,
    test_shapes=((2, 5, 37, 7, 3), (1, 32, 150, 24, 4)),
    bench_shapes=(
        (32, 256, 4096, 256, 5),
        (16, 512, 2048, 512, 3),
        (64, 64, 8192, 128, 7),
        (24, 80, 3001, 384, 3),
    ),
    tolerance={"fp32": _TF32},
)

CONV2D = Op(
    "conv2d",
    family="signal",
    summary="2-D convolution, with channels last in memory",
    dims=("batch", "channels", "height", "width", "filters", "kernel"),
    shape=(128, 128, 56, 56, 128, 3),
    inputs=lambda batch, channels, height, width, filters, kernel: (
        _channels_last(batch, channels, height, width),
        _channels_last(filters, channels, kernel, kernel, max(channels * kernel**2, 1) ** -0.5),
        None,
        1,
        kernel // 2,
    ),
    reference="torch.nn.functional:conv2d",
    variants=(
        _implicit_gemm("tuned", "conv2d", _TUNED),
        _implicit_gemm("tma", "boxed", "in Triton; on Hopper, each tap is a shifted TMA box"),
        _implicit_gemm(
            "gather", "gathered", "a matrix product that gathers its rows by masked loads"
        ),
        Variant(
            "winograd",
            f"{_HERE}.winograd:winograd",
            summary="F(2x2, 3x3): 2.25 times fewer multiplications, and more traffic",
            params=(BLOCK, WARPS),
            block=("BLOCK",),
        ),
        Variant("torch", "torch.nn.functional:conv2d", kind="torch", summary="cuDNN"),
    ),
    bytes=lambda size, n, c, h, w, f, k: (
        size * (n * (c * h * w + f * _padded(h, k) * _padded(w, k)) + f * c * k * k)
    ),
    flops=lambda n, c, h, w, f, k: 2 * n * _padded(h, k) * _padded(w, k) * f * c * k * k,
    test_shapes=((2, 5, 7, 9, 6, 3), (1, 32, 13, 11, 24, 3)),
    bench_shapes=(
        (64, 64, 56, 56, 64, 3),
        (128, 128, 56, 56, 128, 3),
        (128, 256, 28, 28, 256, 3),
        (128, 512, 14, 14, 512, 3),
        (30, 96, 57, 75, 160, 3),
    ),
    # Winograd's transforms round their results to the input's type.
    tolerance={"fp32": _TF32, "fp16": 8e-3, "bf16": 6e-2},
)

DEPTHWISE_CONV2D = Op(
    "depthwise_conv2d",
    family="signal",
    summary="2-D convolution with one filter a channel, with channels last in memory",
    dims=("batch", "channels", "height", "width", "kernel"),
    shape=(64, 256, 56, 56, 3),
    inputs=lambda batch, channels, height, width, kernel: (
        _channels_last(batch, channels, height, width),
        Tensor((channels, 1, kernel, kernel), scale=1 / max(kernel, 1)),
        None,
        1,
        kernel // 2,
    ),
    reference=f"{_HERE}.peers:depthwise_conv2d",
    variants=(
        Variant(
            "tuned",
            f"{_HERE}.depthwise:depthwise_conv2d",
            summary="a thread walks down a column, and loads each row once",
            params=(
                Param("BLOCK_W", power_of_two=True, maximum=256),
                Param("BLOCK_C", power_of_two=True, maximum=1024),
                Param("RUN", minimum=1, maximum=32),
                WARPS,
            ),
            block=("BLOCK_W", "BLOCK_C"),
        ),
        Variant("torch", f"{_HERE}.peers:depthwise_conv2d", kind="torch", summary="cuDNN"),
    ),
    bytes=lambda size, n, c, h, w, k: (
        size * c * (n * (h * w + _padded(h, k) * _padded(w, k)) + k * k)
    ),
    flops=lambda n, c, h, w, k: 2 * n * c * _padded(h, k) * _padded(w, k) * k * k,
    test_shapes=((2, 5, 7, 6, 3), (1, 32, 5, 9, 2)),
    bench_shapes=(
        (64, 256, 56, 56, 3),
        (32, 64, 112, 112, 3),
        (128, 384, 28, 28, 5),
        (128, 512, 14, 14, 7),
        (30, 144, 57, 75, 3),
    ),
)

FFT = Op(
    "fft",
    family="signal",
    summary="the Fourier transform of each row of complex points",
    dims=("batch", "points"),
    shape=(16384, 1024),
    inputs=lambda batch, points: (Tensor((batch, points, 2)),),
    reference=f"{_HERE}.peers:fft",
    dtypes=("fp32",),
    variants=(
        Variant(
            "tuned",
            f"{_HERE}.fft:fft",
            summary="radix-16 Stockham passes in registers",
            params=(ROWS, WARPS),
            block=("ROWS",),
        ),
        Variant(
            "dft",
            f"{_HERE}.dft:dft",
            summary="the direct sum, for any length",
            params=(
                Param("ROWS", power_of_two=True, minimum=16, maximum=256),
                Param("BLOCK", power_of_two=True, minimum=16, maximum=256),
                WARPS,
            ),
            block=("ROWS", "BLOCK"),
            teaches="no-tensor-cores",
        ),
        Variant("torch", f"{_HERE}.peers:fft", kind="torch", summary="cuFFT"),
    ),
    bytes=lambda size, batch, points: 4 * size * batch * points,
    flops=lambda batch, points: 5 * batch * points * max(points - 1, 0).bit_length(),
    test_shapes=((3, 8), (5, 64), (3, 21)),
    bench_shapes=((262144, 64), (65536, 256), (16384, 1024), (4096, 4096), (5003, 2048)),
)

OPS = (CONV1D, CONV2D, DEPTHWISE_CONV2D, FFT)
