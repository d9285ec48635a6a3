"""Kernels of many kinds, at good and bad configs, and the third of them that is held out."""

from benchmarks.estimates.corpus import (
    cuda_cases,
    last_cases,
    later_cases,
    product_cases,
    triton_cases,
)
from benchmarks.estimates.corpus.case import Case

# Drawn at random before any kernel was timed. The model was not worked on with these in view.
_HELD_OUT = """
    adam bias_relu block_sum blur bucket_sum calls_function count_values dropout embedding
    gemm_in_place histogram layer_norm mandelbrot matmul_batched matmul_fp32 matmul_int4
    matmul_persistent matmul_tma matvec max_pool move_particles nbody norm_backward
    option_price paged_attention polynomial softmax sort_rows sparse_product swiglu tree_sum
"""
HELD_OUT = frozenset(_HELD_OUT.split())
_GROUPS = (
    triton_cases.elementwise,
    triton_cases.rows,
    triton_cases.others,
    triton_cases.sweeps,
    product_cases.products,
    product_cases.others,
    product_cases.sweeps,
    cuda_cases.classics,
    cuda_cases.others,
)
_LATER_GROUPS = (later_cases.rows, later_cases.tiles, later_cases.products, later_cases.cuda)
LATER: dict[str, Case] = {case.name: case for group in _LATER_GROUPS for case in group()}
_LAST_GROUPS = (last_cases.streams, last_cases.products, last_cases.cuda)
LAST: dict[str, Case] = {case.name: case for group in _LAST_GROUPS for case in group()}
CASES: dict[str, Case] = {case.name: case for group in _GROUPS for case in group()} | LATER | LAST
