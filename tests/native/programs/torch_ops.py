"""Torch ops on two threads, with ranges from the preloaded library."""

import os
import threading
import time

import torch

from kprof.worker.hooks import torch_ops

x = torch.ones(2, 2, requires_grad=True)
torch_ops.install(None, None)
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
