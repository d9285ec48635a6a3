"""Run the catalogue's CUDA variants, or those named, and print their errors beside float64."""

import sys

import torch
from kprof_kernels.catalogue import OPS

from kprof.errors import UnsupportedError
from kprof.ops.registry import function
from kprof.worker.calls import make_inputs

for op in OPS:
    for variant in op.variants:
        if not (
            f"{op.name}/{variant.name}" in sys.argv if sys.argv[1:] else variant.kind == "cuda"
        ):
            continue
        errors = []
        for shape in op.test_shapes[-2:]:
            inputs = make_inputs(op, shape, (variant.dtypes or op.dtypes)[0])
            try:
                result = function(variant.run)(*inputs)
            except UnsupportedError:
                continue
            wide = [
                x.double() if torch.is_tensor(x) and x.is_floating_point() else x for x in inputs
            ]
            expected = function(op.reference)(*wide)
            for got, wanted in zip(
                *([x] if torch.is_tensor(x) else x for x in (result, expected)), strict=True
            ):
                errors.append(((got - wanted).abs().max() / (wanted.abs().max() + 1)).item())
        print(f"{op.name}/{variant.name}", max(errors))
