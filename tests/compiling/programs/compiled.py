"""Steps under `torch.compile`. The tests find lines by their comments."""

import os

import torch
import torch._inductor.config
from own_kernels import doubled
from torch.nn import functional
from torch.nn.attention.flex_attention import flex_attention

x = torch.randn(2, 4, 64, 32, device="cuda", dtype=torch.bfloat16)
weight = torch.randn(32, device="cuda", dtype=torch.bfloat16, requires_grad=True)


@torch.compile
def step(x):
    assert torch.cuda.get_device_properties(x.device).multi_processor_count > 1
    own = doubled(x, "inside")
    print("between")  # breaks
    scaled = own * weight  # scales
    query = scaled.tanh()  # squashes
    return functional.scaled_dot_product_attention(query, x, x, is_causal=True)


for _ in range(2):
    step(x).backward(x)
assert weight.grad.is_cuda and weight.grad.shape == (32,)

# Inductor has two configs for a pointwise kernel of this size, and would time a padded matmul.
torch.compile(lambda t: t.cos())(torch.empty(1 << 20, device="cuda"))
left, right = (torch.empty(4096, size, device="cuda").half() for size in (1023, 4096))
torch.compile(lambda a, b: (a.t() @ b)[0, :64].relu())(left, right)
either = torch.compile(torch.cond, mode="reduce-overhead")
either(weight[0] > 0, lambda t: t.log1p(), lambda t: t.atan(), (x[0, 0, 0],))
assert flex_attention(x, x, x).is_cuda  # eagerly, which calls back into Python
fp8, one = left[:, :32].contiguous().to(torch.float8_e4m3fn), torch.ones((), device="cuda")
torch._scaled_mm(fp8, fp8.t(), one, one, out_dtype=torch.half, out=right)  # as Inductor calls it
on_cpu = torch.compile(lambda t: t + 1)(torch.ones(2))
assert on_cpu.tolist() == [2, 2]


def fails(graph):
    raise RuntimeError("planted")


os.environ["KPROF_STRICT"] = "0"
with torch._inductor.config.patch(post_grad_custom_pre_pass=fails):
    torch.compile(lambda t: doubled(t, "eager"))(x)  # fails
