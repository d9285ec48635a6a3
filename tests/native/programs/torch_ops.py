"""Torch ops on two threads, with ranges from the preloaded library."""

import contextlib
import ctypes
import os
import threading
import time
from pathlib import Path
from unittest import mock

import torch
from torch.utils.checkpoint import CheckpointFunction

from kprof.worker.compat.torch import profiler
from kprof.worker.hooks import torch_ops


class Failing(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x.sin())
    backward = staticmethod(lambda context, gradient: gradient.view(7))


def train():
    weight = torch.ones(2, 2, requires_grad=True)
    weight.register_hook(torch.tanh)
    with contextlib.suppress(RuntimeError):
        Failing.apply(weight).sum().backward()
    hidden = CheckpointFunction.apply(torch.nn.functional.linear, False, weight, weight)
    torch.ops.aten.exp(torch.ops.aten.t(hidden).reshape(4)).sum().backward()
    [gradient] = torch.autograd.grad(weight.t().pow(3).sum() * 2, weight, create_graph=True)
    gradient.sum().backward()


def count_in_another_observer():
    torch._C._profiler._add_execution_trace_observer("observed.json")
    torch._C._profiler._enable_execution_trace_observer()
    train()
    torch._C._profiler._remove_execution_trace_observer()
    text = Path("observed.json").read_text()
    return [text.count(name) for name in ("aten::as_strided", "evaluate_function")]


x = torch.ones(2, 2, requires_grad=True)
with mock.patch.object(profiler, "take_shortcuts"):
    torch_ops.install(None, None)
with torch.profiler.record_function("plain"):
    train(), train()
counts = count_in_another_observer()
assert profiler.take_shortcuts(ctypes.CDLL(None))
with torch.profiler.record_function("short"):
    train(), train()
assert count_in_another_observer() == counts and all(counts)

with torch.profiler.record_function("mine"):
    y = x.t().mm(x)
time.sleep(0.03)
if not os.fork():  # a process that the tool does not follow
    x.data.cos()
    os._exit(0)
os.wait()
thread = threading.Thread(target=torch.neg, args=[y])
thread.start()
thread.join()
with torch.autograd.profiler.profile():
    y.abs()
y.backward(y.data)
