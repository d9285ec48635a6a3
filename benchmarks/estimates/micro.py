"""The microbenchmarks that a GPU's constants come from."""

import functools
import itertools
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path

import torch

import kprof
from benchmarks.estimates.corpus import micro_products
from kprof.worker.bench.timer import Graphs, Timed, brief_samples

MI = 1 << 20
_WARM_UP = 2
_RANDOM, _ZEROS = "random", "zeros"

Prepare = Callable[[], Callable[[], object]]


def median_ns(call: Callable[[], object], samples: int = 5) -> float:
    """As `kprof bench` times it: by graph replay, with a cold L2."""
    call()
    captured = _graphs().capture(call)
    timed = Timed(call, captured[0] if captured else None)
    return statistics.median(brief_samples(timed, _WARM_UP + samples)[_WARM_UP:])


@functools.cache
def _graphs() -> Graphs:
    return Graphs()


def launches() -> dict[str, Prepare]:
    """By name, a function that makes each microbenchmark's inputs and returns its launch."""
    sms = torch.cuda.get_device_properties(0).multi_processor_count
    return dict(_launches(sms)) | dict(_tiles(sms)) | dict(_units(sms))


@functools.cache
def _kernel(name: str) -> kprof.CudaKernel:
    return kprof.CudaKernel(Path(__file__).with_name("micro.cu"), name)


def _launch(
    name: str, blocks: int, threads: int, *fills: str, shared_bytes: int = 0, **sizes: int
) -> tuple[str, Prepare]:
    def prepare() -> Callable[[], object]:
        tensors = [torch.zeros(256 * MI, dtype=torch.int32, device="cuda") for _ in fills]
        for tensor, fill in zip(tensors, fills, strict=True):
            if fill == _RANDOM:
                tensor.random_(1 << 30)
        values = *tensors, *sizes.values(), torch.zeros(1, dtype=torch.int32, device="cuda")
        launch = _kernel(name)[blocks]
        return functools.partial(launch, *values, threads=threads, shared_bytes=shared_bytes)

    told = {"blocks": blocks, "threads": threads, "shared": shared_bytes, **sizes}
    return " ".join(("micro", name, *(f"{key}={value}" for key, value in told.items()))), prepare


def _product(n: int) -> Callable[[], object]:
    left, right = (torch.randn(n, n, dtype=torch.float16, device="cuda") for _ in range(2))
    return functools.partial(torch.mm, left, right)


