"""One launch of the corpus, and the tensors that it takes."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
import triton
from triton.tools.tensor_descriptor import TensorDescriptor

import kprof
from benchmarks.estimates.corpus import last_kernels, later_kernels, triton_kernels, triton_products

MI = 1 << 20
HALF, BF16, DOUBLE = torch.float16, torch.bfloat16, torch.float64
_TRITON = vars(triton_kernels) | vars(triton_products) | vars(later_kernels) | vars(last_kernels)


@dataclass(frozen=True)
class Input:
    shape: tuple[int, ...]
    make: Callable[[], object]


@dataclass(frozen=True)
class Case:
    kernel: str
    config: dict
    grid: tuple
    arguments: tuple

    @property
    def function(self) -> str:
        return self.kernel.partition("<")[0]

    @property
    def problem(self) -> str:
        """What is computed. Cases that share it differ only in how."""
        shapes = (value.shape for value in self.arguments if isinstance(value, Input))
        return " ".join((self.function, *("x".join(map(str, shape)) for shape in shapes)))

    @property
    def name(self) -> str:
        config = {**self.config, "grid": self.grid}
        words = (f"{key}={value}".replace(" ", "") for key, value in config.items())
        return " ".join((self.kernel, *self.problem.split()[1:2], *words))

    def prepare(self) -> Callable[[], object]:
        values = [value.make() if isinstance(value, Input) else value for value in self.arguments]
        if "threads" in self.config:
            kernel = kprof.CudaKernel(_cuda_file(self.function), self.kernel)
        else:
            kernel = _TRITON[self.kernel]
            triton.set_allocator(
                lambda size, *_: torch.empty(size, dtype=torch.int8, device="cuda")
            )
        return functools.partial(kernel[self.grid], *values, **self.config)


@functools.cache
def _cuda_file(function: str) -> Path:
    return next(f for f in Path(__file__).parent.glob("*.cu") if f" {function}(" in f.read_text())


def case(kernel, grid, *arguments, w=4, s=3, **config):
    options = {} if "threads" in config else {"num_warps": w, "num_stages": s}
    return Case(kernel, config | options, grid if isinstance(grid, tuple) else (grid,), arguments)


def real(*shape, dtype=torch.float32):
    if dtype.itemsize == 1:
        return Input(shape, lambda: torch.randn(shape, dtype=HALF, device="cuda").to(dtype))
    return Input(shape, lambda: torch.randn(shape, dtype=dtype, device="cuda"))


def whole(limit, *shape, dtype=torch.int32):
    return Input(shape, lambda: torch.randint(limit, shape, dtype=dtype, device="cuda"))


def constant(value, count):
    return Input((count,), lambda: torch.full((count,), value, dtype=torch.int32, device="cuda"))


def shuffled(*shape):
    count = torch.Size(shape).numel()
    return Input(shape, lambda: torch.randperm(count, dtype=torch.int32, device="cuda"))


def offsets(rows, mean):
    """Where rows start whose lengths are between a half and one and a half times `mean`."""

    def make():
        starts = torch.arange(rows + 1, dtype=torch.int32, device="cuda") * mean
        shifts = torch.randint(mean // 2, (rows + 1,), dtype=torch.int32, device="cuda")
        return (starts - shifts).clamp(min=0)

    return Input((rows + 1,), make)


def described(tensor, *tile):
    return Input(tensor.shape, lambda: TensorDescriptor.from_tensor(tensor.make(), list(tile)))
