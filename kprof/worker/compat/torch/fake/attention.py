"""`scaled_dot_product_attention` on fake CUDA tensors. torch asks the driver which kernel fits."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch.nn import functional

from kprof.records import inexact
from kprof.worker.compat.names import private
from kprof.worker.compat.patching import replace_item

Tensor = torch.Tensor
_aten: Any = torch.ops.aten
_backends: Any = torch.backends.cuda
_COMPOSITE = private("torch._C:DispatchKey.CompositeImplicitAutograd")
_ALIGNMENT = 8  # elements
_NARROW = 128  # the widest head that every cuDNN takes


def install(undo: ExitStack, mark_inexact: Callable[[str], None]) -> None:
    """Only tracing looks for a kernel in Python, so eager calls stay as they are."""
    op = _aten.scaled_dot_product_attention.default
    undo.callback(op._dispatch_cache.clear)
    replace_item(undo, op.py_kernels, _COMPOSITE, functools.partial(_attention, op, mark_inexact))
    op._dispatch_cache.clear()


def _attention(
    op: Any,
    mark_inexact: Callable[[str], None],
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    inputs, mask, options = (query, key, value), attn_mask, (dropout_p, is_causal)
    if not query.is_cuda:
        return op._op_dk(_COMPOSITE, *inputs, mask, *options, scale=scale, enable_gqa=enable_gqa)
    kernel = choose_kernel(query, key, value, mask, dropout_p, is_causal, enable_gqa)
    # These choices have changed between releases of cuDNN, or were never compared with a GPU's.
    is_hopper = torch.cuda.get_device_capability()[0] == 9
    if kernel == "cudnn" and (query.size(-1) > _NARROW or not is_hopper):
        mark_inexact(inexact.ATTENTION)
    if mask is not None and mask.dtype == torch.bool:
        lowest = _cudnns_lowest(mark_inexact) if kernel == "cudnn" else -torch.inf
        hidden = torch.scalar_tensor(lowest, dtype=query.dtype, device=mask.device)
        mask = torch.where(mask, 0.0, hidden)
    keeps_sums = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in inputs)
    if kernel == "cudnn":
        attend = _aten._scaled_dot_product_cudnn_attention
        return attend(*inputs, mask, keeps_sums, *options, scale=scale)[0]
    if kernel == "efficient":
        attend = _aten._scaled_dot_product_efficient_attention
        return attend(*inputs, _bias(mask, query, key), keeps_sums, *options, scale=scale)[0]
    if kernel == "flash":
        width = query.size(-1)
        padding = -width % _ALIGNMENT
        padded = [functional.pad(tensor, (0, padding)) if padding else tensor for tensor in inputs]
        scale = float(width**-0.5) if scale is None else scale
        result = _aten._scaled_dot_product_flash_attention(*padded, *options, scale=scale)[0]
        return result[..., :width] if padding else result
    attend = _aten._scaled_dot_product_attention_math
    return attend(*inputs, mask, *options, scale=scale, enable_gqa=enable_gqa)[0]


def choose_kernel(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    dropout_p: float,
    is_causal: bool,
    enable_gqa: bool,
) -> str:
    """Return the first kernel, in torch's order, that is enabled and takes these tensors."""
    inputs = (query, key, value)
    if any(tensor.dim() != 4 or tensor.stride(-1) != 1 or not tensor.numel() for tensor in inputs):
        return "math"
    major = torch.cuda.get_device_capability()[0]
    widths = [tensor.size(-1) for tensor in inputs]
    same_batch = query.size(0) == key.size(0) == value.size(0)
    same_heads = same_batch and query.size(1) == key.size(1) == value.size(1)
    is_half = query.dtype in (torch.float16, torch.bfloat16)
    takes_heads = is_half and major >= 8 and (same_heads or (same_batch and enable_gqa))
    is_aligned = not any(width % (_ALIGNMENT if is_half else 4) for width in widths)
    fits = {
        "cudnn": takes_heads
        and is_aligned
        and max(widths) <= (256 if major == 9 else _NARROW)
        and key.size(2) != 1
        and not (query.size(2) == 1 and dropout_p)
        and not (mask is not None and mask.requires_grad),
        "flash": takes_heads
        and mask is None
        and widths[0] == widths[2] <= 256
        and not (is_causal and query.size(2) != key.size(2)),
        "efficient": same_heads and is_aligned and (is_half or query.dtype == torch.float32),
        "math": True,
    }
    enabled = {
        "cudnn": _backends.cudnn_sdp_enabled(),
        "flash": _backends.flash_sdp_enabled(),
        "efficient": _backends.mem_efficient_sdp_enabled(),
        "math": _backends.math_sdp_enabled(),
    }
    order = ["flash", "efficient", "math"]
    order.insert(0 if major in (9, 10) else 3, "cudnn")
    return next((name for name in order if enabled[name] and fits[name]), "math")


def _cudnns_lowest(mark_inexact: Callable[[str], None]) -> float:
    """Return what a masked score has added. It is finite in torch 2.11, and no longer in 2.13."""
    if torch.__version__.startswith("2.12."):
        mark_inexact(inexact.ATTENTION)
    return -torch.inf if torch.__version__ >= "2.12" else torch.finfo(torch.float16).min


def _bias(mask: Tensor | None, query: Tensor, key: Tensor) -> Tensor | None:
    """Return the mask with the aligned rows and the full shape that the efficient kernel needs."""
    if mask is None:
        return None
    if mask.stride(-1) != 1 or any(stride % _ALIGNMENT for stride in mask.stride()[:-1]):
        width = mask.size(-1)
        mask = functional.pad(mask, (0, _ALIGNMENT - width % _ALIGNMENT))[..., :width]
    return mask.expand(*query.shape[:3], key.size(2))