def _launches(sms: int) -> Iterator[tuple[str, Prepare]]:
    yield _launch("nothing<0>", 1, 32)
    for threads in (32, 128, 256, 512, 1024):
        yield _launch("nothing<0>", MI // 4, threads)
    for threads in (32, 256):
        yield _launch("nothing<0>", MI // 4, threads, shared_bytes=200 << 10)
    for mode in range(3):
        for mib in (1, 4, 16, 32, 64, 256, 1024):
            yield _launch(f"stream<{mode}>", mib * 256, 256, _RANDOM, _RANDOM)
        yield _launch(f"stream<{mode}>", 65536, 256, _RANDOM, _RANDOM, shared_bytes=200 << 10)
    for blocks, threads in [
        (1, 32),
        (1, 1024),
        *((sms, 32 << n) for n in range(6)),
        (2 * sms, 1024),
    ]:
        yield _launch("stream_steps<0>", blocks, threads, _RANDOM, steps=240)
    for mode in (0, 2, 3):
        for blocks in (1, 2 * sms):
            for mib in (4, 16, 32, 64)[: 4 if blocks > 1 and not mode else 1]:
                yield _launch(
                    f"vectors<{mode}>", blocks, 1024, _RANDOM, mask=mib * MI // 16 - 1, steps=512
                )
    for stride in (1, 2, 8, 16, 32):
        for mode in (0, 2, 3):
            for blocks in (1, 2 * sms):
                yield _launch(
                    f"words<{mode}>",
                    blocks,
                    1024,
                    _RANDOM,
                    stride=stride,
                    mask=2 * MI - 1,
                    steps=128,
                )
        yield _launch("words<1>", 2 * sms, 1024, _RANDOM, stride=stride, mask=8191, steps=512)
        for mode in (0, 2):
            yield _launch(
                f"words<{mode}>", 2 * sms, 1024, _RANDOM, stride=stride, mask=256 * MI - 1, steps=28
            )
    yield _launch("words<1>", 2 * sms, 1024, _RANDOM, stride=33, mask=8191, steps=512)
    for run in (1, 2, 4, 8, 16):
        for mask in (2 * MI - 1, 256 * MI - 1):
            yield _launch(f"word_runs<{run}>", 2 * sms, 1024, _RANDOM, mask=mask, steps=128 // run)
    for run, blocks in itertools.product((1, 4), (1, sms, 4 * sms)):
        yield _launch(f"word_runs<{run}>", blocks, 32, _RANDOM, mask=2 * MI - 1, steps=1024 // run)
    for mode in (0, 2):
        for stride in (64, 128):
            yield _launch(
                f"words<{mode}>", 2 * sms, 1024, _RANDOM, stride=stride, mask=256 * MI - 1, steps=7
            )
    for mode in (3, 4):
        yield _launch(f"words<{mode}>", 2 * sms, 1, _RANDOM, stride=0, mask=0, steps=512)
        for count in (1, 8, 32, 256, 1024, 16384):
            yield _launch(f"words<{mode}>", sms, 256, _RANDOM, stride=1, mask=count - 1, steps=32)
    for count in (64, 256, 4096, MI, 4 * MI, 8 * MI, 16 * MI, 256 * MI):
        for mode in (0, 2, 3):
            yield _launch(
                f"scattered<{mode}>",
                2 * sms,
                1024,
                _RANDOM,
                mask=count - 1,
                steps=64 if count > 4096 else 8,
            )
    yield _launch("chain<0>", 1, 1, _ZEROS, stride=1056, mask=256 * MI - 1, steps=4096)
    for mode in range(4):
        yield _launch(f"chain<{mode}>", 1, 1, _ZEROS, stride=32, mask=2047, steps=4096)
    for threads in (128, 1024):
        yield _launch("chain<4>", 1, threads, _ZEROS, stride=0, mask=0, steps=4096)
    for mode in (0, 1):
        for threads in (128, 512):
            yield _launch(f"arithmetic<{mode}>", sms, threads, _RANDOM, steps=4096)
        for stride in (0, 1):
            yield _launch(f"shared_atomics<{mode}>", sms, 256, stride=stride, steps=256)
    for count in (64, 1024, 8192):
        for blocks in (1, sms):
            yield _launch(f"straight<{count}>", blocks, 128, seed=1)
    for mode in (0, 2):
        for run in (1, 4, 8, 16, 32, 128):
            yield _launch(f"columns<{mode}>", 16384, 256, _RANDOM, run=run, pitch=4096)
        yield _launch(f"columns<{mode}>", 16384, 256, _RANDOM, run=8, pitch=2048)
    for n in (4096, 8192):
        yield f"micro cublas n={n}", functools.partial(_product, n)


def _tiles(sms: int) -> Iterator[tuple[str, Prepare]]:
    in_l2, in_dram = 8 * MI - 1, 1024 * MI - 1
    for group in (1, 2, 8, 2 * sms):
        yield _launch(
            "together<0>", 2 * sms, 1024, _RANDOM, group=group, mask=in_l2 // 16, steps=512
        )
    for blocks, depth in [(1, 1), (sms, 1), (sms, 4), (1, 8), (4 * sms, 8)]:
        for run in (2, 4, 8, 32):
            yield _launch(
                f"copies<{depth}>", blocks, 256, _RANDOM, run=run, mask=in_l2 // 16, steps=2048
            )
    for blocks, mask in [(1, 65535), (1, in_dram), (sms, in_l2), (sms, in_dram), (6 * sms, in_l2)]:
        for size in (128, 4096, 32768):
            yield _launch("bulk_chain<0>", blocks, 1, _RANDOM, bytes=size, mask=mask, steps=200)
    for m, n, k in [(64, 16, 16), (64, 32, 64), (64, 64, 64), (64, 128, 64), (128, 256, 64)]:
        for blocks, steps in [(1, 512), (sms, 512), (4 * sms, 128), (4 * sms, 2048)]:
            prepare = functools.partial(micro_products.prepare, blocks, m, n, k, steps)
            yield f"micro products blocks={blocks} tile={m}x{n}x{k} steps={steps}", prepare


def _units(sms: int) -> Iterator[tuple[str, Prepare]]:
    for steps in (1, 2, 4, 16):
        yield _launch("chain<0>", 1, 1, _ZEROS, stride=1056, mask=256 * MI - 1, steps=steps)
    for stride in (32, MI + 32):
        yield _launch("chain<0>", 1, 1, _ZEROS, stride=stride, mask=256 * MI - 1, steps=240)
    for threads in (128, 1024):
        yield _launch("chain<3>", 2 * sms, threads, _ZEROS, stride=32, mask=2047, steps=16)
    for words in (16, 128, 1024):
        for blocks in (sms, 8 * sms):
            yield _launch(f"stack<{words}>", blocks, 256, stride=1, steps=2048)
    for mode in range(7):
        yield _launch(f"units<{mode},1>", 1, 32, seed=1, steps=4096)
        yield _launch(f"units<{mode},8>", sms, 512, seed=1, steps=512)
    for blocks in (sms, 8 * sms, 32 * sms):
        yield _launch("nothing<0>", blocks, 256)
    yield _launch("nothing<0>", sms, 256, shared_bytes=200 << 10)
