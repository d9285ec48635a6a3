"""One function for each kind of shape. Sizes are those of public models, or log-uniform."""

from __future__ import annotations

import math
from random import Random

from kprof.ops.declaration import Shape

# Hidden size, feed-forward size and vocabulary: BERT, GPT-2, Whisper, Llama, Mistral, Qwen, Gemma,
# Phi and Falcon, in several sizes.
_MODELS = (
    (384, 1536, 30522),
    (768, 3072, 50257),
    (896, 4864, 151936),
    (1024, 4096, 30522),
    (1280, 5120, 51866),
    (1600, 6400, 50257),
    (2048, 8192, 128256),
    (2304, 9216, 256000),
    (2560, 10240, 51200),
    (3072, 8192, 32064),
    (3584, 18944, 152064),
    (4096, 11008, 32000),
    (4096, 14336, 128256),
    (4544, 18176, 65024),
    (5120, 13824, 32000),
    (8192, 28672, 128256),
)


def _between(rng: Random, low: int, high: int, multiple: int = 1) -> int:
    """A size that is as likely in each doubling."""
    return max(1, round(math.exp(rng.uniform(math.log(low), math.log(high))) / multiple)) * multiple


def _power_of_2(rng: Random, low: int, high: int) -> int:
    return 1 << rng.randint(low.bit_length() - 1, high.bit_length() - 1)


def _decoded_tokens(rng: Random) -> int:
    return _power_of_2(rng, 1, 128) if rng.random() < 0.5 else _between(rng, 1, 128)


def _weight(rng: Random) -> tuple[int, int]:
    """The outputs and inputs of one of a model's linear layers."""
    hidden, inner, vocabulary = rng.choice(_MODELS)
    outputs = rng.choice((hidden, 3 * hidden, inner, 2 * inner, vocabulary))
    return (hidden, inner) if rng.random() < 0.3 else (outputs, hidden)


def gemm_decoding(rng: Random) -> Shape:
    return _decoded_tokens(rng), *_weight(rng)


def gemm_layer(rng: Random) -> Shape:
    return _between(rng, 256, 16384, rng.choice((1, 128, 256))), *_weight(rng)


def gemm_long_reduction(rng: Random) -> Shape:
    m, n = (_between(rng, 64, 2048, 64) for _ in "mn")
    return m, n, _between(rng, 8192, 131072, rng.choice((8, 1024)))


def gemm_small(rng: Random) -> Shape:
    return tuple(_between(rng, 256, 2048, 128) for _ in "mnk")


def gemm_ragged(rng: Random) -> Shape:
    multiple = rng.choice((1, 8))
    return tuple(_between(rng, 200, 8000, multiple) for _ in "mnk")


def bmm_heads(rng: Random) -> Shape:
    """Either product of an attention that is not fused."""
    length, dim = _between(rng, 128, 2048, 64), rng.choice((64, 128))
    n, k = rng.choice(((length, dim), (dim, length)))
    return _between(rng, 8, 512, 4), length, n, k


def bmm_experts(rng: Random) -> Shape:
    n, k = (_between(rng, 512, 8192, 256) for _ in "nk")
    return _power_of_2(rng, 8, 64), _between(rng, 64, 2048, 16), n, k


def bmm_decoding(rng: Random) -> Shape:
    n, k = (_between(rng, 128, 4096, 128) for _ in "nk")
    return _power_of_2(rng, 8, 256), _between(rng, 1, 32), n, k


def bmm_ragged(rng: Random) -> Shape:
    multiple = rng.choice((1, 8))
    return _between(rng, 2, 128), *(_between(rng, 50, 2000, multiple) for _ in "mnk")


def _self_attention(rng: Random, length: int, dim: int, group: int = 1) -> Shape:
    """Batch, heads, heads of keys, queries, keys and dim."""
    heads = rng.choice((8, 12, 16, 20, 32, 40) if group == 1 else (16, 32, 64))
    batch = math.ceil(_between(rng, 2048, 32768) / length)
    return batch, heads, heads // group, length, length, dim


def attention_long(rng: Random) -> Shape:
    return _self_attention(rng, _power_of_2(rng, 1024, 16384), rng.choice((64, 128, 128)))


def attention_grouped(rng: Random) -> Shape:
    length, dim = _between(rng, 512, 8192, 256), rng.choice((64, 128, 128))
    return _self_attention(rng, length, dim, group=rng.choice((4, 8)))


def attention_short(rng: Random) -> Shape:
    return _self_attention(rng, rng.choice((77, 128, 197, 256, 257, 384, 512, 577)), 64)


def attention_ragged(rng: Random) -> Shape:
    return _self_attention(rng, _between(rng, 300, 8000), rng.choice((64, 128)))


def attention_other_dim(rng: Random) -> Shape:
    return _self_attention(rng, _between(rng, 512, 4096, 256), rng.choice((32, 80, 96, 256)))


def attention_decoding(rng: Random) -> Shape:
    heads, keys = rng.choice((16, 32, 64)), _between(rng, 512, 32768)
    shared = heads // rng.choice((1, 4, 8))
    return _between(rng, 1, 64), heads, shared, 1, keys, rng.choice((64, 128, 128))


def _stage(rng: Random) -> tuple[int, int]:
    """Channels and side at one stage of a ResNet or a U-Net: one doubles as the other halves."""
    channels, side = rng.choice(((64, 56), (64, 56), (96, 56), (128, 128), (160, 64)))
    depth = rng.randrange(4)
    return channels << depth, side >> depth


def conv_3x3(rng: Random) -> Shape:
    """Batch, channels, height, width, filters, kernel and stride."""
    channels, side = _stage(rng)
    return _power_of_2(rng, 8, 256), channels, side, side, channels, 3, 1


def conv_1x1(rng: Random) -> Shape:
    narrow, side = _stage(rng)
    channels, filters = rng.choice(((narrow, 4 * narrow), (4 * narrow, narrow)))
    return _power_of_2(rng, 8, 256), channels, side, side, filters, 1, 1


def conv_strided(rng: Random) -> Shape:
    """A step down, or one time in three the first layer, which has three channels."""
    batch, (channels, side) = _power_of_2(rng, 8, 256), _stage(rng)
    if rng.random() < 1 / 3:
        return batch, 3, 224, 224, rng.choice((32, 64)), rng.choice((3, 7)), 2
    return batch, channels, side, side, 2 * channels, 3, 2


def conv_few_images(rng: Random) -> Shape:
    channels, side = _stage(rng)
    return _between(rng, 1, 4), channels, side, side, channels, 3, 1


def conv_ragged(rng: Random) -> Shape:
    channels, filters = (_between(rng, 24, 512, rng.choice((8, 32))) for _ in "cf")
    height, width = (_between(rng, 10, 150) for _ in "hw")
    return _between(rng, 2, 64), channels, height, width, filters, rng.choice((3, 3, 5)), 1


def _many_rows(rng: Random, cols: int) -> Shape:
    return math.ceil(_between(rng, 1 << 19, 1 << 27) / cols), cols


def rows_narrow(rng: Random) -> Shape:
    return _many_rows(rng, _between(rng, 8, 1000, rng.choice((1, 8, 32))))


def rows_hidden(rng: Random) -> Shape:
    return _many_rows(rng, rng.choice(_MODELS)[0])


def rows_decoding(rng: Random) -> Shape:
    return _decoded_tokens(rng), rng.choice(_MODELS)[0]


def rows_vocabulary(rng: Random) -> Shape:
    return _between(rng, 1, 2048), rng.choice(_MODELS)[2]


def rows_ragged(rng: Random) -> Shape:
    return _many_rows(rng, _between(rng, 1000, 30000))
